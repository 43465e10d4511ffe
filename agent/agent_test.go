package agent_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/wire/genai"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func TestParallelPausesAreAnsweredInAnyOrder(t *testing.T) {
	var l ledger
	model := refunds(11, 12, 13)
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{l.tool("refund", func(ctx context.Context, n int) (string, error) {
		how, err := fermata.Ask[string](ctx, "How?")
		return fmt.Sprint(n, " by ", how), err
	})}})
	asked := must(thread.Run(t.Context(), agent.Say("Refund."))).Interrupts
	if len(asked) != 3 || asked[0].ID == asked[1].ID || asked[1].ID == asked[2].ID || asked[0].ID == asked[2].ID {
		t.Fatalf("asked %+v", asked)
	}
	res := must(thread.Resume(t.Context(), fermata.Answers{asked[1].ID: "card"}))
	same(t, l.entries, map[int]int{11: 1, 12: 2, 13: 1})
	same(t, res.Interrupts, []fermata.Interrupt{asked[0], asked[2]})

	must(thread.Resume(t.Context(), fermata.Answers{asked[2].ID: "cash"}))
	res = must(thread.Resume(t.Context(), fermata.Answers{asked[0].ID: "cheque"}))
	same(t, said(res)[2:], []string{"tool: 11 by cheque", "tool: 12 by card", "tool: 13 by cash", "assistant: Done."})
	same(t, l.entries, map[int]int{11: 2, 12: 2, 13: 2})
	same(t, len(model.Requests()), 2)
}

func TestAnApprovedToolDoesNotRunAgainWhenTheModelFails(t *testing.T) {
	var l ledger
	down := errors.New("down")
	script, failing := refunds(1), true
	model := llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		if failing && len(req.Messages) > 1 {
			return llm.Message{}, down
		}
		return script.Reply(ctx, req)
	})
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{agent.Gate(l.refund())}})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	if _, err := thread.Resume(t.Context(), approveAll(res)); !errors.Is(err, down) {
		t.Fatalf("got %v", err)
	}
	failing = false
	same(t, must(thread.Continue(t.Context())).Status, fermata.StatusDone)
	same(t, l.entries, map[int]int{1: 1})
}

func TestAPauseCannotBeSwallowed(t *testing.T) {
	var l ledger
	careless := l.tool("refund", func(ctx context.Context, _ int) (string, error) {
		_, _ = fermata.Ask[bool](ctx, "Sure?")
		return "sent", nil
	})
	swallow := func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
		result, err := next(ctx, call)
		if err != nil {
			return call.Result("failed: " + err.Error()), nil
		}
		return result, nil
	}
	for name, config := range map[string]agent.Config{
		"by the tool":  {Tools: []llm.Tool{careless}},
		"by a wrapper": {Tools: []llm.Tool{agent.Gate(l.refund())}, WrapTool: swallow},
	} {
		t.Run(name, func(t *testing.T) {
			model := refunds(1)
			config.Model = model
			thread := newThread(config)
			var outcomes []fermata.Outcome
			for event, err := range thread.Stream().Run(t.Context(), agent.Say("Refund.")) {
				if end, ok := must(event, err).(fermata.TaskEndEvent); ok {
					outcomes = append(outcomes, end.Outcome)
				}
			}
			same(t, outcomes, []fermata.Outcome{fermata.OutcomeDone, fermata.OutcomePaused})
			res := must(thread.State(t.Context()))
			same(t, said(res), []string{"user: Refund.", "assistant: refund()"})
			same(t, []int{len(res.Interrupts), len(model.Requests())}, []int{1, 1})
		})
	}
}

func TestTheStepLimitStopsARunAndKeepsItsSteps(t *testing.T) {
	var l ledger
	thread := newThread(agent.Config{Model: refunds(1), Tools: []llm.Tool{l.refund()}})
	res, err := thread.With(fermata.Options{StepLimit: 2}).Run(t.Context(), agent.Say("Refund."))
	if !errors.Is(err, fermata.ErrStepLimit) {
		t.Fatalf("got %v", err)
	}
	same(t, said(res), []string{"user: Refund.", "assistant: refund()", "tool: refunded 1"})
	same(t, said(must(thread.Continue(t.Context())))[3:], []string{"assistant: Done."})
	same(t, l.entries, map[int]int{1: 1})
}

func TestEndlessModelIsStopped(t *testing.T) {
	var l ledger
	model := llmtest.Func(func(llm.Request) (llm.Message, error) { return calling("refund", 1), nil })
	_, err := newThread(agent.Config{Model: model, Tools: []llm.Tool{l.refund()}}).Run(t.Context(), agent.Say("Go."))
	if !errors.Is(err, fermata.ErrStepLimit) || len(model.Requests()) != agent.DefaultStepLimit/2 {
		t.Errorf("got %v after %d calls", err, len(model.Requests()))
	}
}

func TestCancellingDuringToolCallsLeavesAValidConversation(t *testing.T) {
	var l ledger
	exporting := make(chan struct{})
	both := llm.Assistant("", llmtest.Call("export", order{2}), llmtest.Call("lookup", order{1}))
	model := llmtest.Script(both, llm.Assistant("Fine."))
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{
		l.tool("lookup", func(context.Context, int) (string, error) { <-exporting; return "found", nil }),
		l.tool("export", func(ctx context.Context, _ int) (string, error) {
			close(exporting)
			<-ctx.Done()
			return "", ctx.Err()
		}),
	}})
	for event, err := range thread.Stream().Run(t.Context(), agent.Say("Both.")) {
		if end, ok := must(event, err).(fermata.TaskEndEvent); ok && end.Task.Node == "tools" {
			break // which cancels the run
		}
	}
	res := must(thread.With(fermata.Options{Abandon: true}).Run(t.Context(), agent.Say("Never mind.")))

	const notice = "error: This call was cancelled before it finished. It may have had part of its effect."
	same(t, lines(lastRequest(model).Messages)[2:], []string{notice, "tool: found", "user: Never mind."})
	same(t, said(res)[2:], []string{"tool: found", notice, "user: Never mind.", "assistant: Fine."})
	same(t, l.entries, map[int]int{1: 1, 2: 1})
}

func TestMalformedArgumentsGoBackToTheModel(t *testing.T) {
	var l ledger
	calls := []llm.ToolCall{
		{ID: "a", Name: "refund", Args: `{"order":1}`}, {ID: "b", Name: "refund", Args: `{"order":2`},
		{ID: "c", Name: "refund", Args: `[3]`}, {ID: "d", Name: "refnud", Args: `{"order":4}`},
	}
	model := llmtest.Script(llm.Assistant("", calls...), llm.Assistant("Sorry."), llm.Assistant("Again."))
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{l.refund()}})
	must(thread.Run(t.Context(), agent.Say("Refund.")))
	for i, says := range []string{"refunded 1", "not valid JSON", "object", `no tool "refnud"`} {
		if m := lastRequest(model).Messages[2+i]; m.CallID != calls[i].ID || m.IsError != (i > 0) || !strings.Contains(m.Text, says) {
			t.Errorf("result %d is %+v, want %q", i, m, says)
		}
	}
	res := must(thread.Run(t.Context(), agent.Say("And?")))
	same(t, res.State.Messages.At(1).ToolCalls, calls)
	same(t, res.State.Messages.Last().Text, "Again.")
	same(t, l.entries, map[int]int{1: 1})
}

func TestCallsOfAnUnfinishedReply(t *testing.T) {
	for stop, want := range map[llm.Stop]map[int]int{llm.StopLength: {1: 1}, llm.StopRefusal: nil} {
		var l ledger
		reply := calling("refund", 1, 2)
		reply.Stop = stop
		must(newThread(agent.Config{Model: llmtest.Script(reply, llm.Assistant("Oh.")), Tools: []llm.Tool{l.refund()}}).
			Run(t.Context(), agent.Say("Refund.")))
		same(t, l.entries, want)
	}
}

func TestCallsWithOneID(t *testing.T) {
	var l ledger
	reply := calling("refund", 1, 2)
	reply.ToolCalls[0].ID, reply.ToolCalls[1].ID = "call_0", "call_0"
	model := llmtest.Script(reply, reply, llm.Assistant("Done."))
	must(newThread(agent.Config{Model: model, Tools: []llm.Tool{l.refund()}}).Run(t.Context(), agent.Say("Refund.")))
	same(t, l.entries, map[int]int{1: 2, 2: 2})
}

func TestToolErrors(t *testing.T) {
	var l ledger
	var keys []string
	outage := errors.New("outage")
	thread := newThread(agent.Config{Model: refunds(1, 2, 3), Tools: []llm.Tool{l.tool("refund", func(ctx context.Context, n int) (string, error) {
		switch n {
		case 1:
			return "", errors.New("no such order")
		case 2:
			return "a\x00b \xff", nil
		}
		if keys = append(keys, agent.IdempotencyKey(ctx)); len(keys) == 1 {
			return "", agent.Fatal(outage)
		}
		return "ok", nil
	})}})
	if _, err := thread.Run(t.Context(), agent.Say("Refund.")); !errors.Is(err, outage) {
		t.Fatalf("got %v", err)
	}
	same(t, said(must(thread.Continue(t.Context())))[2:], []string{"error: no such order", "tool: a\x00b \uFFFD", "tool: ok", "assistant: Done."})
	same(t, l.entries, map[int]int{1: 1, 2: 1, 3: 2})
	if keys[0] == "" || keys[0] != keys[1] {
		t.Errorf("keys %q", keys)
	}
}

func TestWorkIsDurableBeforeWhatFollows(t *testing.T) {
	store, script := memory.New(), refunds(1)
	var g graph
	var stored [][]string
	peek := func(ctx context.Context) { stored = append(stored, said(must(g.Thread(store, "t").State(ctx)))) }
	var l ledger
	g = must(agent.New(agent.Config{
		Model: llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
			peek(ctx)
			return script.Reply(ctx, req)
		}),
		Tools: []llm.Tool{l.tool("refund", func(ctx context.Context, _ int) (string, error) { peek(ctx); return "ok", nil })},
	}))
	all := said(must(g.Thread(store, "t").With(fermata.Options{Durability: fermata.Exit}).Run(t.Context(), agent.Say("Go."))))
	same(t, stored, [][]string{all[:1], all[:2], all[:3]})
}

func TestBrokenReplyIsRetriedUnderANewID(t *testing.T) {
	broken := true
	model := llm.ModelFunc(func(_ context.Context, req llm.Request) (llm.Message, error) {
		req.Send(llm.Chunk{Text: "Hi"})
		if broken {
			broken = false
			return llm.Message{}, &llm.Error{Provider: "p", Message: "broke off"}
		}
		return llm.Assistant("Hi"), nil
	})
	thread := newThread(agent.Config{Model: model})
	chunks := chunksOf(thread.Stream().Run(t.Context(), agent.Say("Hi")))
	final := must(thread.State(t.Context())).State.Messages.Last().ID
	if len(chunks) != 3 || chunks[0].ID == final {
		t.Fatalf("got %+v", chunks)
	}
	same(t, chunks[1:], []llm.Chunk{{ID: chunks[0].ID, Discard: true}, {ID: final, Text: "Hi"}})
}

func chunksOf(events func(func(fermata.Event, error) bool)) (chunks []llm.Chunk) {
	for event, err := range events {
		if custom, ok := must(event, err).(fermata.CustomEvent); ok {
			chunks = append(chunks, custom.Value.(llm.Chunk))
		}
	}
	return chunks
}

func TestHooksThatAskDoNotRepeatWork(t *testing.T) {
	var l ledger
	model := refunds(1)
	review := func(ctx context.Context, m llm.Message, err error) (llm.Message, error) {
		if err != nil || m.Text == "" {
			return m, err
		}
		m.Text, err = fermata.Ask[string](ctx, m.Text)
		return m, err
	}
	thread := newThread(agent.Config{
		Model: model, Tools: []llm.Tool{l.refund()},
		WrapModel: func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
			req.System = "Hooked."
			reply, err := next.Reply(ctx, req)
			return review(ctx, reply, err)
		},
		WrapTool: func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
			result, err := next(ctx, call)
			return review(ctx, result, err)
		},
	})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	abandoned := must(thread.State(t.Context()))
	for len(res.Interrupts) > 0 {
		res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: "checked " + must(fermata.QuestionOf[string](res.Interrupts[0]))}))
	}
	same(t, said(res)[2:], []string{"tool: checked refunded 1", "assistant: checked Done."})
	same(t, l.entries, map[int]int{1: 1})
	same(t, []any{len(model.Requests()), lastRequest(model).System, res.State.Usage().Calls}, []any{2, "Hooked.", 2})

	// A result that a hook was still holding is not passed off as a cancellation.
	must(thread.Replay(t.Context(), abandoned.Checkpoint.ID))
	res = must(thread.With(fermata.Options{Abandon: true}).Run(t.Context(), agent.Say("Stop.")))
	same(t, said(res)[2:4], []string{"tool: refunded 1", "user: Stop."})
}

func TestEditWhileACallWaits(t *testing.T) {
	var l ledger
	model := refunds(1)
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{agent.Gate(l.refund())}})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	must(thread.Resume(t.Context(), approveAll(res), agent.Say("Quickly!")))
	same(t, lines(lastRequest(model).Messages)[1:], []string{"assistant: refund()", "tool: refunded 1", "user: Quickly!"})
}

func TestContentIsStoredOnceAndShownOnRequest(t *testing.T) {
	var l ledger
	store := memory.New()
	model := llm.Priced(llmtest.Script(calling("refund", 424242), llm.Assistant("THE-REPLY")), llm.Price{Input: 1e6})
	tool := l.tool("refund", func(context.Context, int) (string, error) { return "THE-RESULT", nil })
	thread := must(agent.New(agent.Config{Model: model, Tools: []llm.Tool{tool}})).Thread(store, "t")
	content := map[string]string{}
	must(thread.Run(genai.Capture(t.Context(), func(_ context.Context, key, value string) { content[key] = value }), agent.Say("Go.")))
	same(t, content[genai.OutputMessages], `[{"role":"assistant","parts":[{"type":"text","content":"THE-REPLY"}]}]`)
	same(t, content[genai.ToolResult], "THE-RESULT")

	var export bytes.Buffer
	if err := fermata.Export(t.Context(), store, "t", &export); err != nil {
		t.Fatal(err)
	}
	// The arguments are in the reply, and again as what the tool was given, which a hook may have changed.
	for text, want := range map[string]int{"424242}": 2, "THE-RESULT": 1, "THE-REPLY": 1} {
		if n := strings.Count(export.String(), text); n != want {
			t.Errorf("%s is stored %d times", text, n)
		}
	}
	var notes []string
	for action, err := range thread.Trace(t.Context()) {
		if n := must(action, err).Notes; n != nil {
			notes = append(notes, fmt.Sprintf("%s %s%s %s", n[genai.Operation], n[genai.ResponseModel], n[genai.ToolName], n[genai.Cost]))
		}
	}
	same(t, notes, []string{`"chat" "scripted" 9`, `"execute_tool" "refund" `, `"chat" "scripted" 26`})
}

func TestConfigMistakes(t *testing.T) {
	var l ledger
	_, err := agent.New(agent.Config{
		Summarizer: refunds(), Budget: agent.Budget{Cost: -1}, Retry: fermata.Retry{Delay: time.Second},
		Tools: []llm.Tool{l.refund(), l.refund(), agent.Gate(llm.Tool{Name: "bare"})},
	})
	for _, says := range []string{"no Model", "needs a Window", "negative", `two tools are named "refund"`, `"bare" has no Run`} {
		if !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
