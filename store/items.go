package store

import (
	"context"
	"encoding/json"
	"time"
)

// Items keeps long-term memory: JSON values that belong to no thread. It is an
// optional ability of a [Store], which all that come with Fermata have. Most
// programs use it through package recall.
//
// An item is named by a namespace, such as {"users", "ada"}, and a key. An item
// that has expired is as good as deleted. The methods are safe for concurrent use.
type Items interface {
	// PutItem writes an item, replacing all but the Created time of one by the
	// same name, and returns once it is durable.
	PutItem(ctx context.Context, put ItemPut) error

	// GetItem returns one item, or [ErrNotFound].
	GetItem(ctx context.Context, namespace []string, key string) (Item, error)

	// DeleteItem removes an item, if there is one.
	DeleteItem(ctx context.Context, namespace []string, key string) error

	// SearchItems returns the items that match the query.
	SearchItems(ctx context.Context, query ItemQuery) ([]Item, error)

	// ListNamespaces returns the matching namespaces that hold items, in order.
	ListNamespaces(ctx context.Context, query NamespaceQuery) ([][]string, error)
}

// Limits on items. A key is limited by [MaxIDBytes].
const (
	// MaxNamespaceBytes is the longest namespace, counting one more for each label.
	MaxNamespaceBytes = 1024
	// MaxItemBytes is the largest value.
	MaxItemBytes = 1 << 20
	// MaxDimensions is the longest vector.
	MaxDimensions = 16000
)

// ItemPut is what one PutItem writes.
type ItemPut struct {
	// Namespace has at least one label. None is empty or has a control character.
	Namespace []string
	Key       string
	Value     json.RawMessage
	// Vector, if any, lets a search find the item by meaning. It is finite and
	// not all zero.
	Vector []float32
	// TTL is how long the item lasts, by the store's clock. Zero is for ever.
	TTL time.Duration
}

// Item is a stored value.
type Item struct {
	Namespace []string
	Key       string
	// Value is byte for byte what was put.
	Value json.RawMessage
	// Expires is zero for an item with no TTL.
	Created, Updated, Expires time.Time
	// Score is the cosine similarity to [ItemQuery.Vector], from -1 to 1.
	Score float64
}

// ItemQuery selects items. They come by score, highest first, if there is a
// vector, and otherwise by Updated, newest first. Namespace and key break ties.
type ItemQuery struct {
	// Prefix matches the namespaces that begin with these labels.
	Prefix []string
	// Where lists conditions that an item's value must all meet.
	Where []Condition
	// Vector, if any, matches the items with a vector of the same length.
	Vector []float32
	// WithExpired also matches the items that have expired and are still stored, so
	// that they can be deleted. A store that keeps none may ignore it.
	WithExpired bool
	Offset      int
	// Limit is the most items to return. Zero means [DefaultLimit].
	Limit int
}

// Condition compares part of an item's value with a JSON value.
type Condition struct {
	// Path leads through nested objects. What is not there counts as null.
	Path  []string
	Op    Op
	Value json.RawMessage
}

// Op is a comparison. Equality is that of [Filter.Metadata]. The others hold
// only between two numbers, exactly, or two strings, byte by byte.
type Op string

// The comparisons.
const (
	Equal          Op = "$eq"
	NotEqual       Op = "$ne"
	Greater        Op = "$gt"
	GreaterOrEqual Op = "$gte"
	Less           Op = "$lt"
	LessOrEqual    Op = "$lte"
)

// NamespaceQuery selects namespaces.
type NamespaceQuery struct {
	// Prefix and Suffix match the first and last labels. "*" matches any one.
	Prefix, Suffix []string
	// MaxDepth, if positive, cuts each match to that many labels and drops repeats.
	MaxDepth int
	Offset   int
	// Limit is the most namespaces to return. Zero means [DefaultLimit].
	Limit int
}
