package fermata

import (
	"fmt"
	"iter"

	"github.com/fermata/fermata/internal/engine/state"
)

// List is a state field whose appends merge: when several tasks of a step
// append, it gets all their elements, in task order.
//
// A draft shares the elements with every other draft, so treat them as
// read-only. Assigning over the field counts as a [List.Reset]. The zero value
// is an empty list, and its JSON is an array.
type List[T any] struct{ core state.List[T] }

// Append adds elements at the end.
func (l *List[T]) Append(items ...T) { l.core.Append(items...) }

// Reset replaces the content, including what earlier tasks of the step appended.
func (l *List[T]) Reset(items ...T) { l.core.Reset(items...) }

// Len returns the number of elements.
func (l List[T]) Len() int { return l.core.Len() }

// At returns element i. It panics if i is out of range.
func (l List[T]) At(i int) T { return l.core.At(i) }

// All iterates over the elements in order.
func (l List[T]) All() iter.Seq2[int, T] { return l.core.All() }

// Slice returns the elements in a new slice.
func (l List[T]) Slice() []T { return l.core.Slice() }

// String formats the elements as a slice.
func (l List[T]) String() string { return fmt.Sprint(l.Slice()) }

// MarshalJSON implements [encoding/json.Marshaler].
func (l List[T]) MarshalJSON() ([]byte, error) { return l.core.MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It is a reset.
func (l *List[T]) UnmarshalJSON(data []byte) error { return l.core.UnmarshalJSON(data) }

func (l *List[T]) reducer() state.Reducer { return &l.core }

// Keyed is a [List] whose elements can also be replaced and removed by key, such
// as the messages of a conversation. Every element needs a key that is not empty.
//
// Adding an element costs O(log n); replacing or removing one costs the length
// of the list.
type Keyed[T interface{ Key() string }] struct{ core state.Keyed[T] }

// Put replaces, in its place, the element that has each item's key, and
// appends the items whose keys are new.
func (k *Keyed[T]) Put(items ...T) { k.core.Put(items...) }

// Remove drops the elements with the keys. An unknown key is ignored.
func (k *Keyed[T]) Remove(keys ...string) { k.core.Remove(keys...) }

// Reset replaces the content, including what earlier tasks of the step wrote.
func (k *Keyed[T]) Reset(items ...T) { k.core.Reset(items...) }

// Get returns the element with the key.
func (k Keyed[T]) Get(key string) (item T, ok bool) { return k.core.Get(key) }

// Len returns the number of elements.
func (k Keyed[T]) Len() int { return k.core.Len() }

// At returns element i. It panics if i is out of range.
func (k Keyed[T]) At(i int) T { return k.core.At(i) }

// All iterates over the elements in order.
func (k Keyed[T]) All() iter.Seq2[int, T] { return k.core.All() }

// Slice returns the elements in a new slice.
func (k Keyed[T]) Slice() []T { return k.core.Slice() }

// String formats the elements as a slice.
func (k Keyed[T]) String() string { return fmt.Sprint(k.Slice()) }

// MarshalJSON implements [encoding/json.Marshaler].
func (k Keyed[T]) MarshalJSON() ([]byte, error) { return k.core.MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It is a reset.
func (k *Keyed[T]) UnmarshalJSON(data []byte) error { return k.core.UnmarshalJSON(data) }

func (k *Keyed[T]) reducer() state.Reducer { return &k.core }
