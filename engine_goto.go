package fermata

import (
	"context"
	"reflect"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/plan"
)

// This file has the ways in which a node says, from inside, what runs next.

// chooseNext changes where the running task leads. what names the caller, for errors.
func chooseNext(ctx context.Context, what string, change func(*task) error) error {
	a := attemptOf(ctx)
	if a == nil {
		return misuse("%s needs the context of a running node", what)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.returned:
		return misuse("%s came after its node had returned", what)
	case !a.isTask():
		return a.failLocked(misuse("%s would be lost when the record of its Do or Go is reused; return a result, and steer in the node", what))
	}
	if err := change(a.task); err != nil {
		return a.failLocked(err)
	}
	return nil
}

func (t *task) goTo(nodes []string) error {
	for _, name := range nodes {
		if err := t.mayGoto(name); err != nil {
			return err
		}
		if name != End {
			t.chose = append(t.chose, plan.Task{Node: t.graph.program.currentName(name)})
		}
	}
	return nil
}

func (t *task) goToParent(nodes []string) error {
	switch g := t.graph; {
	case g.caller == nil && g.frame.Shared == nil:
		return misuse("GotoParent was called in graph %q, which no graph has called", g.program.name)
	case g.caller != nil && !g.caller.isTask():
		return misuse("GotoParent cannot cross a Do or Go; call graph %q from the node itself", g.program.name)
	case g.caller != nil:
		for _, name := range nodes {
			if err := g.caller.task.mayGoto(name); err != nil {
				return err
			}
		}
	}
	calls := t.ownCalls()
	calls.exit = append(calls.exit, nodes...)
	return nil
}

func (t *task) mayGoto(name string) error {
	if name == End {
		return nil
	}
	p := t.graph.program
	if err := t.node.mayReach(p.currentName(name)); err != nil {
		return err
	}
	if p.nodes[name].worker {
		return misuse("%q is a worker, which needs an item; use its Send", name)
	}
	return nil
}

func sendItems[T any](t *task, worker string, items []T) (err error) {
	if err := t.node.mayReach(worker); err != nil {
		return err
	}
	t.chose, err = appendSends(t.chose, worker, items)
	return err
}

func appendSends[T any](tasks []plan.Task, worker string, items []T) ([]plan.Task, error) {
	tasks, values := slices.Grow(tasks, len(items)), reflect.ValueOf(items)
	for i := range items {
		item, err := codec.MarshalValue(values.Index(i))
		if err != nil {
			return nil, misuse("item %d sent to %q: %w", i, worker, err)
		}
		tasks = append(tasks, plan.Task{Node: worker, Item: item})
	}
	return tasks, nil
}
