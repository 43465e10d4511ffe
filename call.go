package fermata

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
)

// CallOptions adjust a call of [CallWith].
type CallOptions struct {
	// Name tells this call from the node's others. Empty means the graph's name.
	Name string
	// Remember starts the graph from its own state after its last finished call,
	// where it would start empty. That is kept for each path of node names and call
	// name, and goes back in time with the thread. Tasks that run side by side all
	// start from the same state, and the last in task order is the one remembered.
	// Within one task, give calls that run side by side a Name each.
	Remember bool
}

// Call runs another graph inside the running node, with the input that it is
// given and no other, and returns its final state. If the graph pauses, so does
// the node, and Call returns [ErrPaused].
//
// The input is fixed when the graph is first entered. When the node starts again,
// the graph carries on from where it was, or returns its final state at once.
// Calls get their addresses as those of [Do] do; run them side by side with [Go].
func Call[S any](ctx context.Context, graph *Graph[S], input func(*S)) (S, error) {
	return CallWith(ctx, graph, input, CallOptions{})
}

// CallWith is [Call] with options.
func CallWith[S any](ctx context.Context, graph *Graph[S], input func(*S), options CallOptions) (final S, err error) {
	child, err := callGraph(ctx, graph, options.Name, func(child *level, key journal.Key) error {
		entry := &journal.Entry{Graph: child.program.name, Version: child.program.version}
		child.state = child.program.schema.Zero()
		if options.Remember {
			child.remembering.Lock()
			defer child.remembering.Unlock()
			entry.Remember = child.firstNames + url.PathEscape(key.Name)
			if err := child.recall(entry); err != nil {
				return err
			}
		}
		return child.start(editOf(input), journal.Extra{Enter: entry})
	})
	if err != nil {
		return final, err
	}
	return present[S](child.program, child.state, child.frame.State), nil
}

// CallShared runs another graph on the running node's own state. The graph starts
// from those fields of the draft that it has too, by JSON name, and when it
// finishes its own writes to them are made to the draft. It is otherwise like
// [Call], but as it writes to the draft it cannot be used inside [Do] or [Go].
func CallShared(ctx context.Context, graph AnyGraph) error {
	s := scopeOf(ctx)
	if s != nil && !s.isTask() {
		return s.spoil(misuse("CallShared writes to the draft, so it cannot be used inside Do or Go; use Call"))
	}
	child, err := callGraph(ctx, graph, "", func(child *level, _ journal.Key) error {
		entry, err := child.inherit(s.task)
		if err != nil {
			return err
		}
		return child.start(nil, journal.Extra{Enter: entry})
	})
	if err != nil {
		return err
	}
	return stateError(s.task.node.name, s.task.draft.Replay(child.frame.Handback))
}

// recall starts the graph from what is remembered, if anything is.
func (l *level) recall(entry *journal.Entry) (err error) {
	memory, ok := l.log.Recall(l.call, entry.Remember)
	if !ok {
		return nil
	}
	if err := l.program.accepts(l.program.name, memory.Version); err != nil {
		return err
	}
	if memory.Version == l.program.version {
		l.state, err = l.program.decode(memory.State, memory.Typed)
		return err
	}
	if l.state, _, err = l.program.migrated(memory.State, memory.Version); err == nil {
		entry.Seed, err = l.program.schema.Whole(l.state)
	}
	return err
}

// inherit starts the graph from the caller's draft. The record only names the
// fields, so a call costs nothing for what the caller already had.
func (l *level) inherit(caller *task) (*journal.Entry, error) {
	parent := caller.level
	shared, err := parent.program.sharedFields(l.program)
	if err != nil {
		return nil, err
	}
	base, err := l.program.schema.Inherit(parent.frame.State, parent.program.schema, parent.state, shared)
	if err != nil {
		return nil, stateError("", err)
	}
	drafted, err := caller.draft.Writes()
	if err != nil {
		return nil, stateError(caller.node.name, err)
	}
	update, err := l.program.schema.Restore(delta.Only(drafted, shared))
	if err != nil {
		return nil, stateError("", err)
	}
	var merged []delta.Op
	if l.state, merged, err = l.merge(base, update); err != nil {
		return nil, err
	}
	return &journal.Entry{Graph: l.program.name, Version: l.program.version, Shared: shared, Seed: append(update.Ops, merged...)}, nil
}

// callGraph runs a subgraph to its end. The first time, enter starts it.
func callGraph(ctx context.Context, graph AnyGraph, name string, enter func(*level, journal.Key) error) (*level, error) {
	if programOf(graph) == nil {
		return nil, misuse("the graph to call is nil")
	}
	p, options := graph.compiled()
	c, err := claimCall(ctx, journal.CallGraph, cmp.Or(name, p.name))
	if err != nil {
		return nil, err
	}
	defer c.release()
	s, call := c.scope, c.action()
	parent, n := s.task.level, s.task.node
	child := &level{
		run: parent.run, program: p, frame: call.Frame, call: call, caller: s,
		stepLimit: cmp.Or(options.StepLimit, parent.options.StepLimit),
		names:     parent.names + n.name + "/", firstNames: parent.firstNames + n.firstName + "/",
	}
	switch call.Outcome {
	case journal.Done:
		err = cmp.Or(child.open(), s.reuse(call))
	case journal.Paused:
		err = s.report(call, journal.Paused, nil)
	default:
		err = c.drive(ctx, child, enter)
	}
	if err != nil {
		return nil, s.deliver(c.by, err)
	}
	if exit := child.frame.Exit; len(exit) > 0 {
		err = Goto(ctx, exit...)
	}
	return child, err
}

func (c claim) drive(ctx context.Context, child *level, enter func(*level, journal.Key) error) error {
	s := c.scope
	defer s.occupy(c.by)()
	defer s.task.loan.lend(child.slots)()
	attempt, began := s.child(child.call), child.now()
	attempt.observe(ctx, KindCall, c.key.Name, func(ctx context.Context) (journal.Outcome, error) {
		if err := child.resume(c.key, enter); err != nil {
			return journal.Failed, err
		}
		return child.drive(ctx)
	})
	child.remembering.Lock()
	attempt.write(new(attempt.ending(began)))
	child.remembering.Unlock()
	return s.report(child.call, attempt.outcome, attempt.err)
}

// shareNewFields lets a subgraph hand back the fields that it and its caller have
// come to share since it was entered.
func (l *level) shareNewFields() error {
	f := l.frame
	if f.Shared == nil {
		return nil
	}
	parent := l.caller.task.level
	shared, err := parent.program.sharedFields(l.program)
	added := slices.DeleteFunc(shared, func(field string) bool { return slices.Contains(f.Shared, field) })
	if len(added) == 0 {
		return err
	}
	// They start from the caller's values, unless the subgraph has written its own.
	widened := *f
	unwritten := slices.DeleteFunc(added, func(field string) bool { return f.State.Get(field) != nil })
	if widened.State, err = f.State.Apply(parent.frame.State.Only(unwritten).Ops()); err != nil {
		return err
	}
	record, state, err := l.program.migration(&widened)
	if err != nil {
		return err
	}
	return l.checkpoint(&record, state)
}

// resume makes a subgraph ready to take its next step.
func (l *level) resume(key journal.Key, enter func(*level, journal.Key) error) (err error) {
	if l.frame == nil {
		err = enter(l, key)
	} else if err = l.program.checkNodes(l.frame); err == nil {
		if err = l.open(); err == nil {
			err = l.shareNewFields()
		}
	}
	if err != nil || len(l.unannounced) == 0 {
		return err
	}
	if err := l.settle(); err != nil {
		return err
	}
	return l.announceStart()
}
