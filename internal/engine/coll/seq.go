package coll

import "iter"

// Seq is a persistent list that keeps its recent elements apart from its
// settled ones. Any number of copies can so append in O(1), and the one that
// gathers their elements still finds the settled array's spare capacity free.
type Seq[T any] struct {
	settled, recent Vec[T]
}

// Len returns the number of elements.
func (s *Seq[T]) Len() int { return s.settled.Len() + s.recent.Len() }

// At returns element i.
func (s *Seq[T]) At(i int) T {
	if n := s.settled.Len(); i >= n {
		return s.recent.items[i-n]
	}
	return s.settled.items[i]
}

// All iterates over the elements as they are now.
func (s *Seq[T]) All() iter.Seq2[int, T] {
	frozen := *s
	return func(yield func(int, T) bool) {
		for i := range frozen.Len() {
			if !yield(i, frozen.At(i)) {
				return
			}
		}
	}
}

// Slice returns the elements in a new slice, which is never nil.
func (s *Seq[T]) Slice() []T {
	return append(append(make([]T, 0, s.Len()), s.settled.items...), s.recent.items...)
}

// Recent returns the elements appended since the last Settle.
func (s *Seq[T]) Recent() []T { return s.recent.Items() }

// Append adds recent elements.
func (s *Seq[T]) Append(items ...T) { s.recent = s.recent.Append(items...) }

// Settle settles the recent elements, and then adds more settled ones.
func (s *Seq[T]) Settle(more ...T) {
	*s = Seq[T]{settled: s.settled.Append(s.recent.items...).Append(more...)}
}

// Set replaces element i. It costs O(n).
func (s *Seq[T]) Set(i int, item T) {
	if n := s.settled.Len(); i >= n {
		s.recent = s.recent.With(i-n, item)
		return
	}
	s.settled = s.settled.With(i, item)
}
