package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// maxCrashes is how often a run may be taken over. It keeps a run that kills
// its process from killing every replica for ever.
const maxCrashes = 20

var (
	errCancelled = errors.New("run was cancelled")
	errTakenOver = errors.New("run was taken over by another worker")
	errNotYet    = errors.New("the run's last attempt is still ending")
)

// execution is an attempt at a run in this process.
type execution struct {
	run    string
	cancel context.CancelCauseFunc
	// attempt is 0 until the run is claimed.
	attempt atomic.Int64
}

// work claims a run and executes it. An error asks to be called again later.
func (q *Queue) work(id string) error {
	err := q.attempt(id)
	if err != nil && !errors.Is(err, errNotYet) && !q.Draining() {
		q.doubt.Store(true) // the claim may have been written
	}
	return err
}

func (q *Queue) attempt(id string) error {
	run, err := q.Get(q.life, id)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && run.Phase != ready {
		return nil
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(q.life)
	defer cancel(nil)
	e := &execution{run: id, cancel: cancel}
	if err := q.enter(e); err != nil {
		return err
	}
	defer q.leave(e)

	run.Phase, run.Holder, run.Updated = running, q.Worker, q.now()
	run.Attempt++
	e.attempt.Store(int64(run.Attempt))
	if err := q.runs.Save(q.life, run); errors.Is(err, ledger.ErrConflict) {
		return nil // whoever changed the run has ended it or dispatched it again
	} else if err != nil {
		return err
	}
	q.pending.Add(-1)

	log := q.newLog(run)
	outcome := q.execute(ctx, run, log)
	last := log.close()
	_ = q.persist("record the end of a run", func(ctx context.Context) error { return q.finish(ctx, run, outcome, last) })
	return nil
}

func (q *Queue) execute(ctx context.Context, run *Run, log *Log) Outcome {
	switch {
	case run.Cancel != "":
		return Outcome{Status: wire.RunInterrupted}
	case run.Crashes >= maxCrashes:
		return Outcome{Status: wire.RunError, Error: wire.Errorf(wire.CodeCrashed,
			"the process died %d times during this run; start a run with no input to try again", run.Crashes)}
	}
	outcome := q.Executor.Execute(ctx, run, log)
	if outcome.Status == wire.RunInterrupted && !errors.Is(context.Cause(ctx), errCancelled) {
		outcome.Again = true
	}
	return outcome
}

var errUndoFirst = errors.New("run must be undone before it ends")

// finish records an attempt's outcome, unless the run has passed to another attempt.
func (q *Queue) finish(ctx context.Context, attempt *Run, outcome Outcome, lastEvent int64) error {
	undone := false
	record := func(c *change) error {
		run, err := c.get(ctx, attempt.ID)
		switch {
		case errors.Is(err, ledger.ErrNotFound):
			return nil
		case err != nil || !run.heldIn(attempt.Attempt):
			return err
		case outcome.Again:
			c.set(run, ready, q.Worker)
		case run.Cancel == wire.StrategyRollback && !undone:
			return errUndoFirst
		default:
			run.LastEvent = lastEvent
			c.end(run, outcome)
		}
		return nil
	}
	if err := q.change(ctx, attempt.Thread, record); !errors.Is(err, errUndoFirst) {
		return err
	}
	undone, outcome = true, Outcome{Status: wire.RunInterrupted}
	if err := q.Executor.Undo(ctx, attempt); err != nil {
		refusal, final := errors.AsType[*wire.Error](err)
		if !final {
			return err
		}
		outcome = Outcome{Status: wire.RunError, Error: refusal}
	}
	return q.change(ctx, attempt.Thread, record)
}

func (r *Run) heldIn(attempt int) bool {
	return r.Attempt == attempt && (r.Phase == running || r.Phase == cancelling)
}

func (q *Queue) enter(e *execution) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.Draining() {
		return ErrStopped
	}
	if q.executing[e.run] != nil {
		return errNotYet
	}
	q.executing[e.run] = e
	return nil
}

func (q *Queue) leave(e *execution) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.executing, e.run)
}

func (q *Queue) execution(run string) *execution {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.executing[run]
}

func (q *Queue) executions() []*execution {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Values(q.executing))
}

// check stops this process's attempt at a run if it was cancelled or taken over.
func (q *Queue) check(id string) {
	e := q.execution(id)
	if e == nil {
		return
	}
	attempt := int(e.attempt.Load())
	run, err := q.Get(q.life, id)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		e.cancel(errTakenOver)
	case err != nil || attempt == 0 || run.Attempt < attempt:
		// The claim is still on its way, or the next sweep will look again.
	case !run.heldIn(attempt):
		e.cancel(errTakenOver)
	case run.Cancel != "":
		e.cancel(errCancelled)
	}
}
