package runs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// changesPerCommit bounds the locks that one transaction holds.
const changesPerCommit = 256

// change is one edit to a thread's lane.
type change struct {
	thread string
	// run, unless empty, is loaded even if it has ended, and with whole its request too.
	run   string
	whole bool
	// request names an unfinished run whose request is needed.
	request string
	// share is the gate of that kind which the change is likely to touch, if any.
	share gate
	// edit changes nothing if it fails. With none, the lane only moves on as far as it can.
	edit func(*lane) error
	// unsynced marks a change that may be lost in a crash of the database.
	unsynced bool

	ctx  context.Context
	done chan error
}

// change commits the changes, with any others of the same moment. If it fails with an
// error that is not an edit's own, they may yet have taken effect.
func (q *Queue) change(ctx context.Context, changes ...*change) error {
	if q.life.Err() != nil {
		return ErrStopped
	}
	done := make(chan error, len(changes))
	for _, c := range changes {
		c.ctx, c.done = ctx, done
	}
	q.changes.add(changes...)
	var first error
	for range changes {
		select {
		case err := <-done:
			if first == nil {
				first = err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return first
}

// batch is the work of one transaction.
type batch struct {
	q     *Queue
	lanes map[string]*lane
	// runs holds every run that was loaded or added, and before the loaded ones as they were.
	runs   map[string]*Run
	before map[string]Run
	// dirty lists the runs that have changed, in order.
	dirty   []*Run
	isDirty map[*Run]bool
	writes  writes
	// openings are the gates that have both room and runs that wait.
	openings map[gate]int
}

func (q *Queue) commit(changes []*change) {
	b := &batch{q: q, lanes: map[string]*lane{}, runs: map[string]*Run{}, before: map[string]Run{}, isDirty: map[*Run]bool{}}
	refusals := make([]error, len(changes))
	err := q.table.transact(q.life, b.plan(changes), func(t tx, loaded []*Run) error {
		b.fill(loaded)
		for i, c := range changes {
			if refusals[i] = c.ctx.Err(); refusals[i] == nil && c.edit != nil {
				refusals[i] = c.edit(b.lanes[c.thread])
			}
		}
		return b.save(q.life, t)
	})
	if err == nil {
		b.follow()
	} else if q.life.Err() != nil {
		err = ErrStopped
	}
	for i, c := range changes {
		if err != nil {
			refusals[i] = err
		}
		c.done <- refusals[i]
	}
}

func (b *batch) plan(changes []*change) load {
	l := load{unsynced: true}
	for _, c := range changes {
		b.lanes[c.thread] = &lane{batch: b}
		l.unsynced = l.unsynced && c.unsynced
		if c.share != "" && !slices.Contains(l.gates, c.share) {
			l.gates = append(l.gates, c.share)
		}
		switch {
		case c.request != "":
			l.requests = append(l.requests, c.request)
		case c.whole:
			l.whole = append(l.whole, c.run)
		case c.run != "":
			l.brief = append(l.brief, c.run)
		}
	}
	l.threads = slices.Collect(maps.Keys(b.lanes))
	return l
}

func (b *batch) fill(loaded []*Run) {
	for _, run := range loaded {
		if twin := b.runs[run.ID]; twin != nil { // it was asked for in two ways
			if run.Request != nil {
				twin.Request = run.Request
			}
			continue
		}
		b.runs[run.ID], b.before[run.ID] = run, *run
		if l := b.lanes[run.Thread]; l != nil && !run.State.Ended() {
			l.unfinished = append(l.unfinished, run)
		}
	}
}

func (b *batch) save(ctx context.Context, t tx) error {
	if err := b.announce(ctx, t); err != nil {
		return err
	}
	var next []*Run
	now := time.Now()
	for _, l := range b.lanes {
		next = append(next, l.advance(now)...)
	}
	if err := b.admit(ctx, t, next); err != nil {
		return err
	}
	for _, run := range b.dirty {
		before, existed := b.before[run.ID]
		switch gone := b.runs[run.ID] != run; {
		case gone && existed:
			b.writes.remove = append(b.writes.remove, run.ID)
		case gone:
		case existed:
			b.writes.update = append(b.writes.update, run)
		default:
			b.writes.insert = append(b.writes.insert, run)
		}
		b.writes.signals = append(b.writes.signals, b.signalsOf(before.State, run)...)
	}
	return t.save(ctx, &b.writes)
}

// announce adds the tasks that tell of the runs that have just ended.
func (b *batch) announce(ctx context.Context, t tx) error {
	for _, run := range b.dirty { // which the new tasks are not part of
		if !run.Announced || !run.State.Ended() || b.before[run.ID].State.Ended() {
			continue
		}
		if run.Request == nil {
			found, err := t.find(ctx, Query{IDs: []string{run.ID}})
			if err != nil {
				return err
			}
			if len(found) == 0 { // its thread has been deleted
				continue
			}
			run.Request = found[0].Request
		}
		if task, ok := b.q.config.Host.Announce(run); ok {
			task.Thread, task.Temporary, task.Dialect = run.Thread, run.Temporary, b.q.config.Dialect
			b.lanes[run.Thread].add(&Run{Spec: task}, Waiting, time.Time{})
		}
	}
	return nil
}

// signalsOf returns what others need to hear of a run's change.
func (b *batch) signalsOf(before State, run *Run) []string {
	switch {
	case run.IsTask() || before.Ended():
		return nil
	case run.State == Cancelling:
		return []string{cancelSignal + run.ID}
	case run.State.Ended() || b.runs[run.ID] != run:
		return []string{runTopic + run.ID, threadTopic + run.Thread}
	case run.State.Active() && !before.Active():
		return []string{threadTopic + run.Thread}
	}
	return nil
}

// follow does what the committed changes call for in this process.
func (b *batch) follow() {
	q := b.q
	q.dispatcher.committed(b.writes.handOut)
	for _, run := range b.dirty {
		q.backlog.moved(b.before[run.ID].State, run)
		if run.State.Ended() && run.Request != nil {
			q.hub.ended(run)
		}
		// The poll would be up to a tick late.
		if wait := time.Until(run.Due); wait < 2*q.Tick() && (run.State == Delayed || run.State == Retrying) {
			time.AfterFunc(wait, func() { q.moveOn(run.Thread) })
		}
	}
	for _, signal := range b.writes.signals {
		q.heard(signal)
	}
	q.openGates(b.openings)
}

// moveOn lets the next run of each thread go, if it may.
func (q *Queue) moveOn(threads ...string) {
	changes := make([]*change, len(threads))
	for i, thread := range threads {
		changes[i] = &change{thread: thread}
	}
	if err := q.change(q.life, changes...); !errors.Is(err, ErrStopped) {
		q.warn("start the runs that are due", err)
	}
}
