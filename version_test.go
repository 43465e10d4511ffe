package fermata_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func TestANodeRenamedUnderAPauseCarriesOn(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		for _, nested := range []bool{false, true} {
			var c counter
			id := map[bool]string{false: "flat", true: "nested"}[nested]
			deploy := func(name string, former ...string) *fermata.Thread[job] {
				b := fermata.NewBuilder[job]("gate")
				b.Node(name, func(ctx context.Context, s *job) error {
					ok(fermata.Do(ctx, "effect", c.effect("effect")))(t)
					return asks("q")(ctx, s)
				})
				for _, old := range former {
					b.Renamed(old, name)
				}
				chain(b, name)
				graph := compile(t, b)
				if nested {
					graph = around(t, "outer", nothing, graph)
				}
				return graph.Thread(open(), id)
			}
			yes := answer(t, ok(deploy("review").Run(t.Context(), nil))(t), "yes")
			records := stored(t, open(), id)
			renamed := deploy("check")
			_, err := renamed.Resume(t.Context(), yes)
			equal(t, wantAs[*fermata.UnknownNodeError](t, err).Node, "review")
			equal(t, stored(t, open(), id), records)
			equal(t, ok(renamed.State(t.Context()))(t).Status, fermata.StatusPaused)
			history(t, renamed, fermata.HistoryOptions{})

			res := ok(deploy("review").Resume(t.Context(), yes))(t)
			wantLog(t, res, "q=yes")
			ok(renamed.Rollback(t.Context(), res.RunID))(t)
			wantLog(t, ok(deploy("check", "review").Resume(t.Context(), yes))(t), "q=yes")
			c.want(t, map[string]int{"effect": 1})
		}
	})
}

func TestAMigrationCarriesStateAndPendingWrites(t *testing.T) {
	type v1 struct {
		Title string               `json:"title"`
		Notes fermata.List[string] `json:"notes"`
		Level string               `json:"level"`
	}
	s := memory.New()
	old := abreast(t, map[string]func(context.Context, *v1) error{
		"a": func(_ context.Context, s *v1) error { s.Title = "pending"; s.Notes.Append("a"); return nil },
		"b": func(ctx context.Context, _ *v1) error { return errOf(fermata.Ask[string](ctx, "b")) },
	}).Thread(s, "t")
	yes := answer(t, ok(old.Run(t.Context(), func(s *v1) { s.Level = "7"; s.Notes.Append("in") }))(t), "yes")

	b := fermata.NewBuilder[job]("abreast")
	for name, run := range map[string]nodeFunc{"a": logs("a again"), "b": asks("b")} {
		b.Node(name, run)
		b.Edge(fermata.Start, name)
	}
	wantIs(t, errOf(compile(t, b).Thread(s, "t").Resume(t.Context(), yes)), fermata.ErrIncompatible, fermata.ErrRefused)

	b.Migrate(1, func(state fermata.Values) error {
		state["name"], state["log"] = state["title"], state["notes"]
		return nil
	})
	b.Migrate(2, func(state fermata.Values) error {
		var level string
		err := json.Unmarshal(state["level"], &level)
		state["level"] = json.RawMessage(level)
		return err
	})
	thread := compile(t, b).Thread(s, "t")
	records := stored(t, s, "t")
	equal(t, jsonOf(t, ok(thread.State(t.Context()))(t).State), `{"name":"pending","level":7,"log":["in","a"],"total":0}`)
	equal(t, stored(t, s, "t"), records)
	ok(thread.Resume(t.Context(), yes))(t)
	equal(t, jsonOf(t, ok(fermata.Inspect(s, "t").State(t.Context()))(t).State), `{"level":7,"log":["in","a","b=yes"],"name":"pending","total":0}`)
	wantIs(t, errOf(old.Run(t.Context(), nil)), fermata.ErrIncompatible)
}

func TestAThreadBelongsToItsGraph(t *testing.T) {
	s := memory.New()
	ok(workflow(t, "one", nothing).Thread(s, "t").Run(t.Context(), nil))(t)
	wantIs(t, errOf(workflow(t, "other", nothing).Thread(s, "t").Run(t.Context(), nil)), fermata.ErrIncompatible)
}

// gated runs write in a shared subgraph that then pauses. Both graphs get the migrations.
func gated[S any](t *testing.T, write func(*S), migrations ...func(fermata.Values) error) *fermata.Graph[S] {
	t.Helper()
	inner, outer := fermata.NewBuilder[S]("inner"), fermata.NewBuilder[S]("outer")
	for i, migrate := range migrations {
		inner.Migrate(i+1, migrate)
		outer.Migrate(i+1, migrate)
	}
	inner.Node("before", func(_ context.Context, s *S) error { write(s); return nil })
	inner.Node("gate", func(ctx context.Context, s *S) error { write(s); return errOf(fermata.Ask[bool](ctx, "?")) })
	chain(inner, "before", "gate")
	outer.Subgraph("inner", compile(t, inner))
	chain(outer, "inner")
	return compile(t, outer)
}

func TestAMigrationKeepsWhatASubgraphHasYetToHandBack(t *testing.T) {
	type renamed struct {
		On    bool              `json:"on"`
		Items fermata.List[int] `json:"items"`
		Map   fermata.Map[int]  `json:"map"`
		Sum   fermata.Sum[int8] `json:"sum"`
	}
	s := memory.New()
	res := ok(gated(t, func(s *kinds) { s.Flag = false; s.List.Append(2); s.Map.Delete("k"); s.Sum.Reset(1) }).Thread(s, "t").
		Run(t.Context(), func(s *kinds) { s.Flag = true; s.List.Append(1); s.Map.Set("k", 1); s.Sum.Add(9) }))(t)
	final := ok(gated(t, func(s *renamed) { s.Items.Append(3) }, func(state fermata.Values) error {
		state["on"], state["items"] = state["flag"], state["list"]
		return nil
	}).Thread(s, "t").Resume(t.Context(), answer(t, res, true)))(t)
	equal(t, jsonOf(t, final.State), `{"on":false,"items":[1,2,3],"map":{},"sum":1}`)
}

func TestAListBecomesKeyedOnlyByAMigration(t *testing.T) {
	type listed struct {
		Keyed fermata.List[item] `json:"keyed"`
	}
	s := memory.New()
	res := ok(gated(t, func(*listed) {}).Thread(s, "t").Run(t.Context(), func(s *listed) { s.Keyed.Append(item{ID: "1"}) }))(t)
	replace := func(s *kinds) { s.Keyed.Put(item{"1", "replaced"}) }
	wantIs(t, errOf(gated(t, replace).Thread(s, "t").Resume(t.Context(), answer(t, res, true))), fermata.ErrIncompatible, fermata.ErrRefused)
	final := ok(gated(t, replace, nil).Thread(s, "t").Resume(t.Context(), answer(t, res, true)))(t)
	equal(t, final.State.Keyed.Slice(), []item{{"1", "replaced"}})
}

func nesting[S, Inner any](t *testing.T, s store.Store, inner func(context.Context, *Inner) error) *fermata.Thread[S] {
	b := fermata.NewBuilder[S]("outer")
	b.Subgraph("sub", workflow(t, "inner", inner))
	chain(b, "sub")
	return compile(t, b).Thread(s, "t")
}

func TestAFieldAddedUnderAPausedSubgraphIsHandedBack(t *testing.T) {
	type signed struct {
		job
		Approver string `json:"approver"`
	}
	s := memory.New()
	type narrow struct {
		Log fermata.List[string] `json:"log"`
	}
	paused := ok(nesting[job](t, s, func(ctx context.Context, _ *narrow) error { return errOf(fermata.Ask[string](ctx, "who")) }).
		Run(t.Context(), func(s *job) { s.Log.Append("in"); s.Level = 100 }))(t)
	res := ok(nesting[signed](t, s, func(ctx context.Context, s *signed) (err error) {
		s.Level -= 10
		s.Log.Append("out")
		s.Approver, err = fermata.Ask[string](ctx, "who")
		return err
	}).Resume(t.Context(), answer(t, paused, "ops")))(t)
	equal(t, []string{res.State.Approver, res.State.Log.String()}, []string{"ops", "[in out]"})
	equal(t, res.State.Level, 90)
}

func TestAnImportedTaskNamedStartIsAnUnknownNode(t *testing.T) {
	const file = `{"fermata":1,"thread":"t","records":1}
{"seq":1,"record":{"v":1,"t":"snapshot","snapshot":{"root":{"graph":"g","checkpoint":{"id":1},"tasks":[{"name":"__start__"}]}}}}`
	s := memory.New()
	ok(fermata.Import(t.Context(), s, strings.NewReader(file)))(t)
	_, err := workflow(t, "g", nothing).Thread(s, "t").Continue(t.Context())
	equal(t, wantAs[*fermata.UnknownNodeError](t, err).Node, fermata.Start)
}
