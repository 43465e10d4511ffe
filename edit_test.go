package fermata_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
)

func triage(t *testing.T, c *counter) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job]("support")
	b.Node("triage", func(_ context.Context, s *job) error { c.hit("triage"); s.Name = "billing"; return nil })
	b.Node("billing", func(ctx context.Context, s *job) error { return c.asks(fmt.Sprint("billing", s.Level))(ctx, s) })
	b.Node("sales", c.logs("sales"))
	chain(b, "triage")
	b.Route("triage", func(s *job) string { return s.Name }, "billing", "sales")
	return compile(t, b)
}

func TestEditKeepsTheRoute(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		thread := triage(t, &c).Thread(open(), "t").With(fermata.Options{BreakBefore: []string{"billing"}})
		ok(thread.Run(t.Context(), nil))(t)
		earlier := history(t, thread, fermata.HistoryOptions{})
		equal(t, ok(thread.Edit(t.Context(), func(s *job) { s.Level = 2 }))(t).Next, []string{"billing"})
		later := history(t, thread, fermata.HistoryOptions{})
		equal(t, later[1:], earlier)
		equal(t, each(later[1:], fermata.Checkpoint.Values), each(earlier, fermata.Checkpoint.Values))

		question := only(t, ok(thread.Continue(t.Context()))(t))
		equal(t, only(t, ok(thread.Edit(t.Context(), note("edit")))(t)), question)
		c.want(t, map[string]int{"triage": 1, "billing2": 1})
		wantLog(t, ok(thread.Resume(t.Context(), fermata.Answers{question.ID: "paid"}))(t), "edit", "billing2=paid")
	})
}

func TestAnEditSettlesAConflictWithAnyValue(t *testing.T) {
	for _, choice := range []string{"a", "b", "start", "other", ""} {
		var c counter
		name := func(name string) nodeFunc {
			return func(ctx context.Context, s *job) error { s.Name = name; return c.logs(name)(ctx, s) }
		}
		thread := inMemory(abreast(t, map[string]nodeFunc{"a": name("a"), "b": name("b")}))
		res, err := thread.Run(t.Context(), func(s *job) { s.Name = "start" })
		equal(t, wantAs[*fermata.ConflictError](t, err), &fermata.ConflictError{Field: "name", Nodes: []string{"a", "b"}})
		equal(t, res.State.Name, "start")

		ok(thread.Edit(t.Context(), func(s *job) { s.Level = 1 }))(t)
		_ = wantAs[*fermata.ConflictError](t, errOf(thread.Continue(t.Context())))
		ok(thread.Edit(t.Context(), func(s *job) { s.Name = choice }))(t)
		res = ok(thread.Continue(t.Context()))(t)
		equal(t, res.State.Name, choice)
		wantLog(t, res, "a", "b")
		c.want(t, map[string]int{"a": 1, "b": 1})
	}
}

func TestAnEditSupersedesARecordedWrite(t *testing.T) {
	thread := inMemory(abreast(t, map[string]nodeFunc{
		"a": func(_ context.Context, s *job) error { s.Level = 5; return nil }, "b": asks("b"),
	}))
	res := ok(thread.Run(t.Context(), nil))(t)
	equal(t, res.State.Level, 5)
	equal(t, ok(thread.Resume(t.Context(), answer(t, res, "x"), func(s *job) { s.Level = 0 }))(t).State.Level, 0)
}

func TestAnEditCanStandInForANodeOrNameTheNext(t *testing.T) {
	var c counter
	toSales := func(s *job) { s.Name = "sales" }
	thread := inMemory(triage(t, &c))
	ok(thread.Run(t.Context(), nil))(t)
	res := ok(thread.EditWith(t.Context(), toSales, fermata.EditOptions{As: "triage"}))(t)
	equal(t, fmt.Sprint(res.Next, res.Interrupts, res.Status), "[sales] []stopped")
	equal(t, ok(thread.EditWith(t.Context(), nil, fermata.EditOptions{Next: []string{"sales", "billing"}}))(t).Next, []string{"billing", "sales"})

	// Standing in for one task of a step leaves its sibling to run.
	equal(t, ok(thread.EditWith(t.Context(), note("by hand"), fermata.EditOptions{As: "billing"}))(t).Next, []string{"sales"})
	wantLog(t, ok(thread.Continue(t.Context()))(t), "by hand", "sales")
	c.want(t, map[string]int{"triage": 1, "billing0": 1, "sales": 1})

	_ = wantAs[*fermata.UnknownNodeError](t, errOf(thread.EditWith(t.Context(), nil, fermata.EditOptions{As: "typo"})))
	ok(thread.Run(t.Context(), nil))(t)
	equal(t, ok(thread.EditWith(t.Context(), nil, fermata.EditOptions{Next: []string{fermata.End}}))(t).Status, fermata.StatusDone)
}

func TestAnEditKeepsWhatItShowsOfPendingWrites(t *testing.T) {
	thread := inMemory(abreast(t, map[string]func(context.Context, *kinds) error{
		"a": writer(func(s *kinds) { s.List.Append(2); s.Sum.Add(5); s.Map.Set("k", 1); s.Map.Set("other", 1) }),
		"b": func(ctx context.Context, _ *kinds) error { return errOf(fermata.Ask[bool](ctx, "?")) },
	}))
	res := ok(thread.Run(t.Context(), func(s *kinds) { s.List.Append(1) }))(t)
	final := ok(thread.Resume(t.Context(), answer(t, res, true), func(s *kinds) {
		s.List.Reset(s.List.Slice()[1:]...)
		s.Sum.Reset(s.Sum.Value())
		s.Map.Set("k", 9)
	}))(t).State
	equal(t, fmt.Sprint(final.List, final.Sum, final.Map), "[2] 5 map[k:9 other:1]")
}

func TestCuttingAStepShortKeepsWhatReachedAJoin(t *testing.T) {
	for _, options := range []fermata.EditOptions{{Next: []string{"late"}}, {As: "late"}} {
		b := fermata.NewBuilder[job]("g")
		for name, run := range map[string]nodeFunc{"early": logs("early"), "gate": asks("gate"), "late": nothing, "joined": logs("joined")} {
			b.Node(name, run)
		}
		chain(b, "early")
		chain(b, "gate", "late")
		b.Join([]string{"early", "late"}, "joined")
		thread := inMemory(compile(t, b))
		ok(thread.Run(t.Context(), nil))(t)
		ok(thread.EditWith(t.Context(), nil, options))(t)
		wantLog(t, ok(thread.Continue(t.Context()))(t), "early", "joined")
	}
}

func TestAnEditShowsAsItWasMadeOverPendingWrites(t *testing.T) {
	type chat struct {
		Messages llm.History      `json:"messages"`
		Total    fermata.Sum[int] `json:"total"`
	}
	first, second := llm.Message{ID: "1", Text: "a"}, llm.Message{ID: "2", Text: "b"}
	for name, write := range map[string]func(*chat){
		"reset": func(s *chat) { s.Messages.Reset(first, second); s.Total.Reset(1) },
		"added": func(s *chat) { s.Messages.Put(first, second); s.Total.Add(1) },
	} {
		t.Run(name, func(t *testing.T) {
			thread := inMemory(abreast(t, map[string]func(context.Context, *chat) error{
				"done": func(_ context.Context, s *chat) error { write(s); return nil },
				"gate": func(ctx context.Context, _ *chat) error { return errOf(fermata.Ask[bool](ctx, "?")) },
			}))
			ok(thread.Run(t.Context(), nil))(t)
			changed := llm.Message{ID: "2", Text: "changed"}
			edited := ok(thread.Edit(t.Context(), func(s *chat) { s.Messages.Put(changed); s.Total.Add(2) }))(t)
			for _, res := range []fermata.Snapshot[chat]{edited, ok(thread.Resume(t.Context(), answer(t, edited, true)))(t)} {
				equal(t, res.State.Messages.Slice(), []llm.Message{first, changed})
				equal(t, res.State.Total.Value(), 3)
			}
		})
	}
}

func TestAnEditAsALaterNodeKeepsWhereSiblingsLead(t *testing.T) {
	b := fermata.NewBuilder[job]("g")
	for _, name := range []string{"a", "x", "late"} {
		b.Node(name, logs(name))
	}
	b.Node("gate", asks("gate"))
	chain(b, "a", "x")
	b.Edge("a", "late")
	chain(b, "gate", "late")
	thread := inMemory(compile(t, b))
	ok(thread.Run(t.Context(), nil))(t)
	ok(thread.EditWith(t.Context(), note("by hand"), fermata.EditOptions{As: "late"}))(t)
	wantLog(t, ok(thread.Continue(t.Context()))(t), "a", "by hand", "x")
}

func TestRollingBackTwiceBringsNoKeyBack(t *testing.T) {
	keys := map[string]bool{}
	thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) error {
		if err := asks("q")(ctx, s); err != nil {
			return err
		}
		return errOf(fermata.Do(ctx, "charge", func(_ context.Context, key string) (bool, error) { keys[key] = true; return true, nil }))
	}))
	ok(thread.Run(t.Context(), nil))(t)
	edited := ok(thread.Edit(t.Context(), func(s *job) { s.Level = 900 }))(t)
	ok(thread.Rollback(t.Context(), ok(thread.Resume(t.Context(), answer(t, edited, "yes")))(t).RunID))(t)
	ok(thread.Resume(t.Context(), answer(t, ok(thread.Rollback(t.Context(), edited.RunID))(t), "yes")))(t)
	equal(t, len(keys), 2)
}
