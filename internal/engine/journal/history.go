package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/store"
)

// Moment is a frame as it stood at a checkpoint. It shares nothing that changes.
type Moment struct {
	Checkpoint
	// Enclosing is the checkpoint that began the caller's step.
	Enclosing int64
	Path      []Hop
	Graph     string
	Version   int
	Step      int
	State     delta.Doc
	// Next are the tasks of the step.
	Next []Hop
}

// Moment describes a frame's newest checkpoint.
func (m *Machine) Moment(f *Frame) Moment {
	moment := Moment{Checkpoint: f.Checkpoint, Path: m.Path(f.caller), Graph: f.Graph, Version: f.Version, Step: f.Step, State: f.State}
	if f.caller != nil {
		moment.Enclosing = f.caller.owner.Began
	}
	for i := range f.Tasks {
		moment.Next = append(moment.Next, Hop{f.Tasks[i].Name, m.ID(&f.Tasks[i])})
	}
	return moment
}

// Scope chooses the checkpoints of a history.
type Scope struct {
	// Before, if not 0, is the checkpoint after which to carry on.
	Before      int64
	AllBranches bool
	Subgraphs   bool
}

// History iterates over checkpoints, newest first. It holds one stretch of the
// journal at a time, so a page costs about as much as opening the thread.
func (r Reader) History(ctx context.Context, head int64, scope Scope) iter.Seq2[Moment, error] {
	return func(yield func(Moment, error) bool) {
		seq := head
		if scope.Before != 0 {
			seq = scope.Before
		}
		// Going back inside a subgraph leaves the root's later edits behind. They are
		// in the journal's lineage all the same, and only the parents tell.
		ancestor := seq
		err := r.backward(ctx, seq, scope, func(moment Moment) bool {
			if moment.Path == nil && !scope.AllBranches {
				if moment.ID > ancestor {
					return true
				}
				ancestor = moment.Parent
			}
			return moment.ID == scope.Before || yield(moment, nil)
		})
		if err != nil {
			yield(Moment{}, err)
		}
	}
}

// backward visits the checkpoints from a record back, until visit returns false.
func (r Reader) backward(ctx context.Context, from int64, scope Scope, visit func(Moment) bool) error {
	for seq := from; seq > 0; {
		moments, earlier, err := r.moments(ctx, seq, scope)
		switch {
		case errors.Is(err, errPruned) && seq == from:
			return fmt.Errorf("checkpoint %d: %w", seq, store.ErrNotFound)
		case errors.Is(err, errPruned):
			return nil
		case err != nil:
			return err
		}
		for _, moment := range slices.Backward(moments) {
			if !visit(moment) {
				return nil
			}
		}
		seq = earlier
	}
	return nil
}

// moments returns the checkpoints of the stretch that ends at last, and the
// record at which the history goes on.
func (r Reader) moments(ctx context.Context, last int64, scope Scope) (moments []Moment, earlier int64, err error) {
	stretch, err := r.stretch(ctx, last, 0)
	if err != nil {
		return nil, 0, err
	}
	origin := stretch[0]
	m, err := r.before(ctx, nil, origin)
	if err != nil {
		return nil, 0, err
	}
	for _, e := range stretch {
		call, err := m.fold(e)
		if err != nil {
			return nil, 0, err
		}
		if f := m.frameOf(call); f != nil && e.isCheckpoint() && (call == nil || scope.Subgraphs) {
			moments = append(moments, m.Moment(f))
		}
	}
	if origin.Kind == KindRewind || origin.Kind == KindBranch && !scope.AllBranches {
		return moments, origin.From, nil
	}
	return moments, origin.seq - 1, nil
}

// Attempt is one line of a thread's trace.
type Attempt struct {
	*Record
	RunID string
	// Who is the sender of an answer or a signal, or else the caller of the verb.
	Who   string
	Input *Input
	// Result is the value that a call ended with.
	Result json.RawMessage
	// Call is the zero Key for a task.
	Call    Key
	Address string
	// Above is the address of the action that this one ran inside.
	Above  string
	Path   []Hop
	Step   int
	Number int
	// Sent is the item of a worker's task.
	Sent json.RawMessage
}

// Trace iterates over what every action did, in the order recorded.
func (r Reader) Trace(ctx context.Context, head int64) iter.Seq2[Attempt, error] {
	return func(yield func(Attempt, error) bool) {
		err := r.forward(ctx, 1, head, func(m *Machine, a *Action, e *entry) bool {
			if a == nil || e.Kind != KindEnd && e.Kind != KindAsk && e.Kind != KindAnswer && e.Kind != KindWait && e.Kind != KindSettle {
				return true
			}
			for _, call := range e.reused {
				if !yield(m.attempt(call, &Record{Kind: KindEnd, Outcome: Reused, Time: e.Time - e.Took}), nil) {
					return false
				}
			}
			attempt := m.attempt(a, &e.Record)
			attempt.Input = e.input
			return yield(attempt, nil)
		})
		if err != nil {
			yield(Attempt{}, err)
		}
	}
}

func (m *Machine) attempt(a *Action, r *Record) Attempt {
	attempt := Attempt{Record: r, RunID: m.Run.ID, Address: m.Address(a), Path: m.Path(a), Step: a.owner.Step, Number: max(a.Attempts, 1)}
	if a.IsTask() {
		attempt.Sent = a.Item
	} else {
		attempt.Call = ParseKey(a.Name)
	}
	attempt.Who, attempt.Result = m.Run.By, r.Value
	if (r.Kind == KindAnswer || r.Kind == KindSettle) && a.Settled != nil {
		attempt.Who, attempt.Result = a.Settled.By, a.Value
	}
	if above := a.Above(); above != nil {
		attempt.Above = m.Address(above)
	}
	return attempt
}
