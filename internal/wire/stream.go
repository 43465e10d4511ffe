package wire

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
	ModeDebug         = "debug"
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
