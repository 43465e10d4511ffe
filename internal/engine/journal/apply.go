package journal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/store"
)

// apply changes the machine as a record says. It is the only way in which a
// machine changes, whether the record is new or has been read back. The action
// is the one at r.At.
func (m *Machine) apply(seq int64, a *Action, r *Record) error {
	m.head = seq
	switch r.Kind {
	case KindRun:
		return m.beginRun(r.Run)
	case KindFail:
		m.Failure = r.Error
	case KindStep, KindEdit, KindBreak, KindBranch:
		return m.applyToFrame(a, r)
	case KindEnd, KindAsk, KindAnswer, KindWait, KindSettle:
		return m.applyToAction(a, r)
	case KindCancel:
		return m.cancel(r)
	case KindAside:
		m.setAside(r.Aside)
	case KindRewind:
		m.Nonce = r.Nonce // what runs now may differ from what was rolled back, so it needs new keys
	case KindSnapshot:
	default:
		return fmt.Errorf("unknown kind %q", r.Kind)
	}
	return nil
}

func (m *Machine) beginRun(run *Run) error {
	if run == nil {
		return errors.New("the run is missing")
	}
	if m.Root.Graph == "" {
		m.Root.Graph, m.Root.Version = run.Graph, run.Version
	}
	if run.ID != m.Run.ID {
		m.RunBegan, m.Ran = m.head, false
	}
	if run.Verb != VerbEdit {
		m.Failure, m.Ran = "", true
	}
	m.Run, m.Parent = *run, cmp.Or(run.Parent, m.Parent)
	return nil
}

func (m *Machine) applyToFrame(call *Action, r *Record) (err error) {
	if r.Enter != nil {
		if err := m.enter(call, r.Enter); err != nil {
			return err
		}
	}
	f := m.frameOf(call)
	if f == nil {
		return fmt.Errorf("there is no graph at %q", r.At)
	}
	if r.Nonce != "" {
		m.Nonce = r.Nonce
	}
	switch {
	case r.Kind == KindBreak:
		f.Passed = true
		return nil
	case r.Kind == KindBranch:
		m.branch(f)
		m.Reuse = nil
		if r.Run != nil {
			m.Reuse = r.Run.Reuse
		}
		return m.beginRun(r.Run)
	case r.Kind == KindStep:
		err = f.advance(r)
		if call == nil {
			m.noteRootStep(r)
		}
	case r.Rewrite != nil:
		err = f.rewrite(r)
	default:
		err = f.edit(r)
	}
	f.Typed = Typed{}
	f.Checkpoint = Checkpoint{ID: m.head, Parent: f.Checkpoint.ID, Branch: m.Branch, Source: r.Source, Run: m.Run.ID, By: m.Run.By, Time: r.Time}
	if r.Kind == KindStep || r.Source == SourceReplay || r.Source == SourceFork {
		f.Began = m.head
		f.fold()
	}
	return err
}

func (m *Machine) noteRootStep(r *Record) {
	m.Failure = ""
	if r.Source == SourceInput {
		m.Requester, m.Senders, m.Reuse = cmp.Or(r.By, m.Run.By), m.Run.Senders, nil
	}
	if !m.Root.Cancelled {
		m.Cancellation = nil
	}
}

// noteSenders never changes the slice in place, as copies of the machine share it.
func (m *Machine) noteSenders(senders []string) {
	for _, sender := range senders {
		if sender != "" && !slices.Contains(m.Senders, sender) {
			m.Senders = append(slices.Clip(m.Senders), sender)
		}
	}
}

// AllSenders returns who sent the signals with which a record ends a wait.
func (r *Record) AllSenders() []string {
	senders := slices.Clip(r.Senders)
	for _, letter := range r.Taken {
		if letter.Kind == store.MailSignal && letter.By != "" {
			senders = append(senders, letter.By)
		}
	}
	return senders
}

func (m *Machine) enter(call *Action, e *Entry) (err error) {
	f := &Frame{Graph: e.Graph, Version: e.Version, Shared: e.Shared, Remember: e.Remember, Undo: e.Undo, caller: call}
	f.Memory.add(e.Memory)
	if call != nil {
		f.State = call.owner.State.Only(e.Shared)
		if memory, ok := call.Recall(e.Remember); ok {
			f.State = memory.State
		}
	}
	if f.State, err = f.State.Apply(e.Seed); err != nil {
		return err
	}
	if call == nil {
		m.Root = *f
	} else {
		call.Frame = f
	}
	return nil
}

// advance ends the step, keeping what its finished tasks did, and begins the next.
func (f *Frame) advance(r *Record) (err error) {
	f.fold()
	f.Exit = nil
	for i := range f.Tasks {
		if task := &f.Tasks[i]; task.Outcome == Done {
			f.Memory.add(task.Memory)
			f.Exit = append(f.Exit, task.Exit...)
		}
	}
	if err := cmp.Or(f.write(f.pending()), f.write(r.Ops)); err != nil {
		return err
	}
	f.State, err = f.State.Apply(r.Merged)
	f.Step++
	f.Backlog, f.Passed = r.Backlog, false
	f.Unwinding, f.Cancelled = false, r.Source == SourceCancel || f.Cancelled && r.Source == ""
	f.setTasks(r.Tasks)
	return err
}

func (f *Frame) write(ops []delta.Op) (err error) {
	f.handBack(ops)
	f.State, err = f.State.Apply(ops)
	return err
}

func (f *Frame) handBack(ops []delta.Op) {
	if f.Shared != nil {
		f.Handback = delta.Accumulate(f.Handback, delta.Only(ops, f.Shared))
	}
}

// fold makes the edits part of the step's start.
func (f *Frame) fold() { f.Start, f.Edits = f.State, nil }

func (f *Frame) edit(r *Record) (err error) {
	if err := f.write(r.Ops); err != nil {
		return err
	}
	f.State, err = f.State.Apply(r.Merged)
	f.Edits = slices.Concat(f.Edits, r.Ops, r.Merged)
	for i := range f.Tasks {
		f.Tasks[i].Writes = delta.Surviving(f.Tasks[i].Writes, r.Ops)
	}
	return err
}

func (f *Frame) rewrite(r *Record) (err error) {
	f.Version, f.Handback = r.Rewrite.Version, r.Rewrite.Handback
	for i := range f.Tasks {
		f.Tasks[i].Writes = r.Rewrite.Writes[i]
	}
	if f.Shared != nil {
		// Names may have changed, so all are handed back for the caller to pick from.
		f.Shared = delta.Fields(r.Ops)
	}
	f.State, err = delta.Doc{}.Apply(r.Ops)
	f.fold()
	return err
}

// branch starts f's step again, and every step that encloses it. Of all that
// those steps did, only the calls that lead down to f remain.
func (m *Machine) branch(f *Frame) {
	m.Branch, m.Failure = m.head, ""
	var kept *Action
	for {
		f.Passed = false
		for i := range f.Tasks {
			if task := &f.Tasks[i]; task != kept {
				task.forget()
			}
		}
		if f.caller == nil {
			return
		}
		inner := f
		kept, f = f.caller, f.caller.owner
		kept.forget()
		kept.Frame = inner
		for ; !kept.IsTask(); kept = kept.parent {
			kept.parent.forget()
			kept.parent.Calls = map[string]*Action{kept.Name: kept}
		}
		f.State, f.Edits, f.Typed, f.Checkpoint.ID = f.Start, nil, Typed{}, f.Began
	}
}

func (a *Action) forget() {
	*a = Action{Name: a.Name, Item: a.Item, owner: a.owner, parent: a.parent, index: a.index, occurrence: a.occurrence}
}

func (m *Machine) applyToAction(a *Action, r *Record) error {
	switch {
	case a == nil:
		return errors.New("the action is missing")
	case r.Kind == KindEnd:
		m.noteGiven(a, r.Given)
		return a.end(m.head, r)
	case r.Kind == KindAsk && r.Question != nil:
		a.Outcome, a.Question = Paused, r.Question
	case r.Kind == KindWait && r.Wait != nil:
		a.open(m.head, r.Wait)
	case r.Kind == KindSettle, r.Kind == KindAnswer && a.Question != nil:
		m.noteSenders(r.AllSenders())
		return a.settle(m.head, r)
	default:
		return errors.New("the question or wait is missing")
	}
	return nil
}

func (a *Action) end(seq int64, r *Record) error {
	if r.Outcome == Reused {
		return nil
	}
	a.Attempts++
	a.Outcome, a.Error, a.Withdrawn, a.Handling = "", "", false, r.Handling
	a.Woken, a.Raced, a.Wait = r.Woken, r.Raced, nil
	switch r.Outcome {
	case Done, Cached:
		a.Outcome, a.Calls, a.Tries = Done, nil, 0
		a.Writes, a.Chose, a.Exit, a.Value = r.Ops, r.Chose, r.Exit, r.Value
		a.remember(r.Memory)
		if !a.IsTask() {
			a.Ended = seq
		}
	case Paused, Held:
		if r.Outcome == Paused && r.Woken == 0 {
			a.Outcome = Paused
		}
		for _, call := range a.Calls {
			call.Withdrawn = true
		}
		for _, key := range r.Waiting {
			a.Call(key).Withdrawn = false
		}
	case Failed:
		a.Outcome, a.Error = Failed, r.Error
		if r.Wait == nil {
			a.Tries = 0
		} else {
			a.Tries++
			a.open(seq, r.Wait)
		}
	case Cancelled:
	default:
		return fmt.Errorf("unknown outcome %q", r.Outcome)
	}
	return nil
}

// remember passes what a finished action remembers up to its task. It reaches
// the task's frame when the step ends.
func (a *Action) remember(own Memories) {
	task := a.Task()
	task.Memory.add(own)
	if f := a.Frame; f != nil {
		task.Memory.add(f.Memory)
		if f.Remember != "" {
			task.Memory.add(Memories{f.Remember: {f.Version, f.State, f.Typed}})
		}
	}
}
