package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file reads a thread, with no lease, and turns its machine into the public types.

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
	return func(yield func(Action, error) bool) {
		thread, err := r.describe(ctx)
		if err != nil {
			yield(Action{}, inThread(r.id, err))
			return
		}
		for attempt, err := range r.journal().Trace(ctx, thread.Head) {
			if err != nil {
				yield(Action{}, inThread(r.id, err))
				return
			}
			if !yield(actionOf(r.id, attempt), nil) {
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
	if s.State, err = stateOf[S](p, f); err != nil {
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
		RunID: m.Run, Time: journal.Time(m.Time), Graph: m.Graph, Version: m.Version,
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
		RunID: a.RunID, Kind: Kind(a.Call.Kind), Name: a.Call.Name, Path: pathOf(a.Path), Step: a.Step,
		Address: a.Address, Parent: a.Above, Key: journal.IdempotencyKey(thread, a.Address),
		Attempt: a.Number, Outcome: cmp.Or(Outcome(a.Outcome), OutcomeDone), Error: a.Error,
		Start: journal.Time(a.Time - a.Took), End: journal.Time(a.Time),
		Value: a.Value, Writes: writesOf(a.Ops), Notes: a.Notes,
	}
	if action.Kind == "" {
		action.Kind, action.Name, action.Item = KindTask, a.Path[len(a.Path)-1].Node, a.Sent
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
			ID: i.ID, Path: pathOf(i.Path), Question: i.Value, Schema: i.Schema,
			Deadline: journal.Time(i.Deadline), Default: i.Default, Rejected: i.Rejected,
		}
	})
}

func statusOf(thread store.Thread) Status {
	if thread.Status == journal.StatusRunning && !thread.Leased {
		return StatusStopped // its writer died
	}
	return cmp.Or(thread.Status, StatusDone)
}
