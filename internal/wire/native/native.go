// Package native reads threads into the replies of the routes under /fermata.
// The server and the command share it, so a store and a server look the same.
package native

import (
	"context"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// Reader reads one thread, with or without its graph.
type Reader = fermata.Reader[fermata.Values]

// Describe converts a store's entry. A damaged one says so in its Error.
func Describe(thread store.Thread) wire.InboxEntry {
	info, err := fermata.Describe(thread)
	entry := wire.ThreadEntry{
		ThreadID: info.ID, Graph: info.Graph, Status: string(info.Status), Metadata: wire.Object(info.Metadata),
		Questions: len(info.Interrupts), Head: thread.Head, Mail: thread.LastMail, Due: info.Due,
		CreatedAt: info.Created, UpdatedAt: info.Updated,
	}
	if err != nil {
		entry.Error = err.Error()
	}
	return wire.InboxEntry{Thread: entry, Questions: convert(info.Interrupts, QuestionOf)}
}

// Threads returns one page of the threads that match a filter.
func Threads(ctx context.Context, s store.Store, filter store.Filter) (wire.ThreadPage, error) {
	filter.Count = true
	page, err := s.List(ctx, filter)
	entries := convert(page.Threads, func(thread store.Thread) wire.ThreadEntry { return Describe(thread).Thread })
	return wire.ThreadPage{Threads: entries, Total: page.Total}, err
}

// Snapshot returns the thread at a checkpoint, or as it stands if that is zero.
func Snapshot(ctx context.Context, r *Reader, at fermata.CheckpointID) (wire.Snapshot, error) {
	if at == 0 {
		snapshot, err := r.State(ctx)
		return SnapshotOf(snapshot), err
	}
	snapshot, err := r.StateAt(ctx, at)
	return SnapshotOf(snapshot), err
}

// History returns a page of checkpoints, or all of them if the limit is zero.
func History(ctx context.Context, r *Reader, options fermata.HistoryOptions) (page wire.HistoryPage, err error) {
	limit := options.Limit
	options.Limit = 0
	for checkpoint, err := range r.History(ctx, options) {
		if err != nil {
			return wire.HistoryPage{}, err
		}
		if limit > 0 && len(page.Checkpoints) == limit {
			page.Next = page.Checkpoints[limit-1].ID
			break
		}
		page.Checkpoints = append(page.Checkpoints, MomentOf(checkpoint))
	}
	return page, nil
}

// Diff compares two checkpoints. If from is zero it takes the parent of to, or
// the empty state where there is none or it has been pruned.
func Diff(ctx context.Context, r *Reader, from, to fermata.CheckpointID) (wire.Diff, error) {
	after, err := r.StateAt(ctx, to)
	if err != nil {
		return wire.Diff{}, err
	}
	var before fermata.Snapshot[fermata.Values]
	if from != 0 {
		before, err = r.StateAt(ctx, from)
	} else if before, err = r.StateAt(ctx, after.Checkpoint.Parent); errors.Is(err, fermata.ErrNotFound) {
		err = nil
	}
	if err != nil {
		return wire.Diff{}, err
	}
	changes := convert(fermata.Diff(before.Checkpoint, after.Checkpoint), func(c fermata.Change) wire.Change {
		return wire.Change{Path: c.Path, Before: c.Before, After: c.After}
	})
	return wire.Diff{From: int64(before.Checkpoint.ID), To: int64(to), Changes: changes}, nil
}
