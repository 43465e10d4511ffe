package wire

import (
	"encoding/json"
	"time"
)

// The shapes of the thread-centric protocol, in which a client sends commands
// to a thread and subscribes to channels of its events.

// ThreadCommand is one command. The reply repeats its ID.
type ThreadCommand struct {
	ID     *uint64       `json:"id"`
	Method string        `json:"method"`
	Params CommandParams `json:"params"`
}

// CommandParams holds the parameters of every method.
type CommandParams struct {
	AssistantID     string          `json:"assistant_id,omitempty"`
	Input           json.RawMessage `json:"input,omitempty"`
	Config          Object          `json:"config,omitempty"`
	Context         Object          `json:"context,omitempty"`
	Metadata        Object          `json:"metadata,omitempty"`
	Strategy        string          `json:"multitask_strategy,omitempty"`
	LangSmithTracer Object          `json:"langsmith_tracer,omitempty"`
	// OlderStrategy is how earlier JavaScript clients spell Strategy.
	OlderStrategy string `json:"multitaskStrategy,omitempty"`

	// The method input.respond takes one response or several.
	Response
	Responses []Response   `json:"responses,omitempty"`
	Update    Update       `json:"update,omitempty"`
	Goto      List[Target] `json:"goto,omitempty"`

	Namespace    []string `json:"namespace,omitempty"`
	Keys         []string `json:"keys,omitempty"`
	Limit        int      `json:"limit,omitempty"`
	Before       string   `json:"before,omitempty"`
	CheckpointID string   `json:"checkpoint_id,omitempty"`
}

// Response answers one interrupt.
type Response struct {
	InterruptID string          `json:"interrupt_id,omitempty"`
	Value       json.RawMessage `json:"response,omitempty"`
}

// CommandReply is of the type "success", with a result, or "error".
type CommandReply struct {
	Type    string         `json:"type"`
	ID      *uint64        `json:"id"`
	Result  *CommandResult `json:"result,omitempty"`
	Meta    *CommandMeta   `json:"meta,omitempty"`
	Error   string         `json:"error,omitempty"`
	Message string         `json:"message,omitempty"`
	// Code is finer than Error, whose values the protocol fixes.
	Code Code `json:"code,omitempty"`
}

// CommandResult holds the results of every method.
type CommandResult struct {
	RunID       string              `json:"run_id,omitempty"`
	ThreadID    string              `json:"thread_id,omitempty"`
	Values      Object              `json:"values,omitzero"`
	Checkpoint  *CheckpointRef      `json:"checkpoint,omitempty"`
	Checkpoints []CheckpointSummary `json:"checkpoints,omitzero"`
}

// CommandMeta places a command that started a run among the thread's events.
type CommandMeta struct {
	ThreadID string `json:"thread_id"`
	// Before is below the seq of all the run's events, and above that of earlier runs'.
	Before int64 `json:"applied_through_seq"`
}

// CheckpointRef names a checkpoint.
type CheckpointRef struct {
	ID string `json:"id"`
	NS string `json:"ns,omitempty"`
}

// CheckpointSummary is a checkpoint without its state.
type CheckpointSummary struct {
	ID        string          `json:"id"`
	ParentID  string          `json:"parent_id,omitempty"`
	Step      json.RawMessage `json:"step"`
	Source    string          `json:"source"`
	Timestamp *time.Time      `json:"timestamp"`
}

// Summary returns the summary of a state that has a checkpoint.
func (s State) Summary() CheckpointSummary {
	summary := CheckpointSummary{ID: s.Checkpoint.ID, Step: s.Metadata["step"], Source: s.Metadata.Text("source"), Timestamp: s.CreatedAt}
	if s.ParentCheckpoint != nil {
		summary.ParentID = s.ParentCheckpoint.ID
	}
	return summary
}

// Subscription selects a thread's events.
type Subscription struct {
	Channels []string `json:"channels"`
	// Namespaces are prefixes, and Depth is how far below one an event may be.
	Namespaces [][]string `json:"namespaces,omitempty"`
	Depth      *int       `json:"depth,omitempty"`
	// Since is the seq after which to begin.
	Since *int64 `json:"since,omitempty"`
}
