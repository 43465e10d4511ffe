package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
)

const maxCallNameBytes = 1024

// callSite is a call that has been given its address. The attempt that it is made
// from does not end until it is released.
type callSite struct {
	from     *attempt
	key      journal.Key
	by       goroutineID
	wakeOnly bool
}

// beginCall gives the next call of a kind and name its address.
func beginCall(ctx context.Context, kind journal.CallKind, name string) (callSite, error) {
	a := attemptOf(ctx)
	if a == nil {
		return callSite{}, misuse("Ask, Do, Go, Call and the waits need the context of a running node")
	}
	by := a.callingGoroutine()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned {
		return callSite{}, misuse("%s %q came after its node had returned; start work with Go, which the node waits for", kind, name)
	}
	occurrence, err := a.countCallLocked(callName{kind, name}, by)
	switch {
	case err != nil:
		return callSite{}, err
	case a.depth >= MaxDepth:
		return callSite{}, a.failLocked(ErrTooDeep)
	case len(name) > maxCallNameBytes:
		return callSite{}, a.failLocked(misuse("the name of a call is over %d bytes", maxCallNameBytes))
	}
	a.calls++
	a.inFlight.Add(1)
	key := journal.Key{Kind: kind, Name: name, Occurrence: occurrence, Variant: a.variant}
	return callSite{from: a, key: key, by: by, wakeOnly: a.wakeOnly}, nil
}

func (c callSite) release() {
	a := c.from
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls--
	a.inFlight.Done()
}

func (c callSite) graph() *graphRun { return c.from.task.graph }

// action returns the call's place in the machine, which is new if it has no record. If
// the outcome is Paused the call can be woken at any moment, so read it only by peek.
func (c callSite) action() (*journal.Action, journal.Outcome) {
	return c.graph().log.Call(c.from.action, c.key.String())
}

// peek returns a copy of a call as it stands.
func (g *graphRun) peek(call *journal.Action) (copied journal.Action) {
	g.log.Look(func(*journal.Waits) { copied = *call })
	return copied
}

// effect is the function of a Do or Go, with its result as JSON.
type effect struct {
	function func(ctx context.Context, key string) (json.RawMessage, error)
	result   reflect.Type
	DoOptions
	// watchDraft has the draft's plain fields compared before and after.
	watchDraft bool
	// checkable lets a check enter the function: see [link.Checkable].
	checkable bool
	// input is DoOptions.Input, encoded once it is needed.
	input *given
}

func effectOf[T any](function func(context.Context, string) (T, error), options DoOptions) effect {
	encoded := func(ctx context.Context, key string) (json.RawMessage, error) {
		result, err := function(ctx, key)
		if err != nil {
			return nil, err
		}
		value, err := codec.MarshalValue(reflect.ValueOf(&result).Elem())
		if err != nil {
			return nil, misuse("the function ran, but its result cannot be recorded: %w", err)
		}
		return value, nil
	}
	return effect{function: encoded, result: reflect.TypeFor[T](), DoOptions: options}
}

// decodeResult goes through JSON on the first run too, so that every run sees the same.
func decodeResult[T any](name string, value json.RawMessage, err error) (result T, _ error) {
	if err != nil {
		return result, err
	}
	if err := codec.Unmarshal(value, &result); err != nil {
		return *new(T), fmt.Errorf("%w: the recorded result of %q is not a %s: %w", ErrIncompatible, name, reflect.TypeFor[T](), err)
	}
	return result, nil
}

func beginEffect(ctx context.Context, name string, e *effect) (callSite, error) {
	// Finding out after the effect that its result cannot be kept would be too late.
	if err := codec.CheckType(e.result); err != nil {
		return callSite{}, misuse("the result of %q: %w", name, err)
	}
	if e.Timeout < 0 || !e.Retry.valid() {
		return callSite{}, misuse("%q has a negative timeout or retry setting", name)
	}
	return beginCall(ctx, journal.CallDo, name)
}

func do(ctx context.Context, name string, e effect) (json.RawMessage, error) {
	c, err := beginEffect(ctx, name, &e)
	if err != nil {
		return nil, err
	}
	defer c.release()
	e.watchDraft, e.checkable = true, c.graph().rehearsal.isCheck() && ctx.Value(link.CheckableKey{}) != nil
	value, err := c.runEffect(ctx, &e)
	return value, c.haltOnPause(err)
}

// runEffect returns the call's record, first running the effect if there is none.
func (c callSite) runEffect(ctx context.Context, e *effect) (json.RawMessage, error) {
	g := c.graph()
	call, outcome := c.action()
	checks := g.rehearsal.isCheck()
	switch {
	case outcome == journal.Done && !checks:
		return call.Value, c.from.traceReuse(call)
	case outcome == journal.Paused && !checks:
		return nil, c.from.callEnded(call, journal.Paused, nil)
	case c.cancelled(call):
		return nil, ErrCancelled
	}
	var err error
	if e.input, err = g.encodeInput(e.Input); err != nil {
		return nil, c.from.fail(misuse("the input of %q: %w", c.key.Name, err))
	}
	if outcome == journal.Done {
		g.checkInput(call, e.input)
		return call.Value, nil
	}
	if g.rehearsal != nil {
		if runs, err := c.rehearseDo(call, e); !runs {
			return call.Value, err
		}
	}
	defer c.goInside()()
	if e.watchDraft && c.onNodeGoroutine() {
		defer c.from.task.draft.Watch()()
	}
	for try := int(call.Tries) + 1; ; try++ {
		c.wakeOnly = c.wakeOnly && try == 1
		outcome, again, err := c.tryEffect(ctx, call, e, try)
		switch {
		case outcome == journal.Done:
			return call.Value, nil
		case !again || !e.Retry.wait(ctx, try, err):
			return nil, c.from.callEnded(call, outcome, err)
		}
	}
}

// tryEffect runs the function once, and records how that ended and whether to try again.
func (c callSite) tryEffect(ctx context.Context, call *journal.Action, e *effect, try int) (_ journal.Outcome, again bool, _ error) {
	g := c.graph()
	flush := g.log.Flush
	if e.Repeatable {
		flush = g.flushInBackground
	}
	// What led here must outlive a crash, or the key could come to mean another effect.
	// And the thread must still be ours, or a successor may have run this one already.
	if err := cmp.Or(flush(), g.lease.Confirm()); err != nil {
		return journal.Failed, false, err
	}
	if ctx.Err() != nil {
		return journal.Cancelled, false, errStopped(ctx)
	}
	inner, began := c.child(call), g.now()
	if e.input != nil {
		inner.ownCalls().input = e.input
	}
	defer c.runFunction(inner)()
	var value json.RawMessage
	inner.observe(ctx, KindDo, c.key.Name, func(ctx context.Context) (journal.Outcome, error) {
		return inner.enter(ctx, e.Timeout, func() (err error) {
			value, err = e.function(inner, inner.idempotencyKey())
			return err
		})
	})
	if e.checkable {
		inner.checkReached()
	}
	var record journal.Record
	inner.describeEnd(&record, began)
	if inner.finished() {
		record.Value = value
	}
	again = inner.planRetry(&e.Retry, try, &record)
	inner.write(&record)
	switch {
	case inner.backsOff:
		return journal.Paused, false, nil
	case inner.outcome == journal.Held && !inner.held:
		// The call waits on a sibling's future. It runs again whenever its node does, but must not wake the node.
		return journal.Paused, false, nil
	case !inner.finished():
		return inner.outcome, again, inner.err
	}
	if err := flush(); err != nil {
		return journal.Failed, false, err
	}
	return journal.Done, false, nil
}
