package wire

import (
	"encoding/json"

	"github.com/fermata/fermata/internal/engine/link"
)

// This file holds the extension of the API by which a graph in one process is the
// subgraph of one in another. Each call has a thread. Each time the calling node
// is entered it starts a run with a [Call], follows that in [ModeCall], and reads
// the thread's [Exit].

// ModeCall is the stream mode, and the name, of a [CallEvent].
const ModeCall = "fermata"

// Call starts a subgraph on a new thread, and carries on with one that has begun.
type Call struct {
	// State is what the graph starts from, and Memory the remembered subgraphs of
	// earlier exits. Both are ignored once it has begun.
	State  Object `json:"state,omitzero"`
	Memory Object `json:"memory,omitempty"`
	link.Delivery
}

// EventWaits says that a call's [Exit] may have changed, though its run goes on. It has no
// data, and is sent whatever modes a reader asks for.
const EventWaits = "fermata_waits"

// Relayed brings settlements to a call whose run is at work.
type Relayed struct {
	Settled link.Settlements `json:"settled"`
}

// Exit is how a call stands.
type Exit struct {
	Done bool `json:"done"`
	// Held means that there is work to do which waits for no answer, as at a breakpoint.
	Held      bool           `json:"held"`
	Questions List[Question] `json:"questions"`
	// Waits hold their own questions. Step is the one at which the graph stands.
	Waits []link.Wait `json:"waits,omitempty"`
	Step  int         `json:"step,omitempty"`

	// Writes are the graph's own, to the fields that the caller has. Rest holds
	// the values of the other fields, if they were asked for.
	Writes []Write `json:"writes,omitempty"`
	Rest   Object  `json:"rest,omitempty"`
	// Goto are the nodes of the calling graph that it hands off to.
	Goto []string `json:"goto,omitempty"`
	// Memory holds the remembered subgraphs inside the graph.
	Memory Object `json:"memory,omitempty"`
}

// The kinds of [CallEvent].
const (
	CallTaskStart = "task_start"
	CallUpdate    = "update"
	CallTaskEnd   = "task_end"
	CallCustom    = "custom"
	CallChunk     = "chunk"
)

// CallEvent is an event of a task at any depth, as the library has it.
type CallEvent struct {
	Kind    string          `json:"kind"`
	Graph   string          `json:"graph"`
	Path    List[Hop]       `json:"path"`
	Step    int             `json:"step"`
	Attempt int             `json:"attempt"`
	Item    json.RawMessage `json:"item,omitempty"`

	Writes  []Write `json:"writes,omitempty"`
	Outcome string  `json:"outcome,omitempty"`
	Error   string  `json:"error,omitempty"`
	// Value is what was emitted, which for a chunk is an llm.Chunk.
	Value json.RawMessage `json:"value,omitempty"`
}
