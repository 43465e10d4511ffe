// Package link lets a call of a subgraph cross from one process to another. It
// is how packages remote and server reach the few things in a run that users
// never need, and it travels in contexts.
package link

import (
	"context"
	"encoding/json"
	"time"

	"github.com/fermata/fermata/internal/delta"
	"github.com/fermata/fermata/internal/journal"
)

// Values is a state as JSON, by field name.
type Values = map[string]json.RawMessage

// Caller is the calling side: a running node that stands in for a remote graph.
type Caller interface {
	// Key is the node's idempotency key, the same on every entry.
	Key() string
	// Flush returns once everything before the call is durable.
	Flush() error

	// State returns the node's draft.
	State() (Values, error)
	// Replay writes to the draft what the remote graph wrote.
	Replay(writes []delta.Op) error
	// Become writes to the draft the least that makes these fields equal to values.
	Become(values Values) error

	// Ask puts a remote question to the caller's own caller, and returns its answer
	// if it has one. Unlike fermata.Ask it may be called for any number of open
	// questions. If any has no answer the node is paused, unless it calls Fail.
	Ask(q Question) (answer json.RawMessage, err error)
	// Answer returns the answer that a question has been given, or nil. It neither
	// opens the question nor pauses the node.
	Answer(id string) json.RawMessage
	// Hold stops the node as a breakpoint would: the next verb enters it again.
	Hold()
	// Fail returns err, and has it fail the node even while questions are open.
	Fail(err error) error

	// Recall returns what was given to Remember by the last finished call that has
	// this path of node names on this branch, or nil.
	Recall() json.RawMessage
	// Remember keeps a value for later calls, if this one finishes.
	Remember(value json.RawMessage)

	// Listening reports whether anyone reads the run's events.
	Listening() bool
	// Forward emits a fermata.Event of the remote graph, with the caller's path put
	// in front of its own.
	Forward(event any)
}

// Question is an interrupt of a remote graph.
type Question struct {
	// ID is the remote ID. The caller gives the question an ID of its own.
	ID     string
	Value  json.RawMessage
	Schema json.RawMessage
	// Within is the question's path in the remote graph.
	Within   []journal.Hop
	Deadline time.Time
	Default  json.RawMessage
	Rejected string
}

// CallerKey is the context key under which a node's context gives its [Caller].
type CallerKey struct{}

// CallerOf returns the caller for a node's own context, or nil for any other.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(CallerKey{}).(Caller)
	return caller
}

// Entry is the serving side: it makes the first Run on a thread a call of a
// subgraph. The thread then gathers its own writes and may use GotoParent.
type Entry struct {
	// State is what the graph starts from. Fields that it lacks are ignored.
	State Values `json:"state"`
	// Memory is the Memory of the [Exit] of the call before, if any.
	Memory json.RawMessage `json:"memory,omitempty"`
}

// EntryKey is the context key of an [*Entry]. Nodes do not inherit it.
type EntryKey struct{}

// WithEntry returns a context whose Run begins with the entry.
func WithEntry(ctx context.Context, entry *Entry) context.Context {
	return context.WithValue(ctx, EntryKey{}, entry)
}

// Exit is what a thread that began with an [Entry] hands back once it is done.
type Exit struct {
	Writes []delta.Op `json:"writes"`
	// Goto are the nodes of the calling graph that it hands off to.
	Goto []string `json:"goto,omitempty"`
	// Memory holds the remembered subgraphs inside the graph.
	Memory json.RawMessage `json:"memory,omitempty"`
}

// ExitOf reads the exit of a thread.
func ExitOf(ctx context.Context, reader journal.Reader) (Exit, error) {
	thread, err := reader.Store.Get(ctx, reader.Thread)
	if err != nil {
		return Exit{}, err
	}
	m, err := reader.Head(ctx, thread)
	if err != nil {
		return Exit{}, err
	}
	exit := Exit{Writes: m.Root.Handback, Goto: m.Root.Exit}
	if len(m.Root.Memory) > 0 {
		exit.Memory, err = json.Marshal(m.Root.Memory)
	}
	return exit, err
}
