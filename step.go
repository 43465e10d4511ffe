package fermata

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
)

// step runs the tasks that can run and, if that finishes them all, ends the step.
func (l *level) step(ctx context.Context) (journal.Outcome, error) {
	var one [1]*task
	ran, last := one[:], (*task)(nil)
	if actions := l.frame.Tasks; len(actions) > 1 {
		ran, last = l.runAll(ctx)
	} else if runnable(&actions[0]) {
		last = l.runOne(ctx, &actions[0])
		ran[0] = last
	}
	outcome, err := l.judge(ctx, ran)
	if outcome == journal.Done {
		if err = l.end(ran); err != nil {
			outcome = journal.Failed
		}
	}
	// The last task's record goes in one commit with the checkpoint. If the run ends
	// here and no one is watching, both can wait for the commit that ends it.
	ending := l.caller == nil && (outcome != journal.Done || len(l.frame.Tasks) == 0)
	if !ending || l.listener != nil {
		if err := l.settle(); err != nil {
			return journal.Failed, err
		}
	}
	if l.listener != nil {
		if last.announceEnd(); outcome == journal.Done {
			l.announce(l.state, l.frame.State)
		}
	}
	return outcome, err
}

// end commits the step. A breakpoint after it is recorded at once, so that a crash
// cannot leave the checkpoint durable without it.
func (l *level) end(ran []*task) error {
	breaks := l.breaksAt(l.options.BreakAfter)
	err := l.commit(ran, "")
	if err == nil && breaks && (len(l.frame.Tasks) > 0 || l.caller != nil) {
		_, err = l.hold()
	}
	return err
}

// runnable is false for a task that has finished, or has no new answer beneath it.
func runnable(a *journal.Action) bool {
	return a.Outcome != journal.Done && a.Outcome != journal.Paused
}

func (l *level) runOne(ctx context.Context, action *journal.Action) *task {
	l.slots.take()
	defer l.slots.give()
	return l.runTask(ctx, action)
}

// runAll runs the step's tasks side by side. It returns their last attempts, by
// task, and the one that ended last, which is left for the caller to announce.
func (l *level) runAll(ctx context.Context) (ran []*task, last *task) {
	actions := l.frame.Tasks
	ready := make([]int, 0, len(actions))
	for i := range actions {
		if runnable(&actions[i]) {
			ready = append(ready, i)
		}
	}
	ran = make([]*task, len(actions))
	var ended atomic.Int64
	l.slots.each(len(ready), func(n int) {
		defer l.slots.give() // in Sync a task counts as running until it is durable
		t := l.runTask(ctx, &actions[ready[n]])
		ran[ready[n]] = t
		if ended.Add(1) == int64(len(ready)) {
			last = t
		} else if l.settle() == nil { // an error stays with the log, and ends the run
			t.announceEnd()
		}
	})
	return ran, last
}

// judge returns the step's outcome, which is the worst of its tasks'.
func (l *level) judge(ctx context.Context, ran []*task) (journal.Outcome, error) {
	var failures []error
	var cancelled, held, paused bool
	for i, t := range ran {
		switch action := &l.frame.Tasks[i]; {
		case action.Outcome == journal.Done:
		case action.Outcome == journal.Paused:
			paused = true
		case t == nil:
			failures = append(failures, l.nodeError(action, errGoexit))
		case t.outcome == journal.Held:
			held = true
		case t.outcome == journal.Cancelled:
			cancelled = true
		default:
			failures = append(failures, t.failure())
		}
	}
	switch {
	case len(failures) > 0 && cancelled:
		return journal.Failed, errors.Join(append(failures, errStopped(ctx))...)
	case len(failures) == 1:
		return journal.Failed, failures[0]
	case len(failures) > 0:
		return journal.Failed, errors.Join(failures...)
	case cancelled:
		return journal.Cancelled, errStopped(ctx)
	case held:
		return journal.Held, nil
	case paused:
		return journal.Paused, nil
	default:
		return journal.Done, nil
	}
}

func (l *level) nodeError(task *journal.Action, err error) error {
	return &NodeError{Path: pathOf(l.log.Machine.Path(task)), Item: task.Item, Err: err}
}

// commit ends a step whose tasks have all finished, and begins the next.
func (l *level) commit(ran []*task, source journal.Source) error {
	if contested := l.frame.Contested(); len(contested) > 0 {
		return l.conflict(contested[0])
	}
	next, merged, err := l.gather(ran)
	if err != nil {
		return err
	}
	record := journal.Record{Kind: journal.KindStep, Source: source, Merged: merged}
	if record.Position, err = l.nextPosition(); err != nil {
		return err
	}
	return l.checkpoint(&record, next)
}

func (l *level) conflict(field string) error {
	conflict := &ConflictError{Field: field}
	for i := range l.frame.Tasks {
		if task := &l.frame.Tasks[i]; len(conflict.Nodes) < 2 && slices.Contains(delta.Assigned(task.Writes), field) {
			conflict.Nodes = append(conflict.Nodes, task.Name)
		}
	}
	return conflict
}

// gather returns the state after the finished tasks' writes. Those that are not
// in ran are decoded from their records. When a write will not merge it returns
// the error along with the state of all the rest.
func (l *level) gather(ran []*task) (next any, merged []delta.Op, err error) {
	if l.frame == nil || len(l.frame.Tasks) == 0 {
		return l.state, nil, nil
	}
	merger, contested := l.program.schema.Merger(l.state), l.frame.Contested()
	var failure error
	for i := range l.frame.Tasks {
		action := &l.frame.Tasks[i]
		if len(action.Writes) == 0 {
			continue
		}
		if ran != nil && ran[i] != nil {
			err = merger.Add(ran[i].update, contested)
		} else if update, restoreErr := l.program.schema.Restore(action.Writes); restoreErr == nil {
			err = merger.Add(update, contested)
		} else {
			return nil, nil, errOldShape(restoreErr)
		}
		if err != nil && failure == nil {
			failure = l.nodeError(action, stateError(action.Name, err))
		}
	}
	next, merged, err = merger.End()
	return next, merged, cmp.Or(failure, stateError("", err))
}

func (l *level) nextPosition() (plan.Position, error) {
	var one [1]plan.Finished
	finished := slices.Grow(one[:0], len(l.frame.Tasks))
	for i := range l.frame.Tasks {
		task := &l.frame.Tasks[i]
		if len(task.Exit) > 0 {
			return plan.Position{}, nil // a handoff to the parent ends the graph
		}
		n, err := l.program.node(task.Name)
		if err != nil {
			return plan.Position{}, err
		}
		finished = append(finished, plan.Finished{Node: n.name, Chose: l.program.currentTasks(task.Chose)})
	}
	return l.program.wiring.Next(l.program.currentBacklog(l.frame.Backlog), finished), nil
}
