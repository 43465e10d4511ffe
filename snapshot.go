package fermata

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// Status says how a thread stands.
type Status = store.Status

// The statuses of a thread.
const (
	// StatusDone means that nothing is left to do. Run starts the next turn.
	StatusDone Status = "done"
	// StatusRunning means that a verb is at work on it.
	StatusRunning Status = "running"
	// StatusPaused means that it waits for answers, signals or the time.
	StatusPaused Status = "paused"
	// StatusFailed means that its last run failed. Continue tries again. It may
	// have open questions too.
	StatusFailed Status = "failed"
	// StatusStopped means that it has work left after a breakpoint, a
	// cancellation, a crash or an edit. Continue carries on.
	StatusStopped Status = "stopped"
	// StatusCancelled means that it was cancelled, and is undone. Run starts the next turn.
	StatusCancelled Status = "cancelled"
)

// Snapshot is a thread, or a subgraph in it, at one moment.
type Snapshot[S any] struct {
	// State has the edits and the finished tasks' writes, even in mid-step.
	State  S
	Status Status
	// Interrupts are the open questions at every depth, in task order.
	Interrupts []Interrupt
	// Accepted are the questions whose answers are in the mailbox, yet to be delivered.
	Accepted []Interrupt
	// Waits are the timers and topics that it waits for, in task order.
	Waits []Wait
	// Signals are those that no node has taken, oldest first, after the last 20 that were set aside.
	Signals []Signal
	// Cancellation is set from when the thread is cancelled until it is given new work.
	Cancellation *Cancellation
	// Next are the sorted names of the nodes that the step still waits for.
	Next []string
	// Tasks are all the tasks of the step, in task order.
	Tasks []Task
	// Error is the text of the error that the last run failed with.
	Error string
	// RunID is the ID of the last run.
	RunID string
	// Checkpoint is the newest checkpoint.
	Checkpoint Checkpoint
}

// Task is one task of an unfinished step.
type Task struct {
	ID, Node string
	// Item is the JSON that was sent to it, if it is a worker.
	Item json.RawMessage
	// Outcome is [OutcomeDone], [OutcomePaused] or [OutcomeFailed], or empty for a
	// task that is running or ready to.
	Outcome Outcome
	Error   string
	// Writes are its update, once it is done.
	Writes     []Write
	Interrupts []Interrupt
	// Subgraphs are the graphs that it has called, until it is done.
	Subgraphs []Snapshot[Values]
}

// Interrupt is an open question.
type Interrupt struct {
	// ID is 32 hex digits, unique in the thread and the same in every process.
	ID string
	// Name is its [AskOptions.Name].
	Name string
	// Audience, unless empty, are those who may answer, and Excluded those who may not.
	Audience, Excluded []string
	// Path leads from the root graph to the task that asked.
	Path Path
	// Question is the JSON of what was asked. [QuestionOf] decodes it.
	Question json.RawMessage
	// Schema is the JSON Schema that the answer must meet.
	Schema json.RawMessage
	// Deadline, unless zero, is when Default becomes the answer.
	Deadline time.Time
	Default  json.RawMessage
	// Rejected is set when the question is asked again because an answer met the
	// schema but could not be decoded. It says what was wrong.
	Rejected string
}

// QuestionOf decodes what was asked. It fails if that is not a T, or has members
// that T lacks, so it also tells different kinds of question apart.
func QuestionOf[T any](interrupt Interrupt) (T, error) {
	var question T
	if err := codec.UnmarshalInput(interrupt.Question, &question); err != nil {
		return *new(T), fmt.Errorf("the question from %q is not a %T: %w", interrupt.Path, question, err)
	}
	return question, nil
}
