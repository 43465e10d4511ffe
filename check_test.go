package fermata_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// step is one call of a node that a test puts together.
type step = func(context.Context) error

func does[T any](name string, input any, result T) step {
	return func(ctx context.Context) error {
		return errOf(fermata.DoWith(ctx, name, func(ctx context.Context, _ string) (T, error) {
			if effects, ok := ctx.Value(effectsKey{}).(*counter); ok {
				effects.hit(name)
			}
			return result, nil
		}, fermata.DoOptions{Input: input}))
	}
}

func questions[T any](question string, options fermata.AskOptions[T]) step {
	return func(ctx context.Context) error { return errOf(fermata.AskWith(ctx, question, options)) }
}

func confirms(question string) step { return questions(question, fermata.AskOptions[bool]{}) }

func steps(all ...step) nodeFunc {
	return func(ctx context.Context, _ *job) error {
		for _, next := range all {
			if err := next(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// counting returns a context in which c counts the effects of does.
func counting(t *testing.T, c *counter) context.Context {
	return context.WithValue(t.Context(), effectsKey{}, c)
}

type effectsKey struct{}

// checkOne returns what Check makes of a store's one thread, which must stay as it is.
func checkOne(t *testing.T, s store.Store, graph fermata.AnyGraph) fermata.Checked {
	t.Helper()
	var effects counter
	before := stored(t, s, "t")
	checked := collect(t, fermata.Check(counting(t, &effects), s, store.Filter{}, graph))
	equal(t, stored(t, s, "t"), before)
	effects.want(t, nil)
	return checked[0]
}

func causes(findings []fermata.Finding) (all []fermata.Cause) {
	for _, f := range findings {
		if len(all) == 0 || all[len(all)-1] != f.Cause {
			all = append(all, f.Cause)
		}
	}
	return all
}

func TestCheckFindsEachHarmfulChangeAndNothingInItsTwin(t *testing.T) {
	type receipt struct{ ID string }
	calls := func(graph, name string) step {
		return func(ctx context.Context) error {
			return errOf(fermata.CallWith(ctx, workflow(t, graph, nothing), nil, fermata.CallOptions{Name: name}))
		}
	}
	charge, receipts, ships, invoice := does("charge", 20, receipt{"r"}), confirms("Send a receipt?"), confirms("Ship?"), calls("invoice", "")
	bound := func(amount int) step {
		return questions(fmt.Sprint("Pay ", amount), fermata.AskOptions[bool]{Name: "pay", Bind: true})
	}
	changes := map[string]struct {
		steps []step
		cause fermata.Cause
	}{
		"nothing":                   {[]step{charge, invoice, bound(1), receipts, ships}, ""},
		"a renamed Do":              {[]step{does("bill", 20, receipt{}), invoice, bound(1), receipts, ships}, fermata.CauseUnreached},
		"a Do after the last":       {[]step{charge, invoice, bound(1), receipts, ships, does("bill", 20, 0)}, ""},
		"a renamed graph":           {[]step{charge, calls("bill", ""), bound(1), receipts, ships}, fermata.CauseUnreached},
		"one that keeps its call":   {[]step{charge, calls("invoice", "invoice"), bound(1), receipts, ships}, ""},
		"an inserted question":      {[]step{charge, invoice, bound(1), confirms("Waive it all?"), receipts, ships}, fermata.CauseQuestion},
		"reordered questions":       {[]step{charge, invoice, bound(1), ships, receipts}, fermata.CauseQuestion},
		"a question after the last": {[]step{charge, invoice, bound(1), receipts, ships, confirms("Waive it all?")}, ""},
		"a changed bound question":  {[]step{charge, invoice, bound(2), receipts, ships}, fermata.CauseQuestion},
		"a changed result type":     {[]step{does("charge", 20, 0), invoice, bound(1), receipts, ships}, fermata.CauseType},
		"a result with more fields": {[]step{does("charge", 20, struct{ ID, Note string }{}), invoice, bound(1), receipts, ships}, ""},
		"a changed answer type":     {[]step{charge, invoice, bound(1), receipts, questions("Ship?", fermata.AskOptions[int]{})}, fermata.CauseType},
		"a changed input":           {[]step{does("charge", 900, receipt{}), invoice, bound(1), receipts, ships}, fermata.CauseInput},
	}
	for where, place := range map[string]func(nodeFunc) *fermata.Graph[job]{
		"a node": func(node nodeFunc) *fermata.Graph[job] { return workflow(t, "g", node) },
		"a subgraph": func(node nodeFunc) *fermata.Graph[job] {
			return workflow(t, "g", func(ctx context.Context, _ *job) error { return fermata.CallShared(ctx, workflow(t, "inner", node)) })
		},
		"a worker": func(node nodeFunc) *fermata.Graph[job] {
			return fanOut(t, 1, func(ctx context.Context, s *job, _ int) error { return node(ctx, s) })
		},
	} {
		s := memory.New()
		thread := place(steps(changes["nothing"].steps...)).Thread(s, "t")
		res := ok(thread.Run(t.Context(), nil))(t)
		for range 2 {
			res = ok(thread.Resume(t.Context(), answer(t, res, true)))(t)
		}
		for name, change := range changes {
			t.Run(name+" in "+where, func(t *testing.T) {
				checked := checkOne(t, s, place(steps(change.steps...)))
				if change.cause == "" {
					equal(t, checked.Findings, nil)
				} else if len(checked.Findings) == 0 || checked.Findings[0].Cause != change.cause {
					t.Errorf("it found %v, want %s", checked.Findings, change.cause)
				}
				equal(t, checked.LacksInputs, false)
			})
		}
	}
}

func TestCheckFindsNodesAndFieldsThatAreGoneOrChanged(t *testing.T) {
	type retyped struct {
		Name int `json:"name"`
	}
	type trimmed struct{ Other string }
	s := memory.New()
	ok(line(t, "g", map[string]nodeFunc{"review": asks("q")}, "review").Thread(s, "t").Run(t.Context(), func(s *job) { s.Name = "ada" }))(t)

	renamed := fermata.NewBuilder[job]("g")
	renamed.Node("check", asks("q"))
	chain(renamed, "check")
	equal(t, causes(checkOne(t, s, compile(t, renamed)).Findings), []fermata.Cause{fermata.CauseNode})
	renamed.Renamed("review", "check")
	equal(t, checkOne(t, s, compile(t, renamed)).Findings, nil)
	equal(t, causes(checkOne(t, s, reviewing[retyped](t)).Findings), []fermata.Cause{fermata.CauseType})
	equal(t, causes(checkOne(t, s, reviewing[trimmed](t)).Findings), []fermata.Cause{fermata.CauseField})
	equal(t, causes(checkOne(t, s, workflow(t, "other", nothing)).Unchecked), []fermata.Cause{fermata.CauseUnchecked})
}

func reviewing[S any](t *testing.T) *fermata.Graph[S] {
	b := fermata.NewBuilder[S]("g")
	b.Node("review", func(ctx context.Context, _ *S) error { return errOf(fermata.Ask[string](ctx, "q")) })
	chain(b, "review")
	return compile(t, b)
}

func TestCheckEntersNoUnfinishedFunctionAndSaysWhatItCannotTell(t *testing.T) {
	var c counter
	build := func(input any) *fermata.Graph[job] {
		return workflow(t, "g", steps(does("charge", input, 1), func(ctx context.Context) error {
			return errOf(fermata.Do(ctx, "outer", func(ctx context.Context, _ string) (bool, error) {
				c.hit("outer")
				return fermata.Ask[bool](ctx, "q")
			}))
		}))
	}
	s := memory.New()
	ok(build(nil).Thread(s, "t").Run(t.Context(), nil))(t)
	checked := checkOne(t, s, build(20))
	equal(t, checked.Findings, nil)
	equal(t, each(checked.Unchecked, func(f fermata.Finding) string { return f.Call }), []string{`do "outer"`})
	equal(t, checked.LacksInputs, true)
	c.want(t, map[string]int{"outer": 1})
}

func TestTheTraceHasEachInputAndStoresALargePartOnce(t *testing.T) {
	prompt, s := strings.Repeat("Be kind. ", 100), memory.New()
	var all []step
	for i := range 5 {
		all = append(all, does("call", map[string]any{"prompt": prompt, "turn": i}, 0))
	}
	thread := workflow(t, "g", steps(all...)).Thread(s, "t")
	ok(thread.Run(t.Context(), nil))(t)
	equal(t, strings.Count(stored(t, s, "t"), prompt), 1)
	equal(t, string(ok(json.Marshal(collect(t, thread.Trace(t.Context()))[4].Input))(t)), fmt.Sprintf(`{"prompt":%q,"turn":4}`, prompt))
}

func TestPlaybackReportsTheFirstDifferenceAndRunsNoEffect(t *testing.T) {
	build := func(name string, first ...step) *fermata.Graph[job] {
		return line(t, "g", map[string]nodeFunc{"a": steps(first...), "b": receives, "c": func(_ context.Context, s *job) error {
			s.Name = name
			return nil
		}}, "a b c")
	}
	charge := does("charge", map[string]int{"cents": 20}, "r")
	h := timedOn(memory.New(), build("x", charge, confirms("Ship?")))
	for _, turn := range []string{"one", "two"} {
		res := ok(h.Run(t.Context(), note(turn)))(t)
		h.send(t, "paid "+turn)
		ok(h.Resume(t.Context(), answer(t, res, true), note("edit")))(t)
	}
	ok(h.Run(t.Context(), nil))(t)
	for want, graph := range map[string]*fermata.Graph[job]{
		"<nil>":                          build("x", charge, confirms("Ship?")),
		"at \"cents\"\n  - 20\n  + 900":  build("x", does("charge", map[string]int{"cents": 900}, "r"), confirms("Ship?")),
		`do "bill": the recorded thread`: build("x", does("bill", nil, "r"), confirms("Ship?")),
		"which is no longer made":        build("x", confirms("Ship?")),
		"- \"Ship?\"\n  + \"Waive?\"":    build("x", charge, confirms("Waive?")),
		"after step 3\n  at \"name\"":    build("y", charge, confirms("Ship?")),
	} {
		var effects counter
		played := ok(graph.Thread(h.store, "t").Playback(counting(t, &effects), fermata.PlaybackOptions{}))(t)
		if got := fmt.Sprint(played.Difference); !strings.Contains(got, want) {
			t.Errorf("the difference is %s, want %s", got, want)
		}
		effects.want(t, nil)
	}
}

func TestABranchReusesWhatIsUnchangedEvenAcrossAPause(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		build := func(prompt string) *fermata.Thread[job] {
			return line(t, "g", map[string]nodeFunc{
				"a": steps(does("search", "q", 1), does("draft", prompt, 2)), "b": steps(confirms("Refund?"), does("refund", 20, 3)),
			}, "a b").Thread(open(), "t")
		}
		ok(build("old").Resume(t.Context(), answer(t, ok(build("old").Run(t.Context(), nil))(t), true)))(t)
		from, reusing := before(t, build("old"), "a"), fermata.Options{Reuse: fermata.ReuseResults}
		names := func(calls []fermata.PlannedCall) []string {
			return each(calls, func(c fermata.PlannedCall) string { return string(c.Kind) + " " + c.Name })
		}

		var effects counter
		ctx := counting(t, &effects)
		preview := ok(build("new").With(reusing).Preview(ctx, from, nil))(t)
		equal(t, [][]string{names(preview.Reused), names(preview.Runs), names(preview.MayRun)}, [][]string{{"do search"}, {"do draft"}, {"ask ", "do refund"}})
		effects.want(t, nil)

		res := ok(build("new").With(reusing).Replay(ctx, from))(t)
		equal(t, ok(build("new").Resume(ctx, answer(t, res, true)))(t).Status, fermata.StatusDone)
		effects.want(t, map[string]int{"draft": 1})
		equal(t, ok(build("new").With(fermata.Options{Reuse: fermata.ReuseAnswers}).Replay(ctx, from))(t).Status, fermata.StatusDone)
		effects.want(t, map[string]int{"draft": 1})

		only(t, ok(build("new").Run(ctx, nil))(t))
		effects.want(t, map[string]int{"search": 1, "draft": 2})
	})
}
