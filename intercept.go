package fermata

import (
	"context"
	"encoding/json"
)

// Interceptor wraps a piece of a run, for tracing, metrics, logging or injecting
// faults. It calls next once, with ctx or a context derived from it.
//
// next returns nil for work that finished or paused, and span.Outcome then says
// which. An error from the interceptor fails work that it did not start or that
// finished. It cannot turn a failure into success, nor a pause into a failure.
type Interceptor func(ctx context.Context, span *Span, next func(context.Context) error) error

// Span describes the work that an [Interceptor] wraps. A call whose record is
// reused does no work, and has no span.
type Span struct {
	Kind Kind
	// Name is the verb's for a run, the graph's for a step, the node's for a task,
	// and otherwise the call's.
	Name string
	// TaskInfo has no Node or Attempt for a run or a step, whose Path leads to the
	// task that called the graph.
	TaskInfo
	// Key is the idempotency key of a task or a call.
	Key string

	// Link is stored with a run if it is set before next is called, and comes back
	// as PreviousLink in the thread's next run. It ties runs together across a pause.
	Link, PreviousLink string

	// Outcome and Notes are set once next has returned.
	Outcome Outcome
	Notes   map[string]json.RawMessage
}

// Note attaches a small fact, such as a token count, to the running task or call.
// It is stored in the trace and shown to interceptors. A value that cannot be
// stored is replaced by the reason. Outside a run it does nothing.
func Note(ctx context.Context, key string, value any) {
	if a := attemptOf(ctx); a != nil {
		a.note(key, value)
	}
}
