package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// refunder calls its tool once.
func refunder(t *testing.T, tool llm.Tool, hooks ...agent.Hook) *fermata.Graph[agent.State] {
	t.Helper()
	model := llmtest.Script(llm.Assistant("", llmtest.Call("refund", amount{20})), llm.Assistant("Done."))
	graph, err := agent.New(agent.Config{Name: "desk", Model: model, Tools: []llm.Tool{tool}, Hooks: hooks})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

// pausedRefund runs a refunder, and approves so many times.
func pausedRefund(t *testing.T, graph *fermata.Graph[agent.State], approvals int) store.Store {
	t.Helper()
	s := memory.New()
	res, err := graph.Thread(s, "t").Run(t.Context(), agent.Say("Refund me."))
	for ; approvals > 0 && err == nil; approvals-- {
		res, err = graph.Thread(s, "t").Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: agent.Approve()})
	}
	if err != nil || res.Status != fermata.StatusPaused {
		t.Fatalf("the thread is %s (%v)", res.Status, err)
	}
	return s
}

func checkRefund(t *testing.T, s store.Store, graph *fermata.Graph[agent.State]) (checked fermata.Checked) {
	t.Helper()
	for c, err := range fermata.Check(t.Context(), s, store.Filter{}, graph) {
		if err != nil {
			t.Fatal(err)
		}
		checked = c
	}
	return checked
}

func TestCheckBeginsNoToolWhoseApprovalIsGone(t *testing.T) {
	var ran int
	refund := llm.NewTool("refund", "Refunds.", func(context.Context, amount) (string, error) { ran++; return "", nil })
	asks := agent.Hook{WrapTool: func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
		if _, err := fermata.Ask[bool](ctx, "Sure?"); err != nil {
			return llm.Message{}, err
		}
		return next(ctx, call)
	}}
	wrapped := func(tool llm.Tool) llm.Tool {
		run := tool.Run
		tool.Run = func(ctx context.Context, call llm.ToolCall) (llm.Message, error) { return run(ctx, call) }
		return tool
	}
	never := agent.Policy[amount]{When: func(context.Context, amount) (bool, error) { return false, nil }}
	gated, hidden := agent.Gate(refund), agent.Gate(wrapped(agent.Gate(refund)))
	for name, c := range map[string]struct {
		store               store.Store
		tool                llm.Tool
		findings, unchecked int
	}{
		"a gate that is gone":        {pausedRefund(t, refunder(t, gated), 0), refund, 1, 0},
		"an inner gate that is gone": {pausedRefund(t, refunder(t, agent.Gate(gated)), 1), gated, 1, 0},
		"a gate that asks no more":   {pausedRefund(t, refunder(t, gated), 0), agent.GateWith(refund, never), 0, 0},
		"a gate that is wrapped":     {pausedRefund(t, refunder(t, wrapped(gated)), 0), wrapped(gated), 0, 1},
		"a wrapped inner gate":       {pausedRefund(t, refunder(t, hidden), 1), hidden, 0, 1},
		"a hook that is gone":        {pausedRefund(t, refunder(t, refund, asks), 0), refund, 0, 1},
	} {
		ran = 0
		if checked := checkRefund(t, c.store, refunder(t, c.tool)); ran > 0 || len(checked.Findings) != c.findings || len(checked.Unchecked) != c.unchecked {
			t.Errorf("with %s the tool ran %d times, and the check says %+v", name, ran, checked)
		}
	}
}

func TestCheckLooksBehindAGateThatWasApproved(t *testing.T) {
	var paid int
	build := func(call string) *fermata.Graph[agent.State] {
		return refunder(t, agent.Gate(llm.NewTool("refund", "Refunds.", func(ctx context.Context, _ amount) (bool, error) {
			if _, err := fermata.Do(ctx, call, func(context.Context, string) (int, error) { paid++; return paid, nil }); err != nil {
				return false, err
			}
			return fermata.Ask[bool](ctx, "Send a receipt?")
		})))
	}
	for approvals := range 2 {
		if checked := checkRefund(t, pausedRefund(t, build("pay"), approvals), build("pay")); len(checked.Findings)+len(checked.Unchecked) > 0 {
			t.Errorf("after %d approvals the same graph gives %+v", approvals, checked)
		}
	}
	paid = 0
	checked := checkRefund(t, pausedRefund(t, build("pay"), 1), build("transfer"))
	var found bool
	for _, f := range checked.Findings {
		found = found || f.Cause == fermata.CauseUnreached && f.Call == `do "pay"`
	}
	if !found || paid != 1 {
		t.Errorf("it paid %d times, and a rename gives %+v", paid, checked)
	}
}

func TestAToolsPausedGraphOutlivesADeployThatRenamesItsNode(t *testing.T) {
	build := func(node string) *fermata.Graph[agent.State] {
		b := fermata.NewBuilder[amount]("review")
		b.Node(node, func(ctx context.Context, _ *amount) error {
			_, err := fermata.Ask[bool](ctx, "Sure?")
			return err
		})
		b.Edge(fermata.Start, node)
		review := must(b.Compile())
		return refunder(t, llm.NewTool("refund", "", func(ctx context.Context, _ amount) (amount, error) { return fermata.Call(ctx, review, nil) }))
	}
	s := pausedRefund(t, build("old"), 0)
	question := must(build("old").Thread(s, "t").State(t.Context())).Interrupts[0]
	_, err := build("new").Thread(s, "t").Resume(t.Context(), fermata.Answers{question.ID: true})
	if _, ok := errors.AsType[*fermata.UnknownNodeError](err); !ok {
		t.Fatalf("got %v", err)
	}
	same(t, must(build("old").Thread(s, "t").Continue(t.Context())).State.Messages.At(2).IsError, false)
}

func TestAnApprovalTimesOutByTheThreadsClock(t *testing.T) {
	refund := llm.NewTool("refund", "Refunds.", func(context.Context, amount) (string, error) { return "", nil })
	now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	graph := refunder(t, agent.GateWith(refund, agent.Policy[json.RawMessage]{Timeout: time.Hour}))
	res, err := graph.With(fermata.Options{Clock: fermatatest.NewClock(now)}).Thread(memory.New(), "t").Run(t.Context(), agent.Say("Refund me."))
	if err != nil || len(res.Interrupts) != 1 || !res.Interrupts[0].Deadline.Equal(now.Add(time.Hour)) {
		t.Errorf("the questions are %+v (%v)", res.Interrupts, err)
	}
}
