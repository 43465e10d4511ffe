// Package coll holds persistent collections: copying one costs O(1), and
// changing a copy never shows through another.
package coll

import "sync/atomic"

// Vec is a persistent slice that only grows. Copies share one array: the first
// to append uses its spare capacity, and the others move to a new one.
type Vec[T any] struct {
	items []T
	used  *atomic.Int64 // how much of the array any copy has claimed
}

// Items returns the elements, which the caller does not modify.
func (v Vec[T]) Items() []T { return v.items[:len(v.items):len(v.items)] }

// Len returns the number of elements.
func (v Vec[T]) Len() int { return len(v.items) }

// Append returns v with items added at its end.
func (v Vec[T]) Append(items ...T) Vec[T] {
	if len(items) == 0 {
		return v
	}
	have, want := len(v.items), len(v.items)+len(items)
	if want <= cap(v.items) && v.used.CompareAndSwap(int64(have), int64(want)) {
		return Vec[T]{append(v.items, items...), v.used}
	}
	grown := Vec[T]{items: append(v.Items(), items...)}
	if cap(grown.items) > want {
		grown.used = new(atomic.Int64)
		grown.used.Store(int64(want))
	}
	return grown
}

// With returns v with element i replaced. It costs O(n).
func (v Vec[T]) With(i int, item T) Vec[T] {
	clone := Vec[T]{}.Append(v.items...)
	clone.items[i] = item
	return clone
}
