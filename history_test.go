package fermata_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func shipping(t *testing.T) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job]("shipping")
	b.Node("ask", func(ctx context.Context, s *job) (err error) {
		s.Name, err = fermata.Ask[string](ctx, "ship?")
		return err
	})
	b.Node("yes", logs("shipped"))
	b.Node("no", logs("held"))
	chain(b, "ask")
	b.Route("ask", func(s *job) string { return s.Name }, "yes", "no")
	return compile(t, b)
}

func idOf(c fermata.Checkpoint) fermata.CheckpointID { return c.ID }

func TestGoingBackToBeforeAQuestionAsksAgain(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := shipping(t).Thread(open(), "t")
		first := ok(thread.Run(t.Context(), nil))(t)
		ok(thread.Resume(t.Context(), answer(t, first, "yes")))(t)
		original, start := history(t, thread, fermata.HistoryOptions{}), before(t, thread, "ask")

		replayed := ok(thread.Replay(t.Context(), start))(t)
		wantIs(t, errOf(thread.Resume(t.Context(), answer(t, first, "yes"))), fermata.ErrNotOpen)
		wantLog(t, ok(thread.Resume(t.Context(), answer(t, replayed, "no")))(t), "held")
		forked := ok(thread.Fork(t.Context(), start, note("fork")))(t)
		wantLog(t, ok(thread.Resume(t.Context(), answer(t, forked, "no")))(t), "fork", "held")

		for _, want := range original {
			got := ok(thread.StateAt(t.Context(), want.ID))(t).Checkpoint
			equal(t, got, want)
			equal(t, got.Values(), want.Values())
		}
		source := func(c fermata.Checkpoint) string { return string(c.Source) }
		equal(t, each(history(t, thread, fermata.HistoryOptions{}), source), strings.Fields("step step fork input"))
		tree := history(t, thread, fermata.HistoryOptions{AllBranches: true})
		equal(t, each(tree, source), strings.Fields("step step fork step step replay step step input"))
		equal(t, []fermata.CheckpointID{tree[2].Parent, tree[5].Parent}, []fermata.CheckpointID{start, start})
		equal(t, len(slices.Compact(each(tree, func(c fermata.Checkpoint) int64 { return c.Branch }))), 3)

		equal(t, each(fermata.Diff(original[0], tree[0]), func(c fermata.Change) string { return fmt.Sprintf("%s %s %s", c.Path, c.Before, c.After) }),
			[]string{`[log 0] "shipped" "fork"`, `[log 1]  "held"`, `[name] "yes" "no"`})
		for _, id := range []fermata.CheckpointID{0, -1, 1, 9999} {
			wantIs(t, errOf(thread.Replay(t.Context(), id)), fermata.ErrNotFound, fermata.ErrRefused)
		}
	})
}

// Every synctest bubble's clock starts at the same moment, and stands still.
func TestCheckpointsKeepTheirOrderWhenTheClockGoesBack(t *testing.T) {
	s := memory.New()
	graph := line(t, "g", map[string]nodeFunc{"a": logs("a"), "b": logs("b")}, "a b")
	for _, ahead := range []time.Duration{time.Hour, 0} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(ahead)
			ok(graph.Thread(s, "t").Run(t.Context(), nil))(t)
		})
	}
	var journal strings.Builder
	must(t, fermata.Export(t.Context(), s, "t", &journal))
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		ok(fermata.Import(t.Context(), open(), strings.NewReader(journal.String())))(t)
		thread := graph.Thread(open(), "t")
		all := history(t, thread, fermata.HistoryOptions{})
		equal(t, each(all, func(c fermata.Checkpoint) int { return c.Step }), []int{6, 5, 4, 3, 2, 1})
		equal(t, all[5].Time.Sub(all[0].Time), time.Hour)
		equal(t, paged(t, thread, fermata.HistoryOptions{Limit: 2}), all)
		equal(t, ok(thread.State(t.Context()))(t).Checkpoint, all[0])
		wantLog(t, ok(thread.Run(t.Context(), nil))(t), "a", "b", "a", "b", "a", "b")
	})
}

func paged(t *testing.T, thread *fermata.Thread[job], options fermata.HistoryOptions) (all []fermata.Checkpoint) {
	t.Helper()
	for page := history(t, thread, options); len(page) > 0; page = history(t, thread, options) {
		all, options.Before = append(all, page...), page[len(page)-1].ID
	}
	return all
}

func TestHistoryPagesAcrossSnapshotsAndBranches(t *testing.T) {
	s := memory.New()
	thread := loop(t, 100, func(_ context.Context, s *job) error {
		s.Name = strings.Repeat(fmt.Sprint(s.Level%10), 2000)
		return nil
	}).Thread(s, "t")
	ok(thread.Run(t.Context(), nil))(t)
	ok(thread.Replay(t.Context(), history(t, thread, fermata.HistoryOptions{})[50].ID))(t)
	if !strings.Contains(stored(t, s, "t"), `"snapshot"`) {
		t.Fatal("the thread is too small to have a snapshot")
	}
	for all, want := range map[bool]int{false: 102, true: 152} {
		whole := history(t, thread, fermata.HistoryOptions{AllBranches: all})
		equal(t, len(whole), want)
		equal(t, each(paged(t, thread, fermata.HistoryOptions{AllBranches: all, Limit: 17}), idOf), each(whole, idOf))
		for _, c := range whole {
			var state job
			must(t, c.Decode(&state))
			equal(t, state.Level, c.Step-1)
		}
	}
}

func TestForkInsideASubgraphOfAnotherType(t *testing.T) {
	type draft struct{ Text string }
	var c counter
	b := fermata.NewBuilder[draft]("writer")
	b.Node("write", func(_ context.Context, d *draft) error { c.hit("write"); d.Text = "first"; return nil })
	b.Node("polish", func(_ context.Context, d *draft) error { d.Text += "!"; return nil })
	chain(b, "write", "polish")
	inner := compile(t, b)
	thread := inMemory(workflow(t, "outer", func(ctx context.Context, s *job) error {
		ok(fermata.Do(ctx, "effect", c.effect("effect")))(t)
		final, err := fermata.Call(ctx, inner, nil)
		s.Name = final.Text
		return err
	}))
	ok(thread.Run(t.Context(), nil))(t)
	at := before(t, thread, "polish")
	equal(t, ok(thread.StateAt(t.Context(), at))(t).Checkpoint.Path.String(), "outer")
	wantText(t, errOf(thread.Fork(t.Context(), at, note("wrong type"))), "ForkInside")

	equal(t, ok(thread.ForkInside(t.Context(), at, inner.NewEdit(func(d *draft) { d.Text = "second" })))(t).State.Name, "second!")
	c.want(t, map[string]int{"write": 1, "effect": 2})
}

func TestRollbackHidesARun(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := shipping(t).Thread(open(), "t")
		paused := ok(thread.Run(t.Context(), nil))(t)
		shipped := ok(thread.Resume(t.Context(), answer(t, paused, "yes")))(t)
		wantIs(t, errOf(thread.Rollback(t.Context(), paused.RunID)), fermata.ErrNotFound)
		equal(t, only(t, ok(thread.Rollback(t.Context(), shipped.RunID))(t)).ID, only(t, paused).ID)
		equal(t, len(history(t, thread, fermata.HistoryOptions{AllBranches: true})), 1)

		thread = shipping(t).Thread(open(), "t")
		held := ok(thread.Resume(t.Context(), answer(t, paused, "no")))(t)
		wantLog(t, held, "held")
		ok(thread.Rollback(t.Context(), held.RunID))(t)
		ok(thread.Rollback(t.Context(), paused.RunID))(t)
		equal(t, history(t, thread, fermata.HistoryOptions{AllBranches: true}), nil)
		only(t, ok(thread.Run(t.Context(), nil))(t))
	})
}
