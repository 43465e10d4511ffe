// Package limit bounds how many nodes of a run are at work at once.
package limit

import (
	"sync"
	"sync/atomic"
)

// Slots limits how many nodes run at once. The nil value sets no limit.
type Slots chan struct{}

// New returns limit slots, or for 0 no limit.
func New(limit int) Slots {
	if limit == 0 {
		return nil
	}
	return make(Slots, limit)
}

// Take waits for a slot.
func (s Slots) Take() {
	if s != nil {
		s <- struct{}{}
	}
}

// Give hands a slot back.
func (s Slots) Give() {
	if s != nil {
		<-s
	}
}

// Each calls work(0) to work(n-1) concurrently and waits for them all. Each call
// starts with a slot, in order, and must give it back.
//
// One spare goroutine is always on its way, so a call that blocks holds up no
// other. Quick calls, though, are mostly taken by goroutines that are already
// running, which saves growing a new stack for each.
func (s Slots) Each(n int, work func(i int)) {
	var (
		workers sync.WaitGroup
		next    atomic.Int64
		spare   atomic.Bool
		worker  func()
	)
	worker = func() {
		for first := true; first || next.Load() < int64(n); first = false {
			s.Take()
			if first {
				spare.Store(false)
			}
			i := int(next.Add(1)) - 1
			if i >= n {
				s.Give()
				return
			}
			if i+1 < n && spare.CompareAndSwap(false, true) {
				workers.Go(worker)
			}
			work(i)
		}
	}
	workers.Go(worker)
	workers.Wait()
}

// Loan is a task's slot, which it gives up while it waits for subgraphs. They
// could not run otherwise.
type Loan struct {
	mu    sync.Mutex
	calls int
}

// Lend gives the slot up until every borrower has called reclaim.
func (l *Loan) Lend(s Slots) (reclaim func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls++; l.calls == 1 {
		s.Give()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.calls--; l.calls == 0 {
			s.Take()
		}
	}
}
