package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func assigning(members ...string) llm.Message {
	reply := llm.Assistant("")
	for _, name := range members {
		reply.ToolCalls = append(reply.ToolCalls, llmtest.Call(name, map[string]string{"task": "Do it."}))
	}
	return reply
}

func transfer(to ...string) llm.Message {
	reply := llm.Assistant("")
	for _, name := range to {
		reply.ToolCalls = append(reply.ToolCalls, llmtest.Call("transfer_to_"+name, nil))
	}
	return reply
}

func member(config agent.Config, members ...agent.Member) agent.Member {
	return agent.Member{Graph: must(agent.Supervisor(config, members...))}
}

func TestHierarchyPausesAndStreamsFromAnyDepth(t *testing.T) {
	var l ledger
	clerkModel := refunds(1)
	clerk := member(agent.Config{Name: "clerk", Model: clerkModel, Tools: []llm.Tool{agent.Gate(l.refund())}})
	lead := member(agent.Config{Name: "lead", Model: llmtest.Script(assigning("clerk", "clerk"), llm.Assistant("Both."))}, clerk)
	thread := member(agent.Config{Name: "boss", Model: llmtest.Script(assigning("lead"), llm.Assistant("All."))}, lead).
		Graph.Thread(memory.New(), "t")

	res := must(thread.Run(t.Context(), agent.Say("Go.")))
	same(t, len(res.Interrupts), 2)
	var heard []string
	for _, c := range chunksOf(thread.Stream().Resume(t.Context(), approveAll(res))) {
		heard = append(heard, c.Name+": "+c.Text)
	}
	same(t, heard, []string{"clerk: Done.", "clerk: Done.", "lead: Both.", "boss: All."})

	res = must(thread.State(t.Context()))
	same(t, said(res), []string{"user: Go.", "assistant: lead()", "tool: Both.", "assistant: All."})
	same(t, []int{l.entries[1], len(clerkModel.Requests()), res.State.Usage().Calls}, []int{2, 4, 8})
}

func TestMemberRemembers(t *testing.T) {
	counter := llmtest.Func(func(req llm.Request) (llm.Message, error) { return llm.Assistant(fmt.Sprint(len(req.Messages))), nil })
	for remember, want := range map[bool]string{false: "tool: 1", true: "tool: 3"} {
		m := member(agent.Config{Name: "counter", Model: counter})
		m.Remember = remember
		script := llmtest.Script(assigning("counter"), llm.Assistant("A."), assigning("counter"), llm.Assistant("B."))
		thread := newThread(agent.Config{Model: script, Tools: []llm.Tool{m.Tool()}})
		must(thread.Run(t.Context(), agent.Say("One.")))
		res := must(thread.Run(t.Context(), agent.Say("Two.")))
		same(t, said(res)[6], want)
		same(t, res.State.Usage().Calls, 3)
	}
}

func TestBudgetsIncludeSubAgents(t *testing.T) {
	// Each call is 10 tokens and costs 1, and the whole job takes 2 + 2*4 calls.
	priced := func(replies ...llm.Message) llm.Model {
		for i := range replies {
			replies[i].Usage.Output = 10
		}
		return llm.Priced(llmtest.Script(replies...), llm.Price{Output: 1e5})
	}
	for resource, budget := range map[string]agent.Budget{"calls": {Calls: 5}, "tokens": {Tokens: 50}, "cost": {Cost: 5}} {
		t.Run(resource, func(t *testing.T) {
			var l ledger
			store := memory.New()
			thread := func(budget agent.Budget) *fermata.Thread[agent.State] {
				clerk := member(agent.Config{Name: "clerk", Tools: []llm.Tool{l.refund()},
					Model: priced(calling("refund", 1), calling("refund", 2), calling("refund", 3), llm.Assistant("Done."))})
				boss := agent.Config{Budget: budget, Model: priced(assigning("clerk", "clerk"), llm.Assistant("All."), llm.Assistant("Hi."))}
				return member(boss, clerk).Graph.Thread(store, "t")
			}
			_, err := thread(budget).Run(t.Context(), agent.Say("Go."))
			if e, ok := errors.AsType[*agent.BudgetError](err); !ok || e.Resource != resource {
				t.Fatalf("got %v", err)
			}
			same(t, l.entries, map[int]int{1: 2, 2: 2})

			res := must(thread(agent.Budget{}).Continue(t.Context()))
			same(t, l.entries, map[int]int{1: 2, 2: 2, 3: 2})
			same(t, res.State.Usage(), llm.Usage{Calls: 10, Output: 100, Cost: 10, Priced: 10})
			same(t, must(thread(budget).Run(t.Context(), agent.Say("Next."))).State.Usage().Calls, 1)
		})
	}
}

func TestMembersGivenAsToolsSplitTheBudget(t *testing.T) {
	var l ledger
	clerk := member(agent.Config{Name: "clerk", Tools: []llm.Tool{l.refund()},
		Model: llmtest.Script(calling("refund", 1), calling("refund", 2), calling("refund", 3), llm.Assistant("Done."))})
	boss := must(agent.New(agent.Config{
		Budget: agent.Budget{Calls: 5}, Model: llmtest.Script(assigning("clerk", "clerk")), Tools: []llm.Tool{agent.Gate(clerk.Tool())},
	}))
	thread := boss.Thread(memory.New(), "t")
	_, err := thread.Resume(t.Context(), approveAll(must(thread.Run(t.Context(), agent.Say("Go.")))))
	if _, ok := errors.AsType[*agent.BudgetError](err); !ok {
		t.Errorf("got %v", err)
	}
	same(t, l.entries, map[int]int{1: 2, 2: 2})
	if topology := string(must(json.Marshal(boss.Topology()))); !strings.Contains(topology, `"clerk"`) {
		t.Errorf("the member is not in %s", topology)
	}
}

func TestCostBudgetNeedsAPrice(t *testing.T) {
	boss := func() llm.Model { return llmtest.Script(assigning("clerk"), llm.Assistant("All.")) }
	clerk := func() llm.Model { return llmtest.Script(llm.Assistant("Done.")) }
	paid, free := llm.Price{Output: 1}, llm.Price{}
	for name, test := range map[string]struct {
		boss, clerk llm.Model
		refused     bool
	}{
		"no price":           {boss(), clerk(), true},
		"an unpriced member": {llm.Priced(boss(), paid), clerk(), true},
		"free":               {llm.Priced(boss(), free), llm.Priced(clerk(), free), false},
		"a cost of its own":  {llm.Priced(boss(), paid), llmtest.Script(llm.Message{Text: "Done.", Usage: llm.Usage{Cost: 0.1}}), false},
	} {
		team := member(agent.Config{Model: test.boss, Budget: agent.Budget{Cost: 1}}, member(agent.Config{Name: "clerk", Model: test.clerk}))
		_, err := team.Graph.Invoke(t.Context(), agent.Say("Go."))
		if (err != nil) != test.refused || err != nil && !strings.Contains(err.Error(), "llm.Priced") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSwarmRemembersTheActiveAgent(t *testing.T) {
	var l ledger
	both := transfer("billing", "legal")
	both.ToolCalls = append(both.ToolCalls, llmtest.Call("refund", order{1}))
	model := llmtest.Script(both, llm.Assistant("Billing."), llm.Assistant("Still."), transfer("desk"), llm.Assistant("Desk."))
	thread := must(agent.Swarm("shop",
		agent.Peer{Config: agent.Config{Name: "desk", Model: model, Tools: []llm.Tool{agent.Gate(l.refund())}}},
		agent.Peer{Config: agent.Config{Name: "billing", Model: model}, Handoffs: []string{"desk"}},
		agent.Peer{Config: agent.Config{Name: "legal", Model: model}},
	)).Thread(memory.New(), "t")

	res := must(thread.Resume(t.Context(), approveAll(must(thread.Run(t.Context(), agent.Say("One."))))))
	same(t, said(res)[2:], []string{
		"tool: Transferred to billing.", "error: not run, as only the first transfer in a reply counts", "tool: refunded 1", "assistant: Billing.",
	})
	same(t, res.State.Active, "billing")
	must(thread.Run(t.Context(), agent.Say("Two.")))
	same(t, must(thread.Run(t.Context(), agent.Say("Three."))).State.Active, "desk")

	var asked []string
	for _, req := range model.Requests() {
		asked = append(asked, fmt.Sprint(req.Name, " ", len(req.Tools)))
	}
	same(t, asked, []string{"desk 3", "billing 1", "billing 1", "billing 1", "desk 3"})
}

func TestRouterChoosesForEachMessage(t *testing.T) {
	var l ledger
	model := llmtest.Script(
		transfer("billing"), calling("refund", 1), llm.Assistant("Refunded."),
		llm.Assistant("Which?"),
		transfer("nobody"), transfer("tech"), llm.Assistant("Fixed."),
	)
	router := func(budget agent.Budget) graph {
		return must(agent.Router(agent.Config{Model: model, Budget: budget},
			member(agent.Config{Name: "billing", Model: model, Tools: []llm.Tool{agent.Gate(l.refund())}}),
			member(agent.Config{Name: "tech", Model: model}),
		))
	}
	thread := router(agent.Budget{}).Thread(memory.New(), "t")
	must(thread.Resume(t.Context(), approveAll(must(thread.Run(t.Context(), agent.Say("Money."))))))
	must(thread.Run(t.Context(), agent.Say("Hm.")))
	var speakers []string
	for _, m := range must(thread.Run(t.Context(), agent.Say("Bug."))).State.Messages.All() {
		if m.Role == llm.RoleAssistant {
			speakers = append(speakers, m.Name)
		}
	}
	same(t, speakers, []string{"router", "billing", "billing", "router", "router", "router", "tech"})

	_, err := router(agent.Budget{Calls: 1}).Invoke(t.Context(), agent.Say("Money."))
	if _, ok := errors.AsType[*agent.BudgetError](err); !ok {
		t.Errorf("the member ignored the router's budget: %v", err)
	}
}

func TestTeamMistakes(t *testing.T) {
	config := agent.Config{Name: "a", Model: refunds()}
	failure := func(_ graph, err error) string { return fmt.Sprint(err) }
	for says, got := range map[string]string{
		"member 1 has no Graph": failure(agent.Supervisor(config, agent.Member{})),
		"two tools":             failure(agent.Supervisor(config, member(config), member(config))),
		"no members":            failure(agent.Router(config)),
		"no peers":              failure(agent.Swarm("s")),
		"needs a Name":          failure(agent.Swarm("s", agent.Peer{})),
		`"b", which is not`:     failure(agent.Swarm("s", agent.Peer{Config: config, Handoffs: []string{"b"}})),
	} {
		if !strings.Contains(got, says) {
			t.Errorf("got %s, want %q", got, says)
		}
	}
}

func TestAgentInsideAnotherGraph(t *testing.T) {
	type ticket struct {
		agent.State
		Answer string `json:"answer"`
	}
	b := fermata.NewBuilder[ticket]("ticket")
	b.Subgraph("agent", must(agent.New(agent.Config{Model: llmtest.Script(llm.Assistant("Hello."))})))
	b.Node("file", func(_ context.Context, s *ticket) error { s.Answer = s.Messages.Last().Text; return nil })
	b.Edge(fermata.Start, "agent")
	b.Edge("agent", "file")
	final := must(must(b.Compile()).Invoke(t.Context(), func(s *ticket) { s.Messages.Append(llm.User("Hi.")) }))
	same(t, []any{final.Answer, final.Messages.Len()}, []any{"Hello.", 2})
}
