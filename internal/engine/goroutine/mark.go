package goroutine

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Mark tells whether the calling goroutine is the one that is inside [Mark.Run],
// with no need for an ID. The zero value is ready to use.
//
// Return addresses are all that Go lets a goroutine cheaply read of its own stack. So
// Run takes a number that no other running mark has, and spells it there: one call for
// each digit, from a call site that stands for the digit's value.
type Mark struct {
	number atomic.Uint64 // 0 outside Run
}

// numbers hands numbers out again, which keeps them short.
var (
	numbers    = sync.Pool{New: func() any { return new(lastNumber.Add(1)) }}
	lastNumber atomic.Uint64
)

// Run calls f on this goroutine. Calls of one mark's Run must not overlap.
func (m *Mark) Run(f func() error) error {
	number := numbers.Get().(*uint64)
	m.number.Store(*number)
	defer func() {
		m.number.Store(0)
		numbers.Put(number)
	}()
	return spell(*number, f)
}

const base = 4

// spell calls f beneath one frame for each digit of n, the lowest outermost.
//
//go:noinline
func spell(n uint64, f func() error) error {
	switch {
	case n == 0:
		return f()
	case n%base == 0:
		return spell(n/base, f)
	case n%base == 1:
		return spell((n-1)/base, f)
	case n%base == 2:
		return spell((n-2)/base, f)
	default:
		return spell((n-3)/base, f)
	}
}

// digitSites holds, for each digit, the return address that spell leaves for it.
var digitSites = func() (sites [base]uintptr) {
	for digit := range uint64(base) {
		_ = spell(base+digit, func() error { // it returns no error
			const above = 4 // Callers, this function, and spell for 0 and for the leading 1
			runtime.Callers(above, sites[digit:digit+1])
			return nil
		})
	}
	return sites
}()

// Here reports whether the calling goroutine is inside m's Run, at any depth.
func (m *Mark) Here() bool {
	want := m.number.Load()
	if want == 0 {
		return false
	}
	// The mark is seldom far, and every frame that is read costs time.
	var near [24]uintptr
	for stack := near[:]; ; stack = make([]uintptr, 4*len(stack)) {
		depth := runtime.Callers(2, stack)
		if found := spells(stack[:depth], want); found || depth < len(stack) {
			return found
		}
	}
}

// spells reports whether the stack holds the whole of a number, and no more digits.
func spells(stack []uintptr, want uint64) bool {
	var number uint64
	for _, pc := range stack {
		digit := slices.Index(digitSites[:], pc)
		switch {
		case digit >= 0:
			number = number*base + uint64(digit)
		case number == want:
			return true
		default:
			number = 0
		}
	}
	return false
}
