package runs

import (
	"context"
	"errors"
	"slices"
	"time"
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
