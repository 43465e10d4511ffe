package journal

import (
	"encoding/json"
	"iter"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/store"
)

// Contested returns the plain fields that several finished tasks have written.
// None of those writes applies.
func (f *Frame) Contested() (fields []string) {
	if len(f.Tasks) < 2 {
		return nil
	}
	var written []string
	for i := range f.Tasks {
		for _, field := range delta.Assigned(f.Tasks[i].Writes) {
			if !slices.Contains(written, field) {
				written = append(written, field)
			} else if !slices.Contains(fields, field) {
				fields = append(fields, field)
			}
		}
	}
	return fields
}

// View returns the state with the edits and the finished tasks' writes.
func (f *Frame) View() (delta.Doc, error) { return f.State.Apply(f.pending()) }

// pending returns the finished tasks' writes that apply, in task order.
func (f *Frame) pending() []delta.Op {
	if len(f.Tasks) == 1 {
		return f.Tasks[0].Writes
	}
	ops := make([]delta.Op, 0, len(f.Tasks))
	for i := range f.Tasks {
		ops = append(ops, f.Tasks[i].Writes...)
	}
	return delta.Without(ops, f.Contested())
}

// Open iterates over the frame's open questions, at any depth.
func (f *Frame) Open() iter.Seq[*Action] {
	return func(yield func(*Action) bool) { f.yieldOpen(yield) }
}

// Open iterates over the open questions beneath the action, at any depth.
func (a *Action) Open() iter.Seq[*Action] {
	return func(yield func(*Action) bool) { a.yieldOpen(yield) }
}

func (f *Frame) yieldOpen(yield func(*Action) bool) bool {
	for i := range f.Tasks {
		if !f.Tasks[i].yieldOpen(yield) {
			return false
		}
	}
	return true
}

func (a *Action) yieldOpen(yield func(*Action) bool) bool {
	switch {
	case a.Outcome == Done || a.Withdrawn:
		return true
	case a.Question != nil:
		return yield(a)
	case a.Frame != nil:
		return a.Frame.yieldOpen(yield)
	}
	for _, call := range a.Children() {
		if !call.yieldOpen(yield) {
			return false
		}
	}
	return true
}

// Frames returns the frames that run directly inside the action's calls.
func (a *Action) Frames() (frames []*Frame) {
	if a.Frame != nil {
		return []*Frame{a.Frame}
	}
	for _, call := range a.Children() {
		frames = append(frames, call.Frames()...)
	}
	return frames
}

// Interrupt is an open question as lists and inboxes see it.
type Interrupt struct {
	Question
	Path []Hop `json:"path"`
}

// Interrupts describes open questions.
func (m *Machine) Interrupts(open iter.Seq[*Action]) (interrupts []Interrupt) {
	for ask := range open {
		interrupt := Interrupt{*ask.Question, m.Path(ask)}
		if len(interrupt.Within) > 0 {
			// The last hop is the node that stands in for the remote graph.
			interrupt.Path = append(interrupt.Path[:len(interrupt.Path)-1], interrupt.Within...)
			interrupt.Within = nil
		}
		interrupts = append(interrupts, interrupt)
	}
	return interrupts
}

// ParseInterrupts reads the interrupts of a thread's summary.
func ParseInterrupts(summary store.Summary) (interrupts []Interrupt, err error) {
	if len(summary.Interrupts) > 0 {
		err = json.Unmarshal(summary.Interrupts, &interrupts)
	}
	return interrupts, err
}

// The values of a summary's status.
const (
	StatusDone    = "done"
	StatusRunning = "running"
	StatusPaused  = "paused"
	StatusFailed  = "failed"
	StatusStopped = "stopped"
)

// Status says how the frame stands when nothing is running.
func (m *Machine) Status(f *Frame) store.Status {
	if f == &m.Root && m.Failure != "" || slices.ContainsFunc(f.Tasks, func(task Action) bool { return task.Outcome == Failed }) {
		return StatusFailed
	}
	for range f.Open() {
		return StatusPaused
	}
	if f.Unfinished() {
		return StatusStopped
	}
	return StatusDone
}

func (m *Machine) summary(stamp string) (store.Summary, error) {
	summary := store.Summary{Graph: m.Root.Graph, Status: m.Status(&m.Root), Snapshot: m.origin, Stamp: stamp}
	interrupts := m.Interrupts(m.Root.Open())
	if len(interrupts) == 0 {
		return summary, nil
	}
	for _, interrupt := range interrupts {
		deadline := Time(interrupt.Deadline)
		if interrupt.Deadline != 0 && !m.Called() && (summary.Deadline.IsZero() || deadline.Before(summary.Deadline)) {
			summary.Deadline = deadline
		}
	}
	var err error
	summary.Interrupts, err = codec.Encode(nil, interrupts)
	return summary, err
}
