package agent_test

import (
	"context"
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

type cart struct {
	agent.State
	Orders []int             `json:"orders"`
	Log    fermata.List[int] `json:"log"`
	Total  int               `json:"total"`
}

func shop(s *cart) { s.Messages.Append(llm.User("Shop.")) }

// adder reads and writes a plain field, which two tasks of one step could not.
func adder(entries *int) llm.Tool {
	return agent.NewTool("add", "", func(_ context.Context, s *cart, o order) (string, error) {
		*entries++
		s.Orders = append(s.Orders, o.Order)
		s.Log.Append(o.Order)
		return fmt.Sprint(s.Orders), nil
	})
}

func TestToolsThatWriteTheStateRunInOrderAndOnce(t *testing.T) {
	for name, test := range map[string]struct {
		gate   func(llm.Tool) llm.Tool
		hooks  []agent.Hook
		pauses int
	}{
		"plain":                    {gate: func(t llm.Tool) llm.Tool { return t }},
		"gated":                    {gate: agent.Gate, pauses: 3},
		"a hook that pauses after": {gate: agent.Gate, hooks: []agent.Hook{{WrapTool: reviewResults}}, pauses: 6},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			store, entries, reply := memory.New(), 0, calling("add", 1, 2, 3)
			reply.ToolCalls = append(reply.ToolCalls, llmtest.Call("refund", order{9}))
			model := llmtest.Script(reply, llm.Assistant("Done."))
			thread := func() *fermata.Thread[cart] { // a new graph each time, as in a new process
				config := agent.Config{Model: model, Tools: []llm.Tool{test.gate(adder(&entries)), l.refund()}, Hooks: test.hooks}
				return must(agent.NewWith(config, agent.Options[cart]{})).Thread(store, "t")
			}
			res, pauses := must(thread().Run(t.Context(), shop)), 0
			for ; len(res.Interrupts) > 0; pauses++ {
				answers := fermata.Answers{}
				for _, i := range res.Interrupts {
					answers[i.ID] = true
				}
				for _, a := range agent.Approvals(res.Interrupts) {
					answers[a.ID] = agent.Approve()
				}
				res = must(thread().Resume(t.Context(), answers))
			}
			same(t, lines(lastRequest(model).Messages)[2:], []string{"tool: [1]", "tool: [1 2]", "tool: [1 2 3]", "tool: refunded 9"})
			same(t, [][]int{res.State.Orders, res.State.Log.Slice()}, [][]int{{1, 2, 3}, {1, 2, 3}})
			same(t, []int{entries, pauses, len(model.Requests()), res.State.Messages.Len()}, []int{3, test.pauses, 2, 7})
		})
	}
}

func TestSequentialCallsEndBeforeAHandoffCounts(t *testing.T) {
	var l ledger
	refund := l.refund()
	refund.Sequential = true
	reply := calling("refund", 1, 2)
	reply.ToolCalls = append(reply.ToolCalls, transfer("billing").ToolCalls...)
	model := llmtest.Script(reply, llm.Assistant("Done."))
	must(must(agent.Swarm("shop",
		agent.Peer{Config: agent.Config{Name: "desk", Model: model, Tools: []llm.Tool{refund}}},
		agent.Peer{Config: agent.Config{Name: "billing", Model: model}},
	)).Invoke(t.Context(), agent.Say("Go.")))
	same(t, lines(lastRequest(model).Messages)[2:], []string{"tool: refunded 1", "tool: refunded 2", "tool: Transferred to billing."})
	same(t, []any{len(model.Requests()), lastRequest(model).Name}, []any{2, "billing"})
}

func TestToolForAnotherStateFailsTheRun(t *testing.T) {
	config := agent.Config{Model: llmtest.Script(calling("add", 1)), Tools: []llm.Tool{adder(new(int))}}
	if _, err := newThread(config).Run(t.Context(), agent.Say("Go.")); !errors.Is(err, fermata.ErrMisuse) || !strings.Contains(err.Error(), "NewWith") {
		t.Errorf("got %v", err)
	}
}

func TestToolsAndInstructionsAreChosenForEachCall(t *testing.T) {
	var l ledger
	model := llmtest.Script(calling("refund", 1), calling("add", 1), calling("refund", 2), llm.Assistant("Done."))
	final := must(must(agent.NewWith(agent.Config{Model: model, System: "Sell.", Tools: []llm.Tool{adder(new(int)), l.refund()}}, agent.Options[cart]{
		System: func(_ context.Context, s *cart) (string, error) { return fmt.Sprint("Cart: ", s.Orders), nil },
		Offer:  func(s *cart, tool llm.Tool) bool { return tool.Name == "add" || len(s.Orders) > 0 },
	})).Invoke(t.Context(), shop))
	same(t, final.Messages.At(2).Text, `there is no tool "refund"; the tools are ["add"]`)
	same(t, l.entries, map[int]int{2: 1})
	same(t, []string{model.Requests()[0].System, lastRequest(model).System}, []string{"Sell.\n\nCart: []", "Sell.\n\nCart: [1]"})
}

type total struct {
	Euros int `json:"euros"`
}

func checkout(model llm.Model) *fermata.Thread[cart] {
	answer := agent.NewTool("checkout", "", func(_ context.Context, s *cart, t total) (string, error) {
		if t.Euros <= 0 {
			return "", errors.New("a total is above zero")
		}
		s.Total = t.Euros
		return fmt.Sprint("That is ", t.Euros, " euros."), nil
	})
	return must(agent.NewWith(agent.Config{Model: model}, agent.Options[cart]{Answer: answer})).Thread(memory.New(), "t")
}

func TestTurnEndsOnlyWithAnAnswerThatPassesItsChecks(t *testing.T) {
	answering := func(euros any) llm.Message {
		return llm.Assistant("", llmtest.Call("checkout", map[string]any{"euros": euros}))
	}
	model := llmtest.Script(llm.Assistant("About 12."), answering("12"), answering(-12), answering(12))
	final := must(checkout(model).Run(t.Context(), shop)).State
	same(t, []any{final.Total, lines(final.Messages.Slice())[8], final.Usage().Calls}, []any{12, "assistant: That is 12 euros.", 4})
	shown := lines(lastRequest(model).Messages)
	same(t, []string{shown[2], shown[6]}, []string{"user: Carry on. To give your final answer, call checkout.", "error: a total is above zero"})
}

func TestModelThatNeverAnswersFailsTheRun(t *testing.T) {
	reply := llm.Assistant("About 12.")
	model := llmtest.Func(func(llm.Request) (llm.Message, error) { return reply, nil })
	thread := checkout(model)
	_, err := thread.Run(t.Context(), shop)
	if _, ok := errors.AsType[*llm.OutputError](err); !ok || len(model.Requests()) != 3 {
		t.Fatalf("got %v after %d calls", err, len(model.Requests()))
	}
	reply = llm.Assistant("", llmtest.Call("checkout", total{12}))
	same(t, must(thread.Continue(t.Context())).State.Total, 12)
}

func TestToolsComeAndGo(t *testing.T) {
	var l ledger
	var listed []llm.Tool
	var failure error
	script := llmtest.Script(calling("refund", 1), calling("refund", 2), llm.Assistant("Done."))
	thread := newThread(agent.Config{
		MoreTools: func(context.Context) ([]llm.Tool, error) { return listed, failure },
		Model: llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
			listed = []llm.Tool{agent.Gate(l.refund())} // too late for the first reply
			return script.Reply(ctx, req)
		}),
	})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	failure = errors.New("the server is down")
	if _, err := thread.Resume(t.Context(), approveAll(res)); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	failure = nil
	same(t, must(thread.Continue(t.Context())).Status, fermata.StatusDone)
	same(t, l.entries, map[int]int{2: 1})

	for says, tool := range map[string]llm.Tool{"is sequential": adder(new(int)), "has no Run": {Name: "bare"}} {
		listed = []llm.Tool{tool}
		if _, err := thread.With(abandon).Run(t.Context(), agent.Say("Again.")); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
