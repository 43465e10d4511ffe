// Package link lets a call of a subgraph cross from one process to another. It
// is how packages remote and server reach the few things in a run that users
// never need.
package link

import (
	"context"
	"encoding/json"
	"time"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
)

// StandIn names the one node of a graph that stands for a remote one.
const StandIn = "__remote__"

// Values is a state as JSON, by field name.
type Values = map[string]json.RawMessage

// Caller is the calling side: a running node that stands in for a remote graph.
type Caller interface {
	// Call describes this entry of the node.
	Call() Call
	// Flush returns once everything before the call is durable.
	Flush() error
	// Reach records that the remote graph has been given a run, for [Call.Reached].
	Reach() error

	// State returns the node's draft.
	State() (Values, error)
	// Input returns what a remembered call has written since the last one finished.
	Input() ([]delta.Op, error)
	// Replay writes to the draft what the remote graph wrote.
	Replay(writes []delta.Op) error
	// Become writes to the draft the least that makes these fields equal to values.
	Become(values Values) error

	// Ask puts those of the remote questions that have no answer to the caller's own
	// caller. If there are any the node is paused, unless it calls Fail.
	Ask(questions []Question) (paused bool)
	// Hold stops the node as a breakpoint would: the next verb enters it again.
	Hold()
	// Fail returns err, and has it fail the node even while questions are open.
	Fail(err error) error

	// Recall returns what earlier calls from this place on this branch remembered.
	Recall() Memory
	// Remember adds to that, if this call finishes.
	Remember(Memory) error

	// Forward emits a fermata.Event of the remote graph, with the caller's path put
	// in front of its own.
	Forward(event any)
}

// Call is one entry of a node that stands in for a remote graph.
type Call struct {
	// Key is the node's idempotency key, the same on every entry. Attempt counts
	// the entries from 1, but not those that a crash cut short.
	Key     string
	Attempt int
	// Remembered means that the graph starts from where its last call finished.
	Remembered bool
	// Listening means that someone reads the run's events.
	Listening bool

	// Reached means that an earlier entry started a run, so the remote thread must exist.
	Reached bool
	// Asked means that an earlier entry asked a question. Answers holds all that
	// have been given, by [Question.ID].
	Asked   bool
	Answers Values

	// These are the run's options, with breakpoints as the remote graph names them.
	Durability              string
	StepLimit               int
	BreakBefore, BreakAfter []string
}

// Memory is what a caller keeps for a remote graph from one call to the next.
type Memory struct {
	// Own is kept only for a remembered call.
	Own json.RawMessage
	// Inner holds the remembered subgraphs inside the remote graph.
	Inner journal.Memories
}

// Question is an interrupt of a remote graph.
type Question struct {
	// ID is the remote ID. The caller gives the question an ID of its own.
	ID     string
	Value  json.RawMessage
	Schema json.RawMessage
	// Within is the question's path in the remote graph.
	Within             []journal.Hop
	Deadline           time.Time
	Default            json.RawMessage
	Rejected           string
	Name               string
	Audience, Excluded []string
}

// CallerKey is the context key under which a node's context gives its [Caller].
type CallerKey struct{}

// CallerOf returns the caller for a node's own context, or nil for any other.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(CallerKey{}).(Caller)
	return caller
}

// Entry is the serving side: it makes Run enter the graph as the subgraph of one
// in another process. On a new thread that starts the graph, which then gathers
// its own writes, may use GotoParent, and leaves deadlines to its caller. After
// that it carries on, so an entry is harmless to repeat.
type Entry struct {
	// State is what the graph starts from, and Memory its remembered subgraphs.
	// Fields that the graph lacks are ignored.
	State  Values
	Memory journal.Memories
	// Answers count only for the questions that are open.
	Answers Values
}
