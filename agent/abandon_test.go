package agent_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

const (
	didNotRun  = "This call was cancelled before it was approved, and did not run."
	mayHaveRun = "This call was cancelled before it finished. It may have had part of its effect."
)

var abandon = fermata.Options{Abandon: true}

func TestAbandonedCallSaysWhetherItMayHaveRun(t *testing.T) {
	var l ledger
	asking := l.tool("refund", func(ctx context.Context, _ int) (string, error) { return fermata.Ask[string](ctx, "How?") })
	failing := l.tool("refund", func(context.Context, int) (string, error) { return "", agent.Fatal(errors.New("down")) })
	never := agent.Policy[order]{When: func(context.Context, order) (bool, error) { return false, nil }}
	for name, test := range map[string]struct {
		tool      llm.Tool
		approvals int
		want      string
	}{
		"waiting at a gate":        {agent.Gate(asking), 0, didNotRun},
		"waiting at a second gate": {agent.Gate(agent.Gate(asking)), 1, didNotRun},
		"approved, and paused":     {agent.Gate(asking), 1, mayHaveRun},
		"approved, and failed":     {agent.Gate(failing), 1, mayHaveRun},
		"let through unasked":      {agent.GateWith(asking, never), 0, mayHaveRun},
		"with no gate":             {asking, 0, mayHaveRun},
	} {
		for _, setup := range []string{"plain", "hooked", "hooked and sequential"} {
			t.Run(name+"/"+setup, func(t *testing.T) {
				config := agent.Config{Model: refunds(1), Tools: []llm.Tool{test.tool}}
				if config.Tools[0].Sequential = setup == "hooked and sequential"; setup != "plain" {
					config.WrapTool = reviewResults
				}
				thread := newThread(config)
				res := must(thread.Run(t.Context(), agent.Say("Refund.")))
				for range test.approvals {
					res, _ = thread.Resume(t.Context(), approveAll(res))
				}
				same(t, said(must(thread.With(abandon).Run(t.Context(), agent.Say("Stop."))))[2:4], []string{"error: " + test.want, "user: Stop."})
			})
		}
	}
}

func TestCallThatTheFirstReleaseLeftAtAGateDidNotRun(t *testing.T) {
	g := releasedGraphs(new(ledger), func(m *llmtest.Model) llm.Model { return m })["gate"]
	res := must(g.Thread(imported(t, "gate"), "gate").With(abandon).Run(t.Context(), agent.Say("Stop.")))
	same(t, said(res)[2:4], []string{"tool: found", "error: " + didNotRun})
}

func TestAbandonKeepsTheWritesOfAToolThatAHookHeldUp(t *testing.T) {
	config := agent.Config{Model: llmtest.Script(calling("add", 1, 2), llm.Assistant("OK.")), Tools: []llm.Tool{adder(new(int))}, WrapTool: reviewResults}
	thread := must(agent.NewWith(config, agent.Options[cart]{})).Thread(memory.New(), "t")
	must(thread.Run(t.Context(), shop))
	final := must(thread.With(abandon).Run(t.Context(), shop)).State
	same(t, lines(final.Messages.Slice())[2:4], []string{"tool: [1]", "error: This call was cancelled before its turn came, and did not run."})
	same(t, final.Orders, []int{1})
}

func TestAbandonedMemberKeepsWhatItHadFinished(t *testing.T) {
	passing := func(call llm.Message) llm.Model {
		return llmtest.Func(func(req llm.Request) (llm.Message, error) {
			if newest(req).Role == llm.RoleUser {
				return call, nil
			}
			return llm.Assistant("Done."), nil
		})
	}
	embed := func(m agent.Member) graph {
		b := fermata.NewBuilder[agent.State]("outer")
		b.Subgraph("coder", m.Graph)
		b.Edge(fermata.Start, "coder")
		return must(b.Compile())
	}
	supervise := func(m agent.Member) graph {
		return must(agent.Supervisor(agent.Config{Model: passing(assigning("coder"))}, m))
	}
	for name, test := range map[string]struct {
		team func(agent.Member) graph
		// remembers says that the member itself is shown its earlier work.
		remembers bool
	}{
		"in a graph": {embed, true},
		"in a router": {func(m agent.Member) graph {
			return must(agent.Router(agent.Config{Model: passing(transfer("coder"))}, m))
		}, true},
		"in a supervisor":             {supervise, false},
		"remembered by a supervisor":  {func(m agent.Member) graph { m.Remember = true; return supervise(m) }, true},
		"in a supervisor, in a graph": {func(m agent.Member) graph { return embed(agent.Member{Graph: supervise(m)}) }, false},
		"in a parallel router": {func(m agent.Member) graph {
			return must(agent.ParallelRouter(agent.Config{Model: passing(assigning("coder"))}, m))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			edit := l.tool("edit", func(context.Context, int) (string, error) { return "EDITED", nil })
			model := llmtest.Func(func(req llm.Request) (llm.Message, error) {
				switch seen := strings.Join(lines(req.Messages), "\n"); {
				case !strings.Contains(seen, "EDITED"):
					return calling("edit", 1), nil
				case !strings.Contains(seen, didNotRun):
					return calling("refund", 2), nil
				}
				return llm.Assistant("Done."), nil
			})
			store := memory.New()
			thread := func() *fermata.Thread[agent.State] { // a new graph reads the thread from its records
				coder := member(agent.Config{Name: "coder", Model: model, Tools: []llm.Tool{edit, agent.Gate(l.refund())}})
				return test.team(coder).Thread(store, "t").With(abandon)
			}
			must(thread().Run(t.Context(), agent.Say("Fix it.")))
			must(thread().Run(t.Context(), agent.Say("Never mind the refund.")))
			res := must(thread().State(t.Context()))
			kept, _, _ := strings.Cut(strings.Join(said(res), "\n"), "Never mind")
			if strings.Count(kept, "EDITED") != 1 || strings.Count(kept, didNotRun) != 1 {
				t.Errorf("the conversation has:\n%s", kept)
			}
			if test.remembers {
				same(t, []any{l.entries, res.Status}, []any{map[int]int{1: 1}, fermata.StatusDone})
			}
		})
	}
}
