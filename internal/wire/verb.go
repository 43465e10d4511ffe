package wire

import "time"

// The verbs that [VerbRequest] can name.
const (
	VerbRun      = "run"
	VerbResume   = "resume"
	VerbContinue = "continue"
	VerbReplay   = "replay"
	VerbFork     = "fork"
)

// VerbRequest asks for a run in Fermata's own words.
type VerbRequest struct {
	Verb string `json:"verb"`
	// Graph, or an assistant's ID, is needed only for a thread that has none yet.
	Graph string `json:"graph,omitempty"`
	// Values are the input of a run, or the edit of a resume or a fork.
	Values  Object `json:"values,omitzero"`
	Answers Object `json:"answers,omitempty"`
	// Checkpoint is where a replay or a fork starts.
	Checkpoint int64 `json:"checkpoint,omitempty"`

	// These are as in fermata.Options.
	Reuse       string       `json:"reuse,omitempty"`
	Abandon     bool         `json:"abandon,omitempty"`
	Durability  string       `json:"durability,omitempty"`
	StepLimit   int          `json:"step_limit,omitempty"`
	Concurrency int          `json:"concurrency,omitempty"`
	BreakBefore List[string] `json:"break_before,omitzero"`
	BreakAfter  List[string] `json:"break_after,omitzero"`

	// WhenBusy is one of the strategies.
	WhenBusy     string  `json:"when_busy,omitempty"`
	DelaySeconds float64 `json:"delay_seconds,omitempty"`
	// Context and Metadata are for the run's nodes to read.
	Context    Object       `json:"context,omitempty"`
	Metadata   Object       `json:"metadata,omitempty"`
	StreamMode List[string] `json:"stream_mode,omitempty"`
	Webhook    string       `json:"webhook,omitempty"`
}

// RunEntry is a run as package runner shows it.
type RunEntry struct {
	RunID    string `json:"run_id"`
	ThreadID string `json:"thread_id"`
	Graph    string `json:"graph"`
	// Status is "pending", "running", "succeeded", "failed" or "cancelled".
	Status   string `json:"status"`
	Attempts int    `json:"attempts"`
	// Reason says why it was last put off, until it ends.
	Reason string `json:"reason,omitempty"`
	Error  *Error `json:"error,omitempty"`
	// Checkpoint is where it left its thread, and Paused whether that then waited for something.
	Checkpoint int64     `json:"checkpoint,omitempty"`
	Paused     bool      `json:"paused,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	UpdatedAt  time.Time `json:"updated_at"`
}

// AnswersRequest answers open questions, by ID, with no run.
type AnswersRequest struct {
	Answers Object `json:"answers"`
}

// CancelRequest cancels a thread.
type CancelRequest struct {
	Reason string `json:"reason,omitempty"`
}
