package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file reads a thread, with no lease.

// threadRef names a thread.
type threadRef struct {
	store   store.Store
	id      string
	program *program // nil under Inspect
}

func (r threadRef) check() error {
	if r.store == nil {
		return errNoStore
	}
	return store.ValidateID(r.id)
}

func (r threadRef) describe(ctx context.Context) (store.Thread, error) {
	if err := r.check(); err != nil {
		return store.Thread{}, err
	}
	return r.store.Get(ctx, r.id)
}

func (r threadRef) journal() journal.Reader { return journal.Reader{Store: r.store, Thread: r.id} }

func readHead[S any](ctx context.Context, r threadRef) (Snapshot[S], error) {
	return readSnapshot(ctx, r, func(thread store.Thread) (s Snapshot[S], err error) {
		var unread []letter
		if box, ok := store.As[store.Mailbox](r.store); ok && thread.Unread > 0 {
			if unread, err = journal.ReadMail(ctx, box, r.id, store.MailQuery{}); err != nil {
				return s, err
			}
		}
		m, done := r.program.borrowKept(thread)
		defer done()
		if m == nil {
			if m, err = r.journal().Head(ctx, thread); err != nil {
				return s, err
			}
		}
		if s, err = snapshotOf[S](r.program, m, &m.Root); err == nil && statusOf(thread) == StatusRunning {
			s.Status = StatusRunning
		}
		showMail(&s, unread)
		return s, err
	})
}

func readCheckpoint[S any](ctx context.Context, r threadRef, id CheckpointID) (Snapshot[S], error) {
	return readSnapshot(ctx, r, func(store.Thread) (Snapshot[S], error) {
		m, f, err := r.journal().Checkpoint(ctx, int64(id))
		if err != nil {
			return Snapshot[S]{}, err
		}
		return snapshotOf[S](r.program, m, f)
	})
}

// readSnapshot tries twice before it reports damage, since records also go missing
// when the thread is pruned or deleted under a reader.
func readSnapshot[S any](ctx context.Context, r threadRef, read func(store.Thread) (Snapshot[S], error)) (s Snapshot[S], err error) {
	for range 2 {
		var thread store.Thread
		if thread, err = r.describe(ctx); err != nil {
			break
		}
		if s, err = read(thread); !errors.Is(err, store.ErrCorrupt) {
			break
		}
	}
	return s, inThread(r.id, err)
}

func (r threadRef) history(ctx context.Context, options HistoryOptions) iter.Seq2[Checkpoint, error] {
	return func(yield func(Checkpoint, error) bool) {
		thread, err := r.describe(ctx)
		if err != nil {
			yield(Checkpoint{}, inThread(r.id, err))
			return
		}
		scope := journal.Scope{Before: int64(options.Before), AllBranches: options.AllBranches, Subgraphs: options.Subgraphs}
		count := 0
		for moment, err := range r.journal().History(ctx, thread.Head, scope) {
			count++
			if !yield(checkpointOf(moment), inThread(r.id, err)) || count == options.Limit {
				return
			}
		}
	}
}

func (r threadRef) trace(ctx context.Context) iter.Seq2[Action, error] {
	return scan(ctx, r, r.journal().Trace, func(a journal.Attempt) Action { return actionOf(r.id, a) })
}

func (r threadRef) decisions(ctx context.Context) iter.Seq2[Decision, error] {
	return scan(ctx, r, r.journal().Decisions, func(d journal.Decision) Decision {
		return Decision{
			Kind: DecisionKind(d.Kind), Name: d.Name, Origin: Origin{d.By, journal.Time(d.Time)}, RunID: d.Run, Path: pathOf(d.Path),
			InterruptID: d.ID, Question: d.Question, Value: d.Value, Writes: writesOf(d.Ops), Unused: d.Unused,
		}
	})
}

// scan iterates over a view of the thread's whole journal.
func scan[From, To any](
	ctx context.Context, r threadRef, view func(ctx context.Context, head int64) iter.Seq2[From, error], present func(From) To,
) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		thread, err := r.describe(ctx)
		if err != nil {
			yield(*new(To), inThread(r.id, err))
			return
		}
		for item, err := range view(ctx, thread.Head) {
			if err != nil {
				yield(*new(To), inThread(r.id, err))
				return
			}
			if !yield(present(item), nil) {
				return
			}
		}
	}
}

func listedInterrupts(thread store.Thread) ([]Interrupt, error) {
	open, err := journal.ParseInterrupts(thread.Summary)
	if err != nil {
		return nil, inThread(thread.ID, fmt.Errorf("%w: its open questions: %w", store.ErrCorrupt, err))
	}
	return interruptsOf(open), nil
}

func statusOf(thread store.Thread) Status {
	if thread.Status == journal.StatusRunning && !thread.Leased {
		return StatusStopped // its writer died
	}
	return cmp.Or(thread.Status, StatusDone)
}

// What follows turns a machine into the public types that describe it.

// snapshotOf describes a frame. The root program is nil when no graph is at hand.
func snapshotOf[S any](root *program, m *journal.Machine, f *journal.Frame) (Snapshot[S], error) {
	s, err := outlineOf[S](root, m, f)
	if err == nil {
		s.State, err = stateOf[S](programAt(root, f), f)
	}
	if err != nil {
		return Snapshot[S]{}, err
	}
	return s, nil
}

// programAt returns the graph of a frame, or nil if that is not known.
func programAt(root *program, f *journal.Frame) *program {
	if root == nil {
		return nil
	}
	return root.find(f)
}

// outlineOf is snapshotOf without the state.
func outlineOf[S any](root *program, m *journal.Machine, f *journal.Frame) (Snapshot[S], error) {
	p := programAt(root, f)
	s := Snapshot[S]{
		Status: m.Status(f), RunID: m.Run.ID, Checkpoint: checkpointOf(m.Moment(f)),
		Interrupts: interruptsOf(m.Interrupts(f.Open())),
	}
	s.Waits = waitsOf(m, f)
	if f.Caller() == nil {
		s.Error, s.Cancellation = m.Failure, cancellationOf(m)
		s.Signals = convert(m.Aside, func(a journal.Aside) Signal {
			return Signal{Topic: a.Topic, Value: a.Value, Origin: Origin{a.By, journal.Time(a.Sent)}, Rejected: a.Error}
		})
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
func stateOf[S any](p *program, f *journal.Frame) (state S, err error) {
	if p != nil && (f.Caller() == nil || isValues[S]() && f.Version == p.version) {
		if state, err = shownState[S](p, f); err == nil || !isValues[S]() {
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

func decodeDoc(doc delta.Doc, into any) error {
	data, err := codec.Encode(nil, doc.Values())
	if err != nil {
		return err
	}
	return codec.Unmarshal(data, into)
}

func checkpointOf(m journal.Moment) Checkpoint {
	c := Checkpoint{
		ID: CheckpointID(m.ID), Parent: CheckpointID(m.Parent), Branch: m.Branch, Source: Source(m.Source),
		RunID: m.Run, By: m.By, Time: journal.Time(m.Time), Graph: m.Graph, Version: m.Version,
		Path: pathOf(m.Path), Enclosing: CheckpointID(m.Enclosing), Step: m.Step, Tasks: pathOf(m.Next), state: m.State,
	}
	if c.Source == "" && c.ID != 0 {
		c.Source = SourceStep
	}
	c.Next = convert(c.Tasks, func(task Hop) string { return task.Node })
	slices.Sort(c.Next)
	c.Next = slices.Compact(c.Next)
	return c
}

func actionOf(thread string, a journal.Attempt) Action {
	action := Action{
		RunID: a.RunID, By: a.Who, Kind: Kind(a.Call.Kind), Name: a.Call.Name, Path: pathOf(a.Path), Step: a.Step,
		Address: a.Address, Parent: a.Above, Key: journal.IdempotencyKey(thread, a.Address),
		Attempt: a.Number, Outcome: cmp.Or(Outcome(a.Outcome), OutcomeDone), Error: a.Error,
		Start: journal.Time(a.Time - a.Took), End: journal.Time(a.Time),
		Value: a.Result, Writes: writesOf(a.Ops), Notes: a.Notes,
	}
	if action.Kind == "" {
		action.Kind, action.Name, action.Item = KindTask, a.Path[len(a.Path)-1].Node, a.Sent
	}
	if a.Input != nil {
		action.Input = a.Input
	}
	if a.Kind == journal.KindWait {
		action.Outcome = OutcomePaused
	}
	if a.Question != nil {
		action.Outcome, action.Value = OutcomePaused, a.Question.Value
	}
	return action
}

func pathOf(hops []journal.Hop) Path {
	return convert(hops, func(hop journal.Hop) Hop { return Hop(hop) })
}

// convert maps a slice, keeping an empty one nil.
func convert[From, To any](items []From, each func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = each(item)
	}
	return converted
}

func writesOf(ops []delta.Op) []Write {
	return convert(ops, func(op delta.Op) Write { return Write{op.Field, Op(op.Kind), op.Key, op.Value} })
}

func interruptsOf(open []journal.Interrupt) []Interrupt {
	return convert(open, func(i journal.Interrupt) Interrupt {
		return Interrupt{
			ID: i.ID, Name: i.Name, Audience: i.Audience, Excluded: i.Excluded, Path: pathOf(i.Path), Question: i.Value, Schema: i.Schema,
			Deadline: journal.Time(i.Deadline), Default: i.Default, Rejected: i.Rejected,
		}
	})
}

func waitsOf(m *journal.Machine, f *journal.Frame) (waits []Wait) {
	for a := range f.Open() {
		if a.Wait == nil {
			continue
		}
		wait := Wait{Path: pathOf(m.PathOfWait(a)), Error: a.Error}
		for _, arm := range a.Wait.Arms {
			if arm.Topic != "" {
				wait.Topics = append(wait.Topics, arm.Topic)
			}
		}
		_, until := a.Wait.Timer()
		if wait.Until = journal.Time(until); until != 0 || wait.Topics != nil {
			waits = append(waits, wait)
		}
	}
	return waits
}

func cancellationOf(m *journal.Machine) *Cancellation {
	l := m.Cancellation
	if l == nil {
		return nil
	}
	c := &Cancellation{Origin: Origin{l.By, journal.Time(l.Sent)}}
	_ = json.Unmarshal(l.Value, &c.Reason) // Cancel wrote a string
	return c
}

// showMail adds to a snapshot what is still in the mailbox.
func showMail[S any](s *Snapshot[S], unread []letter) {
	accepted := map[string]bool{}
	for _, l := range unread {
		switch l.Kind {
		case store.MailSignal:
			s.Signals = append(s.Signals, Signal{Topic: l.Topic, Value: l.Value, Key: l.SenderKey, Origin: Origin{l.By, journal.Time(l.Sent)}})
		case store.MailAnswer:
			accepted[l.Wait] = true
		}
	}
	if len(accepted) > 0 {
		moveAccepted(s, accepted)
	}
}

func moveAccepted[S any](s *Snapshot[S], accepted map[string]bool) {
	isAccepted := func(i Interrupt) bool { return accepted[i.ID] }
	for _, interrupt := range s.Interrupts {
		if isAccepted(interrupt) {
			s.Accepted = append(s.Accepted, interrupt)
		}
	}
	s.Interrupts = slices.DeleteFunc(s.Interrupts, isAccepted)
	for i := range s.Tasks {
		task := &s.Tasks[i]
		task.Interrupts = slices.DeleteFunc(task.Interrupts, isAccepted)
		for j := range task.Subgraphs {
			moveAccepted(&task.Subgraphs[j], accepted)
		}
	}
}
