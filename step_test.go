package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

func fanOut(t testing.TB, n int, work func(context.Context, *job, int) error) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job]("fan")
	fermata.NewWorker(b, "work", work).FanOut(fermata.Start, func(*job) []int {
		items := make([]int, n)
		for i := range items {
			items[i] = i + 1
		}
		return items
	})
	return compile(t, b)
}

func loop(t testing.TB, steps int, body nodeFunc) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job]("loop")
	b.Node("tick", func(ctx context.Context, s *job) error {
		s.Level++
		return body(ctx, s)
	})
	chain(b, "tick")
	b.Route("tick", func(s *job) string {
		if s.Level%steps != 0 {
			return "tick"
		}
		return fermata.End
	}, "tick", fermata.End)
	return compile(t, b)
}

func nothing(context.Context, *job) error { return nil }

func TestAFailedTaskDoesNotRepeatItsSiblings(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		failed := make(chan struct{})
		thread := func() *fermata.Thread[job] {
			return fanOut(t, 5, func(_ context.Context, s *job, item int) error {
				if c.hit(fmt.Sprint(item)) == 1 && item == 3 {
					close(failed)
					return errBoom
				}
				<-failed
				s.Log.Append(fmt.Sprint(item))
				return nil
			}).Thread(open(), "t")
		}
		res, err := thread().Run(t.Context(), nil)
		wantIs(t, err, errBoom)
		equal(t, string(wantAs[*fermata.NodeError](t, err).Item), "3")
		wantLog(t, res, "1", "2", "4", "5")
		equal(t, ok(thread().State(t.Context()))(t).Tasks[2].Error, "boom")
		wantLog(t, ok(thread().Continue(t.Context()))(t), "1", "2", "3", "4", "5")
		c.want(t, map[string]int{"1": 1, "2": 1, "3": 2, "4": 1, "5": 1})
	})
}

func branches(t *testing.T, meet func(*fermata.Builder[job])) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job]("branches")
	for _, name := range []string{"short", "long1", "long2", "long3"} {
		b.Node(name, logs(name))
	}
	b.Node("merge", func(_ context.Context, s *job) error {
		s.Log.Append(fmt.Sprint("merge saw ", s.Log.Len()))
		return nil
	})
	chain(b, "long1", "long2", "long3")
	b.Route(fermata.Start, func(s *job) string { return s.Name }, "short", fermata.End)
	meet(b)
	return compile(t, b)
}

func TestUnevenJoinsWaitAndStuckOnesFail(t *testing.T) {
	graph := branches(t, func(b *fermata.Builder[job]) { b.Join([]string{"short", "long3"}, "merge") })
	wantLog(t, ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Name = "short" }))(t), "long1", "short", "long2", "long3", "merge saw 4")

	thread := inMemory(graph)
	res, err := thread.Run(t.Context(), func(s *job) { s.Name = fermata.End })
	equal(t, wantAs[*fermata.StuckJoinError](t, err), &fermata.StuckJoinError{Join: "merge", Missing: []string{"short"}})
	wantText(t, err, "deferred")
	equal(t, res.Status, fermata.StatusFailed)
	_ = wantAs[*fermata.StuckJoinError](t, errOf(thread.Continue(t.Context())))
}

func TestADeferredNodeRunsOnceAfterWhicheverBranchesRan(t *testing.T) {
	graph := branches(t, func(b *fermata.Builder[job]) {
		b.Edge("short", "merge")
		b.Edge("long3", "merge")
		b.Configure("merge", fermata.NodeConfig[job]{Deferred: true})
	})
	wantLog(t, ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Name = "short" }))(t), "long1", "short", "long2", "long3", "merge saw 4")
	wantLog(t, ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Name = fermata.End }))(t), "long1", "long2", "long3", "merge saw 3")
}

func TestTheStepLimitStopsARunAndKeepsItsSteps(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		graph := loop(t, 6, c.logs("tick"))
		equal(t, ok(graph.With(fermata.Options{StepLimit: 6}).Invoke(t.Context(), nil))(t).Level, 6)

		thread := graph.Thread(open(), "t")
		wantIs(t, errOf(thread.With(fermata.Options{StepLimit: 5}).Run(t.Context(), nil)), fermata.ErrStepLimit)
		equal(t, ok(thread.State(t.Context()))(t).State.Level, 5)
		equal(t, ok(thread.Continue(t.Context()))(t).Status, fermata.StatusDone)
		c.want(t, map[string]int{"tick": 12})
	})
}

func TestGotoAndSendAddToTheEdges(t *testing.T) {
	b := fermata.NewBuilder[job]("g")
	worker := fermata.NewWorker(b, "a-worker", func(_ context.Context, s *job, item string) error { s.Log.Append(item); return nil })
	b.Node("first", func(ctx context.Context, s *job) error {
		return errors.Join(worker.Send(ctx, "z", "y"), fermata.Goto(ctx, s.Name))
	})
	b.Node("chosen", logs("chosen"))
	b.Node("static", logs("static"))
	chain(b, "first", "static")
	b.Targets("first", "chosen", "a-worker")
	graph := compile(t, b)
	wantLog(t, ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Name = "chosen" }))(t), "chosen", "static", "z", "y")
	wantText(t, errOf(graph.Invoke(t.Context(), func(s *job) { s.Name = "static" })), `Builder.Targets("first", "static")`)
	wantText(t, errOf(graph.Invoke(t.Context(), func(s *job) { s.Name = "a-worker" })), "needs an item")
}

func TestABadRouteFailsTheTaskAndKeepsNoWrite(t *testing.T) {
	for _, route := range []func(*job) string{func(*job) string { return "elsewhere" }, func(*job) string { panic("lost") }} {
		b := fermata.NewBuilder[job]("g")
		b.Node("a", logs("a"))
		chain(b, "a")
		b.Route("a", route, fermata.End)
		res, err := inMemory(compile(t, b)).Run(t.Context(), nil)
		equal(t, wantAs[*fermata.NodeError](t, err).Path.String(), "a")
		wantLog(t, res)
	}
}

func TestPanicsAndGoexitAreErrors(t *testing.T) {
	res, err := inMemory(abreast(t, map[string]nodeFunc{
		"exits":  func(context.Context, *job) error { runtime.Goexit(); return nil },
		"panics": func(context.Context, *job) error { panic("oh no") },
		"works":  logs("works"),
	})).Run(t.Context(), nil)
	wantText(t, err, "Goexit", "oh no", "step_test.go")
	wantLog(t, res, "works")
}

func TestCancellationKeepsFinishedWork(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		ctx, cancel := context.WithCancel(t.Context())
		waiting := make(chan struct{})
		thread := abreast(t, map[string]nodeFunc{
			"quick": func(ctx context.Context, s *job) error { <-waiting; cancel(); return c.logs("quick")(ctx, s) },
			"slow": func(ctx context.Context, s *job) error {
				if c.hit("slow") == 1 {
					close(waiting)
					<-ctx.Done()
					return errors.New("interrupted")
				}
				return logs("slow")(ctx, s)
			},
		}).Thread(open(), "t")
		res, err := thread.Run(ctx, nil)
		wantIs(t, err, context.Canceled)
		equal(t, res.Status, fermata.StatusStopped)
		wantLog(t, ok(thread.Continue(t.Context()))(t), "quick", "slow")
		c.want(t, map[string]int{"quick": 1, "slow": 2})
	})
}

func TestConcurrencyIsLimitedAcrossSubgraphs(t *testing.T) {
	for limit, want := range map[int]int64{0: 20, 1: 1, 3: 3} {
		synctest.Test(t, func(t *testing.T) {
			var running, most atomic.Int64
			inner := fanOut(t, 5, func(context.Context, *job, int) error {
				now := running.Add(1)
				for seen := most.Load(); now > seen && !most.CompareAndSwap(seen, now); seen = most.Load() {
					continue
				}
				time.Sleep(time.Second)
				running.Add(-1)
				return nil
			})
			outer := fanOut(t, 4, func(ctx context.Context, _ *job, _ int) error { return fermata.CallShared(ctx, inner) })
			ok(outer.With(fermata.Options{Concurrency: limit}).Invoke(t.Context(), nil))(t)
			equal(t, most.Load(), want)
		})
	}
}

func TestBreakpoints(t *testing.T) {
	b := fermata.NewBuilder[job]("g")
	b.Node("a", logs("a"))
	b.Subgraph("sub", line(t, "inner", map[string]nodeFunc{"x": logs("x"), "y": logs("y")}, "x y"))
	b.Node("z", logs("z"))
	chain(b, "a", "sub", "z")
	graph := compile(t, b)

	thread := inMemory(graph).With(fermata.Options{BreakBefore: []string{"a", "sub/y"}, BreakAfter: []string{"sub/y", "sub", "z"}})
	var stops []string
	for res := ok(thread.Run(t.Context(), nil))(t); res.Status != fermata.StatusDone; res = ok(thread.Continue(t.Context()))(t) {
		equal(t, res.Status, fermata.StatusStopped)
		stops = append(stops, fmt.Sprint(res.Next, res.State.Log))
	}
	equal(t, stops, []string{"[a] []", "[sub] [a]", "[sub] [a]", "[z] [a x y]"})

	_, err := inMemory(graph).With(fermata.Options{BreakBefore: []string{"sub/typo"}}).Run(t.Context(), nil)
	wantIs(t, err, fermata.ErrMisuse, fermata.ErrRefused)
}
