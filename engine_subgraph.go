package fermata

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
)

// This file calls a graph from a node. The call holds a frame of its own, which a
// graphRun runs as it does the root's.

// callOwn runs a subgraph that has a state of its own.
func callOwn(ctx context.Context, graph AnyGraph, input edit, options CallOptions) (*graphRun, error) {
	return callGraph(ctx, graph, options.Name, func(child *graphRun, key journal.Key) error {
		entry := &journal.Entry{Graph: child.program.name, Version: child.program.version, Undo: child.program.undoes()}
		child.state = child.program.schema.Zero()
		if options.Remember {
			child.memoryMu.Lock()
			defer child.memoryMu.Unlock()
			entry.Remember = child.firstPath + url.PathEscape(key.Name)
			if err := child.recall(entry); err != nil {
				return err
			}
		}
		return editor{child}.start(input, journal.Extra{Enter: entry})
	})
}

// callShared runs a subgraph on the calling task's draft.
func callShared(ctx context.Context, graph AnyGraph) error {
	a := attemptOf(ctx)
	if a != nil && !a.isTask() {
		return a.fail(misuse("CallShared writes to the draft, so it cannot be used inside Do or Go; use Call"))
	}
	child, err := callGraph(ctx, graph, "", func(child *graphRun, _ journal.Key) error {
		entry, err := child.inherit(a.task)
		if err != nil {
			return err
		}
		return editor{child}.start(nil, journal.Extra{Enter: entry})
	})
	if err != nil {
		return err
	}
	return stateError(a.task.node.name, a.task.draft.Replay(child.frame.Handback))
}

// starter writes a subgraph's first checkpoint, given the key of its call.
type starter func(child *graphRun, key journal.Key) error

// callGraph runs a subgraph to its end.
func callGraph(ctx context.Context, graph AnyGraph, name string, start starter) (*graphRun, error) {
	if programOf(graph) == nil {
		return nil, misuse("the graph to call is nil")
	}
	p, options := graph.compiled()
	c, err := beginCall(ctx, journal.CallGraph, cmp.Or(name, p.name))
	if err != nil {
		return nil, err
	}
	defer c.release()
	call, outcome := c.action()
	parent, n := c.graph(), c.from.task.node
	child := &graphRun{
		run: parent.run, frameState: frameState{program: p}, call: call, caller: c.from, wakeOnly: c.wakeOnly && call.Frame != nil,
		stepLimit: cmp.Or(options.StepLimit, parent.options.StepLimit),
		path:      parent.path + n.name + "/", firstPath: parent.firstPath + n.firstName + "/",
	}
	switch {
	case c.cancelled(call):
		err = ErrCancelled
	case outcome == journal.Done:
		err = cmp.Or(child.open(call.Frame), c.from.traceReuse(call))
	case outcome == journal.Paused && !parent.rehearsal.isCheck(), call.Frame == nil && parent.rehearsal.isCheck():
		err = c.from.callEnded(call, journal.Paused, nil)
	default:
		err = c.runGraph(ctx, child, start)
	}
	if err != nil {
		return nil, c.haltOnPause(err)
	}
	if exit := child.frame.Exit; len(exit) > 0 {
		err = Goto(ctx, exit...)
	}
	return child, err
}

// runGraph makes one attempt at the call of a subgraph, and records how it ended.
func (c callSite) runGraph(ctx context.Context, child *graphRun, start starter) error {
	defer c.goInside()()
	defer c.from.task.loan.Lend(child.slots)()
	inner, began := c.child(child.call), child.now()
	inner.observe(ctx, KindCall, c.key.Name, func(ctx context.Context) (journal.Outcome, error) {
		if err := child.prepare(c.key, start); err != nil {
			// A check reports it here, since the caller may make something else of the error.
			if child.rehearsal.isCheck() && child.reportMisfit(child.call, err) {
				c.from.stopShort()
			}
			return journal.Failed, err
		}
		outcome, err := child.runSteps(ctx)
		if outcome == journal.Done && child.frame.Cancelled {
			return journal.Cancelled, ErrCancelled
		}
		return outcome, err
	})
	var record journal.Record
	inner.describeEnd(&record, began)
	child.memoryMu.Lock() // the record of a finished call changes what is remembered
	inner.write(&record)
	child.memoryMu.Unlock()
	return c.from.callEnded(child.call, inner.outcome, inner.err)
}

// prepare makes a subgraph ready to take its next step.
func (g *graphRun) prepare(key journal.Key, start starter) (err error) {
	if f := g.call.Frame; f == nil {
		err = start(g, key)
	} else {
		err = g.reopen(f)
	}
	if err != nil || len(g.unannounced) == 0 {
		return err
	}
	if err := g.flushByMode(); err != nil {
		return err
	}
	return g.announceStart()
}

func (g *graphRun) reopen(f *journal.Frame) error {
	if err := g.program.checkNodes(f); err != nil {
		return err
	}
	if g.rehearsal.isCheck() {
		g.checkFields(f)
	}
	if err := g.open(f); err != nil {
		return err
	}
	return g.shareNewFields()
}

// recall starts the graph from what is remembered, if anything is.
func (g *graphRun) recall(entry *journal.Entry) (err error) {
	memory, ok := g.log.Recall(g.call, entry.Remember)
	if !ok {
		return nil
	}
	if err := g.program.accepts(g.program.name, memory.Version); err != nil {
		return err
	}
	if memory.Version == g.program.version {
		g.state, err = g.program.decode(memory.State, memory.Typed)
		return err
	}
	if g.state, _, err = g.program.migrated(memory.State, memory.Version); err == nil {
		entry.Seed, err = g.program.schema.Whole(g.state)
	}
	return err
}

// inherit starts the graph from the caller's draft. The record only names the
// fields, so a call costs nothing for what the caller already had.
func (g *graphRun) inherit(caller *task) (*journal.Entry, error) {
	parent := caller.graph
	shared, err := parent.program.sharedFields(g.program)
	if err != nil {
		return nil, err
	}
	base, err := g.program.schema.Inherit(parent.frame.State, parent.program.schema, parent.state, shared)
	if err != nil {
		return nil, stateError("", err)
	}
	drafted, err := caller.draft.Writes()
	if err != nil {
		return nil, stateError(caller.node.name, err)
	}
	update, err := g.program.schema.Restore(delta.Only(drafted, shared))
	if err != nil {
		return nil, stateError("", err)
	}
	var merged []delta.Op
	if g.state, merged, err = g.program.merge(base, update); err != nil {
		return nil, err
	}
	return &journal.Entry{
		Graph: g.program.name, Version: g.program.version, Undo: g.program.undoes(), Shared: shared, Seed: append(update.Ops, merged...),
	}, nil
}

// shareNewFields lets a subgraph hand back the fields that it and its caller have
// come to share since it was entered.
func (g *graphRun) shareNewFields() error {
	f := g.frame
	if f.Shared == nil {
		return nil
	}
	parent := g.caller.task.graph
	shared, err := parent.program.sharedFields(g.program)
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
	record, typed, err := g.program.migration(&widened)
	if err != nil {
		return err
	}
	return g.checkpoint(&record, typed)
}
