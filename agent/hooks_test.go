package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

func TestFailedToolDoesNotRunAgainUnderAHook(t *testing.T) {
	var l ledger
	declined := l.tool("refund", func(context.Context, int) (string, error) { return "", errors.New("declined \xff") })
	var seen []string
	thread := newThread(agent.Config{
		Model: refunds(1), Tools: []llm.Tool{declined},
		WrapTool: func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (result llm.Message, err error) {
			for range 2 {
				result, err = next(ctx, call)
				seen = append(seen, fmt.Sprint(result.Text, result.IsError, err))
			}
			if _, err := fermata.Ask[bool](ctx, "Give up?"); err != nil {
				return result, err
			}
			return result, err
		},
	})
	paused := must(thread.Run(t.Context(), agent.Say("Refund.")))
	res := must(thread.Resume(t.Context(), fermata.Answers{paused.Interrupts[0].ID: true}))
	same(t, l.entries, map[int]int{1: 2})
	const text = "declined \uFFFD"
	same(t, seen, slices.Repeat([]string{fmt.Sprint(text, true, nil)}, 4))
	same(t, said(res)[2], "error: "+text)

	must(thread.Replay(t.Context(), paused.Checkpoint.ID))
	res = must(thread.With(fermata.Options{Abandon: true}).Run(t.Context(), agent.Say("Stop.")))
	same(t, said(res)[2], "error: "+text)
}

func TestFatalToolRunsAgainUnderAHook(t *testing.T) {
	var l ledger
	down := errors.New("down")
	failure := down
	thread := newThread(agent.Config{
		Model: refunds(1),
		Tools: []llm.Tool{l.tool("refund", func(context.Context, int) (string, error) { return "ok", agent.Fatal(failure) })},
		WrapTool: func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
			return next(ctx, call)
		},
	})
	if _, err := thread.Run(t.Context(), agent.Say("Refund.")); !errors.Is(err, down) {
		t.Fatalf("got %v", err)
	}
	failure = nil
	same(t, said(must(thread.Continue(t.Context())))[2], "tool: ok")
}

func TestCachedReplyIsANewMessage(t *testing.T) {
	var cached llm.Message
	thread := newThread(agent.Config{
		Model: llmtest.Script(llm.Assistant("Hello.")),
		WrapModel: func(ctx context.Context, req llm.Request, next llm.Model) (_ llm.Message, err error) {
			if cached.ID == "" {
				cached, err = next.Reply(ctx, req)
			}
			return cached, err
		},
	})
	must(thread.Run(t.Context(), agent.Say("Hi.")))
	same(t, said(must(thread.Run(t.Context(), agent.Say("Hi.")))), []string{"user: Hi.", "assistant: Hello.", "user: Hi.", "assistant: Hello."})
}

func TestHooksStack(t *testing.T) {
	var l ledger
	tag := func(name string) agent.Hook {
		return agent.Hook{
			WrapModel: func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
				req.System += name
				return next.Reply(ctx, req)
			},
			WrapTool: func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
				result, err := next(ctx, call)
				result.Text += " " + name
				return result, err
			},
		}
	}
	model := refunds(1)
	thread := newThread(agent.Config{
		Model: model, Tools: []llm.Tool{l.refund()}, WrapModel: tag("a").WrapModel, WrapTool: tag("a").WrapTool,
		Hooks: []agent.Hook{tag("b"), {WrapTool: reviewResults}, tag("c")},
	})
	res := must(thread.Run(t.Context(), agent.Say("Refund.")))
	res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: true}))
	same(t, []any{lastRequest(model).System, said(res)[2], l.entries}, []any{"abc", "tool: refunded 1 c b a", map[int]int{1: 1}})
}

func TestOnlyToolsThatTheModelWasOfferedRun(t *testing.T) {
	type wrap = func(context.Context, llm.Request, llm.Model) (llm.Message, error)
	for name, test := range map[string]struct {
		named string
		hook  wrap
		runs  bool
	}{
		"removed": {"refund", func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
			req.Tools = nil
			return next.Reply(ctx, req)
		}, false},
		"renamed and back": {"pay", func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
			req.Tools[0].Name = "pay"
			reply, err := next.Reply(ctx, req)
			for i := range reply.ToolCalls {
				reply.ToolCalls[i].Name = "refund"
			}
			return reply, err
		}, true},
		"left out of a second opinion": {"refund", func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
			reply, err := next.Reply(ctx, req)
			req.Tools = nil
			_, second := next.Reply(ctx, req)
			return reply, errors.Join(err, second)
		}, true},
	} {
		var l ledger
		model := llmtest.Script(calling(test.named, 1), llm.Assistant("Done."))
		config := agent.Config{Model: model, Tools: []llm.Tool{l.refund()}, WrapModel: test.hook}
		// The breakpoint stands for a restart between the reply and its calls.
		thread := newThread(config).With(fermata.Options{BreakBefore: []string{"tools"}})
		must(thread.Run(t.Context(), agent.Say("Refund.")))
		if result := must(thread.Continue(t.Context())).State.Messages.At(2); (l.entries != nil) != test.runs || result.IsError == test.runs {
			t.Errorf("%s: the tool ran for %v, and the model was told %q", name, l.entries, result.Text)
		}
	}
}
