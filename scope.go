package fermata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/goroutine"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
)

// scope is one attempt at an action: a task, or a call inside one. It is the
// context that the user's function gets, and it keeps the books on the calls
// that the function makes.
type scope struct {
	context.Context

	task    *task
	parent  *scope // nil for a task
	action  *journal.Action
	depth   int
	variant string // goes into the keys of its calls

	outcome journal.Outcome
	err     error

	mu     sync.Mutex
	closed bool
	// books is blankBooks until keep is called: most attempts make no calls.
	*books
}

// books are what a scope knows of its calls. Its mu guards them.
type books struct {
	inFlight sync.WaitGroup
	names    map[callName]nameUse
	// inside are the goroutines that are within one of its calls.
	inside map[goroutine.ID]bool
	// halted are the goroutines that have been told of a pause. They start nothing
	// more, so swallowing a pause cannot set off what it was guarding.
	halted []goroutine.ID
	// waiting are the keys of its calls that paused or, if held, met a breakpoint.
	waiting  []string
	held     bool
	failures []error
	futures  []*future
	// blocked means that it waited for a paused future that is not its own.
	blocked bool
	// fatal fails the attempt whatever the function returns.
	fatal error
	notes map[string]json.RawMessage

	// The rest is for a task's own scope. It is here to keep the tasks of a fan-out small.
	running map[goroutine.ID]*scope // the innermost Do or Go of each goroutine
	loan    loan
	exit    []string // the nodes of the parent graph that it hands off to
	memory  journal.Memories
}

// blankBooks is shared, and never written to.
var blankBooks = new(books)

// keep returns the books for writing. The caller holds mu.
func (s *scope) keep() *books {
	if s.books == blankBooks {
		s.books = &books{names: map[callName]nameUse{}, inside: map[goroutine.ID]bool{}}
	}
	return s.books
}

type (
	scopeKey struct{}
	callName struct {
		kind journal.CallKind
		name string
	}
	nameUse struct {
		count int
		by    goroutine.ID
	}
)

func (s *scope) Value(key any) any {
	switch key.(type) {
	case scopeKey:
		return s
	case link.CallerKey:
		if s.isTask() {
			return remoteCaller{s.task}
		}
		return nil
	default:
		return s.Context.Value(key)
	}
}

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

func (s *scope) isTask() bool { return s == &s.task.scope }

func (s *scope) finished() bool { return s.outcome == journal.Done || s.outcome == journal.Cached }

// child returns the scope for an attempt at one of s's calls.
func (s *scope) child(call *journal.Action) *scope {
	return &scope{task: s.task, parent: s, action: call, depth: s.depth + 1, books: blankBooks}
}

func (s *scope) key() string {
	l := s.task.level
	return journal.IdempotencyKey(l.thread, l.log.Machine.Address(s.action))
}

// enter calls the user's function, waits for all that it started, and judges it.
func (s *scope) enter(ctx context.Context, timeout time.Duration, function func() error) (journal.Outcome, error) {
	s.Context = ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		s.Context, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
	}
	err := protect(function)
	s.mu.Lock()
	s.closed = true
	blank := s.books == blankBooks
	s.mu.Unlock()
	if blank && err == nil {
		return journal.Done, nil
	}
	s.inFlight.Wait()

	outcome, err := s.verdict(err)
	if outcome != journal.Failed {
		return outcome, nil
	}
	if timeout > 0 && ctx.Err() == nil && s.Err() != nil {
		err = fmt.Errorf("%w after %v: %w", ErrTimeout, timeout, err)
	}
	return failedOrCancelled(ctx), err
}

func failedOrCancelled(ctx context.Context) journal.Outcome {
	if ctx.Err() != nil {
		return journal.Cancelled
	}
	return journal.Failed
}

// verdict goes by what happened to the calls, more than by what the function
// made of it: a pause counts even when it is swallowed or turned into another error.
func (s *scope) verdict(err error) (journal.Outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	paused := len(s.waiting) > 0 || s.held || s.blocked
	switch {
	case s.fatal != nil:
		return journal.Failed, s.fatal
	case err != nil && s.causedByCall(err):
		return journal.Failed, err
	case err != nil && !paused && errors.Is(err, ErrPaused):
		return journal.Failed, misuse("ErrPaused was returned, but no question is open here (%s)", err.Error())
	case err != nil && !paused:
		return journal.Failed, err
	}
	for _, f := range s.futures {
		if f.failed && !f.awaited.Load() {
			return journal.Failed, f.err
		}
	}
	switch {
	case s.held || s.blocked:
		return journal.Held, nil
	case paused:
		return journal.Paused, nil
	default:
		return journal.Done, nil
	}
}

func (s *scope) causedByCall(err error) bool {
	return slices.ContainsFunc(s.failures, func(failure error) bool { return errors.Is(err, failure) })
}

// observe runs an attempt inside the interceptors, and keeps how it ended.
func (s *scope) observe(ctx context.Context, kind Kind, name string, work func(context.Context) (journal.Outcome, error)) {
	l := s.task.level
	if len(l.options.Interceptors) == 0 {
		s.outcome, s.err = work(ctx)
		return
	}
	span := &Span{Kind: kind, Name: name, TaskInfo: s.task.info(), Key: s.key()}
	span.Attempt = s.action.Attempts + 1
	s.outcome, s.err = l.intercept(ctx, span, func(ctx context.Context) (journal.Outcome, error) {
		defer func() { span.Notes = s.notes }()
		return work(ctx)
	})
}

// ending returns the record of how the attempt ended.
func (s *scope) ending(began int64) journal.Record {
	now := s.task.level.now()
	record := journal.Record{Kind: journal.KindEnd, Outcome: s.outcome, Time: now, Took: max(now-began, 0)}
	record.Error, record.Notes = errorText(s.err), s.notes
	if s.outcome == journal.Paused || s.outcome == journal.Held {
		record.Waiting = s.waiting
	}
	return record
}

// write records the end of the attempt, which has failed if that cannot be done.
func (s *scope) write(record *journal.Record) {
	if err := s.task.level.log.Write(s.action, record); err != nil {
		s.outcome, s.err = journal.Failed, err
	}
}
