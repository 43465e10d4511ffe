package runs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata"
)

// page is how many runs or threads are read at once.
const page = 500

// tally counts the unfinished runs that are alike.
type tally struct {
	graph, owner string
	state        State
	gate         gate
	count        int
	// stalest is the earliest that one of them was updated.
	stalest time.Time
}

// pollRuns looks after the table. Every process does, and what two do twice is harmless.
func (q *Queue) pollRuns() {
	// After an outage the workers get a moment to record what they did, before any is taken for dead.
	var takeoverAt, tidyAt time.Time
	for ctx := q.life; ; {
		tallies, err := q.table.tally(ctx)
		if err == nil {
			q.backlog.set(tallies)
			err = errors.Join(q.attend(ctx, tallies), q.attendToDue(ctx))
		}
		now := time.Now()
		if err != nil {
			takeoverAt = now.Add(min(q.ttl(), 3*time.Second))
		} else if now.After(takeoverAt) && slices.ContainsFunc(tallies, q.mayHaveOrphans) {
			takeoverAt, err = now.Add(q.ttl()/10), q.takeOver(ctx)
		}
		if now.After(tidyAt) {
			tidyAt, err = now.Add(5*q.Tick()), errors.Join(err, q.dispatcher.tidy(ctx), q.sweepMemory(ctx))
		}
		q.warn("look after the queue", err)
		if !sleep(ctx, q.Tick()) {
			return
		}
	}
}

func (q *Queue) mayHaveOrphans(t tally) bool {
	return t.state.executing() && time.Since(t.stalest) > q.ttl()
}

// attend does for each kind of run what a lost signal or a dead process may have left undone.
func (q *Queue) attend(ctx context.Context, tallies []tally) (err error) {
	type kind struct {
		state State
		graph string
	}
	openings, seen := map[gate]int{}, map[kind]bool{}
	for _, t := range tallies {
		if t.state == Queued {
			openings[t.gate] = 1 // the change that tries one lets in as many as there is room for
		}
		k := kind{t.state, t.graph}
		if seen[k] || q.workers.slots[t.graph] == nil {
			continue
		}
		seen[k] = true
		switch t.state {
		case Cancelling:
			err = errors.Join(err, q.noticeCancels(ctx, t.graph))
		case Unfit:
			err = errors.Join(err, q.tryUnfit(ctx, t.graph))
		case Ready:
			err = errors.Join(err, q.replaceLostJobs(ctx, t.graph))
		default:
		}
	}
	q.openGates(openings)
	return err
}

func (q *Queue) inState(ctx context.Context, state State, graph string, limit int) ([]*Run, error) {
	return q.table.find(ctx, Query{
		States: []State{state}, graphs: []string{graph}, updatedBefore: time.Now().Add(time.Hour), Brief: true, Tasks: true, Limit: limit,
	})
}

func (q *Queue) noticeCancels(ctx context.Context, graph string) error {
	runs, err := q.inState(ctx, Cancelling, graph, 0)
	for _, run := range runs {
		q.workers.stop(run.ID, errCancelled)
	}
	return err
}

func (q *Queue) tryUnfit(ctx context.Context, graph string) error {
	runs, err := q.inState(ctx, Unfit, graph, 0)
	now := time.Now()
	q.moveOn(threadsOf(slices.DeleteFunc(runs, func(run *Run) bool { return q.Draining() || !q.mayFit(run, now) }))...)
	return err
}

// replaceLostJobs looks at the runs that have been Ready the longest. A backlog looks the
// same as a lost job, but a run that is stranded soon comes to be among the oldest.
func (q *Queue) replaceLostJobs(ctx context.Context, graph string) error {
	ready, err := q.inState(ctx, Ready, graph, page)
	if err != nil || q.Draining() {
		return err
	}
	lost, err := q.dispatcher.lost(ctx, slices.DeleteFunc(ready, func(run *Run) bool { return q.workers.has(run.ID) }))
	if err != nil {
		return err
	}
	seenAt := map[string]time.Time{}
	for _, run := range lost {
		seenAt[run.ID] = run.Updated
	}
	return q.changeEach(ctx, lost, func(l *lane, run *Run) {
		if run.State == Ready && run.Updated.Equal(seenAt[run.ID]) {
			l.handOut(run)
		}
	})
}

// attendToDue starts the runs whose time has come, and drops what has expired.
func (q *Queue) attendToDue(ctx context.Context) error {
	due, err := q.table.find(ctx, Query{States: []State{Held, Delayed, Retrying}, dueBy: time.Now(), Brief: true, Tasks: true, Limit: 20 * page})
	if err != nil {
		return err
	}
	q.moveOn(threadsOf(due)...)
	for now := time.Now(); time.Since(now) < q.Tick(); { // takeovers must not wait behind a backlog
		due, err := q.table.find(ctx, Query{States: []State{Succeeded, Failed, Cancelled, Hidden}, dueBy: now, Brief: true, Limit: page})
		if err == nil {
			err = q.expire(ctx, due, now)
		}
		if err != nil || len(due) < page {
			return err
		}
	}
	return nil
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
		if err := q.deleteThread(ctx, run); err != nil {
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

// backlog estimates the runs that wait to start: the last tally, and this process's changes since.
type backlog struct {
	mu      sync.Mutex
	tallies []tally
	total   int
	byOwner map[string]int
}

func isBacklog(state State, graph string) bool {
	return graph != "" && state != Delayed && slices.Contains(Pending, state)
}

func (b *backlog) set(tallies []tally) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tallies, b.total, b.byOwner = tallies, 0, nil
	for _, t := range tallies {
		if isBacklog(t.state, t.graph) {
			b.addLocked(t.owner, t.count)
		}
	}
}

func (b *backlog) addLocked(owner string, n int) {
	if b.byOwner == nil {
		b.byOwner = map[string]int{}
	}
	b.total += n
	b.byOwner[owner] += n
}

func (b *backlog) moved(before State, run *Run) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isBacklog(before, run.Graph) {
		b.addLocked(run.Owner, -1)
	}
	if isBacklog(run.State, run.Graph) {
		b.addLocked(run.Owner, 1)
	}
}

// isFullFor spares an owner who has under a tenth of a full queue, until that is twice as long.
func (b *backlog) isFullFor(owner string, limit int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total >= limit && (b.byOwner[owner] >= (limit+9)/10 || b.total/2 >= limit)
}

func (b *backlog) snapshot() []tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tallies
}
