package ledger

import (
	"context"
	"sync"
)

// sharedReads lets those who want one row at the same moment, as every run wants its
// assistant, share a read. Nobody shares one that began before they asked, so each
// sees all that was committed by then.
type sharedReads struct {
	mu sync.Mutex
	// next has an entry for each row that is being read: the read to come, or nil.
	next map[[2]string]*read
}

type read struct {
	done chan struct{}
	rows []Row
	err  error
}

func (s *sharedReads) read(ctx context.Context, key [2]string, query func(context.Context) ([]Row, error)) ([]Row, error) {
	s.mu.Lock()
	r, busy := s.next[key]
	if r == nil {
		r = &read{done: make(chan struct{})}
	}
	if s.next == nil {
		s.next = map[[2]string]*read{}
	}
	s.next[key] = r
	s.mu.Unlock()
	if !busy {
		go s.serve(context.WithoutCancel(ctx), key, query)
	}
	select {
	case <-r.done:
		return r.rows, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *sharedReads) serve(ctx context.Context, key [2]string, query func(context.Context) ([]Row, error)) {
	for r := s.take(key); r != nil; r = s.take(key) {
		r.rows, r.err = query(ctx)
		close(r.done)
	}
}

func (s *sharedReads) take(key [2]string) *read {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.next[key]
	if s.next[key] = nil; r == nil {
		delete(s.next, key)
	}
	return r
}
