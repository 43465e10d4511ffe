package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/state"
)

// This file gives each call inside a node its address, and has the calls that do work:
// Do, and Go with its future.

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

// future is a call of Go, without its type parameter.
type future struct {
	name string
	from *attempt        // nil if it was made outside a running node
	call *journal.Action // nil if it never started
	// cancel ends its context, as when it loses a race.
	cancel context.CancelCauseFunc
	// raced means that First has decided its race, so its pause no longer counts.
	awaited, raced atomic.Bool

	done  chan struct{} // closed once value and err are set
	value json.RawMessage
	err   error
}

// start gives the call its address, and runs it in a goroutine of its own.
func (f *future) start(ctx context.Context, name string, e effect) {
	f.name, f.done = name, make(chan struct{})
	c, err := beginEffect(ctx, name, &e)
	if err == nil {
		f.call, _ = c.action()
		ctx, f.cancel = context.WithCancelCause(ctx)
	}
	if a := attemptOf(ctx); a != nil {
		a.adopt(f, err == nil)
	}
	if err != nil {
		f.err = err
		close(f.done)
		return
	}
	go func() {
		defer c.release()
		defer close(f.done)
		f.err = errGoexit // unless the function returns
		f.value, f.err = f.run(ctx, c, &e)
	}()
}

// run makes the call. If that pauses, it is made again as soon as it is woken.
func (f *future) run(ctx context.Context, c callSite, e *effect) (value json.RawMessage, err error) {
	defer catch(&err)
	g := c.graph()
	if call := g.peek(f.call); call.Lost && call.Outcome != journal.Done {
		f.awaited.Store(true)
		return nil, ErrLostRace
	}
	value, err = c.onThisGoroutine().runEffect(ctx, e)
	if errors.Is(err, ErrLostRace) && g.rehearsal != nil {
		f.awaited.Store(true)
	}
	if !isPause(err) || g.rehearsal.isDry() {
		return value, err
	}
	var restarted atomic.Bool
	restart := func() {
		if !c.rejoin() {
			return
		}
		if woken := g.claimWake(f.call); woken != 0 && restarted.CompareAndSwap(false, true) {
			go f.runWoken(ctx, c, e, woken)
		} else {
			c.release()
		}
	}
	g.park(f.call, restart)
	restart() // it may have been woken already
	return nil, err
}

// runWoken makes a paused call again while the function that started it is still running.
// That function has been told of the pause, so it gets the result on its next entry, which
// follows at once.
func (f *future) runWoken(ctx context.Context, c callSite, e *effect, woken int64) {
	defer c.release()
	c.graph().unpark(f.call)
	c.wakeOnly = true
	err := errGoexit
	defer func() {
		if !isPause(err) {
			c.from.mustReenter(woken)
			c.graph().notice() // it may have won a race
		}
	}()
	_, err = f.run(ctx, c, e)
}

// rejoin keeps the call's attempt from ending until release, unless it has ended.
func (c callSite) rejoin() bool {
	a := c.from
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned && a.calls == 0 {
		return false
	}
	a.calls++
	a.inFlight.Add(1)
	return true
}

func (a *attempt) mustReenter(woken int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.woken = max(a.woken, woken)
}

// adopt ties a future to the attempt, which fails if the future does and is never waited for.
func (a *attempt) adopt(f *future, started bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if started || !a.returned {
		calls := a.ownCalls()
		f.from, calls.futures = a, append(calls.futures, f)
	}
}

// dropFutures lets go of the attempt's futures, once they have all ended.
func (a *attempt) dropFutures() {
	raced := map[string]bool{}
	for _, f := range a.futures {
		if f.call == nil {
			continue
		}
		f.cancel(nil)
		a.task.graph.unpark(f.call)
		if f.raced.Load() {
			raced[f.call.Name] = true
		}
	}
	if len(raced) > 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.waiting = slices.DeleteFunc(a.waiting, func(key string) bool { return raced[key] })
	}
}

func (f *future) wait() (json.RawMessage, error) {
	<-f.done
	f.awaited.Store(true)
	switch {
	case f.raced.Load() && f.err != nil:
		if call := f.from.task.graph.peek(f.call); call.Outcome == journal.Done {
			return call.Value, nil
		}
		return nil, ErrLostRace
	case isPause(f.err) && f.from != nil:
		f.from.haltWaiter()
	}
	return f.value, f.err
}

func (f *future) ended() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// ignoredFailure returns the error of a future that has ended and was never waited for.
func (f *future) ignoredFailure() error {
	if isPause(f.err) || f.awaited.Load() {
		return nil
	}
	return f.err
}

// What an effect is given is recorded with it, for the trace and for rehearsals to compare.

// given is a declared input, encoded.
type given struct {
	value      json.RawMessage
	digest, id string
}

// encodeInput returns nil for no input, and where nothing would keep or compare it.
func (r *run) encodeInput(input any) (_ *given, err error) {
	if input == nil || r.lease == nil && r.rehearsal == nil {
		return nil, nil
	}
	detailed, ok := input.(CallInput)
	if !ok {
		detailed = CallInput{Value: input}
	}
	in := &given{id: detailed.ID}
	in.value, err = codec.Marshal(detailed.Value)
	key := in.value
	if err == nil && detailed.Key != nil {
		key, err = codec.Marshal(detailed.Key)
	}
	if err != nil {
		return nil, err
	}
	in.digest = journal.Digest(key)
	return in, nil
}

func (in *given) digestOrNone() string {
	if in == nil {
		return ""
	}
	return in.digest
}

// stored returns an input as a record of this graph's step holds it.
func (g *graphRun) stored(in *given) *journal.Given {
	if in == nil {
		return nil
	}
	var keyed []string
	for _, field := range g.program.schema.Fields {
		if field.Kind == state.KindKeyed {
			keyed = append(keyed, field.Name)
		}
	}
	return &journal.Given{Digest: in.digest, ID: in.id, Pieces: journal.Split(in.value, g.frame.State, keyed)}
}

// declareEffect notes an input for the attempt's record. Of several the trace shows the
// last, and the first decides whether it is the same as another's.
func (a *attempt) declareEffect(name string, input any) error {
	g := a.task.graph
	in, err := g.encodeInput(input)
	if err != nil {
		// The effect could do without the record, so a request that is not valid JSON goes ahead.
		in = &given{value: codec.AppendString(nil, errorText(err)), digest: journal.Random(8)}
	}
	a.mu.Lock()
	earlier, first := a.input, a.input == nil && !a.returned
	if in != nil && !a.returned {
		if !first || !a.isTask() {
			in.digest, in.id = earlier.digestOrNone(), cmp.Or(earlier, in).id
		}
		a.ownCalls().input = in
	}
	a.mu.Unlock()
	if g.rehearsal == nil || !a.isTask() || !first {
		return nil
	}
	return a.task.rehearseEffect(name, in)
}

// linkedCalls implements link.Calls.
type linkedCalls struct{}

func (linkedCalls) Poll(ctx context.Context, topic string, take func(json.RawMessage) error) error {
	return drain(ctx, arm{topic: topic, decode: take}, false, func() {})
}

// Barrier takes an address, and has the guarantees, of a Do, but saves the
// commit that the Do's record would take.
func (linkedCalls) Barrier(ctx context.Context, name string) (key string, err error) {
	c, err := beginCall(ctx, journal.CallDo, name)
	if err != nil {
		return "", err
	}
	defer c.release()
	g := c.graph()
	if err := cmp.Or(g.log.Flush(), g.lease.Confirm()); err != nil {
		return "", c.from.fail(err)
	}
	if ctx.Err() != nil {
		return "", errStopped(ctx)
	}
	return journal.IdempotencyKey(g.thread.id, g.log.Machine.Address(c.from.action)+"/"+c.key.String()), nil
}
