package fermata

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// Status says how a thread stands.
type Status = store.Status

// The statuses of a thread.
const (
	// StatusDone means that nothing is left to do. Run starts the next turn.
	StatusDone Status = journal.StatusDone
	// StatusRunning means that a verb is at work on it.
	StatusRunning Status = journal.StatusRunning
	// StatusPaused means that it waits for answers. Resume gives them.
	StatusPaused Status = journal.StatusPaused
	// StatusFailed means that its last run failed. Continue tries again. It may
	// have open questions too.
	StatusFailed Status = journal.StatusFailed
	// StatusStopped means that it has work left after a breakpoint, a
	// cancellation, a crash or an edit. Continue carries on.
	StatusStopped Status = journal.StatusStopped
)

// Snapshot is a thread, or a subgraph in it, at one moment.
type Snapshot[S any] struct {
	// State has the edits and the finished tasks' writes, even in mid-step.
	State  S
	Status Status
	// Interrupts are the open questions at every depth, in task order.
	Interrupts []Interrupt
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

func interruptsOf(open []journal.Interrupt) []Interrupt {
	return convert(open, func(i journal.Interrupt) Interrupt {
		return Interrupt{
			ID: i.ID, Path: pathOf(i.Path), Question: i.Value, Schema: i.Schema,
			Deadline: timeOf(i.Deadline), Default: i.Default, Rejected: i.Rejected,
		}
	})
}

func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// snapshotOf describes a frame. The root program is nil when no graph is at hand.
func snapshotOf[S any](root *program, m *journal.Machine, f *journal.Frame) (Snapshot[S], error) {
	var p *program
	if root != nil {
		p = root.find(f)
	}
	s := Snapshot[S]{
		Status: m.Status(f), RunID: m.Run.ID, Checkpoint: checkpointOf(m.Moment(f)),
		Interrupts: interruptsOf(m.Interrupts(f.Open())),
	}
	if f.Caller() == nil {
		s.Error = m.Failure
	}
	for i := range f.Tasks {
		task, err := taskOf(root, m, &f.Tasks[i])
		if err != nil {
			return Snapshot[S]{}, err
		}
		if p != nil {
			task.Node = p.currentName(task.Node)
		}
		if s.Tasks = append(s.Tasks, task); task.Outcome != OutcomeDone {
			s.Next = append(s.Next, task.Node)
		}
	}
	slices.Sort(s.Next)
	s.Next = slices.Compact(s.Next)
	var err error
	if s.State, err = stateOf[S](p, m, f); err != nil {
		return Snapshot[S]{}, err
	}
	return s, nil
}

func taskOf(root *program, m *journal.Machine, a *journal.Action) (Task, error) {
	task := Task{
		ID: m.ID(a), Node: a.Name, Item: a.Item, Outcome: Outcome(a.Outcome), Error: a.Error,
		Writes: writesOf(a.Writes), Interrupts: interruptsOf(m.Interrupts(a.Open())),
	}
	for _, inner := range a.Frames() {
		subgraph, err := snapshotOf[Values](root, m, inner)
		if err != nil {
			return task, err
		}
		task.Subgraphs = append(task.Subgraphs, subgraph)
	}
	return task, nil
}

// stateOf returns what a frame's state shows. Its program is nil if unknown.
func stateOf[S any](p *program, m *journal.Machine, f *journal.Frame) (state S, err error) {
	if p != nil && (f.Caller() == nil || isValues[S]() && f.Version == p.version) {
		if state, err = decodedStateOf[S](p, m, f); err == nil || !isValues[S]() {
			return state, err
		}
	}
	// JSON stays readable even when it no longer fits the graph.
	doc, err := f.View()
	if err != nil {
		return state, err
	}
	if isValues[S]() {
		return any(Values(doc.Values())).(S), nil
	}
	return state, decodeDoc(doc, &state)
}

func decodedStateOf[S any](p *program, m *journal.Machine, f *journal.Frame) (state S, err error) {
	if f.Version != p.version {
		// Reading must change nothing, so it is a copy of the root that migrates.
		m = new(*m)
		f = &m.Root
		f.Tasks = slices.Clone(f.Tasks)
	}
	l := &level{run: &run{log: journal.NewLog(m, nil)}, program: p, frame: f}
	if f.Graph == "" {
		l.state = p.schema.Zero()
	} else if err := l.open(); err != nil {
		return state, err
	}
	typed, doc, err := l.view()
	if err != nil {
		return state, err
	}
	return present[S](p, typed, doc), nil
}

func decodeDoc(doc delta.Doc, into any) error {
	data, err := codec.Encode(nil, doc.Values())
	if err != nil {
		return err
	}
	return codec.Unmarshal(data, into)
}
