package runs

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// scratchTime is how long a thread may stay out of the store. Async steps lag as long.
const scratchTime = 10 * time.Millisecond

// scratchStore keeps the new thread of a Temporary run out of the store while it holds nothing
// that a crash must not lose. The verb's first batch follows from the run's request, which is
// durable, so it waits. If the next one ends the thread, the run's record takes the result,
// and the thread is never made. Anything else, an effect that is to start, or a moment's delay,
// makes it an ordinary thread.
type scratchStore struct {
	store.Store

	mu sync.Mutex
	// lease is granted here and not yet by the store, while pending is set.
	lease   store.Lease
	pending bool
	first   *store.Batch
	timer   *time.Timer
	// reached is set once the store may have the thread.
	reached bool
}

func (s *scratchStore) Unwrap() store.Store { return s.Store }

// Acquire grants the first lease itself. A later one is for a child, which needs its parent to exist.
func (s *scratchStore) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	if s.grant(ctx, lease) {
		return store.Thread{ID: lease.Thread}, nil
	}
	if err := s.settle(ctx); err != nil {
		return store.Thread{}, err
	}
	return s.Store.Acquire(ctx, lease)
}

func (s *scratchStore) grant(ctx context.Context, lease store.Lease) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		return false
	}
	s.lease, s.pending = lease, true
	s.timer = time.AfterFunc(scratchTime, func() {
		_ = s.settle(context.WithoutCancel(ctx)) // the verb's next write tries again
	})
	return true
}

func (s *scratchStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if s.spare(batch) {
		return nil
	}
	if err := s.settle(ctx); err != nil || reflect.ValueOf(batch).IsZero() { // which asks only for that
		return err
	}
	return s.Store.Append(ctx, lease, batch)
}

// spare takes a batch that the store need not see yet, or ever.
func (s *scratchStore) spare(batch store.Batch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.pending || s.reached:
		return false
	case s.first == nil && !batch.Release:
		s.first = &batch
		return true
	case batch.Release && batch.Summary != nil && batch.Summary.Status == fermata.StatusDone:
		s.pending = false
		s.timer.Stop()
		return true
	}
	return false
}

// settle takes the lease in the store, and writes what has waited.
func (s *scratchStore) settle(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.pending {
		return nil
	}
	s.reached = true
	_, err := s.Store.Acquire(ctx, s.lease)
	if err == nil && s.first != nil {
		err = s.Store.Append(ctx, s.lease, *s.first)
	}
	s.pending = err != nil
	if errors.Is(err, store.ErrBusy) || errors.Is(err, store.ErrConflict) || errors.Is(err, errTakenOver) {
		return fmt.Errorf("%w: %w", store.ErrLeaseLost, err) // the one granted here; the next attempt waits for its own
	}
	return err
}

func (s *scratchStore) Renew(ctx context.Context, lease store.Lease) error {
	if err := s.settle(ctx); err != nil {
		return err
	}
	return s.Store.Renew(ctx, lease)
}

func (s *scratchStore) Release(ctx context.Context, lease store.Lease) error {
	s.mu.Lock()
	if lease == s.lease {
		s.pending = false
	}
	reached := s.reached
	s.mu.Unlock()
	if !reached {
		return nil
	}
	return s.Store.Release(ctx, lease)
}

// leftThread reports whether the store may have a thread to delete.
func (s *scratchStore) leftThread() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reached
}
