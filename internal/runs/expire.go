package runs

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// spentEvery is how long the threads of Temporary runs gather after some have been deleted,
// so that the store shares a commit among them.
const spentEvery = 100 * time.Millisecond

// deleteSpent also works while the queue closes. What it misses goes when its run expires.
func (q *Queue) deleteSpent(threads []string) {
	var group errgroup.Group
	for _, thread := range threads {
		group.Go(func() error { return q.deleteThread(context.WithoutCancel(q.life), thread) })
	}
	q.warn("delete the threads of runs that have none", group.Wait())
	if len(threads) < changesPerCommit {
		sleep(q.life, spentEvery)
	}
}

// deleteThread spares the renewals and the release that [fermata.Delete] would add.
func (q *Queue) deleteThread(ctx context.Context, thread string) error {
	lease := store.Lease{Thread: thread, Token: rand.Text(), TTL: q.ttl()}
	if _, err := q.Store.Acquire(ctx, lease); err != nil {
		return err
	}
	return q.Store.Delete(ctx, lease)
}

// expire drops the events of ended runs, and the records that are due too.
func (q *Queue) expire(ctx context.Context, runs []*Run, now time.Time) error {
	if err := q.deleteLeftovers(ctx, runs); err != nil {
		return err
	}
	return q.changeEach(ctx, runs, func(l *lane, run *Run) {
		if isDue(run.KeepUntil, now) {
			l.remove(run)
		} else if isDue(run.EventsUntil, now) {
			run.EventsUntil, run.Due = time.Time{}, run.KeepUntil
			l.writes.forget = append(l.writes.forget, run.ID)
			l.touch(run)
		}
	})
}

// deleteLeftovers deletes the threads of Temporary runs that ended with no worker to do that.
func (q *Queue) deleteLeftovers(ctx context.Context, runs []*Run) error {
	runs = slices.DeleteFunc(slices.Clone(runs), func(run *Run) bool { return !run.Temporary })
	threads, err := q.threadsByID(ctx, threadsOf(runs))
	if err != nil {
		return err
	}
	for _, run := range runs {
		thread, exists := threads[run.Thread]
		if exists && thread.Created.After(run.Updated) {
			// Unless clocks differ, someone has made a thread of their own with this ID since.
			last, err := fermata.Inspect(q.Store, run.Thread).State(ctx)
			exists = err == nil && last.RunID == run.ID
		}
		if !exists || thread.Leased {
			continue
		}
		if err := q.deleteThread(ctx, run.Thread); err != nil {
			return err
		}
	}
	return nil
}

// sweepMemory removes some of the runs whose threads were deleted behind the queue's back.
// In a database a trigger does that, in the same transaction.
func (q *Queue) sweepMemory(ctx context.Context) error {
	table, ok := q.table.(*memoryTable)
	if !ok {
		return nil
	}
	began, ids := time.Now(), table.someThreads(2*page)
	threads, err := q.threadsByID(ctx, ids)
	ids = slices.DeleteFunc(ids, func(id string) bool { return threads[id].ID != "" })
	if err != nil || len(ids) == 0 {
		return err
	}
	runs, err := table.find(ctx, Query{Threads: ids, Brief: true})
	runs = slices.DeleteFunc(runs, func(run *Run) bool {
		hadThread := run.Dialect != "" || run.Outcome.Checkpoint != 0 // a plain command makes its thread as it runs
		return run.Temporary || !hadThread || !run.State.Ended() || run.Updated.After(began)
	})
	return errors.Join(err, q.removeRuns(ctx, runs))
}
