package agent_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	graph    = *fermata.Graph[agent.State]
	snapshot = fermata.Snapshot[agent.State]
)

// must ends the test, by a panic, on an error that no test expects.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newThread(config agent.Config) *fermata.Thread[agent.State] {
	return must(agent.New(config)).Thread(memory.New(), "t")
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// lines gives each message as "role: text", with the calls of a reply after it.
func lines(messages []llm.Message) []string {
	var all []string
	for _, m := range messages {
		line := string(m.Role) + ":"
		if m.IsError {
			line = "error:"
		}
		line = strings.TrimSpace(line + " " + m.Text)
		for _, call := range m.ToolCalls {
			line += " " + call.Name + "()"
		}
		all = append(all, line)
	}
	return all
}

func said(s snapshot) []string { return lines(s.State.Messages.Slice()) }

func lastRequest(m *llmtest.Model) llm.Request { return m.Requests()[len(m.Requests())-1] }

type order struct {
	Order int `json:"order"`
}

func calling(tool string, orders ...int) llm.Message {
	reply := llm.Assistant("")
	for _, n := range orders {
		reply.ToolCalls = append(reply.ToolCalls, llmtest.Call(tool, order{n}))
	}
	return reply
}

func refunds(orders ...int) *llmtest.Model {
	return llmtest.Script(calling("refund", orders...), llm.Assistant("Done."))
}

// ledger counts the entries into its tools, by order.
type ledger struct {
	mu      sync.Mutex
	entries map[int]int
}

func (l *ledger) tool(name string, run func(context.Context, int) (string, error)) llm.Tool {
	return llm.NewTool(name, "", func(ctx context.Context, o order) (string, error) {
		l.mu.Lock()
		if l.entries == nil {
			l.entries = map[int]int{}
		}
		l.entries[o.Order]++
		l.mu.Unlock()
		return run(ctx, o.Order)
	})
}

func (l *ledger) refund() llm.Tool {
	return l.tool("refund", func(_ context.Context, n int) (string, error) { return fmt.Sprint("refunded ", n), nil })
}

func approveAll(s snapshot) fermata.Answers {
	answers := fermata.Answers{}
	for _, a := range agent.Approvals(s.Interrupts) {
		answers[a.ID] = agent.Approve()
	}
	return answers
}
