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

	// Mirror opens on the caller's thread what is open on the remote one, and returns
	// those of them that have been settled. It may be called beside Forward.
	Mirror(ctx context.Context, open Open) (Settlements, error)
	// Drop closes the mirrors of all else, which the remote graph no longer waits for.
	Drop(open Open) error
	// OnSettled has notify called, until stop, whenever a mirror may have been settled.
	OnSettled(notify func()) (stop func())
	// Pause pauses the node on what has been mirrored and not sent, and reports whether
	// there is any. The node fails all the same if it calls Fail.
	Pause(open Open, sent Settlements) (paused bool)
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
	// Asked means that an earlier entry mirrored a question or a wait.
	Asked bool
	Delivery

	// These are the run's options, with breakpoints as the remote graph names them.
	Durability              string
	StepLimit               int
	BreakBefore, BreakAfter []string
}

// Delivery is what an entry brings to a remote graph, besides the state that it starts from.
type Delivery struct {
	// Answers holds all that have been given, by [Question.ID]. Settled says more of
	// those that may be new, and has the waits too. Only what is open counts.
	Answers Values      `json:"answers,omitempty"`
	Settled Settlements `json:"settled,omitempty"`
	// Wake enters only the tasks that those wake and, with Recover, those that have not run.
	Wake    bool `json:"wake,omitempty"`
	Recover bool `json:"recover,omitempty"`
	// Step, unless 0, is the step from which the step limit counts.
	Step int `json:"step,omitempty"`
	// Mailbox means that the caller can give signals.
	Mailbox bool `json:"mailbox,omitempty"`
	// Requester is who gave the caller's thread its input, and Senders those whose signals it has taken since.
	Requester string   `json:"requester,omitempty"`
	Senders   []string `json:"senders,omitempty"`
	// Cancel, if not nil, has the graph undone. Its value is the reason.
	Cancel *Settlement `json:"cancel,omitempty"`
}

// Open is all that a remote graph waits for.
type Open struct {
	Questions []Question
	Waits     []Wait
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
	Delivery
}
