package queue

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// Submit makes a run, and deals with the others on its thread as its strategy
// says. If the same keyed run was submitted before, it returns that one.
func (q *Queue) Submit(ctx context.Context, spec Spec) (*Run, error) {
	if q.Draining() {
		return nil, ErrStopped
	}
	var run *Run
	err := q.change(ctx, spec.Thread, func(c *change) (err error) {
		if run, err = q.Submitted(ctx, spec.ID, spec.Fingerprint); run != nil || err != nil {
			return err
		}
		if err := c.makeWay(ctx, spec); err != nil {
			return err
		}
		run = &Run{Spec: spec, Created: q.now()}
		c.set(run, waiting, "")
		next := place{Run: run.ID}
		if after := spec.Request.AfterSeconds; after > 0 {
			next.NotBefore = run.Created.Add(time.Duration(after * float64(time.Second)))
		}
		c.lane.Waiting = append(c.lane.Waiting, next)
		return nil
	})
	if err != nil {
		return nil, err
	}
	q.pending.Add(1)
	return run, nil
}

// Submitted returns the run that an earlier request with this fingerprint made, or nil.
func (q *Queue) Submitted(ctx context.Context, id, fingerprint string) (*Run, error) {
	if fingerprint == "" {
		return nil, nil
	}
	run, err := q.Get(ctx, id)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return nil, nil
	case err == nil && run.Fingerprint != fingerprint:
		return nil, ErrKeyReused
	}
	return run, err
}

// ErrKeyReused means that one idempotency key came with two different requests.
var ErrKeyReused = wire.Errorf(wire.CodeKeyReused, "this Idempotency-Key was used for a different request; give each request its own")

func (c *change) makeWay(ctx context.Context, spec Spec) error {
	if c.q.pending.Load() >= int64(c.q.MaxPending) {
		return wire.Errorf(wire.CodeQueueFull, "%d runs are waiting to start, which is the limit; try again later", c.q.MaxPending)
	}
	ahead := len(c.lane.runs())
	switch strategy := spec.Request.Strategy; {
	case strategy == wire.StrategyInterrupt || strategy == wire.StrategyRollback:
		return c.cancelAll(ctx, strategy)
	case strategy == wire.StrategyReject && ahead > 0:
		return wire.Errorf(wire.CodeBusy, "thread %q already has a run; wait for it, or choose another multitask_strategy", spec.Thread)
	case ahead >= c.q.MaxPerThread:
		return wire.Errorf(wire.CodeQueueFull, "thread %q has %d unfinished runs, which is the limit", spec.Thread, ahead)
	}
	return nil
}

// Cancel asks a run to end, with [wire.StrategyInterrupt] or [wire.StrategyRollback].
// It does nothing to a run that has ended.
func (q *Queue) Cancel(ctx context.Context, run *Run, action string) error {
	return q.change(ctx, run.Thread, func(c *change) error { return c.cancel(ctx, run.ID, action) })
}

// Clear cancels all the runs of a thread and waits for them to end.
func (q *Queue) Clear(ctx context.Context, thread string) error {
	for {
		var active string
		err := q.change(ctx, thread, func(c *change) error {
			err := c.cancelAll(ctx, wire.StrategyInterrupt)
			active = c.lane.Active
			return err
		})
		if err != nil || active == "" {
			return err
		}
		if _, err := q.Wait(ctx, active); err != nil {
			return err
		}
	}
}

// Active returns the ID of the thread's run that is ready or running, if any.
func (q *Queue) Active(ctx context.Context, thread string) (string, error) {
	l, err := q.lane(ctx, thread)
	if err != nil {
		return "", err
	}
	return l.Active, nil
}

// Busy returns the threads that have a run that is ready or running.
func (q *Queue) Busy(ctx context.Context) ([]string, error) {
	rows, err := q.Ledger.List(ctx, q.lanes.Kind, ledger.Query{States: []string{running}})
	threads := make([]string, len(rows))
	for i, row := range rows {
		threads[i] = row.ID
	}
	return threads, err
}
