package wire

import (
	"encoding/json"
	"errors"
	"time"
)

// The statuses of a run. One that paused is a success; one that was cancelled
// is interrupted.
const (
	RunPending     = "pending"
	RunRunning     = "running"
	RunSuccess     = "success"
	RunError       = "error"
	RunInterrupted = "interrupted"
)

// What a new run does about others on its thread. Interrupt and Rollback are
// also the two ways to cancel.
const (
	StrategyEnqueue   = "enqueue"
	StrategyReject    = "reject"
	StrategyInterrupt = "interrupt"
	StrategyRollback  = "rollback"
)

// Members that the server adds to a state's values.
const (
	KeyInterrupt = "__interrupt__"
	KeyError     = "__error__"
)

// Run is one execution of a graph.
type Run struct {
	RunID       string `json:"run_id"`
	ThreadID    string `json:"thread_id"`
	AssistantID string `json:"assistant_id"`
	Status      string `json:"status"`
	Metadata    Object `json:"metadata"`
	Strategy    string `json:"multitask_strategy"`
	// Kwargs is what was asked for.
	Kwargs RunCreate `json:"kwargs"`
	Error  *Error    `json:"error,omitempty"`
	// Reason, which only Fermata gives, says why a pending run has been put off.
	Reason    string    `json:"reason,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// RunCreate asks for a run.
type RunCreate struct {
	AssistantID  string      `json:"assistant_id"`
	Input        Object      `json:"input,omitzero"`
	Command      *Command    `json:"command,omitempty"`
	Config       Object      `json:"config,omitempty"`
	Context      Object      `json:"context,omitempty"`
	Metadata     Object      `json:"metadata,omitempty"`
	Checkpoint   *Checkpoint `json:"checkpoint,omitempty"`
	CheckpointID string      `json:"checkpoint_id,omitempty"`
	// Branch, which only Fermata knows, starts a new branch even at the newest
	// checkpoint, where the run would otherwise carry on.
	Branch bool `json:"branch,omitempty"`
	// Reuse, likewise, is what a new branch takes from the old: "results" or "answers".
	Reuse string `json:"reuse,omitempty"`
	// KeepTasks, likewise, are the IDs of finished tasks at the checkpoint that a replay or a fork does not run again.
	KeepTasks List[string] `json:"keep_tasks,omitempty"`
	Call      *Call        `json:"fermata_call,omitempty"`

	StreamMode      List[string] `json:"stream_mode,omitempty"`
	StreamSubgraphs bool         `json:"stream_subgraphs,omitempty"`
	StreamResumable bool         `json:"stream_resumable,omitempty"`

	// InterruptBefore and InterruptAfter name nodes, or "*" for all.
	InterruptBefore List[string] `json:"interrupt_before,omitzero"`
	InterruptAfter  List[string] `json:"interrupt_after,omitzero"`

	Strategy     string  `json:"multitask_strategy,omitempty"`
	IfNotExists  string  `json:"if_not_exists,omitempty"`
	OnDisconnect string  `json:"on_disconnect,omitempty"`
	OnCompletion string  `json:"on_completion,omitempty"`
	Durability   string  `json:"durability,omitempty"`
	AfterSeconds float64 `json:"after_seconds,omitempty"`
	Webhook      string  `json:"webhook,omitempty"`

	// CheckpointDuring set to false is the older way to say durability "exit".
	CheckpointDuring *bool `json:"checkpoint_during,omitempty"`

	// These belong to LangSmith. They are decoded only to be refused.
	FeedbackKeys    []string `json:"feedback_keys,omitempty"`
	LangSmithTracer Object   `json:"langsmith_tracer,omitempty"`
}

// Command steers a thread in place of new input.
type Command struct {
	// Resume is one answer, or answers by interrupt ID: see [Command.Answers].
	Resume json.RawMessage `json:"resume,omitempty"`
	Update Update          `json:"update,omitempty"`
	Goto   List[Target]    `json:"goto,omitempty"`
	Graph  string          `json:"graph,omitempty"`
}

// Answers returns the resume value by interrupt ID. It returns nil if the value
// is a single answer, which is whenever it is not a non-empty object of IDs.
func (c *Command) Answers() Object {
	var answers Object
	if json.Unmarshal(c.Resume, &answers) != nil || len(answers) == 0 {
		return nil
	}
	for id := range answers {
		if !isInterruptID(id) {
			return nil
		}
	}
	return answers
}

func isInterruptID(id string) bool {
	for _, c := range []byte(id) {
		if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(id) == 32
}

// Update holds writes by field name. It is decoded from an object, or from a
// list of [name, value] pairs.
type Update Object

// UnmarshalJSON implements [json.Unmarshaler].
func (u *Update) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*Object)(u))
	}
	var pairs [][]json.RawMessage
	if err := json.Unmarshal(data, &pairs); err != nil {
		return err
	}
	*u = make(Update, len(pairs))
	for _, pair := range pairs {
		var name string
		if len(pair) != 2 || json.Unmarshal(pair[0], &name) != nil {
			return errors.New("update must be an object or a list of [name, value] pairs")
		}
		if _, twice := (*u)[name]; twice {
			return errors.New("update names the field " + name + " twice")
		}
		(*u)[name] = pair[1]
	}
	return nil
}

// Target is a node to go to. With no input it is encoded as a bare name.
type Target struct {
	Node  string          `json:"node"`
	Input json.RawMessage `json:"input,omitempty"`
}

type plainTarget Target

// MarshalJSON implements [json.Marshaler].
func (t Target) MarshalJSON() ([]byte, error) {
	if len(t.Input) == 0 {
		return json.Marshal(t.Node)
	}
	return json.Marshal(plainTarget(t))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Target) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &t.Node)
	}
	return json.Unmarshal(data, (*plainTarget)(t))
}

// RunsCancel cancels the named runs of a thread, or all with a status.
type RunsCancel struct {
	ThreadID string   `json:"thread_id,omitempty"`
	RunIDs   []string `json:"run_ids,omitempty"`
	// Status is "pending", "running" or "all".
	Status string `json:"status,omitempty"`
}

// Webhook is what a run's webhook receives when the run ends or pauses.
type Webhook struct {
	Run
	Values     Object          `json:"values"`
	Interrupts List[Interrupt] `json:"interrupts"`
}
