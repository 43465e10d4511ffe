package wire

import (
	"encoding/json"
	"time"
)

// ItemKey names an item of long-term memory.
type ItemKey struct {
	Namespace List[string] `json:"namespace"`
	Key       string       `json:"key"`
}

// Item is an item of long-term memory.
type Item struct {
	ItemKey
	Value json.RawMessage `json:"value"`
	// Score is set by a search with a query.
	Score     *float64  `json:"score,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// ItemPut stores an item.
type ItemPut struct {
	ItemKey
	Value json.RawMessage `json:"value"`
	// Index is false, or the fields to search by meaning.
	Index json.RawMessage `json:"index,omitempty"`
	// TTL is in minutes.
	TTL float64 `json:"ttl,omitempty"`
}

// ItemSearch selects items.
type ItemSearch struct {
	Prefix     []string `json:"namespace_prefix"`
	Filter     Object   `json:"filter,omitempty"`
	Query      string   `json:"query,omitempty"`
	Limit      int      `json:"limit,omitempty"`
	Offset     int      `json:"offset,omitempty"`
	RefreshTTL bool     `json:"refresh_ttl,omitempty"`
}

// Items is the reply to an [ItemSearch].
type Items struct {
	Items List[Item] `json:"items"`
}

// NamespaceSearch selects namespaces.
type NamespaceSearch struct {
	Prefix   []string `json:"prefix,omitempty"`
	Suffix   []string `json:"suffix,omitempty"`
	MaxDepth int      `json:"max_depth,omitempty"`
	Limit    int      `json:"limit,omitempty"`
	Offset   int      `json:"offset,omitempty"`
}

// Namespaces is the reply to a [NamespaceSearch].
type Namespaces struct {
	Namespaces List[[]string] `json:"namespaces"`
}
