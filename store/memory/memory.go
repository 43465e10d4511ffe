// Package memory keeps threads in the memory of one process. It suits tests and
// work that need not outlive the program.
package memory

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/watch"
)

// Store is a [store.Store], a [store.Mailbox] and a [store.Items] in memory.
// Make one with [New].
type Store struct {
	mu      sync.RWMutex
	closed  bool
	threads map[string]*thread
	all     []*thread // the same threads: a list scans a slice several times faster
	leases  map[string]hold
	items   map[string]map[string]kept // by path, then key
	watches watch.Hub
}

var _ store.Store = (*Store)(nil)

type hold struct {
	token   string
	expires time.Time
}

// New returns an empty store.
func New() *Store {
	return &Store{threads: map[string]*thread{}, leases: map[string]hold{}, items: map[string]map[string]kept{}}
}

// Close drops all that the store holds. Later calls fail with [store.ErrClosed].
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed, s.threads, s.all, s.leases, s.items = true, nil, nil, nil, nil
	return nil
}

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	if err := contract.CheckTerm(lease); err != nil {
		return store.Thread{}, err
	}
	found := store.Thread{ID: lease.Thread}
	err := s.write(ctx, func() error {
		now := time.Now()
		if !s.holds(lease) && s.leased(lease.Thread, now) {
			return store.ErrBusy
		}
		s.leases[lease.Thread] = hold{lease.Token, now.Add(lease.TTL)}
		if t := s.threads[lease.Thread]; t != nil {
			found = t.view(true)
		}
		return nil
	})
	return found, contract.Fail(lease.Thread, err)
}

// Renew implements [store.Store].
func (s *Store) Renew(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckTerm(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, func() error {
		s.leases[lease.Thread] = hold{lease.Token, time.Now().Add(lease.TTL)}
		return nil
	})
}

// Release implements [store.Store].
func (s *Store) Release(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.write(ctx, func() error {
		if s.holds(lease) {
			delete(s.leases, lease.Thread)
		}
		return nil
	}))
}

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := contract.CheckAppend(lease, batch); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.write(ctx, func() error {
		t, held := s.threads[lease.Thread], s.holds(lease)
		if !held || t != nil && !contract.Follows(batch.Records, t.head()) {
			return contract.Refusal(batch.Records, t.read(contract.Span(batch.Records)), held)
		}
		diff, err := t.decide(batch)
		if err != nil {
			return err
		}
		if t == nil {
			t = s.create(lease.Thread)
		}
		if diff != nil {
			t.save(*diff)
		}
		t.records = append(t.records, batch.Records...)
		t.summarize(batch)
		if len(batch.Metadata) > 0 {
			t.annotate(batch.Metadata)
		}
		if batch.Release {
			delete(s.leases, lease.Thread)
		}
		return nil
	}))
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	var records []store.Record
	err := s.read(ctx, func() { records = s.threads[thread].read(from, to) })
	return records, contract.Fail(thread, err)
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, thread string) (store.Thread, error) {
	if err := store.ValidateID(thread); err != nil {
		return store.Thread{}, err
	}
	var found store.Thread
	err := s.read(ctx, func() {
		if t := s.threads[thread]; t != nil {
			found = t.describe(s.leased(thread, time.Now()))
		}
	})
	if err == nil && found.ID == "" {
		err = store.ErrNotFound
	}
	return found, contract.Fail(thread, err)
}

// Annotate implements [store.Store].
func (s *Store) Annotate(ctx context.Context, thread string, patch store.Metadata) error {
	if err := contract.CheckAnnotate(thread, patch); err != nil {
		return err
	}
	return contract.Fail(thread, s.write(ctx, func() error {
		t := s.threads[thread]
		if t == nil {
			t = s.create(thread)
		}
		t.annotate(patch)
		return nil
	}))
}

// Compact implements [store.Store].
func (s *Store) Compact(ctx context.Context, lease store.Lease, compaction store.Compaction) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, func() error {
		t := s.threads[lease.Thread]
		if t == nil {
			return store.ErrNotFound
		}
		first, head := contract.Span(t.records)
		if err := contract.Fits(compaction, first, head); err != nil {
			return err
		}
		// Readers share the old slice, so it is left as it was.
		t.records = slices.Clone(t.read(compaction.Before, head))
		for _, record := range compaction.Replace {
			t.records[record.Seq-t.records[0].Seq] = record
		}
		return nil
	})
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, func() error {
		if t := s.threads[lease.Thread]; t != nil {
			s.destroy(t)
		}
		delete(s.leases, lease.Thread)
		return nil
	})
}

func (s *Store) create(id string) *thread {
	now := contract.Instant(time.Now())
	t := &thread{id: id, created: now, updated: now, position: len(s.all)}
	s.threads[id], s.all = t, append(s.all, t)
	return t
}

func (s *Store) destroy(t *thread) {
	end := len(s.all) - 1
	s.all[t.position], s.all[end].position = s.all[end], t.position
	s.all = slices.Delete(s.all, end, end+1)
	delete(s.threads, t.id)
}

func (s *Store) holds(lease store.Lease) bool {
	return s.leases[lease.Thread].token == lease.Token
}

func (s *Store) leased(thread string, now time.Time) bool {
	return s.leases[thread].expires.After(now)
}

func (s *Store) fenced(ctx context.Context, lease store.Lease, change func() error) error {
	return contract.Fail(lease.Thread, s.write(ctx, func() error {
		if !s.holds(lease) {
			return store.ErrLeaseLost
		}
		return change()
	}))
}

func (s *Store) write(ctx context.Context, change func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	return change()
}

func (s *Store) read(ctx context.Context, look func()) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	look()
	return nil
}

func (s *Store) usable(ctx context.Context) error {
	if s.closed {
		return store.ErrClosed
	}
	return ctx.Err()
}
