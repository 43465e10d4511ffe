package journal

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strings"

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

// Open iterates in task order over the frame's actions that wait, at any depth. See [Action.Awaited].
func (f *Frame) Open() iter.Seq[*Action] {
	return func(yield func(*Action) bool) { f.yieldOpen(yield) }
}

// Open is [Frame.Open] for the action and those beneath it.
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
	case a.hidesWaits():
		return true
	case (a.Question != nil || a.Wait != nil) && !yield(a):
		return false
	case a.Frame != nil:
		return a.Frame.yieldOpen(yield)
	}
	for _, call := range a.sortedCalls(func(call *Action) bool { return !call.hidesWaits() }) {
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
	for _, call := range a.sortedCalls(func(call *Action) bool { return call.Frame != nil || call.Calls != nil }) {
		frames = append(frames, call.Frames()...)
	}
	return frames
}

// Interrupt is an open question as lists and inboxes see it.
type Interrupt struct {
	Question
	Path []Hop `json:"path"`
	// Order puts the questions of a store's rows in task order.
	Order string `json:"order,omitempty"`
}

// Interrupts describes the questions among open waits.
func (m *Machine) Interrupts(open iter.Seq[*Action]) (interrupts []Interrupt) {
	for a := range open {
		for _, arm := range a.Awaited().Arms {
			if arm.Question != nil {
				interrupts = append(interrupts, m.interrupt(a, arm.Question))
			}
		}
	}
	return interrupts
}

func (m *Machine) interrupt(a *Action, q *Question) Interrupt {
	interrupt := Interrupt{Question: *q, Path: m.Path(a)}
	if len(q.Within) > 0 {
		// The last hop is the node that stands in for the remote graph.
		interrupt.Path = append(interrupt.Path[:len(interrupt.Path)-1], q.Within...)
		interrupt.Within = nil
	} else if q == a.Question {
		interrupt.Name = ParseKey(a.Name).Name // the first release kept it only there
	}
	return interrupt
}

// ParseInterrupts reads the interrupts of a thread's summary.
func ParseInterrupts(summary store.Summary) (interrupts []Interrupt, err error) {
	if len(summary.Interrupts) > 0 {
		err = json.Unmarshal(summary.Interrupts, &interrupts)
	}
	slices.SortStableFunc(interrupts, func(x, y Interrupt) int { return cmp.Compare(x.Order, y.Order) })
	return interrupts, err
}

// The values of a summary's status.
const (
	StatusDone      = "done"
	StatusRunning   = "running"
	StatusPaused    = "paused"
	StatusFailed    = "failed"
	StatusStopped   = "stopped"
	StatusCancelled = "cancelled"
)

// Status says how the frame stands when nothing is running.
func (m *Machine) Status(f *Frame) store.Status {
	if f == &m.Root && m.Failure != "" || slices.ContainsFunc(f.Tasks, func(task Action) bool { return task.Outcome == Failed }) {
		return StatusFailed
	}
	for range f.Open() {
		return StatusPaused
	}
	switch {
	case f.Unfinished():
		return StatusStopped
	case f.Cancelled:
		return StatusCancelled
	default:
		return StatusDone
	}
}

// summary describes the thread to its store. The questions go into it only if they
// are not kept as rows.
func (m *Machine) summary(stamp string, waits *Waits) (summary store.Summary, err error) {
	summary = store.Summary{Graph: m.Root.Graph, Status: m.Status(&m.Root), Snapshot: m.origin, Stamp: stamp}
	if !m.Called() {
		summary.Deadline = Time(waits.Next(0))
	}
	if HasRows(stamp) || waits.Len() == 0 {
		return summary, nil
	}
	if interrupts := m.Interrupts(m.Root.Open()); interrupts != nil {
		summary.Interrupts, err = codec.Encode(nil, interrupts)
	}
	return summary, err
}

// A stamp is hex digits, after one of these if its writer kept the thread's waits as
// rows of a mailbox. The first release did not, nor does a writer that cannot see it.
const (
	stampRows      = "m"
	stampListening = "ml" // there are also rows for the topics that start a finished thread
)

// HasRows reports whether the mailbox has the waits of the thread with this stamp.
func HasRows(stamp string) bool { return strings.HasPrefix(stamp, stampRows) }

func newStamp(rows bool) string {
	if rows {
		return stampRows + Random(8)
	}
	return Random(8)
}
