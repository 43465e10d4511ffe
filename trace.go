package fermata

import (
	"context"
	"encoding/json"
	"iter"
	"time"
)

// Outcome is how an attempt at an action ended.
type Outcome string

// The outcomes of an attempt.
const (
	OutcomeDone      Outcome = "done"      // it finished, or a question was answered
	OutcomePaused    Outcome = "paused"    // it waits for an answer
	OutcomeHeld      Outcome = "held"      // a subgraph inside it met a breakpoint
	OutcomeFailed    Outcome = "failed"    // it returned an error
	OutcomeCancelled Outcome = "cancelled" // its context ended first
	OutcomeCached    Outcome = "cached"    // a [Cache] or another branch supplied its result
	OutcomeReused    Outcome = "reused"    // it had finished before, and its record was returned
	OutcomeExpired   Outcome = "expired"   // a question got its default answer
)

// Kind is the kind of an [Action] or a [Span].
type Kind string

// The kinds of action and span.
const (
	KindRun  Kind = "run"  // a verb; spans only
	KindStep Kind = "step" // spans only
	KindTask Kind = "task"
	KindDo   Kind = "do"    // Do or Go
	KindCall Kind = "graph" // the call of a subgraph
	KindAsk  Kind = "ask"   // actions only, as are the waits:

	KindSleep   Kind = "sleep"
	KindReceive Kind = "receive"
	KindDrain   Kind = "drain"
	KindFirst   Kind = "first"
)

// Action is one attempt at a task, or at a call inside one.
type Action struct {
	RunID string
	// By is who sent an answer or a signal, and otherwise the [Options.By] of the run.
	By   string
	Kind Kind
	// Name is the node's, or the one given to the call.
	Name string
	// Path leads to the task that the action is, or is inside, and Step is that
	// task's step.
	Path Path
	Step int

	// Address is the action's identity, the same on every attempt. Parent is the
	// address of the action that it ran inside, if any.
	Address, Parent string
	// Key is its idempotency key.
	Key string

	Attempt    int
	Outcome    Outcome
	Error      string
	Start, End time.Time

	// Item is the JSON that was sent to it, if it is a worker's task.
	Item json.RawMessage
	// Value is a call's result, a question as it opens, or its answer.
	Value json.RawMessage
	// Input, unless nil, marshals to what it was given: see [DoOptions.Input] and [Effect].
	Input json.Marshaler
	// Writes are a task's update.
	Writes []Write
	// Notes are what the attempt gave to [Note].
	Notes map[string]json.RawMessage
}

// Trace iterates over every action of the thread, on all branches, in the order
// in which they ended. An attempt that a crash cut short left no record.
func (r *Reader[S]) Trace(ctx context.Context) iter.Seq2[Action, error] {
	return r.ref.trace(ctx)
}
