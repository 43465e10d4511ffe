package queue

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// The phases of a run before its end. After it, the phase is the outcome's
// status, or hidden for a run that was rolled back or deleted.
const (
	waiting    = "waiting"
	ready      = "ready"
	running    = "running"
	cancelling = "cancelling"
	hidden     = "hidden"
)

// phases gives, for each status that clients know, the phases that show as it.
var phases = map[string][]string{
	"":                  {waiting, ready, running, cancelling, wire.RunSuccess, wire.RunError, wire.RunInterrupted},
	wire.RunPending:     {waiting, ready},
	wire.RunRunning:     {running, cancelling},
	wire.RunSuccess:     {wire.RunSuccess},
	wire.RunError:       {wire.RunError},
	wire.RunInterrupted: {wire.RunInterrupted},
}

// KeyTTL is the least time for which a repeated request is recognised.
const KeyTTL = 24 * time.Hour

// Spec is what a run is to do. It never changes.
type Spec struct {
	ID     string `json:"id"`
	Thread string `json:"thread"`
	Graph  string `json:"graph"`
	Owner  string `json:"owner,omitempty"`
	// Request has the assistant's settings merged in.
	Request wire.RunCreate    `json:"request"`
	Caller  json.RawMessage   `json:"caller,omitempty"`
	Trace   map[string]string `json:"trace,omitempty"`
	// Fingerprint is set when the ID is derived from a key, so that the same
	// run may be submitted again. It stands for the request.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Temporary means that the thread is deleted when the run ends.
	Temporary bool `json:"temporary,omitempty"`
	// Awaited means that the request that made the run waits for its result.
	Awaited bool `json:"awaited,omitempty"`
	// AsOf is when the request was accepted.
	AsOf time.Time `json:"as_of,omitzero"`
	// Deadline is set on a run made to apply the default answers due by then.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Outcome is how a run ended.
type Outcome struct {
	Status string      `json:"status,omitempty"`
	Error  *wire.Error `json:"error,omitempty"`
	// Checkpoint is where the run left its thread.
	Checkpoint int64            `json:"checkpoint,omitempty"`
	Interrupts []wire.Interrupt `json:"interrupts,omitempty"`
	Paused     bool             `json:"paused,omitempty"`
	// Values is stored only if the thread is temporary, since the thread has them otherwise.
	Values wire.Object `json:"-"`
	// Again means that the run has not ended, and must be executed again.
	Again bool `json:"-"`
}

// Run is a run's record.
type Run struct {
	ledger.Versioned `json:"-"`
	Spec
	Phase  string `json:"phase"`
	Holder string `json:"holder,omitempty"`
	// Attempt counts claims, and Crashes those that ended with a dead worker.
	Attempt int `json:"attempt,omitempty"`
	Crashes int `json:"crashes,omitempty"`
	// Cancel is the action that was asked for, if any.
	Cancel string `json:"cancel,omitempty"`

	Outcome Outcome     `json:"outcome,omitzero"`
	Output  wire.Object `json:"output,omitzero"`
	// LastEvent is the ID of the last event of the final attempt.
	LastEvent int64 `json:"last_event,omitempty"`

	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// EventsUntil and KeepUntil are when the events and the record expire, if they do.
	EventsUntil time.Time `json:"events_until,omitzero"`
	KeepUntil   time.Time `json:"keep_until,omitzero"`
}

// Index implements [ledger.Record].
func (r *Run) Index() ledger.Index {
	return ledger.Index{
		ID: r.ID, Owner: r.Owner, Parent: r.Thread, State: r.Phase, Holder: r.Holder,
		Created: r.Created, Due: earlier(r.EventsUntil, r.KeepUntil),
	}
}

// Copy spares a ledger in memory the encoding.
func (r *Run) Copy() *Run {
	run := *r
	run.Outcome.Values = nil
	return &run
}

// earlier takes the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Ended reports whether the run has an outcome.
func (r *Run) Ended() bool { return r.Outcome.Status != "" }

// Hidden reports whether the run was rolled back or deleted.
func (r *Run) Hidden() bool { return r.Phase == hidden }

// Wire returns the run as clients see it.
func (r *Run) Wire() wire.Run {
	status := r.Outcome.Status
	switch r.Phase {
	case waiting, ready:
		status = wire.RunPending
	case running, cancelling:
		status = wire.RunRunning
	}
	return wire.Run{
		RunID: r.ID, ThreadID: r.Thread, AssistantID: r.Request.AssistantID, Status: status,
		Metadata: r.Request.Metadata, Strategy: r.Request.Strategy, Kwargs: r.Request,
		Error: r.Outcome.Error, CreatedAt: r.Created, UpdatedAt: r.Updated,
	}
}

// Get returns a run, even a hidden one, or [ledger.ErrNotFound].
func (q *Queue) Get(ctx context.Context, id string) (*Run, error) {
	run, err := q.runs.Get(ctx, id)
	if err == nil {
		run.Outcome.Values = run.Output
	}
	return run, err
}

// List returns the matching runs that have the given status, or any if it is empty.
func (q *Queue) List(ctx context.Context, status string, query ledger.Query) ([]*Run, error) {
	if query.States = phases[status]; query.States == nil {
		return nil, nil
	}
	return q.runs.List(ctx, query)
}

// Hide deletes a run that has ended, as far as clients can tell.
func (q *Queue) Hide(ctx context.Context, id string) error {
	return ledger.Retry(ctx, func() error {
		run, err := q.Get(ctx, id)
		if err != nil {
			return err
		}
		if !run.Ended() {
			return wire.Errorf(wire.CodeConflict, "run %s has not ended; cancel it first", id)
		}
		run.Phase, run.Output, run.KeepUntil = hidden, nil, q.keepUntil(run)
		return q.runs.Save(ctx, run)
	})
}

// keepUntil says how long to keep a run that no thread lists.
func (q *Queue) keepUntil(run *Run) time.Time {
	switch {
	case run.Fingerprint != "":
		return time.Now().Add(KeyTTL)
	case run.Awaited && run.EventsUntil.IsZero():
		return time.Now().Add(min(q.EventTTL, time.Minute)) // enough for its client to reconnect
	default:
		return time.Now().Add(q.EventTTL)
	}
}

// Purge removes the runs of a thread that have ended, with their events.
func (q *Queue) Purge(ctx context.Context, thread string) error {
	query := ledger.Query{Parent: thread, States: []string{wire.RunSuccess, wire.RunError, wire.RunInterrupted, hidden}, Limit: page}
	for {
		runs, err := q.runs.List(ctx, query)
		if err != nil || len(runs) == 0 {
			return err
		}
		if err := q.expire(ctx, runs, func(time.Time) bool { return true }); err != nil && !errors.Is(err, ledger.ErrConflict) {
			return err
		}
	}
}
