package wire

import (
	"encoding/json"
	"time"
)

// The statuses of a thread.
const (
	ThreadIdle        = "idle"
	ThreadBusy        = "busy"
	ThreadInterrupted = "interrupted"
	ThreadError       = "error"
)

// Thread is a thread with its latest values.
type Thread struct {
	ThreadID string `json:"thread_id"`
	Status   string `json:"status"`
	Metadata Object `json:"metadata"`
	Config   Object `json:"config"`
	Values   Object `json:"values"`
	// Interrupts holds the open questions by task ID.
	Interrupts map[string][]Interrupt `json:"interrupts"`
	// Error says why the values could not be read, in a search that goes on to other threads.
	Error     *Error    `json:"error,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Interrupt is an open question. LangGraph's has only an ID and a value.
type Interrupt struct {
	ID    string          `json:"id"`
	Value json.RawMessage `json:"value"`
	// Schema is the JSON Schema of the answer.
	Schema json.RawMessage `json:"response_schema,omitempty"`
	// Path names the nodes from the root graph down to the one that asks.
	Path []string `json:"path,omitempty"`
	// NS is the same path as "node:task" for each node.
	NS []string `json:"ns,omitempty"`
	// Deadline is when Default becomes the answer.
	Deadline time.Time       `json:"deadline,omitzero"`
	Default  json.RawMessage `json:"default,omitempty"`
	// Rejected says why the answer before could not be used.
	Rejected string `json:"rejected,omitempty"`
}

// ThreadPatch changes a thread. Metadata is merged.
type ThreadPatch struct {
	Metadata Object `json:"metadata,omitempty"`
	TTL      *TTL   `json:"ttl,omitempty"`
}

// ThreadCreate asks for a new thread.
type ThreadCreate struct {
	ThreadPatch
	ThreadID   string      `json:"thread_id,omitempty"`
	IfExists   string      `json:"if_exists,omitempty"`
	Supersteps []Superstep `json:"supersteps,omitempty"`
}

// Superstep is a group of edits that a new thread starts with.
type Superstep struct {
	Updates []SuperstepUpdate `json:"updates"`
}

// SuperstepUpdate is one edit of a [Superstep].
type SuperstepUpdate struct {
	Values  Object   `json:"values,omitempty"`
	AsNode  string   `json:"as_node,omitempty"`
	Command *Command `json:"command,omitempty"`
}

// TTL is how long a thread is kept after its last change.
type TTL struct {
	Minutes  float64 `json:"ttl"`
	Strategy string  `json:"strategy,omitempty"`
}

// ThreadSearch selects threads.
type ThreadSearch struct {
	Paging
	IDs      []string `json:"ids,omitempty"`
	Status   string   `json:"status,omitempty"`
	Metadata Object   `json:"metadata,omitempty"`
	Values   Object   `json:"values,omitempty"`
	Extract  Object   `json:"extract,omitempty"`
}

// ThreadPrune deletes threads, or with the strategy "keep_latest" their past.
type ThreadPrune struct {
	ThreadIDs []string `json:"thread_ids"`
	Strategy  string   `json:"strategy,omitempty"`
}

// Pruned is the reply to a [ThreadPrune].
type Pruned struct {
	Count int `json:"pruned_count"`
}
