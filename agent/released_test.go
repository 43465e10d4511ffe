package agent_test

import (
	"bytes"
	"context"
	"os"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func reviewReplies(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
	reply, err := next.Reply(ctx, req)
	if err == nil {
		_, err = fermata.Ask[bool](ctx, "Send it?")
	}
	return reply, err
}

func reviewResults(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
	result, err := next(ctx, call)
	if err == nil {
		_, err = fermata.Ask[bool](ctx, "Show it?")
	}
	return result, err
}

// releasedGraphs are the graphs with which the first release made the threads in
// testdata/released. Each was run until it paused, and exported.
func releasedGraphs(l *ledger, count func(*llmtest.Model) llm.Model) map[string]graph {
	gated := []llm.Tool{l.tool("lookup", func(context.Context, int) (string, error) { return "found", nil }), agent.Gate(l.refund())}
	both := llm.Assistant("", llmtest.Call("lookup", order{9}), llmtest.Call("refund", order{1}))
	done := llm.Assistant("Done.")
	always := func(text string) llm.Model {
		return count(llmtest.Func(func(llm.Request) (llm.Message, error) { return llm.Assistant(text), nil }))
	}
	clerk := agent.Config{Name: "clerk", Model: count(llmtest.Script(both, done)), Tools: gated}
	shared := count(llmtest.Script(transfer("clerk"), both, done))
	peer := agent.Config{Name: "clerk", Model: shared, Tools: gated}
	return map[string]graph{
		"gate":       must(agent.New(clerk)),
		"tool-hook":  must(agent.New(agent.Config{Model: count(refunds(1)), Tools: []llm.Tool{l.refund()}, WrapTool: reviewResults})),
		"model-hook": must(agent.New(agent.Config{Model: always("Done."), Window: 100, Summarizer: always("GIST"), WrapModel: reviewReplies})),
		"supervisor": must(agent.Supervisor(agent.Config{Model: count(llmtest.Script(assigning("clerk"), done))}, member(clerk))),
		"router":     must(agent.Router(agent.Config{Model: shared}, member(peer))),
		"swarm":      must(agent.Swarm("shop", agent.Peer{Config: agent.Config{Name: "desk", Model: shared}}, agent.Peer{Config: peer})),
	}
}

func TestThreadsPausedByTheFirstReleaseResume(t *testing.T) {
	refunded := map[int]int{1: 1}
	for name, want := range map[string]struct {
		tools   map[int]int
		replies int
	}{
		"gate": {refunded, 1}, "tool-hook": {nil, 1}, "model-hook": {nil, 0},
		"supervisor": {refunded, 2}, "router": {refunded, 1}, "swarm": {refunded, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			var models []*llmtest.Model
			g := releasedGraphs(&l, func(m *llmtest.Model) llm.Model { models = append(models, m); return m })[name]
			thread := g.Thread(imported(t, name), name)
			paused := must(thread.State(t.Context()))
			answers := approveAll(paused)
			if len(answers) == 0 {
				answers[paused.Interrupts[0].ID] = true
			}
			res := must(thread.Resume(t.Context(), answers))
			replies := 0
			for _, m := range models {
				replies += len(m.Requests())
			}
			same(t, []any{res.Status, res.State.Messages.Last().Text, replies}, []any{fermata.StatusDone, "Done.", want.replies})
			same(t, l.entries, want.tools)
		})
	}
}

func TestCheckFindsNothingInThreadsOfTheFirstReleaseAndSaysWhatTheyLack(t *testing.T) {
	var l ledger
	lacking := map[string]bool{}
	for name, g := range releasedGraphs(&l, func(m *llmtest.Model) llm.Model { return m }) {
		for checked, err := range fermata.Check(t.Context(), imported(t, name), store.Filter{}, g) {
			if err != nil || len(checked.Findings) > 0 || l.entries != nil {
				t.Errorf("%s: %v (%v), after the calls %v", name, checked.Findings, err, l.entries)
			}
			lacking[name] = checked.LacksInputs
		}
	}
	same(t, []any{len(lacking), lacking["tool-hook"]}, []any{6, true})
}

func imported(t *testing.T, name string) *memory.Store {
	t.Helper()
	s := memory.New()
	must(fermata.Import(t.Context(), s, bytes.NewReader(must(os.ReadFile("testdata/released/"+name+".jsonl")))))
	return s
}
