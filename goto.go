package fermata

import (
	"context"

	"github.com/fermata/fermata/internal/engine/plan"
)

// Goto has nodes run in the next step, in addition to those that the running
// node's edges and routes lead to. Declare them with [Builder.Targets]. Like a
// write, it counts only if the node finishes, and cannot be done inside [Do] or [Go].
//
// A mistake fails the node even if the error is ignored.
func Goto(ctx context.Context, nodes ...string) error {
	return steer(ctx, "Goto", func(t *task) error { return t.goTo(nodes) })
}

// GotoParent hands off to nodes of the graph that called this one. This graph
// ends with the current step, and the calling node then does a [Goto], for which
// it has declared the targets.
func GotoParent(ctx context.Context, nodes ...string) error {
	return steer(ctx, "GotoParent", func(t *task) error {
		switch l := t.level; {
		case l.caller == nil && l.frame.Shared == nil:
			return misuse("GotoParent was called in graph %q, which no graph has called", l.program.name)
		case l.caller != nil && !l.caller.isTask():
			return misuse("GotoParent cannot cross a Do or Go; call graph %q from the node itself", l.program.name)
		case l.caller != nil:
			for _, name := range nodes {
				if err := l.caller.task.mayGoto(name); err != nil {
					return err
				}
			}
		}
		books := t.keep()
		books.exit = append(books.exit, nodes...)
		return nil
	})
}

// steer changes where the running task leads.
func steer(ctx context.Context, what string, change func(*task) error) error {
	s := scopeOf(ctx)
	if s == nil {
		return misuse("%s needs the context of a running node", what)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return misuse("%s came after its node had returned", what)
	case !s.isTask():
		return s.doom(misuse("%s would be lost when the record of its Do or Go is reused; return a result, and steer in the node", what))
	}
	if err := change(s.task); err != nil {
		return s.doom(err)
	}
	return nil
}

func (t *task) goTo(nodes []string) error {
	for _, name := range nodes {
		if err := t.mayGoto(name); err != nil {
			return err
		}
		if name != End {
			t.chose = append(t.chose, plan.Task{Node: t.level.program.currentName(name)})
		}
	}
	return nil
}

func (t *task) mayGoto(name string) error {
	if name == End {
		return nil
	}
	p := t.level.program
	if err := t.node.mayReach(p.currentName(name)); err != nil {
		return err
	}
	if p.nodes[name].worker {
		return misuse("%q is a worker, which needs an item; use its Send", name)
	}
	return nil
}
