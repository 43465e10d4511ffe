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

// VecOf returns a Vec that takes over the array of items.
func VecOf[T any](items []T) Vec[T] {
	v := Vec[T]{items: items}
	if cap(items) > len(items) {
		v.used = new(atomic.Int64)
		v.used.Store(int64(len(items)))
	}
	return v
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
	return VecOf(append(v.Items(), items...))
}

// With returns v with element i replaced. It costs O(n).
func (v Vec[T]) With(i int, item T) Vec[T] {
	clone := Vec[T]{}.Append(v.items...)
	clone.items[i] = item
	return clone
}
