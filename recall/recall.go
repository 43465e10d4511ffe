// Package recall is long-term memory: typed values that outlast a thread, found
// by name, by their fields or by meaning. Nodes reach a [Memory] through a
// closure, like any other dependency.
//
// Memory is no part of a thread's journal, so going back in a thread does not
// undo a Put. A node that runs again puts again, which is harmless if it uses
// the same key.
package recall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// ErrNotFound means that there is no such item, or that it has expired.
var ErrNotFound = errors.New("no such item")

// Namespace groups items, like a directory: {"users", "ada", "notes"}. It has at
// least one label, and none is empty or holds a control character.
type Namespace = []string

// Config configures a [Memory]. The zero value is ready to use.
type Config struct {
	// Embedder turns on search by meaning.
	Embedder Embedder
	// Index is the default for [PutOptions.Index].
	Index []string
	// TTL is the default for [PutOptions.TTL]. Zero keeps items for ever.
	TTL time.Duration
}

// Memory keeps values of type T as JSON. It is safe for concurrent use. Several,
// of different types, can share a store if they keep to different namespaces.
type Memory[T any] struct {
	items  store.Items
	config Config
}

// New returns the memory kept in items, which is any of Fermata's stores.
func New[T any](items store.Items, config Config) *Memory[T] {
	return &Memory[T]{items, config}
}

// Item is a remembered value.
type Item[T any] struct {
	Namespace Namespace
	Key       string
	Value     T
	// Expires is zero for an item that is kept for ever.
	Created, Updated, Expires time.Time
	// Score is how near the item is in meaning to [Query.Text], from -1 to 1.
	Score float64
}

// PutOptions adjusts one put.
type PutOptions struct {
	// TTL is how long the item lasts from now. Zero means [Config.TTL], and a
	// negative value means for ever.
	TTL time.Duration
	// Index names the fields whose text gives the item its meaning, by JSON name,
	// with dots for nesting: "title", "sections.body". A path goes through arrays.
	// Empty means [Config.Index], and if that is empty too, the whole value.
	Index []string
	// NoIndex leaves the item out of searches by meaning.
	NoIndex bool
}

// Put remembers a value, in place of any by the same name. It refuses a type that
// would not come back whole, such as one with an unexported field.
func (m *Memory[T]) Put(ctx context.Context, namespace Namespace, key string, value T) error {
	return m.PutWith(ctx, namespace, key, value, PutOptions{})
}

// PutWith is [Memory.Put] with options.
func (m *Memory[T]) PutWith(ctx context.Context, namespace Namespace, key string, value T, options PutOptions) error {
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		return fmt.Errorf("item %q in %q: %w: %w", key, namespace, store.ErrInvalid, err)
	}
	data, err := encode(value)
	if err != nil {
		return fmt.Errorf("item %q in %q: %w", key, namespace, err)
	}
	put := store.ItemPut{Namespace: namespace, Key: key, Value: data, TTL: max(0, cmp.Or(options.TTL, m.config.TTL))}
	if m.config.Embedder != nil && !options.NoIndex {
		if len(options.Index) == 0 {
			options.Index = m.config.Index
		}
		if text := indexText(data, options.Index); text != "" {
			if put.Vector, err = m.embed(ctx, text); err != nil {
				return fmt.Errorf("item %q in %q: %w", key, namespace, err)
			}
		}
	}
	return m.items.PutItem(ctx, put)
}

// Get returns one item, or [ErrNotFound].
func (m *Memory[T]) Get(ctx context.Context, namespace Namespace, key string) (Item[T], error) {
	item, err := m.items.GetItem(ctx, namespace, key)
	if errors.Is(err, store.ErrNotFound) {
		// A node that returns this must not look like a thread that is missing.
		return Item[T]{}, fmt.Errorf("recall: key %q in %q: %w", key, namespace, ErrNotFound)
	} else if err != nil {
		return Item[T]{}, err
	}
	return typed[T](item)
}

// Delete forgets an item, if there is one.
func (m *Memory[T]) Delete(ctx context.Context, namespace Namespace, key string) error {
	return m.items.DeleteItem(ctx, namespace, key)
}

// Query selects items. The zero value matches all, most recently put first.
type Query struct {
	// Prefix matches the namespaces that begin with these labels.
	Prefix Namespace
	Filter Filter
	// Text orders the matches by meaning, nearest first, and leaves out those
	// that were not indexed. It needs a [Config.Embedder].
	Text   string
	Offset int
	// Limit is the most items to return. Zero means [DefaultLimit].
	Limit int
}

// DefaultLimit is how many items a search returns when [Query.Limit] is zero.
const DefaultLimit = 10

// Search returns the items that match the query.
func (m *Memory[T]) Search(ctx context.Context, query Query) ([]Item[T], error) {
	where, err := query.Filter.conditions()
	if err != nil {
		return nil, err
	}
	q := store.ItemQuery{Prefix: query.Prefix, Where: where, Offset: query.Offset, Limit: cmp.Or(query.Limit, DefaultLimit)}
	if !blank(query.Text) {
		if q.Vector, err = m.embed(ctx, query.Text); err != nil {
			return nil, err
		}
	}
	found, err := m.items.SearchItems(ctx, q)
	if err != nil {
		return nil, err
	}
	items := make([]Item[T], len(found))
	for i, item := range found {
		if items[i], err = typed[T](item); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// NamespaceQuery selects namespaces.
type NamespaceQuery = store.NamespaceQuery

// Namespaces returns the matching namespaces that hold items, in order.
func (m *Memory[T]) Namespaces(ctx context.Context, query NamespaceQuery) ([]Namespace, error) {
	return m.items.ListNamespaces(ctx, query)
}

func typed[T any](item store.Item) (Item[T], error) {
	var value T
	if err := decode(item.Value, &value); err != nil {
		return Item[T]{}, fmt.Errorf("item %q in %q is not a %T: %w", item.Key, item.Namespace, value, err)
	}
	return Item[T]{item.Namespace, item.Key, value, item.Created, item.Updated, item.Expires, item.Score}, nil
}
