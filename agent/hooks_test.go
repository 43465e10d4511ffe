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
