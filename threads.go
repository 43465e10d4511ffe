package fermata

import (
	"context"
	"iter"
	"time"

	"github.com/fermata/fermata/store"
)

// ThreadInfo is a thread as lists show it. Getting one reads no journal.
type ThreadInfo struct {
	ID, Graph        string
	Status           Status
	Metadata         store.Metadata
	Interrupts       []Interrupt
	Created, Updated time.Time
	// Due, unless zero, is when it needs [Thread.Wake]. It is long past if mail is waiting.
	Due time.Time
}

// Describe reads a thread's entry in a store, as [store.Store.Get] and
// [store.Store.List] return it.
func Describe(thread store.Thread) (ThreadInfo, error) {
	info := ThreadInfo{
		ID: thread.ID, Graph: thread.Graph, Status: statusOf(thread), Metadata: thread.Metadata,
		Created: thread.Created, Updated: thread.Updated, Due: thread.Due,
	}
	var err error
	info.Interrupts, err = listedInterrupts(thread)
	return info, err
}

// Threads iterates over the threads that match a filter, a page at a time. The
// filter's Limit caps the whole sequence, and zero means no cap. An error about
// one damaged thread does not end it.
//
// The filter sees the status as it was last written. A thread whose process died
// therefore matches [StatusRunning], and is yielded as [StatusStopped].
func Threads(ctx context.Context, s store.Store, filter store.Filter) iter.Seq2[ThreadInfo, error] {
	const pageSize = 500
	return func(yield func(ThreadInfo, error) bool) {
		for query, count := filter, 0; filter.Limit == 0 || count < filter.Limit; {
			if query.Limit = pageSize; filter.Limit != 0 {
				query.Limit = min(pageSize, filter.Limit-count)
			}
			page, err := s.List(ctx, query)
			if err != nil {
				yield(ThreadInfo{}, err)
				return
			}
			for _, thread := range page.Threads {
				if count++; !yield(Describe(thread)) {
					return
				}
			}
			switch {
			case len(page.Threads) < query.Limit:
				return
			case query.Order == store.ByID && !query.Reverse:
				query.AfterID, query.Offset = page.Threads[len(page.Threads)-1].ID, 0
			default:
				query.Offset += len(page.Threads)
			}
		}
	}
}

// Delete removes a thread and all its history. It fails with [ErrBusy] during a
// run, and with [ErrNotFound] if there is no such thread.
func Delete(ctx context.Context, s store.Store, thread string) error {
	return deleteThread(ctx, s, thread)
}

// Prune drops all of a thread's past but its newest keep checkpoints, counting
// those of the root graph. Its state, its open questions and its recorded work
// stay as they are, and so do the IDs of the checkpoints that remain. It fails
// with [ErrBusy] during a run.
func Prune(ctx context.Context, s store.Store, thread string, keep int) error {
	if keep < 1 {
		return misuse("pruning must keep at least 1 checkpoint, not %d", keep)
	}
	return pruneThread(ctx, s, thread, keep)
}

// Copy makes a new thread with the history, metadata, open questions and mailbox
// of another. Idempotency keys include the thread's ID, so the copy has its own. It
// fails with [ErrExists] if the new ID is taken.
func Copy(ctx context.Context, s store.Store, from, to string) error {
	whole, err := readWhole(ctx, s, from)
	if err != nil {
		return err
	}
	return createThread(ctx, s, to, whole)
}
