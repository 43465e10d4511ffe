package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/schema"
)

const maxCallNameBytes = 1024

// callSite is a call that has been given its address. The attempt that it is made
// from does not end until it is released.
type callSite struct {
	from *attempt
	key  journal.Key
	by   goroutineID
}

// beginCall gives the next call of a kind and name its address.
func beginCall(ctx context.Context, kind journal.CallKind, name string) (callSite, error) {
	a := attemptOf(ctx)
	if a == nil {
		return callSite{}, misuse("Ask, Do, Go and Call need the context of a running node")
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
	a.inFlight.Add(1)
	return callSite{a, journal.Key{Kind: kind, Name: name, Occurrence: occurrence, Variant: a.variant}, by}, nil
}

func (c callSite) release() { c.from.inFlight.Done() }

func (c callSite) graph() *graphRun { return c.from.task.graph }

// action returns the call's place in the machine, which is new if it has no record.
func (c callSite) action() *journal.Action { return c.graph().log.Call(c.from.action, c.key.String()) }

// effect is the function of a Do or Go, with its result as JSON.
type effect struct {
	function func(ctx context.Context, key string) (json.RawMessage, error)
	result   reflect.Type
	DoOptions
	// watchDraft has the draft's plain fields compared before and after.
	watchDraft bool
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
	e.watchDraft = true
	value, err := c.runEffect(ctx, &e)
	return value, c.haltOnPause(err)
}

// runEffect returns the call's record, first running the effect if there is none.
func (c callSite) runEffect(ctx context.Context, e *effect) (json.RawMessage, error) {
	call := c.action()
	switch call.Outcome {
	case journal.Done:
		return call.Value, c.from.traceReuse(call)
	case journal.Paused:
		return nil, c.from.callEnded(call, journal.Paused, nil)
	}
	defer c.goInside()()
	if e.watchDraft && c.onNodeGoroutine() {
		defer c.from.task.draft.Watch()()
	}
	for try := 1; ; try++ {
		outcome, err := c.tryEffect(ctx, call, e)
		if outcome != journal.Failed || !e.Retry.allows(try, err) || !e.Retry.wait(ctx, try) {
			return call.Value, c.from.callEnded(call, outcome, err)
		}
	}
}

// tryEffect runs the function once, and records how that ended.
func (c callSite) tryEffect(ctx context.Context, call *journal.Action, e *effect) (journal.Outcome, error) {
	g := c.graph()
	flush := g.log.Flush
	if e.Repeatable {
		flush = g.flushInBackground
	}
	// What led here must outlive a crash, or the key could come to mean another effect.
	// And the thread must still be ours, or a successor may have run this one already.
	if err := cmp.Or(flush(), g.lease.Confirm()); err != nil {
		return journal.Failed, err
	}
	if ctx.Err() != nil {
		return journal.Cancelled, errStopped(ctx)
	}
	inner, began := c.from.child(call), g.now()
	defer c.runFunction(inner)()
	var value json.RawMessage
	inner.observe(ctx, KindDo, c.key.Name, func(ctx context.Context) (journal.Outcome, error) {
		return inner.enter(ctx, e.Timeout, func() (err error) {
			value, err = e.function(inner, inner.idempotencyKey())
			return err
		})
	})
	record := inner.endRecord(began)
	if inner.finished() {
		record.Value = value
	}
	inner.write(&record)
	switch {
	case inner.outcome == journal.Held && !inner.held:
		// The call waits on a sibling's future. It runs again whenever its node does, but must not wake the node.
		return journal.Paused, nil
	case !inner.finished():
		return inner.outcome, inner.err
	}
	if err := flush(); err != nil {
		return journal.Failed, err
	}
	return journal.Done, nil
}

// future is a call of Go, without its type parameter.
type future struct {
	name    string
	from    *attempt // nil if it was made outside a running node
	awaited atomic.Bool

	done  chan struct{} // closed once value and err are set
	value json.RawMessage
	err   error
}

// start gives the call its address, and runs it in a goroutine of its own.
func (f *future) start(ctx context.Context, name string, e effect) {
	f.name, f.done = name, make(chan struct{})
	c, err := beginEffect(ctx, name, &e)
	if a := attemptOf(ctx); a != nil {
		a.adopt(f)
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
		f.err = protect(func() (err error) {
			f.value, err = c.onThisGoroutine().runEffect(ctx, &e)
			return err
		})
	}()
}

// adopt makes the attempt answer for a future's failure, if its function ignores it.
func (a *attempt) adopt(f *future) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.returned {
		calls := a.ownCalls()
		f.from, calls.futures = a, append(calls.futures, f)
	}
}

func (f *future) wait() (json.RawMessage, error) {
	<-f.done
	f.awaited.Store(true)
	if isPause(f.err) && f.from != nil {
		f.from.haltWaiter()
	}
	return f.value, f.err
}

// ignoredFailure returns the error of a future that has ended and was never waited for.
func (f *future) ignoredFailure() error {
	if isPause(f.err) || f.awaited.Load() {
		return nil
	}
	return f.err
}

func ask[T any](ctx context.Context, question any, options *AskOptions[T]) (answer T, err error) {
	c, err := beginCall(ctx, journal.CallAsk, options.Name)
	if err != nil {
		return answer, err
	}
	defer c.release()
	asked := journal.Question{}
	if asked.Value, err = codec.Marshal(question); err != nil {
		// A question that could not be asked must not pass for one that was answered.
		return answer, c.from.fail(misuse("the question: %w", err))
	}
	if options.Bind {
		c.key.Variant += c.graph().log.Binding(c.from.action, c.key, asked.Value)
	}
	// A call that failed runs again on the next entry, and if it then succeeds the
	// node may come here with another question, which must not get this one's answer.
	asked.Failures = c.from.failureCount()
	if first := c.action().Question; first != nil && first.Failures != asked.Failures && !bytes.Equal(first.Value, asked.Value) {
		c.key.Variant += fmt.Sprint("!", asked.Failures)
	}
	// A schema cannot rule out all that T's decoding does. An answer that got past
	// it would fail the node for ever, so the question is asked anew.
	for variant, round := c.key.Variant, 1; ; round++ {
		call := c.action()
		if call.Outcome != journal.Done {
			if call.Question == nil {
				if err := describeAnswer(&asked, options); err != nil {
					return answer, c.from.fail(err)
				}
			}
			return answer, c.haltOnPause(c.from.openQuestion(call, asked))
		}
		var decoded T
		if err = codec.Unmarshal(call.Value, &decoded); err == nil {
			return decoded, nil
		}
		asked.Rejected, c.key.Variant = errorText(err), fmt.Sprint(variant, "~", round)
	}
}

// describeAnswer adds to a question what its answer must look like, and by when.
func describeAnswer[T any](q *journal.Question, o *AskOptions[T]) (err error) {
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		return misuse("the answer: %w", err)
	}
	if o.Schema == nil {
		q.Schema = schema.For(reflect.TypeFor[T]())
	} else if err := schema.Check(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	} else if q.Schema, err = codec.Marshal(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	}
	if o.Deadline.IsZero() {
		return nil
	}
	if q.Deadline, err = journal.Micros(o.Deadline); err != nil {
		return misuse("the deadline: %w", err)
	}
	if q.Default, err = codec.Marshal(&o.Default); err != nil {
		return misuse("the default answer: %w", err)
	}
	return nil
}

// openQuestion opens a question unless it is open, and pauses the attempt on it.
func (a *attempt) openQuestion(call *journal.Action, question journal.Question) error {
	if call.Question == nil {
		g := a.task.graph
		question.ID = g.log.Machine.ID(call)
		record := journal.Record{Kind: journal.KindAsk, Time: g.now(), Extra: journal.Extra{Question: &question}}
		if err := g.log.Write(call, &record); err != nil {
			return a.fail(err)
		}
	}
	return a.callEnded(call, journal.Paused, nil)
}
