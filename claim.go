package fermata

import (
	"context"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/goroutine"
	"github.com/fermata/fermata/internal/engine/journal"
)

const maxCallNameBytes = 1024

// claim is a call that has been given its address. Its scope stays open until
// the claim is released.
type claim struct {
	scope *scope
	key   journal.Key
	by    goroutine.ID
}

// claimCall gives the next call of a kind and name its address.
func claimCall(ctx context.Context, kind journal.CallKind, name string) (claim, error) {
	s := scopeOf(ctx)
	if s == nil {
		return claim{}, misuse("Ask, Do, Go and Call need the context of a running node")
	}
	var by goroutine.ID
	if !s.isTask() || !s.task.node.shared || s.variant != "" { // a Subgraph node runs no code of the user's
		by = goroutine.Current()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	use := s.names[callName{kind, name}]
	switch {
	case s.closed:
		return claim{}, misuse("%s %q came after its node had returned; start work with Go, which the node waits for", kind, name)
	case slices.Contains(s.halted, by):
		return claim{}, ErrPaused
	case s.inside[by]:
		return claim{}, s.doom(misuse("%s %q used the context from outside its Do or Go; use the one that the function is given", kind, name))
	case use.count > 0 && use.by != by:
		return claim{}, s.doom(fmt.Errorf("%w: two goroutines made a call of %s with the name %q, so either could get the other's result; "+
			"give each call its own name, or start them all from one goroutine with Go", ErrAmbiguous, kind, name))
	case s.depth >= MaxDepth:
		return claim{}, s.doom(ErrTooDeep)
	case len(name) > maxCallNameBytes:
		return claim{}, s.doom(misuse("the name of a call is over %d bytes", maxCallNameBytes))
	}
	s.keep().names[callName{kind, name}] = nameUse{use.count + 1, by}
	s.inFlight.Add(1)
	return claim{s, journal.Key{Kind: kind, Name: name, Occurrence: use.count, Variant: s.variant}, by}, nil
}

func (c claim) release() { c.scope.inFlight.Done() }

func (c claim) action() *journal.Action {
	return c.scope.task.level.log.Call(c.scope.action, c.key.String())
}

// doom makes the attempt fail even if the error is ignored. The caller holds mu.
func (s *scope) doom(err error) error {
	if s.fatal == nil {
		s.keep().fatal = err
	}
	return err
}

// occupy notes that a goroutine is inside one of the scope's calls.
func (s *scope) occupy(id goroutine.ID) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inside[id] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.inside, id)
	}
}

// report tells the scope how one of its calls ended, and returns the call's error.
func (s *scope) report(call *journal.Action, outcome journal.Outcome, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.keep(); outcome {
	case journal.Done:
		return nil
	case journal.Paused, journal.Held:
		s.waiting, s.held = append(s.waiting, call.Name), s.held || outcome == journal.Held
		return ErrPaused
	default:
		s.failures = append(s.failures, err)
		return err
	}
}

func (s *scope) failureCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.failures)
}

// deliver hands a call's error to a goroutine, which a pause halts.
func (s *scope) deliver(to goroutine.ID, err error) error {
	if err == ErrPaused { //nolint:errorlint // a failure may wrap a pause, and is still a failure
		s.mu.Lock()
		defer s.mu.Unlock()
		if books := s.keep(); !slices.Contains(books.halted, to) {
			books.halted = append(books.halted, to)
		}
	}
	return err
}

// reuse traces that a call's record stood in for it.
func (s *scope) reuse(call *journal.Action) error {
	l := s.task.level
	return l.log.Write(call, &journal.Record{Kind: journal.KindEnd, Outcome: journal.Reused, Time: l.now()})
}
