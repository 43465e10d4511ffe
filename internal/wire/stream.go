package wire

import (
	"encoding/json"
	"time"
)

// Stream modes. Each sends events of its own name, except that
// [ModeMessagesTuple] sends "messages" and [ModeMessages] sends
// "messages/metadata", "messages/partial" and "messages/complete".
const (
	ModeValues        = "values"
	ModeUpdates       = "updates"
	ModeMessages      = "messages"
	ModeMessagesTuple = "messages-tuple"
	ModeCustom        = "custom"
	ModeTasks         = "tasks"
	ModeCheckpoints   = "checkpoints"
	ModeTools         = "tools"
	ModeDebug         = "debug"
	ModeEvents        = "events"
)

// Events that every stream has, whatever its modes.
const (
	EventMetadata = "metadata"
	EventError    = "error"
	EventEnd      = "end"
)

// RunStarted is the data of a metadata event.
type RunStarted struct {
	RunID    string `json:"run_id"`
	ThreadID string `json:"thread_id"`
	Attempt  int    `json:"attempt"`
}

// RunEnded is the data of an end event.
type RunEnded struct {
	RunID  string `json:"run_id"`
	Status string `json:"status"`
}

// TriggerSend is among the [TaskStarted.Triggers] of a worker's task.
const TriggerSend = "__pregel_push"

// TaskStarted is the data of the first tasks event of an attempt at a task.
type TaskStarted struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Input is the item that was sent to a worker, or else the state, if that is at hand.
	Input    json.RawMessage `json:"input"`
	Triggers List[string]    `json:"triggers"`
	Attempt  int             `json:"attempt"`
	// Interrupts is always empty.
	Interrupts List[Interrupt] `json:"interrupts"`
}

// TaskEnded is the data of the second. Clients know it by its result.
type TaskEnded struct {
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Result     Object          `json:"result"`
	Error      *string         `json:"error"`
	Interrupts List[Interrupt] `json:"interrupts"`
	Outcome    string          `json:"outcome"`
}

// The kinds of [ToolEvent].
const (
	ToolStart = "on_tool_start"
	ToolEnd   = "on_tool_end"
	ToolError = "on_tool_error"
)

// ToolEvent is the data of a tools event.
type ToolEvent struct {
	Event  string `json:"event"`
	CallID string `json:"toolCallId"`
	Name   string `json:"name"`
	// Task is the task that runs the call, as "node:id".
	Task   string          `json:"task"`
	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	Error  json.RawMessage `json:"error,omitempty"`
}

// CheckpointMade is the data of a checkpoints event.
type CheckpointMade struct {
	State
	Config       *Configurable `json:"config"`
	ParentConfig *Configurable `json:"parent_config"`
}

// Configurable is a checkpoint in the form of a LangGraph config.
type Configurable struct {
	Checkpoint *Checkpoint `json:"configurable"`
}

// Debug is the data of a debug event. Its type is "checkpoint", "task" or "task_result".
type Debug struct {
	Type      string          `json:"type"`
	Step      int             `json:"step"`
	Timestamp time.Time       `json:"timestamp"`
	Payload   json.RawMessage `json:"payload"`
}

// MessageOrigin says where a message comes from. It follows the message in a messages event.
type MessageOrigin struct {
	Node        string       `json:"langgraph_node"`
	Step        int          `json:"langgraph_step"`
	TaskNS      string       `json:"langgraph_checkpoint_ns"`
	NS          string       `json:"checkpoint_ns"`
	Tags        List[string] `json:"tags"`
	RunID       string       `json:"run_id"`
	ThreadID    string       `json:"thread_id"`
	GraphID     string       `json:"graph_id"`
	AssistantID string       `json:"assistant_id"`
}

// Callback is the data of an events event, which is one of LangChain's callbacks.
type Callback struct {
	// Event is a name such as "on_chain_start", and Name that of the graph, node, model or tool.
	Event string `json:"event"`
	Name  string `json:"name"`
	// ID is the same for all the callbacks of one piece of work. Parents are the
	// IDs of the work that it is part of, outermost first.
	ID       string        `json:"run_id"`
	Parents  List[string]  `json:"parent_ids"`
	Tags     List[string]  `json:"tags"`
	Metadata MessageOrigin `json:"metadata"`
	Data     any           `json:"data"`
}
