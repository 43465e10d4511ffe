package fermata

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/goroutine"
	"github.com/fermata/fermata/internal/engine/journal"
)

// DoOptions adjust a call of [DoWith] or [GoWith].
type DoOptions struct {
	// Retry runs the function again, with the same key, when it fails.
	Retry Retry
	// Timeout cancels the context of an attempt that takes longer.
	Timeout time.Duration
	// Repeatable is for a function that is cheap and harmless to run twice. The call
	// then does not wait for the store, and a crash soon after it can lose its result.
	Repeatable bool
}

// Do runs a function once and records its result. When the node starts again,
// after a pause, a failure or a crash, Do returns the record in its place. An
// error is not recorded, so the function then runs again, even if the node had
// handled the error. Return an expected failure as a result, and retry with
// [DoOptions.Retry] and not with a loop, whose calls would each have their own key.
//
// If the process dies while the function runs, it runs again with the same key.
// Give that key to the system that it acts on, to make the effect happen once.
//
// Calls are told apart by name and, within a name, by their order, so make them
// in the same order every time. Goroutines of your own need a name each. The
// function may use [Ask], Do, [Go] and [Call] with the context that it is given.
// It must not write to the draft: it returns a result, which must survive JSON.
func Do[T any](ctx context.Context, name string, function func(ctx context.Context, key string) (T, error)) (T, error) {
	return DoWith(ctx, name, function, DoOptions{})
}

// DoWith is [Do] with options.
func DoWith[T any](
	ctx context.Context, name string, function func(ctx context.Context, key string) (T, error), options DoOptions,
) (result T, err error) {
	c, err := claimEffect[T](ctx, name, &options)
	if err != nil {
		return result, err
	}
	defer c.release()
	// Only on the node's own goroutine is it safe to look at the draft.
	watch := c.scope.isTask() && goroutine.Within(nodeFrame)
	value, err := c.perform(ctx, effect{encoding(function), options, c.by, watch})
	return decodeResult[T](name, value, c.scope.deliver(c.by, err))
}

// effect is the function of a Do or Go, with its result as JSON.
type effect struct {
	function func(ctx context.Context, key string) (json.RawMessage, error)
	DoOptions
	on goroutine.ID
	// watch has the draft's plain fields compared before and after.
	watch bool
}

func claimEffect[T any](ctx context.Context, name string, options *DoOptions) (claim, error) {
	// Finding out after the effect that its result cannot be kept would be too late.
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		return claim{}, misuse("the result of %q: %w", name, err)
	}
	if options.Timeout < 0 || !options.Retry.valid() {
		return claim{}, misuse("%q has a negative timeout or retry setting", name)
	}
	return claimCall(ctx, journal.CallDo, name)
}

func encoding[T any](function func(context.Context, string) (T, error)) func(context.Context, string) (json.RawMessage, error) {
	return func(ctx context.Context, key string) (json.RawMessage, error) {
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

// perform returns the call's record, first running the effect if there is none.
func (c claim) perform(ctx context.Context, e effect) (json.RawMessage, error) {
	s, call := c.scope, c.action()
	switch call.Outcome {
	case journal.Done:
		return call.Value, s.reuse(call)
	case journal.Paused:
		return nil, s.report(call, journal.Paused, nil)
	}
	defer s.occupy(e.on)()
	defer s.task.draft.Bar(e.on)()
	if e.watch {
		defer s.task.draft.Watch()()
	}
	for try := 1; ; try++ {
		outcome, err := c.attempt(ctx, call, e)
		if outcome != journal.Failed || !e.Retry.allows(try, err) || !e.Retry.wait(ctx, try) {
			return call.Value, s.report(call, outcome, err)
		}
	}
}

func (c claim) attempt(ctx context.Context, call *journal.Action, e effect) (journal.Outcome, error) {
	l := c.scope.task.level
	barrier := l.log.Flush
	if e.Repeatable {
		barrier = l.settleBehind
	}
	// What led here must outlive a crash, or the key could come to mean another effect.
	if err := barrier(); err != nil {
		return journal.Failed, err
	}
	if ctx.Err() != nil {
		return journal.Cancelled, errStopped(ctx)
	}
	inner, began := c.scope.child(call), l.now()
	defer inner.runOn(e.on)()
	var value json.RawMessage
	inner.observe(ctx, KindDo, c.key.Name, func(ctx context.Context) (journal.Outcome, error) {
		return inner.enter(ctx, e.Timeout, func() (err error) {
			value, err = e.function(inner, inner.key())
			return err
		})
	})
	record := inner.ending(began)
	if inner.finished() {
		record.Value = value
	}
	if inner.write(&record); inner.outcome == journal.Held && !inner.held {
		return journal.Paused, nil // it runs on every entry, but is no reason for one
	} else if !inner.finished() {
		return inner.outcome, inner.err
	}
	if err := barrier(); err != nil {
		return journal.Failed, err
	}
	return journal.Done, nil
}
