package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
)

// Item is an item of a server's long-term memory.
type Item struct {
	Namespace []string        `json:"namespace"`
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	// Score is set by a search with a query. Higher is nearer.
	Score   float64   `json:"score,omitempty"`
	Created time.Time `json:"created_at"`
	Updated time.Time `json:"updated_at"`
}

// PutItem stores a value, which must encode as a JSON object.
func (c *Client) PutItem(ctx context.Context, namespace []string, key string, value any) error {
	body := members{"namespace": namespace, "key": key, "value": value}
	return c.do(ctx, request{method: http.MethodPut, path: []string{"store", "items"}, body: body})
}

// Item returns an item, or [fermata.ErrNotFound].
func (c *Client) Item(ctx context.Context, namespace []string, key string) (Item, error) {
	for _, label := range namespace {
		if strings.Contains(label, ".") {
			return Item{}, fmt.Errorf("the label %q has a dot, which the API puts between labels", label)
		}
	}
	r := get("store", "items")
	r.query = url.Values{"namespace": {strings.Join(namespace, ".")}, "key": {key}}
	item, err := fetch[*Item](ctx, c, r)
	if err != nil {
		return Item{}, err
	}
	if item == nil {
		message := fmt.Sprintf("there is no item %q in %q", key, namespace)
		return Item{}, &Error{Status: http.StatusNotFound, Code: string(wire.CodeNotFound), Message: message}
	}
	return *item, nil
}

// DeleteItem removes an item.
func (c *Client) DeleteItem(ctx context.Context, namespace []string, key string) error {
	r := remove("store", "items")
	r.body = members{"namespace": namespace, "key": key}
	return c.do(ctx, r)
}

// ItemQuery selects items. The zero value selects all.
type ItemQuery struct {
	// Prefix is how their namespaces begin.
	Prefix []string
	// Filter holds members that their values must have.
	Filter map[string]any
	// Text orders them by nearness in meaning.
	Text string
	// Limit is the most to yield. Zero means all.
	Limit int
}

// Items iterates over the items that match a query. It goes by pages, so
// collect them before changing or deleting any, or some will be missed.
func (c *Client) Items(ctx context.Context, query ItemQuery) iter.Seq2[Item, error] {
	return pages(query.Limit, func(page wire.Paging) ([]Item, error) {
		found, err := fetch[struct {
			Items []Item `json:"items"`
		}](ctx, c, post(members{
			"namespace_prefix": wire.List[string](query.Prefix), "filter": query.Filter, "query": query.Text,
			"limit": page.Limit, "offset": page.Offset,
		}, "store", "items", "search"))
		return found.Items, err
	})
}

// Namespaces iterates over the namespaces that have items and begin with prefix.
func (c *Client) Namespaces(ctx context.Context, prefix ...string) iter.Seq2[[]string, error] {
	return pages(0, func(page wire.Paging) ([][]string, error) {
		search := wire.NamespaceSearch{Prefix: prefix, Limit: page.Limit, Offset: page.Offset}
		found, err := fetch[wire.Namespaces](ctx, c, post(search, "store", "namespaces"))
		return found.Namespaces, err
	})
}
