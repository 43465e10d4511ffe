package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// around returns a graph that runs a node of its own and then a shared subgraph.
func around(t *testing.T, name string, first nodeFunc, inner fermata.AnyGraph) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job](name)
	b.Node("first", first)
	b.Subgraph(inner.Name(), inner)
	chain(b, "first", inner.Name())
	return compile(t, b)
}

func TestAPauseThreeGraphsDownResumesInPlace(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		thread := func() *fermata.Thread[job] {
			inner := line(t, "inner", map[string]nodeFunc{"first": c.logs("inner"), "book": func(ctx context.Context, s *job) error {
				s.Log.Append(ok(fermata.Do(ctx, "reserve", c.effect("reserve")))(t))
				return c.asks("book")(ctx, s)
			}}, "first book")
			return around(t, "outer", c.logs("outer"), around(t, "middle", c.logs("middle"), inner)).Thread(open(), "t")
		}
		ok(thread().Run(t.Context(), nil))(t)
		res := ok(thread().State(t.Context()))(t)
		equal(t, only(t, res).Path.String(), "middle/inner/book")
		deepest := res.Tasks[0].Subgraphs[0].Tasks[0].Subgraphs[0]
		equal(t, fmt.Sprintf("%s %s %s", deepest.Checkpoint.Path, deepest.Next, deepest.State["log"]), `middle/inner [book] ["outer","middle","inner"]`)

		wantLog(t, ok(thread().Resume(t.Context(), answer(t, res, "yes")))(t), "outer", "middle", "inner", "reserve", "book=yes")
		c.want(t, map[string]int{"outer": 1, "middle": 1, "inner": 1, "reserve": 1, "book": 2})
	})
}

func TestASubgraphHandsBackOnlyItsOwnWrites(t *testing.T) {
	type child struct {
		Entries fermata.List[string] `json:"log"`
		Total   fermata.Sum[int64]   `json:"total"`
		Private string               `json:"private"`
	}
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		b := fermata.NewBuilder[job]("parent")
		for _, name := range []string{"s", "t"} {
			b.Subgraph(name, workflow(t, "child", func(_ context.Context, c *child) error {
				c.Private = "not shared"
				c.Entries.Append(fmt.Sprint(name, c.Total, c.Entries))
				return nil
			}))
			b.Edge(fermata.Start, name)
		}
		events := collect(t, compile(t, b).Thread(open(), "t").Stream().Run(t.Context(), func(s *job) { s.Log.Append("p"); s.Total.Add(10) }))
		res := eventsOf[fermata.ResultEvent[job]](events)[0].Snapshot
		wantLog(t, res, "p", "s10 [p]", "t10 [p]")
		equal(t, res.State.Total.Value(), 10)
		updates := map[string][]fermata.Write{}
		for _, update := range eventsOf[fermata.UpdateEvent](events) {
			updates[update.Task.Path.String()] = update.Writes
		}
		equal(t, updates["s"], []fermata.Write{{Field: "log", Op: fermata.OpAppend, Value: []byte(`["s10 [p]"]`)}})
		equal(t, len(updates["t/child"]), 2)
	})
}

func TestOneNodeCanCallGraphsManyTimesAndInsideGo(t *testing.T) {
	type double struct{ In, Out int }
	var c counter
	doubler := workflow(t, "double", func(ctx context.Context, s *double) error {
		c.hit(fmt.Sprint(s.In))
		extra, err := fermata.Ask[int](ctx, s.In)
		s.Out = 2*s.In + extra
		return err
	})
	shared := workflow(t, "shared", func(_ context.Context, s *job) error { s.Log.Append(fmt.Sprint("saw", s.Log)); return nil })
	thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) error {
		s.Log.Append("draft")
		if err := errors.Join(fermata.CallShared(ctx, shared), fermata.CallShared(ctx, shared)); err != nil {
			return err
		}
		var calls []*fermata.Future[double]
		for n := range 2 {
			calls = append(calls, fermata.Go(ctx, "call", func(ctx context.Context, _ string) (double, error) {
				return fermata.Call(ctx, doubler, func(d *double) { d.In = n + 1 + s.Level })
			}))
		}
		results, err := fermata.WaitAll(calls...)
		s.Log.Append(fmt.Sprint(results))
		return err
	}))
	open := ok(thread.Run(t.Context(), nil))(t).Interrupts
	// The edit comes after the calls were entered, so it does not reach them.
	ok(thread.Resume(t.Context(), fermata.Answers{open[1].ID: 200}, func(s *job) { s.Level = 50 }))(t)
	wantLog(t, ok(thread.Resume(t.Context(), fermata.Answers{open[0].ID: 100}))(t),
		"draft", "saw[draft]", "saw[draft saw[draft]]", "[{1 102} {2 204}]")
	c.want(t, map[string]int{"1": 2, "2": 2})
}

func remembering(t *testing.T, calls int) nodeFunc {
	t.Helper()
	count := workflow(t, "count", func(_ context.Context, s *job) error { s.Level++; return nil })
	return func(ctx context.Context, s *job) error {
		for range calls {
			final, err := fermata.CallWith(ctx, count, nil, fermata.CallOptions{Remember: true})
			if err != nil {
				return err
			}
			s.Log.Append(fmt.Sprint(final.Level))
		}
		return nil
	}
}

func TestEachPathRemembersItsOwnSubgraph(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := func() *fermata.Thread[job] {
			return abreast(t, map[string]nodeFunc{"a": remembering(t, 2), "b": remembering(t, 1)}).Thread(open(), "t")
		}
		ok(thread().Run(t.Context(), nil))(t)
		must(t, fermata.Prune(t.Context(), open(), "t", 1))
		wantLog(t, ok(thread().Run(t.Context(), nil))(t), "1", "2", "1", "3", "4", "2")
	})
}

func TestGotoParentHandsOff(t *testing.T) {
	inner := line(t, "inner", map[string]nodeFunc{
		"hand": func(ctx context.Context, s *job) error {
			s.Log.Append("hand")
			return fermata.GotoParent(ctx, s.Name)
		},
		"skipped": logs("skipped"),
	}, "hand skipped")
	b := fermata.NewBuilder[job]("outer")
	b.Subgraph("inner", inner)
	b.Node("expert", logs("expert"))
	chain(b, "inner")
	b.Targets("inner", "expert")
	graph := compile(t, b)
	wantLog(t, ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Name = "expert" }))(t), "hand", "expert")

	_, err := graph.Invoke(t.Context(), func(s *job) { s.Name = "typo" })
	equal(t, wantAs[*fermata.NodeError](t, err).Path.String(), "inner/hand")
	wantIs(t, errOf(inner.Invoke(t.Context(), nil)), fermata.ErrMisuse)
}

func TestNestingHasALimit(t *testing.T) {
	var graph *fermata.Graph[job]
	graph = workflow(t, "again", func(ctx context.Context, s *job) error {
		if s.Level == 0 {
			return nil
		}
		return errOf(fermata.Call(ctx, graph, func(inner *job) { inner.Level = s.Level - 1 }))
	})
	ok(inMemory(graph).Run(t.Context(), func(s *job) { s.Level = fermata.MaxDepth }))(t)
	wantIs(t, errOf(inMemory(graph).Run(t.Context(), func(s *job) { s.Level = fermata.MaxDepth + 1 })), fermata.ErrTooDeep)
}

func TestRacingRememberedCallsStoreWhatTheySaw(t *testing.T) {
	expert := workflow(t, "expert", nothing)
	for range 50 {
		thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) error {
			var calls []*fermata.Future[string]
			for _, name := range []string{"a", "b", "c"} {
				calls = append(calls, fermata.Go(ctx, name, func(ctx context.Context, _ string) (string, error) {
					input := func(s *job) { runtime.Gosched(); s.Log.Append(name) }
					final, err := fermata.CallWith(ctx, expert, input, fermata.CallOptions{Remember: true})
					return jsonOf(t, final.Log), err
				}))
			}
			seen, err := fermata.WaitAll(calls...)
			s.Log.Append(seen...)
			return err
		}))
		seen := ok(thread.Run(t.Context(), nil))(t).State.Log.Slice()
		for _, c := range history(t, thread, fermata.HistoryOptions{Subgraphs: true}) {
			if log := string(c.Values()["log"]); c.Graph == "expert" && !slices.Contains(seen, log) {
				t.Fatalf("the store holds %s, but the calls saw %s", log, seen)
			}
		}
	}
}
