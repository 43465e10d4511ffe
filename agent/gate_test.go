package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func gated(l *ledger, policy agent.Policy[order], orders ...int) *fermata.Thread[agent.State] {
	return newThread(agent.Config{Model: refunds(orders...), Tools: []llm.Tool{agent.GateWith(l.refund(), policy)}})
}

func TestApproveEditReject(t *testing.T) {
	var l ledger
	thread := gated(&l, agent.Policy[order]{When: func(_ context.Context, o order) (bool, error) { return o.Order > 10, nil }}, 1, 11, 12, 13)
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	same(t, l.entries, map[int]int{1: 1})
	same(t, string(res.Interrupts[0].Question), `{"action_requests":[{"name":"refund","args":{"order":11}}],`+
		`"review_configs":[{"action_name":"refund","allowed_decisions":["approve","edit","reject"]}]}`)

	asked := agent.Approvals(res.Interrupts)
	res = must(thread.Resume(t.Context(), fermata.Answers{
		asked[0].ID: agent.Approve(), asked[1].ID: agent.Edit(order{99}), asked[2].ID: agent.Reject("Too late."),
	}))
	same(t, said(res)[3:6], []string{
		"tool: refunded 11",
		"tool: A person changed the arguments to {\"order\":99}.\nrefunded 99",
		"error: This call was rejected, and did not run. Too late.",
	})
	same(t, l.entries, map[int]int{1: 1, 11: 1, 99: 1})
	same(t, agent.Rejected(res.State.Messages.At(5)), true)
}

func TestBadDecisionsAreRefused(t *testing.T) {
	var l ledger
	tool := l.refund()
	tool.Schema.Defs = map[string]*jsonschema.Schema{"n": tool.Schema.Properties["order"]}
	tool.Schema.Properties["order"] = &jsonschema.Schema{Ref: "#/$defs/n"}
	thread := newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{agent.Gate(tool)}})
	id := must(thread.Run(t.Context(), agent.Say("Refund."))).Interrupts[0].ID
	for _, bad := range []any{
		true, agent.Decision{}, agent.Edit(map[string]string{"order": "two"}), agent.Edit(nil),
		json.RawMessage(`{"decisions":[]}`),
		json.RawMessage(`{"decisions":[{"type":"edit"}]}`),
		json.RawMessage(`{"decisions":[{"type":"approve","Type":"edit"}]}`),
		json.RawMessage(`{"decisions":[{"type":"edit","edited_action":{"name":"other","args":{"order":2}}}]}`),
	} {
		if _, err := thread.Resume(t.Context(), fermata.Answers{id: bad}); !errors.Is(err, fermata.ErrInvalidAnswer) {
			t.Errorf("%s: got %v", must(json.Marshal(bad)), err)
		}
	}
	good := json.RawMessage(`{"decisions":[{"type":"edit","edited_action":{"name":"refund","args":{"order":2}}}]}`)
	must(thread.Resume(t.Context(), fermata.Answers{id: good}))
	same(t, l.entries, map[int]int{2: 1})
}

func TestNoEdit(t *testing.T) {
	var l ledger
	thread := gated(&l, agent.Policy[order]{NoEdit: true}, 1)
	id := must(thread.Run(t.Context(), agent.Say("Refund."))).Interrupts[0].ID
	if _, err := thread.Resume(t.Context(), fermata.Answers{id: agent.Edit(order{2})}); !errors.Is(err, fermata.ErrInvalidAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestApprovalIsBoundToItsQuestion(t *testing.T) {
	var l ledger
	amount := "10 EUR"
	thread := gated(&l, agent.Policy[order]{Describe: func(context.Context, order) (string, error) { return amount, nil }}, 1)
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))

	amount = "99 EUR"
	res = must(thread.Resume(t.Context(), approveAll(res)))
	same(t, agent.Approvals(res.Interrupts)[0].Description, "99 EUR")

	res = must(thread.Resume(t.Context(), approveAll(res), func(s *agent.State) {
		reply := s.Messages.Last()
		reply.ToolCalls = []llm.ToolCall{{ID: reply.ToolCalls[0].ID, Name: "refund", Args: `{"order":2}`}}
		s.Messages.Put(reply)
	}))
	same(t, string(agent.Approvals(res.Interrupts)[0].Args), `{"order":2}`)
	same(t, l.entries, nil)

	must(thread.Resume(t.Context(), approveAll(res)))
	same(t, l.entries, map[int]int{2: 1})
}

func TestRejectionOutlivesARelaxedPolicy(t *testing.T) {
	var l ledger
	strict := true
	thread := gated(&l, agent.Policy[order]{When: func(context.Context, order) (bool, error) { return strict, nil }}, 1)
	id := must(thread.Run(t.Context(), agent.Say("Refund."))).Interrupts[0].ID
	strict = false
	same(t, must(thread.Resume(t.Context(), fermata.Answers{id: agent.Reject("")})).Status, fermata.StatusDone)
	same(t, l.entries, nil)
}

func TestApprovalTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		thread := gated(&l, agent.Policy[order]{Timeout: time.Hour}, 1)
		must(thread.Run(t.Context(), agent.Say("Refund.")))
		time.Sleep(2 * time.Hour)
		same(t, said(must(thread.Continue(t.Context())))[2], "error: This call was rejected, and did not run. Nobody approved it in time.")
		same(t, l.entries, nil)
	})
}

func TestPolicyOfAnotherTypeLetsNothingThrough(t *testing.T) {
	type payment struct {
		Amount int `json:"amount"`
	}
	var l ledger
	tool := agent.GateWith(l.refund(), agent.Policy[payment]{When: func(_ context.Context, p payment) (bool, error) { return p.Amount > 50, nil }})
	_, err := newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{tool}}).Run(t.Context(), agent.Say("Refund."))
	if err == nil || !strings.Contains(err.Error(), `the field "amount", which tool "refund" does not take`) {
		t.Errorf("got %v", err)
	}
	same(t, len(l.entries), 0)

	type untagged struct{ Order int }
	tool = agent.GateWith(l.refund(), agent.Policy[untagged]{When: func(_ context.Context, o untagged) (bool, error) { return o.Order == 1, nil }})
	res := must(newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{tool}}).Run(t.Context(), agent.Say("Refund.")))
	same(t, res.Status, fermata.StatusPaused)
}

func TestRejectionOutranksAnOlderApproval(t *testing.T) {
	for _, then := range []string{"A", "C", "broken"} {
		t.Run(then, func(t *testing.T) {
			var l ledger
			world := "A"
			thread := gated(&l, agent.Policy[order]{Describe: func(context.Context, order) (string, error) {
				if world == "broken" {
					return "", agent.Fatal(errors.New(world))
				}
				return world, nil
			}}, 1)
			res := must(thread.Run(t.Context(), agent.Say("Refund.")))
			world = "B"
			res = must(thread.Resume(t.Context(), approveAll(res)))
			world = then
			res, err := thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: agent.Reject("No.")})
			if err != nil || res.Status != fermata.StatusDone {
				t.Fatalf("got %s, %v", res.Status, err)
			}
			same(t, said(res)[2], "error: This call was rejected, and did not run. No.")
			same(t, l.entries, nil)
		})
	}
}

func TestQuestionThatChangesBackIsAskedAgain(t *testing.T) {
	var l ledger
	world := "A"
	asks := l.tool("refund", func(ctx context.Context, _ int) (string, error) { return fermata.Ask[string](ctx, "To which card?") })
	tool := agent.GateWith(asks, agent.Policy[order]{Describe: func(context.Context, order) (string, error) { return world, nil }})
	thread := newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{tool}})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	for _, world = range []string{"B", "A"} {
		res = must(thread.Resume(t.Context(), approveAll(res)))
		same(t, agent.Approvals(res.Interrupts)[0].Description, world)
	}
	same(t, l.entries, nil)

	// The tool's own pause is no reason to ask again.
	res = must(thread.Resume(t.Context(), approveAll(res)))
	res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: "Visa"}))
	same(t, said(res)[2], "tool: Visa")
}

func TestRejectionOutlivesAPolicyThatFlipsTwice(t *testing.T) {
	var l ledger
	strict := false
	asks := l.tool("refund", func(ctx context.Context, _ int) (string, error) { return fermata.Ask[string](ctx, "To which card?") })
	tool := agent.GateWith(asks, agent.Policy[order]{When: func(context.Context, order) (bool, error) { return strict, nil }})
	thread := newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{tool}})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	strict = true
	res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: "Visa"}))
	strict = false
	res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: agent.Reject("")}))
	same(t, said(res)[2], "error: This call was rejected, and did not run.")
	same(t, l.entries, map[int]int{1: 1})
}

func TestKeysThatDifferInCaseNeedApproval(t *testing.T) {
	for args, want := range map[string]fermata.Status{
		`{"order":5000,"Order":1}`:                  fermata.StatusPaused,
		`{"order":1,"x":[{"k":1,"\u212a":2}]}`:      fermata.StatusPaused,
		`{"order":1,"x":[{"Order":1},{"order":1}]}`: fermata.StatusDone,
	} {
		var l ledger
		open := l.refund()
		open.Schema.AdditionalProperties = nil
		tool := agent.GateWith(open, agent.Policy[order]{When: func(_ context.Context, o order) (bool, error) { return o.Order > 10, nil }})
		model := llmtest.Script(llm.Assistant("", llm.ToolCall{Name: "refund", Args: args}), llm.Assistant("Done."))
		if got := must(newThread(agent.Config{Model: model, Tools: []llm.Tool{tool}}).Run(t.Context(), agent.Say("Go."))).Status; got != want {
			t.Errorf("%s: got %s", args, got)
		}
	}
}

func TestEditedArgumentsAreChecked(t *testing.T) {
	var l ledger
	thread := gated(&l, agent.Policy[order]{}, 1)
	id := must(thread.Run(t.Context(), agent.Say("Refund."))).Interrupts[0].ID
	res := must(thread.Resume(t.Context(), fermata.Answers{id: agent.Edit(json.RawMessage(`{"order":2,"order":3}`))}))
	same(t, res.State.Messages.At(2).IsError, true)
	same(t, l.entries, nil)
}

func TestRejectionOutlivesANewPolicy(t *testing.T) {
	var l ledger
	s := memory.New()
	deploy := func(tool llm.Tool) *fermata.Thread[agent.State] {
		return must(agent.New(agent.Config{Model: refunds(1), Tools: []llm.Tool{tool}})).Thread(s, "t")
	}
	res := must(deploy(agent.Gate(l.refund())).Run(t.Context(), agent.Say("Refund.")))
	relaxed := agent.GateWith(l.refund(), agent.Policy[order]{When: func(context.Context, order) (bool, error) { return false, nil }})
	res = must(deploy(relaxed).Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: agent.Reject("")}))
	same(t, agent.Rejected(res.State.Messages.At(2)), true)
	same(t, l.entries, nil)
}

func TestAGateAroundAGateAsksOnceEach(t *testing.T) {
	var l ledger
	second := agent.Policy[order]{Describe: func(context.Context, order) (string, error) { return "sign-off", nil }}
	thread := newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{agent.GateWith(agent.Gate(l.refund()), second)}})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	for _, description := range []string{"sign-off", ""} {
		same(t, agent.Approvals(res.Interrupts)[0].Description, description)
		res = must(thread.Resume(t.Context(), approveAll(res)))
	}
	same(t, []any{res.Status, l.entries}, []any{fermata.StatusDone, map[int]int{1: 1}})
}
