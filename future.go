package fermata

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/goroutine"
)

// Future is the result of a [Go] that may still be running.
type Future[T any] struct{ future }

type future struct {
	name    string
	scope   *scope // nil if the call never started
	done    chan struct{}
	awaited atomic.Bool

	value  json.RawMessage
	err    error
	failed bool
}

// Go is [Do] in a goroutine of its own. The call gets its address before Go
// returns, so the order in which goroutines start or finish makes no difference.
//
// Each call can pause by itself, and while it has no new answer it is not run
// again. A node does not finish before its calls do, and fails if it has ignored
// one that failed.
func Go[T any](ctx context.Context, name string, function func(ctx context.Context, key string) (T, error)) *Future[T] {
	return GoWith(ctx, name, function, DoOptions{})
}

// GoWith is [Go] with options.
func GoWith[T any](
	ctx context.Context, name string, function func(ctx context.Context, key string) (T, error), options DoOptions,
) *Future[T] {
	f := &Future[T]{future{name: name, done: make(chan struct{})}}
	c, err := claimEffect[T](ctx, name, &options)
	if s := scopeOf(ctx); s != nil {
		s.adopt(&f.future)
	}
	if err != nil {
		f.end(nil, err)
		return f
	}
	go func() {
		defer c.release()
		value, err := json.RawMessage(nil), errGoexit
		defer func() { f.end(value, err) }()
		value, err = c.perform(ctx, effect{function: encoding(function), DoOptions: options, on: goroutine.Current()})
	}()
	return f
}

func (s *scope) adopt(f *future) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		books := s.keep()
		f.scope, books.futures = s, append(books.futures, f)
	}
}

func (f *future) end(value json.RawMessage, err error) {
	f.value, f.err = value, err
	f.failed = err != nil && err != ErrPaused //nolint:errorlint // a failure may wrap a pause, and is still a failure
	close(f.done)
}

// Wait returns the result once there is one, or [ErrPaused].
func (f *Future[T]) Wait() (T, error) {
	<-f.done
	f.awaited.Store(true)
	if f.err != nil && !f.failed && f.scope != nil {
		waiter := goroutine.Current()
		f.scope.block(waiter)
		return *new(T), f.scope.deliver(waiter, f.err)
	}
	return decodeResult[T](f.name, f.value, f.err)
}

// runOn notes that the scope's function is running on a goroutine.
func (s *scope) runOn(id goroutine.ID) (leave func()) {
	swap := func(next *scope) (previous *scope) {
		t := s.task
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.running == nil {
			t.keep().running = map[goroutine.ID]*scope{}
		}
		if previous, t.running[id] = t.running[id], next; next == nil {
			delete(t.running, id)
		}
		return previous
	}
	outer := swap(s)
	return func() { swap(outer) }
}

// block pauses the calls through which a goroutine waited for one of s's futures.
// No answer comes beneath them, so they must run again whenever s does.
func (s *scope) block(waiter goroutine.ID) {
	s.task.mu.Lock()
	innermost := s.task.running[waiter]
	s.task.mu.Unlock()
	for call := innermost; call != nil && !s.within(call); call = call.parent {
		call.mu.Lock()
		call.keep().blocked = true
		call.mu.Unlock()
		_ = call.deliver(waiter, ErrPaused)
	}
}

func (s *scope) within(outer *scope) bool {
	return s != nil && (s == outer || s.parent.within(outer))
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
		if results[i], err = f.Wait(); f.err != nil && !f.failed {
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
