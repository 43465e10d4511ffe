// Package queue is the runner's queue in the server's words: its requests, statuses
// and errors are those of the HTTP API. The work is done by package runs, to which all
// that is opaque.
package queue

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// Dialect marks the runs and tasks whose requests only a server can read.
const Dialect = "server"

// KeyTTL is the least time for which a repeated request is recognised.
const KeyTTL = runs.KeyTTL

// Refusals that clients are told of.
var (
	ErrStopped       = wire.Errorf(wire.CodeUnavailable, "the server is shutting down; try again")
	ErrKeyReused     = wire.Errorf(wire.CodeKeyReused, "this Idempotency-Key was used for a different request; give each request its own")
	ErrEventsExpired = wire.Errorf(wire.CodeEventsExpired, "the run's events from that point on are no longer kept; read the thread's state instead")
)

func translate(err error) error {
	switch {
	case errors.Is(err, runs.ErrStopped):
		return ErrStopped
	case errors.Is(err, runs.ErrKeyReused):
		return ErrKeyReused
	case errors.Is(err, runs.ErrEventsExpired):
		return ErrEventsExpired
	case errors.Is(err, runs.ErrFull):
		return wire.Errorf(wire.CodeQueueFull, "%v", err)
	case errors.Is(err, runs.ErrUnfinished):
		return wire.Errorf(wire.CodeConflict, "%v", err)
	}
	return err
}

// Queue is one replica's view of the runs.
type Queue struct {
	*runs.Queue
	// Graphs gives the ID of each served graph's own assistant.
	Graphs map[string]string
}

// Admission is what a submission says beside its [Spec].
type Admission struct {
	// Leased is whether a verb held the thread when the request was checked.
	Leased   bool
	LimitKey string
	Limit    int
}

// Submit makes a run, and deals with the others on its thread as its strategy
// says. If the same keyed run was submitted before, it returns that one.
func (q *Queue) Submit(ctx context.Context, spec Spec, admission Admission) (*Run, error) {
	sub := runs.Submission{
		Spec: spec.Encode(), Strategy: runs.Strategy(spec.Request.Strategy), Leased: admission.Leased,
		Delay: time.Duration(spec.Request.AfterSeconds * float64(time.Second)),
	}
	sub.LimitKey, sub.Limit = admission.LimitKey, admission.Limit
	if command := spec.Request.Command; command != nil && command.Resume != nil {
		sub.Answers, sub.Edits = runs.AsAnswers(command.Answers()), len(command.Update) > 0
	}
	run, err := q.Queue.Submit(ctx, sub)
	switch {
	case errors.Is(err, store.ErrBusy):
		return nil, wire.Errorf(wire.CodeBusy, "thread %q already has a run; wait for it, or choose another multitask_strategy", spec.Thread)
	case err == nil && spec.Fingerprint == "": // it is the run just made, so there is nothing to decode
		return &Run{Spec: spec, state: run.State, Created: run.Created, Updated: run.Updated}, nil
	}
	return q.decoded(run, err)
}

func (q *Queue) decoded(run *runs.Run, err error) (*Run, error) {
	if run == nil || err != nil {
		return nil, translate(err)
	}
	return q.Decode(run)
}

// Submitted returns the run that an earlier request with this fingerprint made, or nil.
func (q *Queue) Submitted(ctx context.Context, id, fingerprint string) (*Run, error) {
	return q.decoded(q.Queue.Submitted(ctx, id, fingerprint))
}

// Get returns a run, even a hidden one, or [store.ErrNotFound].
func (q *Queue) Get(ctx context.Context, id string) (*Run, error) {
	return q.decoded(q.Queue.Get(ctx, id))
}

// Wait returns a run once it has ended.
func (q *Queue) Wait(ctx context.Context, id string) (*Run, error) {
	return q.decoded(q.Queue.Wait(ctx, id))
}

// states gives, for each status that clients know, the states that show as it.
var states = map[string][]runs.State{
	"":                  runs.Listed,
	wire.RunPending:     runs.Pending,
	wire.RunRunning:     runs.Executing,
	wire.RunSuccess:     {runs.Succeeded},
	wire.RunError:       {runs.Failed},
	wire.RunInterrupted: {runs.Cancelled},
}

// List returns the runs that have the given status, or any if it is empty. Of the query
// it takes the owner, the page, and the thread as Parent.
func (q *Queue) List(ctx context.Context, status string, query ledger.Query) ([]*Run, error) {
	wanted := runs.Query{States: states[status], Owner: query.Owner, Newest: query.Newest, Offset: query.Offset, Limit: query.Limit}
	if wanted.States == nil {
		return nil, nil
	}
	if query.Parent != "" {
		wanted.Threads = []string{query.Parent}
	}
	found, err := q.Queue.List(ctx, wanted)
	if err != nil {
		return nil, err
	}
	list := make([]*Run, len(found))
	for i, run := range found {
		if list[i], err = q.Decode(run); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// Cancel asks a run to end, with [wire.StrategyInterrupt] or [wire.StrategyRollback].
// It does nothing to a run that has ended.
func (q *Queue) Cancel(ctx context.Context, run *Run, action string) error {
	return translate(q.Queue.Cancel(ctx, run.Thread, run.ID, runs.Strategy(action)))
}

// Hide deletes a run that has ended, as far as clients can tell.
func (q *Queue) Hide(ctx context.Context, run *Run) error {
	return translate(q.Queue.Hide(ctx, run.Thread, run.ID))
}

// Clear cancels all the runs of a thread, waits for them to end, and removes them with
// their events and webhooks.
func (q *Queue) Clear(ctx context.Context, thread string) error {
	return translate(q.Queue.Clear(ctx, thread))
}

// Active returns the ID of the run whose turn it is on the thread, if any.
func (q *Queue) Active(ctx context.Context, thread string) (string, error) {
	found, err := q.Queue.List(ctx, runs.Query{Threads: []string{thread}, States: runs.Active, Brief: true})
	if len(found) == 0 {
		return "", err
	}
	return found[0].ID, nil
}

// Busy returns the threads that have an active run.
func (q *Queue) Busy(ctx context.Context) ([]string, error) {
	found, err := q.Queue.List(ctx, runs.Query{States: runs.Active, Brief: true})
	threads := make([]string, len(found))
	for i, run := range found {
		threads[i] = run.Thread
	}
	return threads, err
}
