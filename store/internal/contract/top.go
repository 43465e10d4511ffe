package contract

import (
	"math"
	"slices"
)

// Top picks one page from values that arrive in any order, without keeping or
// sorting them all.
type Top[T any] struct {
	offset, keep int
	compare      func(a, b T) int
	values       []T
	trimmed      bool // values[keep-1] is the worst that can still make the page
}

// NewTop returns a Top for the page at offset. Limit must be positive.
func NewTop[T any](offset, limit int, compare func(a, b T) int) *Top[T] {
	return &Top[T]{offset: offset, keep: offset + min(limit, math.MaxInt-offset), compare: compare}
}

// Need returns the offset plus the limit.
func (t *Top[T]) Need() int { return t.keep }

// Wants reports whether the value might yet make the page.
func (t *Top[T]) Wants(value T) bool {
	return !t.trimmed || t.compare(value, t.values[t.keep-1]) < 0
}

// Add offers a value.
func (t *Top[T]) Add(value T) {
	if !t.Wants(value) {
		return
	}
	if t.values = append(t.values, value); len(t.values)/2 >= t.keep {
		slices.SortFunc(t.values, t.compare)
		t.values, t.trimmed = t.values[:t.keep], true
	}
}

// Page returns the page, in order.
func (t *Top[T]) Page() []T {
	slices.SortFunc(t.values, t.compare)
	if t.offset >= len(t.values) {
		return nil
	}
	return t.values[t.offset:min(t.keep, len(t.values))]
}
