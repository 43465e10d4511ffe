package fermata

import (
	"context"
	"encoding/json"
	"iter"
)

// DecisionKind says what a [Decision] was.
type DecisionKind string

// The kinds of decision.
const (
	DecisionVerb    DecisionKind = "verb"
	DecisionEdit    DecisionKind = "edit"
	DecisionAnswer  DecisionKind = "answer"
	DecisionDefault DecisionKind = "default" // a deadline answered
	DecisionSignal  DecisionKind = "signal"
	DecisionCancel  DecisionKind = "cancel"
)

// Decision is something that came to a thread from outside, with who sent it and when.
type Decision struct {
	Kind DecisionKind
	// Name is the verb's, the topic's or the question's, or an edit's [Source].
	Name string
	Origin
	// RunID is the run that recorded it, and Path leads to the task that it reached.
	RunID string
	Path  Path
	// InterruptID and Question are what an answer was given to.
	InterruptID string
	Question    json.RawMessage
	// Value is the answer, the signal, or the reason for a cancellation. Writes are an edit's.
	Value  json.RawMessage
	Writes []Write
	// Unused means that it came too late to have any effect.
	Unused bool
}

// Decisions iterates over the thread's decisions, oldest first, on all branches. [Prune]
// keeps the answers, and all others that have a By, but drops signals' values and edits' writes.
func (r *Reader[S]) Decisions(ctx context.Context) iter.Seq2[Decision, error] {
	return r.ref.decisions(ctx)
}
