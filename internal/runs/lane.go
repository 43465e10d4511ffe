package runs

import (
	"slices"
	"time"
)

// lane is one thread's unfinished runs and tasks, oldest first, inside a transaction.
// At most one of the runs is active.
type lane struct {
	*batch
	unfinished []*Run
}

// turns returns the unfinished runs without the tasks.
func (l *lane) turns() []*Run {
	return slices.DeleteFunc(slices.Clone(l.unfinished), (*Run).IsTask)
}

func (l *lane) busy() bool {
	return slices.ContainsFunc(l.unfinished, func(run *Run) bool { return !run.IsTask() && run.State.Active() })
}

// add puts a new run last, whatever the clocks of the processes that added the others said.
func (l *lane) add(run *Run, state State, due time.Time) {
	run.Created = l.q.now()
	if n := len(l.unfinished); n > 0 && !run.Created.After(l.unfinished[n-1].Created) {
		run.Created = l.unfinished[n-1].Created.Add(time.Microsecond)
	}
	l.runs[run.ID], l.unfinished = run, append(l.unfinished, run)
	l.set(run, state, due)
}

func (b *batch) set(run *Run, state State, due time.Time) {
	run.State, run.Due, run.Gate, run.Updated = state, due, "", b.q.now()
	b.touch(run)
}

// touch has a run saved as it is.
func (b *batch) touch(run *Run) {
	if !b.isDirty[run] {
		b.dirty, b.isDirty[run] = append(b.dirty, run), true
	}
}

// remove deletes a run with its events.
func (l *lane) remove(run *Run) {
	delete(l.runs, run.ID)
	l.leave(run)
	l.set(run, Hidden, time.Time{})
	run.Announced, run.Request = false, nil
}

func (l *lane) leave(run *Run) {
	l.unfinished = slices.DeleteFunc(l.unfinished, func(other *Run) bool { return other == run })
}

// end gives a run its outcome.
func (l *lane) end(run *Run, outcome Outcome) {
	if run.IsTask() {
		l.remove(run)
		return
	}
	l.leave(run)
	run.Outcome, run.Reason, run.UnfitFor = outcome, "", nil
	state := outcome.Status
	if run.Cancel == Rollback && state != Failed {
		state = Hidden
	}
	if run.Logged && run.Attempt > 0 {
		run.EventsUntil = time.Now().Add(l.q.config.EventTTL)
	}
	if run.Temporary || state == Hidden {
		run.KeepUntil = l.q.keepUntil(run)
	}
	l.set(run, state, earlier(run.EventsUntil, run.KeepUntil))
}

// keepUntil says how long to keep a run that no thread lists.
func (q *Queue) keepUntil(run *Run) time.Time {
	switch {
	case run.Fingerprint != "":
		return time.Now().Add(KeyTTL)
	case run.Awaited && run.EventsUntil.IsZero():
		return time.Now().Add(min(q.config.EventTTL, time.Minute)) // enough for its client to reconnect
	default:
		return time.Now().Add(q.config.EventTTL)
	}
}

// advance returns what may go next as far as the thread is concerned: at most one
// run, and any number of tasks. The limits have yet to admit them.
func (l *lane) advance(now time.Time) (next []*Run) {
	busy := l.busy()
	for _, run := range l.unfinished {
		if (run.State == Held || run.State == Delayed) && isDue(run.Due, now) {
			l.set(run, Waiting, time.Time{})
		}
		switch run.State {
		case Waiting:
			if run.IsTask() || !busy {
				next, busy = append(next, run), busy || !run.IsTask()
			}
		case Queued:
			next = append(next, run)
		case Retrying:
			if isDue(run.Due, now) {
				next = append(next, run)
			}
		case Unfit:
			if l.q.mayFit(run, now) {
				next = append(next, run)
			}
		default:
		}
	}
	return next
}

// mayFit reports whether an Unfit run is worth trying here. A build that has refused it
// tries again now and then, since a fix need not change the shape of the graph.
func (q *Queue) mayFit(run *Run, now time.Time) bool {
	return q.started.Load() && q.graphs[run.Graph] != nil && (!slices.Contains(run.UnfitFor, q.build) || isDue(run.Due, now))
}
