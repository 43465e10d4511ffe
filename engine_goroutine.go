package fermata

import (
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/goroutine"
	"github.com/fermata/fermata/internal/engine/journal"
)

// This file holds every use of goroutine IDs. No address depends on them. They catch
// three mistakes that would otherwise corrupt a thread in silence: giving one name to
// calls that race, going on past a pause, and writing to the draft from a function whose
// result is recorded.

type goroutineID = goroutine.ID

// nodeGoroutine stands for the goroutine on which a task's node was called. That one
// makes most calls, and its mark is found several times faster than an ID.
const nodeGoroutine = ^goroutineID(0)

// nodeMark is on the stack of a task's goroutine while its node runs.
type nodeMark = goroutine.Mark

// thisGoroutine returns what the task knows the calling goroutine by.
func (t *task) thisGoroutine() goroutineID {
	if t.mark.Here() {
		return nodeGoroutine
	}
	return goroutine.Current()
}

// goroutines is what an attempt knows of the goroutines that make its calls.
type goroutines struct {
	// names counts the calls of each name, all of which one goroutine must make.
	names map[callName]nameUse
	// inside are those that are within one of its calls, and must use that call's context.
	inside map[goroutineID]bool
	// halted are those that have been told of a pause. They start nothing more, so
	// swallowing a pause cannot set off what it was guarding.
	halted []goroutineID
	// innermost, kept by a task's own attempt, is the Do or Go that each is running.
	innermost map[goroutineID]*attempt
}

type (
	callName struct {
		kind journal.CallKind
		name string
	}
	nameUse struct {
		count int
		by    goroutineID
	}
)

// callingGoroutine spares a Subgraph node the cost of an ID: it runs no code of the user's.
func (a *attempt) callingGoroutine() goroutineID {
	if a.isTask() && a.task.node.shared && a.variant == "" {
		return 0
	}
	return a.task.thisGoroutine()
}

// countCallLocked returns how many calls with this name came before the goroutine's next.
func (a *attempt) countCallLocked(name callName, by goroutineID) (occurrence int, err error) {
	use := a.names[name]
	switch {
	case slices.Contains(a.halted, by):
		return 0, ErrPaused
	case a.inside[by]:
		return 0, a.failLocked(misuse("%s %q used the context from outside its Do or Go; use the one that the function is given", name.kind, name.name))
	case use.count > 0 && use.by != by:
		return 0, a.failLocked(fmt.Errorf("%w: two goroutines made a call of %s with the name %q, so either could get the other's result; "+
			"give each call its own name, or start them all from one goroutine with Go", ErrAmbiguous, name.kind, name.name))
	}
	if a.names == nil {
		a.ownCalls().names, a.inside = map[callName]nameUse{}, map[goroutineID]bool{}
	}
	a.names[name] = nameUse{use.count + 1, by}
	return use.count, nil
}

// onThisGoroutine returns the call as made by the goroutine that Go has started for it.
func (c callSite) onThisGoroutine() callSite {
	c.by = goroutine.Current()
	return c
}

// goInside notes that the call's goroutine is inside it, until leave is called.
func (c callSite) goInside() (leave func()) {
	a := c.from
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inside[c.by] = true
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.inside, c.by)
	}
}

// haltOnPause returns the call's error, after halting its goroutine if that is a pause.
func (c callSite) haltOnPause(err error) error {
	if isPause(err) {
		c.from.halt(c.by)
	}
	return err
}

func (a *attempt) halt(id goroutineID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if calls := a.ownCalls(); !slices.Contains(calls.halted, id) {
		calls.halted = append(calls.halted, id)
	}
}

// runFunction notes that the call's goroutine runs inner's function until leave is
// called. Meanwhile it may not write to the draft.
func (c callSite) runFunction(inner *attempt) (leave func()) {
	t := inner.task
	swap := func(next *attempt) (previous *attempt) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.innermost == nil {
			t.ownCalls().innermost = map[goroutineID]*attempt{}
			t.draft.Guard(t.inRecordedFunction)
		}
		previous = t.innermost[c.by]
		if next == nil {
			delete(t.innermost, c.by)
		} else {
			t.innermost[c.by] = next
		}
		return previous
	}
	outer := swap(inner)
	return func() { swap(outer) }
}

// inRecordedFunction reports whether this goroutine is inside a Do or Go of the task.
func (t *task) inRecordedFunction() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.innermost) > 0 && t.innermost[t.thisGoroutine()] != nil
}

// haltWaiter halts this goroutine, which has waited for a future of a's that paused.
//
// If it did so from inside a sibling call, that call is blocked: no answer will come
// beneath it, so it must run again whenever a does, but must not itself wake a.
func (a *attempt) haltWaiter() {
	waiter := a.task.thisGoroutine()
	a.task.mu.Lock()
	innermost := a.task.innermost[waiter]
	a.task.mu.Unlock()
	for call := innermost; call != nil && !a.within(call); call = call.parent {
		call.mu.Lock()
		call.ownCalls().blocked = true
		call.mu.Unlock()
		call.halt(waiter)
	}
	a.halt(waiter)
}

func (a *attempt) within(outer *attempt) bool {
	return a != nil && (a == outer || a.parent.within(outer))
}

// onNodeGoroutine reports whether the call is made by the node's own goroutine, the
// only one that can look at the draft without a race.
func (c callSite) onNodeGoroutine() bool {
	return c.from.isTask() && c.by == nodeGoroutine
}

// callNode calls a node with its task's mark on the stack.
func callNode(t *task, function nodeFunc) error {
	return t.mark.Run(func() error { return function(&t.attempt, t.draft.State, t.action.Item) })
}

// made reports whether the attempt, which has ended, came to a call.
func (a *attempt) made(key journal.Key) bool {
	return key.Occurrence < a.names[callName{key.Kind, key.Name}].count
}
