package fermata

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file works on a thread as a whole, and runs no graph.

func deleteThread(ctx context.Context, s store.Store, thread string) error {
	return withExisting(ctx, s, thread, func(lease *journal.Lease) error { return lease.Delete(ctx) })
}

func pruneThread(ctx context.Context, s store.Store, thread string, keep int) error {
	return withExisting(ctx, s, thread, func(lease *journal.Lease) error { return lease.Prune(ctx, keep) })
}

func readWhole(ctx context.Context, s store.Store, id string) (store.Thread, []store.Record, error) {
	thread, err := threadRef{store: s, id: id}.describe(ctx)
	if err != nil {
		return thread, nil, inThread(id, err)
	}
	records, err := s.Read(ctx, id, 1, thread.Head)
	if err != nil {
		return thread, nil, inThread(id, err)
	}
	// Records also go missing when the thread is pruned or deleted under a reader.
	if err = journal.CheckEnds(records, thread.Head); err != nil {
		if now, getErr := s.Get(ctx, id); getErr != nil || now.Stamp != thread.Stamp {
			err = cmp.Or(getErr, fmt.Errorf("%w: it changed while it was being read", ErrBusy))
		}
	}
	return thread, records, inThread(id, err)
}

// createThread gives a new thread a whole journal.
func createThread(ctx context.Context, s store.Store, thread string, records []store.Record, metadata store.Metadata) error {
	return withLease(ctx, s, thread, func(lease *journal.Lease) error {
		if exists(lease.Info) {
			return ErrExists
		}
		return lease.Plant(ctx, records, metadata)
	})
}

func exists(thread store.Thread) bool { return !thread.Created.IsZero() }

func withExisting(ctx context.Context, s store.Store, thread string, work func(*journal.Lease) error) error {
	return withLease(ctx, s, thread, func(lease *journal.Lease) error {
		if !exists(lease.Info) {
			return ErrNotFound
		}
		return work(lease)
	})
}

func withLease(ctx context.Context, s store.Store, thread string, work func(*journal.Lease) error) error {
	if s == nil {
		return errNoStore
	}
	lease, err := journal.Acquire(ctx, s, thread, 0, false)
	if err != nil {
		return inThread(thread, err)
	}
	defer lease.Release()
	return inThread(thread, work(lease))
}
