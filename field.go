package fermata

import (
	"fmt"
	"iter"
	"maps"

	"github.com/fermata/fermata/internal/engine/state"
)

// Map is a state field whose writes merge key by key. When two tasks of a step
// write one key, the later in task order wins.
//
// A draft shares the values with every other draft, so treat them as read-only.
// Assigning over the field counts as a [Map.Reset]. The zero value is an empty
// map, and its JSON is an object.
type Map[V any] struct{ core state.Map[V] }

// Set gives a key a value.
func (m *Map[V]) Set(key string, value V) { m.core.Set(key, value) }

// Delete removes a key.
func (m *Map[V]) Delete(key string) { m.core.Delete(key) }

// Reset removes every key, including those that earlier tasks of the step set.
func (m *Map[V]) Reset() { m.core.Reset() }

// Get returns the value of a key.
func (m Map[V]) Get(key string) (value V, ok bool) { return m.core.Get(key) }

// Len returns the number of keys.
func (m Map[V]) Len() int { return m.core.Len() }

// All iterates in key order.
func (m Map[V]) All() iter.Seq2[string, V] { return m.core.All() }

// String formats the content as a map.
func (m Map[V]) String() string { return fmt.Sprint(maps.Collect(m.All())) }

// MarshalJSON implements [encoding/json.Marshaler].
func (m Map[V]) MarshalJSON() ([]byte, error) { return m.core.MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It is a reset.
func (m *Map[V]) UnmarshalJSON(data []byte) error { return m.core.UnmarshalJSON(data) }

func (m *Map[V]) reducer() state.Reducer { return &m.core }

// Number is what a [Sum] can hold.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float64
}

// Sum is a state field whose additions merge. A sum that overflows N is a
// [*StateError]. Assigning over the field counts as a [Sum.Reset]. Its JSON is a
// number.
type Sum[N Number] struct{ core state.Sum[N] }

// Add adds n.
func (s *Sum[N]) Add(n N) { s.core.Add(n) }

// Reset makes the sum n, discarding what earlier tasks of the step added.
func (s *Sum[N]) Reset(n N) { s.core.Reset(n) }

// Value returns the sum.
func (s Sum[N]) Value() N { return s.core.Value() }

// String formats the sum.
func (s Sum[N]) String() string { return fmt.Sprint(s.Value()) }

// MarshalJSON implements [encoding/json.Marshaler].
func (s Sum[N]) MarshalJSON() ([]byte, error) { return s.core.MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It is a reset.
func (s *Sum[N]) UnmarshalJSON(data []byte) error { return s.core.UnmarshalJSON(data) }

func (s *Sum[N]) reducer() state.Reducer { return &s.core }

// Reduced is a state field with a reducer of your own: each write w turns its
// value v into v.Merge(w), in task order, starting from T's zero value.
//
// Merge may be called more than once for one write, so it must depend on
// nothing else. It is given copies and may change them. The merged value is
// stored whole after every step that writes to it, so keep it small. Assigning
// over the field counts as a [Reduced.Reset].
type Reduced[T interface{ Merge(T) T }] struct{ core state.Reduced[T] }

// Write merges v into the value.
func (r *Reduced[T]) Write(v T) { r.core.Write(v) }

// Reset makes the value v without merging.
func (r *Reduced[T]) Reset(v T) { r.core.Reset(v) }

// Value returns the merged value. Treat it as read-only.
func (r Reduced[T]) Value() T { return r.core.Value() }

// String formats the value.
func (r Reduced[T]) String() string { return fmt.Sprint(r.Value()) }

// MarshalJSON implements [encoding/json.Marshaler].
func (r Reduced[T]) MarshalJSON() ([]byte, error) { return r.core.MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It is a reset.
func (r *Reduced[T]) UnmarshalJSON(data []byte) error { return r.core.UnmarshalJSON(data) }

func (r *Reduced[T]) reducer() state.Reducer { return &r.core }

// reducerOf returns the core of a pointer to a reducer field, or to a type that
// embeds one. For a plain field it returns nil.
func reducerOf(pointer any) state.Reducer {
	if field, ok := pointer.(interface{ reducer() state.Reducer }); ok {
		return field.reducer()
	}
	return nil
}
