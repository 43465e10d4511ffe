package fermatatest

import (
	"context"
	"fmt"
	"sync"

	"github.com/fermata/fermata/store"
)

// crashingStore takes no writes between a crash and the next run. It still lets
// the lease go, which saves a test the wait for it to expire.
type crashingStore struct {
	store.Store

	mu      sync.Mutex
	crashed bool
	stop    context.CancelFunc
}

func (s *crashingStore) Unwrap() store.Store { return s.Store }

func (s *crashingStore) boot(stop context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crashed, s.stop = false, stop
}

func (s *crashingStore) crash() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crashed = true
	s.stop()
}

func (s *crashingStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.crashed {
		return fmt.Errorf("%w: %w", ErrCrashed, store.ErrClosed)
	}
	return s.Store.Append(ctx, lease, batch)
}
