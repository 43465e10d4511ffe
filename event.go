package fermata

import (
	"context"
	"encoding/json"
	"strings"
)

// Event is something that happened in a run: a [TaskStartEvent], [UpdateEvent],
// [TaskEndEvent], [CustomEvent], [CheckpointEvent], [StateEvent] or
// [ResultEvent]. Later releases may add more, so ignore those you do not know.
//
// Events come from every depth of subgraph, each with its path. In [Sync] mode an
// update or a checkpoint is durable before its event is sent.
type Event interface{ event() }

// TaskStartEvent says that an attempt at a task has begun.
type TaskStartEvent struct{ Task TaskInfo }

// UpdateEvent holds what a finished task wrote.
type UpdateEvent struct {
	Task   TaskInfo
	Writes []Write
}

// TaskEndEvent says how an attempt at a task ended.
type TaskEndEvent struct {
	Task    TaskInfo
	Outcome Outcome
	// Err is why it failed or was cancelled.
	Err error
	// Interrupts are the questions that are open inside it.
	Interrupts []Interrupt
}

// CustomEvent holds a value that a task gave to [Emit].
type CustomEvent struct {
	Task  TaskInfo
	Value any
}

// CheckpointEvent says that a graph, at any depth, has made a checkpoint.
type CheckpointEvent struct{ Checkpoint Checkpoint }

// StateEvent holds the root graph's state, as the run starts and after each step.
type StateEvent[S any] struct{ State S }

// ResultEvent holds what the verb would have returned.
type ResultEvent[S any] struct{ Snapshot[S] }

func (TaskStartEvent) event()  {}
func (UpdateEvent) event()     {}
func (TaskEndEvent) event()    {}
func (CustomEvent) event()     {}
func (CheckpointEvent) event() {}
func (StateEvent[S]) event()   {}
func (ResultEvent[S]) event()  {}

// Emit sends a value to whoever streams the run, as a [CustomEvent]. Events are
// not stored, so a call whose record is reused does not emit again. With no one
// listening, or outside a run, it does nothing.
func Emit(ctx context.Context, value any) {
	emit(ctx, value)
}

// TaskInfo says which task is running.
type TaskInfo struct {
	Thread, RunID string
	// Graph, Node and Step are those of the innermost graph.
	Graph, Node string
	Step        int
	// Path leads from the root graph to the task, which is its last hop.
	Path Path
	// Item is the JSON that was sent to the task, if it is a worker.
	Item json.RawMessage
	// Attempt counts the task's entries from 1, whether after a pause or a failure.
	Attempt int
	// Requester is the [Options.By] of the run that gave the thread its last input.
	Requester string
	// Cancellation is set while the thread is being undone.
	Cancellation *Cancellation
}

// Info returns the running task that a context belongs to, if any.
func Info(ctx context.Context) (info TaskInfo, ok bool) {
	if a := attemptOf(ctx); a != nil {
		return a.taskInfo()
	}
	return info, false
}

// Path is a chain of tasks, each running the graph that the next is in.
type Path []Hop

// Hop is one task on a [Path].
type Hop struct {
	Node string
	// Task is the task's ID: 32 hex digits that are the same in every process.
	Task string
}

// String returns the node names, as in "team/review".
func (p Path) String() string {
	names := make([]string, len(p))
	for i, hop := range p {
		names[i] = hop.Node
	}
	return strings.Join(names, "/")
}

// Write is one operation on one field, in its stored form.
type Write struct {
	Field string
	Op    Op
	// Key names the element of a [Keyed], or the member of a [Map].
	Key   string
	Value json.RawMessage
}

// Op is what a [Write] does.
type Op string

// The operations.
const (
	OpSet      Op = "set"    // assigns a plain field
	OpReset    Op = "reset"  // replaces a field of any other kind
	OpAppend   Op = "append" // adds the elements of the array Value to a [List]
	OpUpsert   Op = "upsert" // replaces or appends an element of a [Keyed]
	OpRemove   Op = "remove" // drops an element of a [Keyed]
	OpPut      Op = "put"    // sets a member of a [Map]
	OpDelete   Op = "delete" // drops a member of a [Map]
	OpAdd      Op = "add"    // adds to a [Sum] of integers
	OpAddFloat Op = "addf"   // adds to a [Sum] of floating-point numbers
	OpMerge    Op = "merge"  // is given to the reducer of a [Reduced]
)
