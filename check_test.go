package fermata_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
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

// findsOnly checks that the first finding has the cause or, if that is empty, that all was checked and nothing found.
func findsOnly(t *testing.T, s store.Store, graph fermata.AnyGraph, cause fermata.Cause) {
	t.Helper()
	checked := checkOne(t, s, graph)
	if cause == "" {
		equal(t, slices.Concat(checked.Findings, checked.Unchecked), nil)
	} else if len(checked.Findings) == 0 || checked.Findings[0].Cause != cause {
		t.Errorf("it found %v, and left %v unchecked; want %s", checked.Findings, checked.Unchecked, cause)
	}
	equal(t, checked.LacksInputs, false)
}

var saysGo = fermata.Values{"messages": []byte(`[{"id":"1","role":"user","text":"Go."}]`)}

// placed is a graph, with the input that gets it going.
type placed struct {
	fermata.AnyGraph
	input fermata.Values
}

// pausedIn returns a store whose thread has had so many answers, besides any approvals on the way.
func pausedIn(t *testing.T, graph fermata.AnyGraph, answers int) store.Store {
	t.Helper()
	s := memory.New()
	thread := graph.JSON().Thread(s, "t")
	started, _ := graph.(placed)
	res := ok(thread.Run(t.Context(), func(v *fermata.Values) { maps.Copy(*v, started.input) }))(t)
	for answers > 0 {
		var answer any = agent.Approve()
		if len(agent.Approvals(res.Interrupts)) == 0 {
			answer, answers = true, answers-1
		}
		res = ok(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: answer}))(t)
	}
	equal(t, res.Status, fermata.StatusPaused)
	return s
}

// places returns each kind of place where a function can make calls.
func places(t *testing.T) map[string]func(nodeFunc) fermata.AnyGraph {
	tool := func(node nodeFunc) llm.Tool {
		return llm.NewTool("work", "", func(ctx context.Context, _ struct{}) (string, error) { return "", node(ctx, new(job)) })
	}
	using := func(name string, tool llm.Tool, hooks ...agent.Hook) *fermata.Graph[agent.State] {
		call := llmtest.Call(tool.Name, struct{}{})
		if tool.Graph != nil {
			call = llmtest.Call(tool.Name, map[string]string{"task": "Go."})
		}
		return ok(agent.New(agent.Config{Name: name, Tools: []llm.Tool{tool}, Hooks: hooks, Model: llmtest.Script(llm.Assistant("", call))}))(t)
	}
	return map[string]func(nodeFunc) fermata.AnyGraph{
		"a node": func(node nodeFunc) fermata.AnyGraph { return workflow(t, "top", node) },
		"a subgraph": func(node nodeFunc) fermata.AnyGraph {
			return workflow(t, "top", func(ctx context.Context, _ *job) error { return fermata.CallShared(ctx, workflow(t, "inner", node)) })
		},
		"a worker": func(node nodeFunc) fermata.AnyGraph {
			return fanOut(t, 1, func(ctx context.Context, s *job, _ int) error { return node(ctx, s) })
		},
		"an agent's tool": func(node nodeFunc) fermata.AnyGraph { return placed{using("top", tool(node)), saysGo} },
		"a sub-agent's tool": func(node nodeFunc) fermata.AnyGraph {
			return placed{using("top", agent.Member{Graph: using("inner", tool(node))}.Tool()), saysGo}
		},
		"a tool behind a hook": func(node nodeFunc) fermata.AnyGraph { return placed{using("top", tool(node), setsArgs("")), saysGo} },
		"an approved tool":     func(node nodeFunc) fermata.AnyGraph { return placed{using("top", agent.Gate(tool(node))), saysGo} },
	}
}

// setsArgs gives each tool call these arguments, unless they are empty.
func setsArgs(args string) agent.Hook {
	return agent.Hook{WrapTool: func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
		call.Args = cmp.Or(args, call.Args)
		return next(ctx, call)
	}}
}

// graphPlaces has a graph be the root, or be called from each of the places but behind a gate.
func graphPlaces(t *testing.T, input fermata.Values) map[string]func(fermata.AnyGraph) fermata.AnyGraph {
	all := map[string]func(fermata.AnyGraph) fermata.AnyGraph{
		"the root": func(graph fermata.AnyGraph) fermata.AnyGraph { return placed{graph, input} },
	}
	for where, place := range places(t) {
		all["a call from "+where] = func(graph fermata.AnyGraph) fermata.AnyGraph {
			return place(func(ctx context.Context, _ *job) error {
				return errOf(fermata.Call(ctx, graph.JSON(), func(v *fermata.Values) { maps.Copy(*v, input) }))
			})
		}
	}
	delete(all, "a call from an approved tool")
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
	for where, place := range places(t) {
		s := pausedIn(t, place(steps(changes["nothing"].steps...)), 2)
		for name, change := range changes {
			t.Run(name+" in "+where, func(t *testing.T) { findsOnly(t, s, place(steps(change.steps...)), change.cause) })
		}
	}
}

func TestCheckFindsNodesAndFieldsThatAreGoneOrChanged(t *testing.T) {
	type retyped struct {
		Name int `json:"name"`
	}
	type trimmed struct{ Other string }
	type widened struct {
		Name  *string `json:"name"`
		Extra int     `json:"extra"`
	}
	renamed := func(declare bool) *fermata.Graph[job] {
		b := fermata.NewBuilder[job]("g")
		b.Node("check", asks("q"))
		chain(b, "check")
		if declare {
			b.Renamed("review", "check")
		}
		return compile(t, b)
	}
	changes := map[string]struct {
		graph fermata.AnyGraph
		cause fermata.Cause
	}{
		"a renamed node":          {renamed(false), fermata.CauseNode},
		"one that is declared":    {renamed(true), ""},
		"a changed field type":    {reviewing[retyped](t), fermata.CauseType},
		"a field that is gone":    {reviewing[trimmed](t), fermata.CauseField},
		"fields that still agree": {reviewing[widened](t), ""},
	}
	for where, place := range graphPlaces(t, fermata.Values{"name": []byte(`"ada"`)}) {
		s := pausedIn(t, place(reviewing[job](t)), 0)
		for name, change := range changes {
			t.Run(name+" in "+where, func(t *testing.T) { findsOnly(t, s, place(change.graph), change.cause) })
		}
		equal(t, causes(checkOne(t, s, workflow(t, "other", nothing)).Unchecked), []fermata.Cause{fermata.CauseUnchecked})
	}
}

func TestCheckFindsAWorkerThatIsRenamedOrTakesOtherItems(t *testing.T) {
	s := pausedIn(t, working(t, "work", "", 1), 0)
	findsOnly(t, s, working(t, "toil", "", 1), fermata.CauseNode)
	findsOnly(t, s, working(t, "toil", "work", 1), "")
	findsOnly(t, s, working(t, "work", "", "one"), fermata.CauseType)
	findsOnly(t, s, working(t, "work", "", 1.5), "")
}

func working[T any](t *testing.T, name, was string, item T) fermata.AnyGraph {
	b := fermata.NewBuilder[job]("fan")
	fermata.NewWorker(b, name, func(ctx context.Context, _ *job, _ T) error { return confirms("Ship?")(ctx) }).
		FanOut(fermata.Start, func(*job) []T { return []T{item} })
	if was != "" {
		b.Renamed(was, name)
	}
	return compile(t, b)
}

// refunding is a tool that only a check could run, and must not.
func refunding[In any]() llm.Tool {
	return llm.NewTool("refund", "", func(ctx context.Context, _ In) (string, error) {
		ctx.Value(effectsKey{}).(*counter).hit("refund")
		return "", nil
	})
}

func TestCheckFindsAToolCallThatWouldNoLongerBeTheOneApproved(t *testing.T) {
	type cents struct {
		Cents int `json:"cents"`
	}
	type euros struct {
		Euros int `json:"euros"`
	}
	type text struct {
		Cents string `json:"cents"`
	}
	type noted struct {
		Cents int    `json:"cents"`
		Note  string `json:"note,omitempty"`
	}
	desk := func(tool llm.Tool, hooks ...agent.Hook) fermata.AnyGraph {
		model := llmtest.Script(llm.Assistant("", llmtest.Call("refund", cents{20})))
		return ok(agent.New(agent.Config{Name: "desk", Model: model, Tools: []llm.Tool{tool}, Hooks: hooks}))(t)
	}
	refund := agent.Gate(refunding[cents]())
	renamed := refund
	renamed.Name = "repay"
	changes := map[string]struct {
		tool  llm.Tool
		cause fermata.Cause
	}{
		"nothing":                {refund, ""},
		"a renamed argument":     {agent.Gate(refunding[euros]()), fermata.CauseUnreached},
		"a retyped argument":     {agent.Gate(refunding[text]()), fermata.CauseUnreached},
		"a new optional one":     {agent.Gate(refunding[noted]()), ""},
		"a renamed tool":         {renamed, fermata.CauseUnreached},
		"a gate that is removed": {refunding[cents](), fermata.CauseUnreached},
	}
	for where, place := range graphPlaces(t, saysGo) {
		plain, hooked := pausedIn(t, place(desk(refund)), 0), pausedIn(t, place(desk(refund, setsArgs(""))), 0)
		for name, change := range changes {
			t.Run(name+" in "+where, func(t *testing.T) {
				findsOnly(t, plain, place(desk(change.tool)), change.cause)
				findsOnly(t, hooked, place(desk(change.tool, setsArgs(""))), change.cause)
			})
		}
		t.Run("an argument's value in "+where, func(t *testing.T) {
			findsOnly(t, hooked, place(desk(refund, setsArgs(`{"cents":900}`))), fermata.CauseInput)
			findsOnly(t, hooked, place(desk(refund, setsArgs(`{"cents":20}`))), "")
		})
	}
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

func TestPlaybackMakesAnEditWhereItCameInItsStep(t *testing.T) {
	build := func(fee int) *fermata.Graph[job] {
		return abreast(t, map[string]nodeFunc{
			"ended": func(_ context.Context, s *job) error {
				s.Total.Add(s.Level)
				return nil
			},
			"paused": func(ctx context.Context, s *job) error {
				s.Log.Append(fmt.Sprint("paused ", s.Level))
				return steps(does("hold", s.Level, 0), confirms(fmt.Sprint("Ship ", s.Level)), confirms("Sure?"), does("ship", s.Level+fee, 0))(ctx, s)
			},
			"inside": func(ctx context.Context, _ *job) error {
				return fermata.CallShared(ctx, workflow(t, "inner", func(ctx context.Context, s *job) error {
					s.Name = fmt.Sprint("inner ", s.Level)
					return confirms("Inner?")(ctx)
				}))
			},
			"failed": func(_ context.Context, s *job) error {
				if s.Log.Append(fmt.Sprint("failed ", s.Level)); s.Level == 1 {
					return errBoom
				}
				return nil
			},
		})
	}
	level := func(n int) func(*job) { return func(s *job) { s.Level = n } }
	s := memory.New()
	thread := build(0).Thread(s, "t")
	res, _ := thread.Run(t.Context(), level(1))
	for n := 2; len(res.Interrupts) > 0; n++ {
		answers := fermata.Answers{}
		for _, question := range res.Interrupts {
			answers[question.ID] = true
		}
		res = ok(thread.Resume(t.Context(), answers, level(n)))(t)
	}
	equal(t, res.State.Log.Slice(), []string{"failed 2", "paused 3"})
	played := ok(thread.Playback(t.Context(), fermata.PlaybackOptions{}))(t)
	equal(t, fmt.Sprint(played.Difference), "<nil>")
	equal(t, ok(json.Marshal(played.State))(t), ok(json.Marshal(res.State))(t))
	changed := ok(build(5).Thread(s, "t").Playback(t.Context(), fermata.PlaybackOptions{}))(t)
	if got := fmt.Sprint(changed.Difference); !strings.Contains(got, "- 3\n  + 8") {
		t.Errorf("with a fee the difference is %s", got)
	}
}

func TestASignalThatABranchReusesStillExcludesItsSender(t *testing.T) {
	thread := inMemory(line(t, "g", map[string]nodeFunc{
		"a": receives, "b": steps(questions("Pay?", fermata.AskOptions[bool]{ExcludeRequester: true})),
	}, "a b")).With(fermata.Options{By: "ada"})
	ok(thread.Run(t.Context(), nil))(t)
	must(t, paid.Send(t.Context(), thread.With(fermata.Options{By: "bo"}), "9000", fermata.SendOptions{}))
	ok(thread.Wake(t.Context()))(t)
	res := ok(thread.With(fermata.Options{Reuse: fermata.ReuseResults}).Replay(t.Context(), before(t, thread, "a")))(t)
	equal(t, res.Interrupts[0].Excluded, []string{"ada", "bo"})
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
