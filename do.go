package fermata

import (
	"context"
	"errors"
	"time"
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
	// Input, unless nil, is what the function acts on: any value that survives JSON, or a
	// [CallInput]. It is recorded for the trace, so that [Check] and a playback can tell when it
	// has changed, and so that a branch reuses the result only if it has not.
	Input any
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
	value, err := do(ctx, name, effectOf(function, options))
	return decodeResult[T](name, value, err)
}

// Future is the result of a [Go] that may still be running.
type Future[T any] struct{ future }

// Go is [Do] in a goroutine of its own. The call gets its address before Go
// returns, so the order in which goroutines start or finish makes no difference.
//
// Each call can pause by itself, and while it has no new answer it is not run
// again. One that is answered while others are still at work starts again at once.
// A node does not finish before its calls do, and fails if it has ignored
// one that failed.
func Go[T any](ctx context.Context, name string, function func(ctx context.Context, key string) (T, error)) *Future[T] {
	return GoWith(ctx, name, function, DoOptions{})
}

// GoWith is [Go] with options.
func GoWith[T any](
	ctx context.Context, name string, function func(ctx context.Context, key string) (T, error), options DoOptions,
) *Future[T] {
	f := new(Future[T])
	f.start(ctx, name, effectOf(function, options))
	return f
}

// Wait returns the result once there is one, or [ErrPaused].
func (f *Future[T]) Wait() (T, error) {
	value, err := f.wait()
	return decodeResult[T](f.name, value, err)
}

// WaitAll waits for every future and returns their results in order. Its error
// joins those of the calls that failed or, if none did, is [ErrPaused] when any
// has paused. The results of the calls that finished are there either way.
func WaitAll[T any](futures ...*Future[T]) ([]T, error) {
	results := make([]T, len(futures))
	var failures []error
	var paused error
	for i, f := range futures {
		var err error
		results[i], err = f.Wait()
		if isPause(err) {
			paused = err
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		return results, errors.Join(failures...)
	}
	return results, paused
}
