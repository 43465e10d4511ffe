// Package wire holds the JSON shapes of the HTTP API, for the server and its
// clients to share. They follow LangGraph's, with a few added members.
package wire

import (
	"encoding/json"
	"fmt"
)

// Headers that the API reads or sets.
const (
	HeaderAPIKey         = "X-Api-Key"
	HeaderIdempotencyKey = "Idempotency-Key"
	HeaderLastEventID    = "Last-Event-Id"
	HeaderTotal          = "X-Pagination-Total"
	HeaderNext           = "X-Pagination-Next"
)

// Object is a JSON object whose values are kept as they were written. Nil is
// encoded as {}, because clients fail on null.
type Object map[string]json.RawMessage

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) {
	if len(o) == 0 {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]json.RawMessage(o))
}

// Text returns the member called key if it is a string, and "" otherwise.
func (o Object) Text(key string) string {
	var text string
	if raw, ok := o[key]; !ok || json.Unmarshal(raw, &text) != nil {
		return ""
	}
	return text
}

// Child returns the member called key if it is an object, and nil otherwise.
func (o Object) Child(key string) Object {
	var child Object
	if raw, ok := o[key]; !ok || json.Unmarshal(raw, &child) != nil {
		return nil
	}
	return child
}

// List is a JSON array. Nil is encoded as [], and a lone value is decoded as a
// list of one.
type List[T any] []T

// MarshalJSON implements [json.Marshaler].
func (l List[T]) MarshalJSON() ([]byte, error) {
	if len(l) == 0 {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *List[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || IsNull(data) {
		return json.Unmarshal(data, (*[]T)(l))
	}
	*l = make(List[T], 1)
	return json.Unmarshal(data, &(*l)[0])
}

// IsNull reports whether a value is absent or null.
func IsNull(value json.RawMessage) bool {
	return len(value) == 0 || string(value) == "null"
}

// Raw encodes a value that is known to be encodable, and panics otherwise.
func Raw(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("wire: cannot encode %T: %v", value, err))
	}
	return data
}

// Paging is the part that all searches have in common.
type Paging struct {
	Limit     int      `json:"limit,omitempty"`
	Offset    int      `json:"offset,omitempty"`
	SortBy    string   `json:"sort_by,omitempty"`
	SortOrder string   `json:"sort_order,omitempty"`
	Select    []string `json:"select,omitempty"`
}

// Info describes a server.
type Info struct {
	// Server is "fermata". LangGraph's servers do not send it.
	Server  string          `json:"server"`
	Version string          `json:"version"`
	Flags   map[string]bool `json:"flags"`
}

// Health is the reply of the health and readiness routes.
type Health struct {
	OK bool `json:"ok"`
}
