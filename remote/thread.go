package remote

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

// ThreadStatus says how a thread stands on a server.
type ThreadStatus string

// The statuses of a thread.
const (
	ThreadIdle   ThreadStatus = wire.ThreadIdle
	ThreadBusy   ThreadStatus = wire.ThreadBusy
	ThreadPaused ThreadStatus = wire.ThreadInterrupted
	ThreadFailed ThreadStatus = wire.ThreadError
)

// Thread is a thread with its latest values.
type Thread struct {
	ID       string         `json:"thread_id"`
	Status   ThreadStatus   `json:"status"`
	Metadata map[string]any `json:"metadata"`
	Values   fermata.Values `json:"values"`
	// Interrupts are the open questions, by the ID of their task.
	Interrupts map[string][]Interrupt `json:"interrupts"`
	Created    time.Time              `json:"created_at"`
	Updated    time.Time              `json:"updated_at"`
}

// Interrupt is an open question. LangGraph's server gives it no Path or Deadline.
type Interrupt struct {
	ID       string          `json:"id"`
	Question json.RawMessage `json:"value"`
	// Schema is the JSON Schema that the answer must meet.
	Schema json.RawMessage `json:"response_schema,omitempty"`
	// Path names the nodes from the root graph down to the one that asks.
	Path     []string  `json:"path,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// ThreadOptions describe a new thread.
type ThreadOptions struct {
	// ID is chosen by the server if it is empty. LangGraph's takes only UUIDs.
	ID       string
	Metadata map[string]any
	// ExistOK returns the thread that has the ID, where that would be [fermata.ErrExists].
	ExistOK bool
}

// CreateThread adds an empty thread. A run also makes its thread if need be.
func (c *Client) CreateThread(ctx context.Context, options ThreadOptions) (Thread, error) {
	body := members{"thread_id": options.ID, "metadata": options.Metadata}
	r := post(body, "threads")
	if options.ExistOK && options.ID != "" {
		body["if_exists"] = "do_nothing"
	} else {
		r = r.once("")
	}
	return fetch[Thread](ctx, c, r)
}

// Thread returns a thread, or [fermata.ErrNotFound].
func (c *Client) Thread(ctx context.Context, id string) (Thread, error) {
	return fetch[Thread](ctx, c, get("threads", id))
}

// ThreadFilter selects threads. The zero value selects all.
type ThreadFilter struct {
	Status   ThreadStatus
	Metadata map[string]any
	// Limit is the most to yield. Zero means all.
	Limit int
}

// Threads iterates over the threads that match a filter.
func (c *Client) Threads(ctx context.Context, filter ThreadFilter) iter.Seq2[Thread, error] {
	return pages(filter.Limit, func(page wire.Paging) ([]Thread, error) {
		body := members{"status": filter.Status, "metadata": filter.Metadata, "limit": page.Limit, "offset": page.Offset}
		return fetch[[]Thread](ctx, c, post(body, "threads", "search"))
	})
}

// SetMetadata merges metadata into a thread's.
func (c *Client) SetMetadata(ctx context.Context, thread string, metadata map[string]any) error {
	return c.do(ctx, request{method: http.MethodPatch, path: []string{"threads", thread}, body: members{"metadata": metadata}})
}

// CopyThread makes a new thread with the history of another.
func (c *Client) CopyThread(ctx context.Context, id string) (Thread, error) {
	return fetch[Thread](ctx, c, post(members{}, "threads", id, "copy").once(""))
}

// DeleteThread removes a thread and all its history.
func (c *Client) DeleteThread(ctx context.Context, id string) error {
	return c.do(ctx, remove("threads", id))
}

// State is a thread, or a subgraph in it, at one checkpoint.
type State struct {
	Values fermata.Values `json:"values"`
	// Next are the nodes that the step still waits for, and Tasks all its tasks.
	Next  []string `json:"next"`
	Tasks []Task   `json:"tasks"`
	// Checkpoint is zero for a thread that has never run, and Parent for its first checkpoint.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	Parent     Checkpoint `json:"parent_checkpoint,omitzero"`
	// Metadata has the checkpoint's "source", "step" and "run_id".
	Metadata map[string]any `json:"metadata"`
	Created  time.Time      `json:"created_at"`
}

// Interrupts returns the open questions at every depth, in task order.
func (s State) Interrupts() []Interrupt {
	var open []Interrupt
	for _, task := range s.Tasks {
		if wire.IsNull(task.Result) { // LangGraph goes on listing those of a finished task
			open = append(open, task.Interrupts...)
		}
	}
	return open
}

// Task is a task of the step that follows a checkpoint.
type Task struct {
	ID         string      `json:"id"`
	Node       string      `json:"name"`
	Error      string      `json:"error,omitempty"`
	Interrupts []Interrupt `json:"interrupts"`
	// Result is its update, once it is done.
	Result json.RawMessage `json:"result,omitempty"`
	// Subgraph is the state of the graph that it is running, if any.
	Subgraph *State `json:"state,omitempty"`
}

// Checkpoint points into a thread's history.
type Checkpoint struct {
	ID string `json:"checkpoint_id,omitempty"`
	// Namespace is empty for the root graph. For a subgraph it is "node:task" for
	// each level, joined by "|".
	Namespace string `json:"checkpoint_ns,omitempty"`
}

// State returns a thread as it stands.
func (c *Client) State(ctx context.Context, thread string) (State, error) {
	return c.state(ctx, get("threads", thread, "state"))
}

// StateAt returns a thread as it stood at a checkpoint.
func (c *Client) StateAt(ctx context.Context, thread, checkpoint string) (State, error) {
	return c.state(ctx, get("threads", thread, "state", checkpoint))
}

func (c *Client) state(ctx context.Context, r request) (State, error) {
	r.query = url.Values{"subgraphs": {"true"}}
	return fetch[State](ctx, c, r)
}

// HistoryOptions choose the checkpoints of a history.
type HistoryOptions struct {
	// Before starts after the checkpoint with this ID.
	Before string
	// Namespace chooses a subgraph, as in [Checkpoint].
	Namespace string
	// Limit is the most to yield. Zero means all.
	Limit int
}

// History iterates over a thread's checkpoints on all branches, newest first.
func (c *Client) History(ctx context.Context, thread string, options HistoryOptions) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		body := members{"before": options.Before}
		if options.Namespace != "" {
			body["checkpoint"] = Checkpoint{Namespace: options.Namespace}
		}
		pages(options.Limit, func(page wire.Paging) ([]State, error) {
			body["limit"] = page.Limit
			states, err := fetch[[]State](ctx, c, post(body, "threads", thread, "history"))
			if len(states) > 0 {
				body["before"] = states[len(states)-1].Checkpoint.ID
			}
			return states, err
		})(yield)
	}
}

// EditOptions adjust a call of [Client.Edit].
type EditOptions struct {
	// As makes the edit stand in for a node, so that the node's edges follow.
	As string
	// From starts a new branch at the checkpoint with this ID.
	From string
	// IdempotencyKey is as in [RunRequest].
	IdempotencyKey string
}

// Edit writes to a thread's state and runs no node. It returns the new checkpoint.
func (c *Client) Edit(ctx context.Context, thread string, values fermata.Values, options EditOptions) (Checkpoint, error) {
	body := members{"values": values, "as_node": options.As, "checkpoint_id": options.From}
	edited, err := fetch[State](ctx, c, post(body, "threads", thread, "state").once(options.IdempotencyKey))
	return edited.Checkpoint, err
}
