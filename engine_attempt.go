package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/limit"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/verdict"
)

// This file has one entry into a user's function, and how its end is judged and recorded.

// attempt is one entry into an action: a task, or a call inside one. It is the
// context that the user's function gets, and it tracks the calls that the function makes.
type attempt struct {
	context.Context

	task    *task
	parent  *attempt // nil for a task
	action  *journal.Action
	depth   int
	variant string // goes into the keys of its calls
	// wakeOnly is passed down to the subgraphs that it carries on: see graphRun.
	wakeOnly bool
	// backsOff means that it failed, and a timer will have it tried again.
	backsOff bool

	outcome journal.Outcome
	err     error

	mu sync.Mutex
	// returned is set once the function has, after which it may start no call.
	returned bool
	// callState is noCalls until ownCalls replaces it: most attempts make no calls.
	*callState
}

// callState is what an attempt knows of its calls. The attempt's mu guards it.
type callState struct {
	// inFlight waits for the calls that are under way, and calls counts them.
	inFlight sync.WaitGroup
	calls    int
	goroutines
	// waiting are the keys of its calls that paused or, if held, met a breakpoint.
	waiting []string
	held    bool
	// blocked means that it waited for a future which an outer attempt started, and which paused.
	blocked  bool
	failures []error
	futures  []*future
	// woken, unless 0, is the record of a wake-up that came after the function was told of
	// a pause. The function must be entered again to see what that brought.
	woken int64
	// input is what its effect was given.
	input *given
	// fatal fails the attempt whatever the function returns.
	fatal error
	notes map[string]json.RawMessage
	// reuses counts the calls whose records stood in for them, and untraced holds those
	// that are left for the attempt's own record to name.
	reuses   int
	untraced []*journal.Action

	// stoppedShort means that a check ended it early, so records that it did not reach are no finding.
	stoppedShort bool

	// The rest is for a task's own attempt. It is here to keep the tasks of a fan-out small.
	loan   limit.Loan
	exit   []string // the nodes of the parent graph that it hands off to
	memory journal.Memories
	// In a rehearsal, standIn replaces its update.
	standIn *journal.Result
}

// noCalls is shared, and never written to.
var noCalls = new(callState)

// ownCalls returns the callState for writing. The caller holds mu.
func (a *attempt) ownCalls() *callState {
	if a.callState == noCalls {
		a.callState = new(callState)
	}
	return a.callState
}

type attemptKey struct{}

func (a *attempt) Value(key any) any {
	switch key.(type) {
	case attemptKey:
		return a
	case link.CallsKey:
		return linkedCalls{}
	case link.CallerKey:
		if a.isTask() {
			return remoteCaller{a.task}
		}
		return nil
	case link.CheckerKey:
		if a.task.graph.rehearsal.isCheck() {
			return checker{a}
		}
		return nil
	case link.CheckableKey:
		return nil // it is for one Do, and not for the calls inside
	default:
		return a.Context.Value(key)
	}
}

// attemptOf returns the innermost attempt that ctx descends from, or nil.
func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

func (a *attempt) isTask() bool { return a == &a.task.attempt }

func (a *attempt) finished() bool { return a.outcome == journal.Done || a.outcome == journal.Cached }

// child returns an attempt at the call.
func (c callSite) child(call *journal.Action) *attempt {
	a := c.from
	return &attempt{task: a.task, parent: a, action: call, depth: a.depth + 1, wakeOnly: c.wakeOnly, callState: noCalls}
}

func (a *attempt) idempotencyKey() string {
	g := a.task.graph
	return journal.IdempotencyKey(g.thread.id, g.log.Machine.Address(a.action))
}

// enter calls the user's function, waits for all that it started, and judges it.
func (a *attempt) enter(ctx context.Context, timeout time.Duration, function func() error) (journal.Outcome, error) {
	a.Context = ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		a.Context, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
	}
	err := protect(function)
	a.mu.Lock()
	a.returned = true
	madeCalls := a.callState != noCalls
	a.mu.Unlock()
	unwinding := a.task.graph.frame.Unwinding
	if !madeCalls && err == nil && !unwinding {
		return journal.Done, nil
	}
	a.inFlight.Wait()
	a.dropFutures()

	outcome, err := a.judge(err)
	switch {
	case unwinding && (outcome == journal.Done || outcome == journal.Failed && !verdict.CausedBy(err, a.failures)):
		return journal.Cancelled, ErrCancelled // it was entered only to reach its subgraphs
	case outcome != journal.Failed:
		return outcome, nil
	}
	if timeout > 0 && ctx.Err() == nil && a.Err() != nil {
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

// judge returns the verdict on a function that returned err.
func (a *attempt) judge(returned error) (journal.Outcome, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	facts := verdict.Attempt{
		Err: returned, ErrIsPause: errors.Is(returned, ErrPaused), Fatal: a.fatal, Failures: a.failures,
		Paused: len(a.waiting) > 0, Held: a.held || a.blocked,
	}
	for _, f := range a.futures {
		if facts.Ignored == nil {
			facts.Ignored = f.ignoredFailure()
		}
	}
	outcome, err := facts.Verdict()
	if err == verdict.ErrFalsePause { //nolint:errorlint // a wrapped one is an inner attempt's, already explained
		err = misuse("%w (%s)", err, returned.Error())
	}
	return outcome, err
}

// observe runs an attempt inside the interceptors, and keeps how it ended.
func (a *attempt) observe(ctx context.Context, kind Kind, name string, work func(context.Context) (journal.Outcome, error)) {
	g := a.task.graph
	if len(g.options.Interceptors) == 0 {
		a.outcome, a.err = work(ctx)
		return
	}
	span := &Span{Kind: kind, Name: name, TaskInfo: a.task.info(), Key: a.idempotencyKey()}
	span.Attempt = a.action.Attempts + 1
	a.outcome, a.err = g.intercept(ctx, span, func(ctx context.Context) (journal.Outcome, error) {
		defer func() { span.Notes = a.notes }()
		return work(ctx)
	})
}

// describeEnd fills in an empty record with how the attempt ended. Records are large, so
// none is copied on the path of a step.
func (a *attempt) describeEnd(record *journal.Record, began int64) {
	g := a.task.graph
	now := g.now()
	record.Kind, record.Outcome, record.Time, record.Took = journal.KindEnd, a.outcome, now, max(now-began, 0)
	record.Error, record.Notes = errorText(a.err), a.notes
	if a.outcome == journal.Paused || a.outcome == journal.Held || a.outcome == journal.Failed {
		record.Waiting, record.Woken = a.waiting, a.woken
	}
	record.Given = g.stored(a.input)
	if len(a.untraced) > 0 {
		record.Reused = g.log.SpansOf(a.action, a.untraced)
	}
}

// planRetry reports whether a failed attempt is to be made again in this verb. For a
// durable retry it puts a timer into the attempt's record instead.
func (a *attempt) planRetry(retry *Retry, try int, record *journal.Record) (again bool) {
	g := a.task.graph
	if a.outcome != journal.Failed || g.rehearsal.isDry() || !retry.allows(try, a.err) {
		return false
	}
	if !retry.Durable || g.lease == nil {
		return true
	}
	now := g.clockNow()
	timer := journal.Arm{Until: now + retry.delay(try, a.err).Microseconds()}
	record.Wait = &journal.Wait{ID: fmt.Sprint(g.log.Machine.ID(a.action), "!", a.action.Attempts), Arms: []journal.Arm{timer}, Began: now}
	a.backsOff = true
	return false
}

// write records the end of the attempt, which has failed if that cannot be done.
func (a *attempt) write(record *journal.Record) {
	g := a.task.graph
	err := g.log.Write(a.action, record)
	if err == nil && record.Wait != nil {
		err = g.waitOpened(record.Wait.Arms[0].Until)
	}
	if err != nil {
		a.outcome, a.err, a.backsOff = journal.Failed, err, false
	}
}

// fail makes the attempt fail even if its function ignores err, which it returns.
func (a *attempt) fail(err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.failLocked(err)
}

func (a *attempt) failLocked(err error) error {
	if a.fatal == nil {
		a.ownCalls().fatal = err
	}
	return err
}

// callEnded tells the attempt how one of its calls ended, and returns the call's error.
func (a *attempt) callEnded(call *journal.Action, outcome journal.Outcome, err error) error {
	if outcome == journal.Done || outcome == journal.Cancelled && errors.Is(err, ErrCancelled) && a.task.graph.frame.Unwinding {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := a.ownCalls()
	if outcome == journal.Paused || outcome == journal.Held {
		calls.waiting, calls.held = append(calls.waiting, call.Name), calls.held || outcome == journal.Held
		return ErrPaused
	}
	calls.failures = append(calls.failures, err)
	return err
}

func (a *attempt) failureCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.failures)
}

// traceReuse notes that a call's record stood in for it. The first few get a record
// each, in their place in the trace. The rest are summed up when the attempt ends, or a
// loop would store all its earlier rounds again on every entry.
func (a *attempt) traceReuse(call *journal.Action) error {
	const tracedSingly = 8
	a.mu.Lock()
	a.reuses++
	summed := a.reuses > tracedSingly && call.Ended != 0
	if summed {
		a.untraced = append(a.untraced, call)
	}
	a.mu.Unlock()
	if summed {
		return nil
	}
	g := a.task.graph
	return g.log.Write(call, &journal.Record{Kind: journal.KindEnd, Outcome: journal.Reused, Time: g.now()})
}

func (a *attempt) taskInfo() (info TaskInfo, running bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned {
		return info, false
	}
	return a.task.info(), true
}

func (a *attempt) note(key string, value any) {
	data, err := codec.Marshal(value)
	if err != nil {
		data, _ = codec.Encode(nil, err.Error()) // a string always encodes
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned {
		return
	}
	if a.notes == nil {
		a.ownCalls().notes = map[string]json.RawMessage{}
	}
	a.notes[key] = data
}

// What follows sorts errors, and carries them into the journal and back.

var errGoexit = errors.New("the goroutine exited without returning, as runtime.Goexit and t.Fatal make it")

// protect calls the user's code, turning a panic into an error.
func protect(call func() error) (err error) {
	defer catch(&err)
	return call()
}

func catch(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: value, Stack: debug.Stack()}
	}
}

// isPause does not look inside err: a failure may wrap a pause, and is still a failure.
func isPause(err error) bool { return err == ErrPaused } //nolint:errorlint // see above

// errStopped explains why a context has ended.
func errStopped(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

// isPermanent reports an error that trying again would only repeat.
func isPermanent(err error) bool {
	return errors.Is(err, ErrMisuse) || errors.Is(err, ErrAmbiguous) || errors.Is(err, ErrTooDeep) ||
		errors.Is(err, ErrStepLimit) || errors.Is(err, ErrIncompatible) ||
		has[*PanicError](err) || has[*StateError](err) || has[*ConflictError](err) ||
		has[*StuckJoinError](err) || has[*UnknownNodeError](err)
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// errorText is an error as the journal keeps it.
func errorText(err error) string {
	const maxBytes = 8 << 10
	if err == nil {
		return ""
	}
	text := fmt.Sprint(err) // survives an Error method that panics
	return cmp.Or(strings.ToValidUTF8(text[:min(len(text), maxBytes)], "\uFFFD"), "error")
}

// errorTexts returns the text of an error, and then those of its first few causes.
func errorTexts(err error) (texts []string) {
	const maxCauses = 16
	if recalled, ok := err.(recalledError); ok { //nolint:errorlint // a wrapped one has a text of its own
		return recalled
	}
	for queue := []error{err}; len(queue) > 0 && len(texts) <= maxCauses; queue = queue[1:] {
		texts = append(texts, errorText(queue[0]))
		switch wrapper := queue[0].(type) { //nolint:errorlint // this is the walk that errors.As makes
		case interface{ Unwrap() error }:
			queue = append(queue, wrapper.Unwrap())
		case interface{ Unwrap() []error }:
			queue = append(queue, wrapper.Unwrap()...)
		}
	}
	return texts
}

// recalledError is an error read back from its [errorTexts].
type recalledError []string

func (e recalledError) Error() string        { return e[0] }
func (e recalledError) Is(target error) bool { return slices.Contains(e, errorText(target)) }
