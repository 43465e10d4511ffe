package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
)

func configured(t *testing.T, run nodeFunc, config fermata.NodeConfig[job]) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job]("g")
	b.Node("a", run)
	b.Node("rescue", logs("rescue"))
	b.Targets("a", "rescue")
	b.Configure("a", config)
	chain(b, "a")
	return compile(t, b)
}

func TestRetryBacksOffOnAFreshDraft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times []time.Time
		final := ok(configured(t, func(_ context.Context, s *job) error {
			s.Total.Add(1)
			if times = append(times, time.Now()); len(times) < 5 {
				return errBoom
			}
			return nil
		}, fermata.NodeConfig[job]{Retry: fermata.Retry{Attempts: 5, Delay: time.Second, MaxDelay: 5 * time.Second}}).Invoke(t.Context(), nil))(t)
		equal(t, final.Total.Value(), 1)
		for i, most := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second} {
			if wait := times[i+1].Sub(times[i]); wait > most || wait < most*3/4 {
				t.Errorf("wait %d was %v, want about %v", i, wait, most)
			}
		}
	})
}

func TestRetrySkipsWhatWouldOnlyHappenAgain(t *testing.T) {
	var c counter
	retry := fermata.Retry{Attempts: 3, Delay: time.Microsecond}
	_, err := configured(t, func(context.Context, *job) error { panic(c.hit("panic")) }, fermata.NodeConfig[job]{Retry: retry}).Invoke(t.Context(), nil)
	_ = wantAs[*fermata.PanicError](t, err)
	retry.If = func(error) bool { return false }
	_, err = configured(t, func(context.Context, *job) error { c.hit("if"); return errBoom }, fermata.NodeConfig[job]{Retry: retry}).Invoke(t.Context(), nil)
	wantIs(t, err, errBoom)
	c.want(t, map[string]int{"panic": 1, "if": 1})
}

func TestATimeoutIsRetriedAndThenHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counter
		final := ok(configured(t, func(ctx context.Context, s *job) error {
			_ = c.logs("a")(ctx, s)
			<-ctx.Done()
			return ctx.Err()
		}, fermata.NodeConfig[job]{
			Timeout: time.Minute, Retry: fermata.Retry{Attempts: 2},
			OnError: func(ctx context.Context, s *job, err error) error {
				wantIs(t, err, fermata.ErrTimeout)
				s.Log.Append("handled")
				return fermata.Goto(ctx, "rescue")
			},
		}).Invoke(t.Context(), nil))(t)
		equal(t, final.Log.Slice(), []string{"handled", "rescue"})
		c.want(t, map[string]int{"a": 2})
	})
}

func TestCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counter
		graph := configured(t, func(ctx context.Context, s *job) error {
			s.Log.Append(fmt.Sprint(s.Name, c.hit("a")))
			return fermata.Goto(ctx, "rescue")
		}, fermata.NodeConfig[job]{Cache: &fermata.Cache[job]{Key: func(s *job) string { return s.Name }, TTL: time.Hour}})
		run := func(name, want string) {
			t.Helper()
			wantLog(t, ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Name = name }))(t), want, "rescue")
		}
		run("x", "x1")
		run("x", "x1")
		run("y", "y2")
		time.Sleep(time.Hour)
		run("x", "x3")
	})
}

func TestAnAnswerIsNeverCached(t *testing.T) {
	graph := configured(t, asks("a"), fermata.NodeConfig[job]{Cache: &fermata.Cache[job]{}})
	for _, reply := range []string{"yes", "no"} {
		thread := inMemory(graph)
		wantLog(t, ok(thread.Resume(t.Context(), answer(t, ok(thread.Run(t.Context(), nil))(t), reply)))(t), "a="+reply)
	}
}

func TestInterceptorsWrapEveryLevel(t *testing.T) {
	var seen []string
	inner := workflow(t, "inner", func(ctx context.Context, s *job) error {
		ok(fermata.Do(ctx, "work", new(counter).effect("work")))(t)
		return asks("q")(ctx, s)
	})
	outer := workflow(t, "outer", func(ctx context.Context, _ *job) error { return fermata.CallShared(ctx, inner) })
	thread := inMemory(outer).With(fermata.Options{Interceptors: []fermata.Interceptor{
		func(ctx context.Context, span *fermata.Span, next func(context.Context) error) error {
			span.Link = span.Name
			err := next(ctx)
			seen = append(seen, fmt.Sprintf("%s %s %s%s", span.Kind, span.Name, span.Outcome, span.PreviousLink))
			return err
		},
	}})
	res := ok(thread.Run(t.Context(), nil))(t)
	equal(t, seen, []string{
		"do work done", "task inner paused", "step inner paused", "graph inner paused", "task outer paused", "step outer paused", "run run paused",
	})
	ok(thread.Resume(t.Context(), answer(t, res, "a")))(t)
	equal(t, seen[len(seen)-1], "run resume donerun")
}

func TestAnotherThreadsRefusalIsNotThisOnes(t *testing.T) {
	_, err := inMemory(workflow(t, "g", func(ctx context.Context, _ *job) error {
		return errOf(inMemory(workflow(t, "other", nothing)).Continue(ctx))
	})).Run(t.Context(), nil)
	wantIs(t, wantAs[*fermata.NodeError](t, err), fermata.ErrNotFound)
	equal(t, errors.Is(err, fermata.ErrRefused), false)
}
