package fermata

import (
	"sync"
	"sync/atomic"
)

// slots limits how many nodes run at once. The nil value sets no limit.
type slots chan struct{}

func newSlots(limit int) slots {
	if limit == 0 {
		return nil
	}
	return make(slots, limit)
}

func (s slots) take() {
	if s != nil {
		s <- struct{}{}
	}
}

func (s slots) give() {
	if s != nil {
		<-s
	}
}

// each calls work(0) to work(n-1) concurrently and waits for them all. Each call
// starts with a slot, in order, and must give it back.
//
// One spare goroutine is always on its way, so a call that blocks holds up no
// other. Quick calls, though, are mostly taken by goroutines that are already
// running, which saves growing a new stack for each.
func (s slots) each(n int, work func(i int)) {
	var (
		workers sync.WaitGroup
		next    atomic.Int64
		spare   atomic.Bool
		worker  func()
	)
	worker = func() {
		for first := true; first || next.Load() < int64(n); first = false {
			s.take()
			if first {
				spare.Store(false)
			}
			i := int(next.Add(1)) - 1
			if i >= n {
				s.give()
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

// loan is a task's slot, which it gives up while it waits for subgraphs. They
// could not run otherwise.
type loan struct {
	mu    sync.Mutex
	calls int
}

func (l *loan) lend(s slots) (reclaim func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls++; l.calls == 1 {
		s.give()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.calls--; l.calls == 0 {
			s.take()
		}
	}
}
