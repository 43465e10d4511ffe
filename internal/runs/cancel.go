package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/store"
)

// cancel ends a run that has nothing to stop or undo, and marks any other for its worker.
func (l *lane) cancel(run *Run, how Strategy) {
	if run.Cancel != Rollback {
		run.Cancel = how
	}
	switch {
	case run.State.executing():
		l.set(run, Cancelling, time.Time{})
	case run.State == Held && !run.Accepted: // its answers may be on their way to the mailbox
		l.touch(run)
	case run.Delivery != Reserved && !run.needsRollback():
		l.end(run, Outcome{Status: Cancelled})
	case run.State == Delayed:
		l.set(run, Waiting, time.Time{})
	case run.State == Retrying:
		l.set(run, Retrying, time.Now())
	default:
		l.touch(run)
	}
}

func (r *Run) needsRollback() bool { return r.Cancel == Rollback && r.Attempt > 0 }

// Cancel asks a run to end, with [Interrupt] or [Rollback]. It does nothing to one that has.
func (q *Queue) Cancel(ctx context.Context, thread, id string, how Strategy) error {
	var reserved *Run
	err := q.change(ctx, &change{thread: thread, edit: func(l *lane) error {
		run := l.runs[id]
		if run == nil || run.State.Ended() || run.Thread != thread {
			return nil
		}
		l.cancel(run, how)
		// Withdrawing its answers takes no graph, so the run need not wait for a worker.
		if run.Accepted && !run.State.Ended() && !run.State.executing() && !run.needsRollback() {
			if !run.State.Active() {
				l.set(run, Held, time.Now().Add(q.Patience()))
			}
			reserved = run.copy()
		}
		return nil
	}})
	if err != nil || reserved == nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := q.withdraw(ctx, reserved); err != nil {
		return err
	}
	return q.change(ctx, &change{thread: thread, edit: func(l *lane) error {
		if run := l.runs[id]; run != nil && !run.State.Ended() && run.Attempt == reserved.Attempt {
			l.end(run, Outcome{Status: Cancelled})
		}
		return nil
	}})
}

// Clear cancels all the runs of a thread, waits for them to end, and removes them with
// their events and the thread's tasks.
func (q *Queue) Clear(ctx context.Context, thread string) error {
	for {
		runs, err := q.table.find(ctx, Query{Threads: []string{thread}, Brief: true, Tasks: true, Newest: true, Limit: page})
		if err != nil || len(runs) == 0 {
			return err
		}
		if err := q.stopRuns(ctx, runs); err != nil {
			return err
		}
		if err := q.removeRuns(ctx, runs); err != nil {
			return err
		}
	}
}

// stopRuns takes runs newest first, so that none starts because an older one has ended.
func (q *Queue) stopRuns(ctx context.Context, runs []*Run) error {
	for _, run := range runs {
		if run.State.Ended() || run.IsTask() {
			continue
		}
		if err := q.Cancel(ctx, run.Thread, run.ID, Interrupt); err != nil {
			return err
		}
		if _, err := q.Wait(ctx, run.ID); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}

// removeRuns deletes the runs, and all the tasks of their threads.
func (q *Queue) removeRuns(ctx context.Context, runs []*Run) error {
	return q.changeEach(ctx, runs, func(l *lane, run *Run) {
		l.remove(run)
		for _, task := range append([]*Run(nil), l.unfinished...) {
			if task.IsTask() {
				l.remove(task)
			}
		}
	})
}

// changeEach calls edit for each of the runs that still exists, as it then stands.
func (q *Queue) changeEach(ctx context.Context, runs []*Run, edit func(*lane, *Run)) error {
	changes := make([]*change, len(runs))
	for i, seen := range runs {
		changes[i] = &change{thread: seen.Thread, run: seen.ID, edit: func(l *lane) error {
			if run := l.runs[seen.ID]; run != nil {
				edit(l, run)
			}
			return nil
		}}
	}
	return q.change(ctx, changes...)
}

// Hide deletes a run that has ended, as far as clients can tell.
func (q *Queue) Hide(ctx context.Context, thread, id string) error {
	return q.change(ctx, &change{thread: thread, run: id, edit: func(l *lane) error {
		run := l.runs[id]
		if run == nil {
			return noRun(id)
		}
		if !run.State.Ended() {
			return fmt.Errorf("run %s %w", id, ErrUnfinished)
		}
		run.State, run.KeepUntil, run.Outcome.Detail = Hidden, q.keepUntil(run), nil
		run.Due = earlier(run.EventsUntil, run.KeepUntil)
		l.touch(run)
		return nil
	}})
}
