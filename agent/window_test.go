package agent_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// converse has two turns of twelve replies, most with two long results, and
// checks every request against the window.
func converse(t *testing.T, summarizer llm.Model) (*llmtest.Model, agent.State) {
	t.Helper()
	const window = 300
	var l ledger
	replies := 0
	model := llmtest.Func(func(llm.Request) (llm.Message, error) {
		if replies++; replies%12 == 0 {
			return llm.Assistant("Done."), nil
		}
		return calling("read", replies, -replies), nil
	})
	read := l.tool("read", func(_ context.Context, n int) (string, error) {
		return fmt.Sprintf("<%d>%s", n, strings.Repeat(".", 100)), nil
	})
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{read}, Window: window, Summarizer: summarizer})
	must(thread.Run(t.Context(), agent.Say("Task 0")))
	final := must(thread.Run(t.Context(), agent.Say("Task 1"))).State
	same(t, final.Messages.Len(), 2*(2+11*3))

	for i, req := range model.Requests() {
		var calls, results []string
		for _, m := range req.Messages {
			for _, call := range m.ToolCalls {
				calls = append(calls, call.ID)
			}
			if m.Role == llm.RoleTool {
				results = append(results, m.CallID)
			}
		}
		same(t, results, calls)
		shown := strings.Join(lines(req.Messages), "\n")
		if llm.EstimateTokens(req.Messages...) > window || req.Messages[0].Role != llm.RoleUser || !strings.Contains(shown, fmt.Sprint("Task ", i/12)) {
			t.Errorf("request %d:\n%s", i, shown)
		}
	}
	return model, final
}

func TestWindowTrims(t *testing.T) { converse(t, nil) }

func TestWindowSummarises(t *testing.T) {
	summarizer := llmtest.Func(func(llm.Request) (llm.Message, error) { return llm.Assistant("GIST"), nil })
	model, final := converse(t, summarizer)

	// Every result is in one summary, or still shown.
	seen := lines(lastRequest(model).Messages)
	for i, req := range summarizer.Requests() {
		same(t, strings.HasPrefix(req.Messages[0].Text, "GIST"), i > 0)
		seen = append(seen, req.Messages[0].Text)
	}
	for n := 1; n < 24; n++ {
		if count := strings.Count(strings.Join(seen, "\n"), fmt.Sprintf("<%d>", n)); n != 12 && count != 1 {
			t.Errorf("result %d was seen %d times", n, count)
		}
	}
	calls := 0
	for _, m := range final.Messages.All() {
		calls += m.Usage.Calls
	}
	same(t, calls, 24+len(summarizer.Requests()))
	same(t, lastRequest(model).Messages[0].Text, "A summary of the conversation so far:\nGIST")
}
