package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// Spec is what a run is to do. It never changes. Its JSON is the run's stored request,
// and leaves out what package runs keeps for itself.
type Spec struct {
	ID     string `json:"-"`
	Thread string `json:"-"`
	Graph  string `json:"-"`
	Owner  string `json:"-"`
	// By is who the engine records as having acted.
	By string `json:"-"`
	// Fingerprint is set when the ID is derived from a key, so that the same
	// run may be submitted again. It stands for the request.
	Fingerprint string `json:"-"`
	// Temporary means that the thread is deleted when the run ends.
	Temporary bool `json:"-"`
	// Awaited means that the request that made the run waits for its result.
	Awaited bool `json:"-"`
	// AsOf is when the request was accepted.
	AsOf time.Time `json:"-"`

	// Request has the assistant's settings merged in.
	Request wire.RunCreate    `json:"request"`
	Caller  json.RawMessage   `json:"caller,omitempty"`
	Trace   map[string]string `json:"trace,omitempty"`
	// Wake marks a run made to deliver what is due.
	Wake bool `json:"wake,omitempty"`
	// KeepUnfinished refuses input on a thread with unfinished work, as the library does.
	KeepUnfinished bool `json:"keep_unfinished,omitempty"`
	// Command is set in place of all that if package runner made the run.
	Command *runs.Command `json:"-"`
}

// Encode returns the spec as package runs takes it.
func (s *Spec) Encode() runs.Spec {
	return runs.Spec{
		ID: s.ID, Thread: s.Thread, Graph: s.Graph, Owner: s.Owner, By: s.By, Fingerprint: s.Fingerprint,
		Temporary: s.Temporary, Awaited: s.Awaited, AsOf: s.AsOf, Request: wire.Raw(s), Dialect: Dialect,
		Logged: len(s.Request.StreamMode) > 0, Announced: s.Request.Webhook != "",
	}
}

// Outcome is how a run ended.
type Outcome struct {
	Status string
	Error  *wire.Error
	// Checkpoint is where the run left its thread.
	Checkpoint int64
	Interrupts []wire.Interrupt
	Paused     bool
	// Values may be missing unless the thread is temporary, since the thread has them.
	Values wire.Object
}

// detail is the part of an [Outcome] that package runs stores unread.
type detail struct {
	Error      *wire.Error      `json:"error,omitempty"`
	Interrupts []wire.Interrupt `json:"interrupts,omitempty"`
	Output     wire.Object      `json:"output,omitzero"`
}

// local spares those who wait in this process the decoding, and a read of the thread.
type local struct {
	spec    Spec
	outcome Outcome
}

// Encode adds the outcome to what package runs knows of how a run ended.
func (o Outcome) Encode(run *Run, outcome runs.Outcome) runs.Outcome {
	d := detail{Error: o.Error, Interrupts: o.Interrupts}
	if run.Temporary {
		d.Output = o.Values
	}
	if outcome.Local = (local{run.Spec, o}); d.Error != nil || d.Interrupts != nil || d.Output != nil {
		outcome.Detail = wire.Raw(d)
	}
	return outcome
}

// Run is a run's record.
type Run struct {
	Spec
	state runs.State
	// Attempt counts claims. Reason says why a run that is pending was put off, if it was.
	Attempt int
	Reason  string
	// Cancel is the action that was asked for, if any.
	Cancel  string
	Outcome Outcome

	Created, Updated time.Time
	// EventsUntil is when the events expire.
	EventsUntil time.Time
}

var statuses = map[runs.State]string{runs.Succeeded: wire.RunSuccess, runs.Failed: wire.RunError, runs.Cancelled: wire.RunInterrupted}

// Decode returns a run, which must have its request, in the server's words.
func (q *Queue) Decode(r *runs.Run) (*Run, error) {
	run := &Run{
		state: r.State, Attempt: r.Attempt, Reason: r.Reason, Cancel: string(r.Cancel),
		Created: r.Created, Updated: r.Updated, EventsUntil: r.EventsUntil,
	}
	if known, ok := r.Outcome.Local.(local); ok {
		run.Spec, run.Outcome = known.spec, known.outcome
	} else if err := q.decodeInto(run, r); err != nil {
		return nil, fmt.Errorf("%w: run %q: %w", store.ErrCorrupt, r.ID, err)
	}
	o := &run.Outcome
	o.Status, o.Checkpoint, o.Paused = statuses[r.Outcome.Status], int64(r.Outcome.Checkpoint), r.Outcome.Paused
	switch {
	case r.Outcome.Status != runs.Failed:
		o.Error = nil
	case r.Outcome.Crashed:
		o.Error = wire.Errorf(wire.CodeCrashed, "%s, with a run that has no input", r.Outcome.Error)
	case o.Error == nil && r.Dialect == "":
		o.Error = wire.Errorf(wire.CodeNodeFailed, "%s", r.Outcome.Error)
	case o.Error == nil:
		o.Error = wire.Errorf(wire.CodeInternal, "the server could not do this; its log says why")
	}
	return run, nil
}

func (q *Queue) decodeInto(run *Run, r *runs.Run) error {
	s := &run.Spec
	s.ID, s.Thread, s.Graph, s.Owner, s.By = r.ID, r.Thread, r.Graph, r.Owner, r.By
	s.Fingerprint, s.Temporary, s.Awaited, s.AsOf = r.Fingerprint, r.Temporary, r.Awaited, r.AsOf
	if r.Outcome.Detail != nil {
		var d detail
		if err := json.Unmarshal(r.Outcome.Detail, &d); err != nil {
			return err
		}
		run.Outcome = Outcome{Error: d.Error, Interrupts: d.Interrupts, Values: d.Output}
	}
	if r.Dialect == Dialect {
		return json.Unmarshal(r.Request, s)
	}
	s.Request = wire.RunCreate{AssistantID: cmp.Or(q.Graphs[r.Graph], r.Graph), Strategy: wire.StrategyEnqueue}
	s.Caller = wire.Raw(map[string]string{"id": r.Owner})
	return json.Unmarshal(r.Request, &s.Command)
}

// Ended reports whether the run has an outcome.
func (r *Run) Ended() bool { return r.state.Ended() }

// Hidden reports whether the run was rolled back or deleted.
func (r *Run) Hidden() bool { return r.state == runs.Hidden }

// Waiting reports whether the run has yet to get its turn on its thread.
func (r *Run) Waiting() bool { return !r.state.Active() && !r.Ended() }

// Wire returns the run as clients see it.
func (r *Run) Wire() wire.Run {
	run := wire.Run{
		RunID: r.ID, ThreadID: r.Thread, AssistantID: r.Request.AssistantID, Status: r.Outcome.Status,
		Metadata: r.Request.Metadata, Strategy: r.Request.Strategy, Kwargs: r.Request,
		Error: r.Outcome.Error, CreatedAt: r.Created, UpdatedAt: r.Updated,
	}
	switch {
	case r.state == runs.Running || r.state == runs.Cancelling:
		run.Status = wire.RunRunning
	case !r.Ended():
		run.Status, run.Reason = wire.RunPending, r.Reason
	}
	return run
}
