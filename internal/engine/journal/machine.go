package journal

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/plan"
)

// Machine is all that a thread's records add up to: a tree in which a frame
// holds the tasks of its step, a task holds its calls, and a call of a subgraph
// holds another frame. Its JSON is a snapshot.
type Machine struct {
	Root  Frame  `json:"root"`
	Nonce string `json:"nonce,omitempty"`
	// Branch is the record that began the current branch, or 0 on the first.
	Branch int64 `json:"branch,omitempty"`
	// Run is the last run, and RunBegan its first record.
	Run      Run   `json:"run"`
	RunBegan int64 `json:"run_began,omitempty"`
	// Ran is false if the last run only edited, and so can have had no effects.
	Ran bool `json:"ran,omitempty"`
	// Failure is the error that the last run ended with.
	Failure string `json:"failure,omitempty"`
	// Requester is who gave the thread its last input, and Senders those whose signals it
	// has taken since. Both have had a say in what the thread now asks.
	Requester string   `json:"requester,omitempty"`
	Senders   []string `json:"senders,omitempty"`
	Parent    *Parent  `json:"parent,omitempty"`
	// Cancellation stays from when the thread is cancelled until it is given new work.
	Cancellation *Letter `json:"cancellation,omitempty"`
	Reuse        *Reuse  `json:"reuse,omitempty"`
	// Shared are the latest large parts of inputs, which later inputs refer to.
	Shared []Piece `json:"shared,omitempty"`
	// Aside are the latest signals that could not be decoded.
	Aside []Aside `json:"aside,omitempty"`

	head   int64 // the last record applied
	origin int64 // the last record from which folding can start
	// weight is how many bytes must be read to build this machine, and lightest
	// is the weight up to which a snapshot is known not to be worth trying.
	weight, lightest int
}

// Frame is one call of a graph, standing at one step.
type Frame struct {
	Graph   string `json:"graph,omitempty"`
	Version int    `json:"version,omitempty"`
	Step    int    `json:"step,omitempty"`
	// Start is the state as the step began, and State is that after Edits.
	Start delta.Doc  `json:"start"`
	Edits []delta.Op `json:"edits,omitempty"`
	State delta.Doc  `json:"-"`
	Tasks []Action   `json:"tasks,omitempty"`
	plan.Backlog
	// Passed is set once the step has stopped at its breakpoint.
	Passed bool `json:"passed,omitempty"`

	// Undo is as in [Entry]. A cancellation makes a frame Unwinding, and once its
	// subgraphs are undone it is Cancelled, and runs its own undo nodes as usual steps.
	Undo      bool `json:"undo,omitempty"`
	Unwinding bool `json:"unwinding,omitempty"`
	Cancelled bool `json:"cancelled,omitempty"`

	// Checkpoint is the newest checkpoint, and Began the one that began the step.
	Checkpoint Checkpoint `json:"checkpoint"`
	Began      int64      `json:"began,omitempty"`

	Shared   []string   `json:"shared,omitempty"`
	Handback []delta.Op `json:"handback,omitempty"`
	Exit     []string   `json:"exit,omitempty"`
	Remember string     `json:"remember,omitempty"`
	// Memory is what the finished steps have added to what the callers remember.
	Memory Memories `json:"memory,omitempty"`

	// Typed is for the executor to keep State in decoded form.
	Typed Typed `json:"-"`

	caller *Action
}

// Typed is a decoded state, with the schema that decoded it.
type Typed struct{ Schema, State any }

// Checkpoint says where a checkpoint came from.
type Checkpoint struct {
	ID     int64  `json:"id,omitempty"`
	Parent int64  `json:"parent,omitempty"`
	Branch int64  `json:"branch,omitempty"`
	Source Source `json:"source,omitempty"`
	Run    string `json:"run,omitempty"`
	By     string `json:"by,omitempty"`
	Time   int64  `json:"ts,omitempty"`
}

// Action is a task, or a call made inside one.
type Action struct {
	// Name is a task's node, or a call's key.
	Name     string          `json:"name"`
	Item     json.RawMessage `json:"item,omitempty"`
	Attempts int             `json:"attempts,omitempty"`
	// Outcome is Done, Paused, Failed, or empty for an action that may just run.
	Outcome Outcome `json:"outcome,omitempty"`
	Error   string  `json:"error,omitempty"`
	// Ended is the record with which a call finished. It is 0 for one that was read
	// from a snapshot of the first release.
	Ended int64 `json:"ended,omitempty"`
	// Given is the digest of a call's input, or of a question that has been answered.
	Given string `json:"given,omitempty"`
	// Handling is set while a task's next entry is its error handler's.
	Handling []string `json:"handling,omitempty"`

	Writes []delta.Op      `json:"writes,omitempty"`
	Chose  []plan.Task     `json:"chose,omitempty"`
	Exit   []string        `json:"exit,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
	Memory Memories        `json:"memory,omitempty"`

	Calls map[string]*Action `json:"calls,omitempty"`
	Frame *Frame             `json:"frame,omitempty"`
	// Question stays once it is answered only if it came after a failure.
	Question *Question `json:"question,omitempty"`
	// Withdrawn hides the questions of a call that its parent no longer reaches.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Lost marks a future that lost a race and must not run again. Raced is as in [Extra].
	Lost  bool `json:"lost,omitempty"`
	Raced bool `json:"raced,omitempty"`
	// Tries counts the failures of a durable retry that is under way.
	Tries int32 `json:"tries,omitempty"`
	// Wait is open, and Settled says how it or a question ended.
	Wait    *Wait       `json:"wait,omitempty"`
	Settled *Settlement `json:"settled,omitempty"`
	// Woken is the last record that ended a wait at or beneath the action, until an
	// attempt has seen that.
	Woken int64 `json:"woken,omitempty"`

	owner             *Frame
	parent            *Action // nil for a task
	index, occurrence int     // of a task
}

// Head returns the number of the last record.
func (m *Machine) Head() int64 { return m.head }

// Weight returns roughly how many bytes the machine holds.
func (m *Machine) Weight() int { return m.weight }

// Called reports whether the root graph is the subgraph of one in another
// process. That caller takes the answers, and applies the deadlines.
func (m *Machine) Called() bool { return m.Root.Shared != nil }

// Caller returns the call that the frame runs in, or nil for the root.
func (f *Frame) Caller() *Action { return f.caller }

// Unfinished reports whether the frame has work left or a join half filled.
func (f *Frame) Unfinished() bool { return len(f.Tasks) > 0 || len(f.Arrivals) > 0 || f.Unwinding }

// Begun reports whether any task of the step has been entered.
func (f *Frame) Begun() bool {
	for i := range f.Tasks {
		if task := &f.Tasks[i]; task.Attempts > 0 || len(task.Calls) > 0 {
			return true
		}
	}
	return false
}

// Migrated returns a copy of the frame as a migration's checkpoint would leave it.
func (f *Frame) Migrated(migration *Record) (*Frame, error) {
	migrated := *f
	migrated.Tasks = slices.Clone(f.Tasks)
	return &migrated, migrated.rewrite(migration)
}

// Call returns the call with the key, adding it if it is new.
func (a *Action) Call(key string) *Action {
	call := a.Calls[key]
	if call == nil {
		if a.Calls == nil {
			a.Calls = map[string]*Action{}
		}
		call = &Action{Name: key, owner: a.owner, parent: a}
		a.Calls[key] = call
	}
	return call
}

// Children returns the action's calls in a stable order.
func (a *Action) Children() []*Action { return a.sortedCalls(func(*Action) bool { return true }) }

// sortedCalls picks before it sorts, since a loop leaves thousands of finished calls.
func (a *Action) sortedCalls(pick func(*Action) bool) (calls []*Action) {
	for _, call := range a.Calls {
		if pick(call) {
			calls = append(calls, call)
		}
	}
	slices.SortFunc(calls, func(x, y *Action) int { return ParseKey(x.Name).compare(ParseKey(y.Name)) })
	return calls
}

// Task returns the task that the action is, or is inside.
func (a *Action) Task() *Action {
	for a.parent != nil {
		a = a.parent
	}
	return a
}

// Above returns the action that this one runs inside, or nil for a root task.
func (a *Action) Above() *Action {
	if a.parent != nil {
		return a.parent
	}
	return a.owner.caller
}

// Owner returns the frame whose step the action belongs to.
func (a *Action) Owner() *Frame { return a.owner }

// Recall returns what is remembered under key, as seen from the action.
func (a *Action) Recall(key string) (Memory, bool) {
	for ; a != nil; a = a.owner.caller {
		if memory, ok := a.Task().Memory[key]; ok {
			return memory, true
		}
		if memory, ok := a.owner.Memory[key]; ok {
			return memory, true
		}
	}
	return Memory{}, false
}

func (m *Memories) add(more Memories) {
	if len(more) == 0 {
		return
	}
	if *m == nil {
		*m = Memories{}
	}
	maps.Copy(*m, more)
}

func (f *Frame) setTasks(tasks []plan.Task) {
	if len(f.Tasks) == len(tasks) || cap(f.Tasks) == 1 && len(tasks) <= 1 {
		f.Tasks = f.Tasks[:len(tasks)] // a loop's steps, and a chat's turns, can share one array
		clear(f.Tasks)
	} else {
		f.Tasks = make([]Action, len(tasks))
	}
	for i, task := range tasks {
		f.Tasks[i].Name, f.Tasks[i].Item = task.Node, task.Item
	}
	f.numberTasks()
}

func (f *Frame) numberTasks() {
	if len(f.Tasks) == 1 {
		f.Tasks[0].owner = f
		return
	}
	seen := map[string]int{} // for the nodes before the current run of one name
	for i := range f.Tasks {
		task := &f.Tasks[i]
		if task.owner, task.index = f, i; i == 0 {
			continue
		}
		if previous := &f.Tasks[i-1]; previous.Name == task.Name {
			task.occurrence = previous.occurrence + 1
		} else {
			seen[previous.Name] = previous.occurrence + 1
			task.occurrence = seen[task.Name]
		}
	}
}

// relink restores what a snapshot leaves out.
func (f *Frame) relink(caller *Action) (err error) {
	f.caller = caller
	if f.State, err = f.Start.Apply(f.Edits); err != nil {
		return err
	}
	f.numberTasks()
	for i := range f.Tasks {
		if err := f.Tasks[i].relink(); err != nil {
			return err
		}
	}
	return nil
}

func (a *Action) relink() error {
	for key, call := range a.Calls {
		if call == nil {
			return errors.New("a call is null")
		}
		call.Name, call.owner, call.parent = key, a.owner, a
		if err := call.relink(); err != nil {
			return err
		}
	}
	if a.Frame == nil {
		return nil
	}
	return a.Frame.relink(a)
}

// walk visits the frame's actions at every depth, in no order. It goes beneath one
// only if visit returns true.
func (f *Frame) walk(visit func(*Action) bool) {
	for i := range f.Tasks {
		f.Tasks[i].walk(visit)
	}
}

func (a *Action) walk(visit func(*Action) bool) {
	if !visit(a) {
		return
	}
	if a.Frame != nil {
		a.Frame.walk(visit)
	}
	for _, call := range a.Calls {
		call.walk(visit)
	}
}

// Index returns a task's place in its step.
func (a *Action) Index() int { return a.index }
