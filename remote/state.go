package remote

import (
	"context"
	"encoding/json"
	"iter"
	"net/url"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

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
func (s State) Interrupts() []fermata.Interrupt {
	var open []fermata.Interrupt
	for _, task := range s.Tasks {
		if wire.IsNull(task.Result) { // LangGraph goes on listing those of a finished task
			open = append(open, task.Interrupts...)
		}
	}
	return open
}

// Task is a task of the step that follows a checkpoint.
type Task struct {
	ID         string              `json:"id"`
	Node       string              `json:"name"`
	Error      string              `json:"error,omitempty"`
	Interrupts []fermata.Interrupt `json:"interrupts"`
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
	return converted(fetch[sentState](ctx, c, r))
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
			states, err := allConverted(fetch[[]sentState](ctx, c, post(body, "threads", thread, "history")))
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
	edited, err := fetch[sentState](ctx, c, post(body, "threads", thread, "state").once(options.IdempotencyKey))
	return edited.Checkpoint, err
}
