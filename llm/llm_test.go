package llm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTextMessageIsCompact(t *testing.T) {
	var h llm.History
	h.Append(llm.User("hi"))
	got, err := json.Marshal(h)
	if want := `[{"id":"` + h.Last().ID + `","role":"user","text":"hi"}]`; err != nil || string(got) != want || h.Last().ID == "" {
		t.Errorf("got %s, %v", got, err)
	}
}

type order struct {
	ID   uint64 `json:"id"`
	Note any    `json:"note,omitempty"`
}

var echo = llm.NewTool("echo", "Echoes.", func(_ context.Context, o order) (order, error) { return o, nil })

func TestToolKeepsEveryDigit(t *testing.T) {
	call := llm.ToolCall{ID: "c", Name: "echo", Args: `{"id":9007199254740993,"note":[123456789012345678901234567890,"<&>"]}`}
	if err := echo.Check(call); err != nil {
		t.Fatal(err)
	}
	got, err := echo.Run(t.Context(), call)
	if diff := cmp.Diff(call.Result(call.Args), got); err != nil || diff != "" {
		t.Error(diff, err)
	}
}

func TestToolChecksArguments(t *testing.T) {
	for args, says := range map[string]string{
		``:                  "id",
		`{"id":`:            "not valid JSON",
		`{"id":1} {}`:       "not valid JSON",
		`[1]`:               "object",
		`null`:              "object",
		`{"id":"1"}`:        "integer",
		`{"id":-1}`:         "minimum",
		`{"id":1,"ID":999}`: "ID",
		`{"id":1,"note":` + strings.Repeat("[", 20000): "depth",
	} {
		if err := echo.Check(llm.ToolCall{Args: args}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.20s: got %v, want %q", args, err, says)
		}
	}
}

func TestToolValidate(t *testing.T) {
	renamed := echo
	renamed.Name = "an echo"
	for says, tool := range map[string]llm.Tool{
		"a name must be":   renamed,
		"must be a struct": llm.NewTool("t", "", func(context.Context, string) (string, error) { return "", nil }),
		"chan int":         llm.NewTool("t", "", func(context.Context, struct{ C chan int }) (string, error) { return "", nil }),
	} {
		if err := tool.Validate(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	if err := echo.Validate(); err != nil {
		t.Error(err)
	}
}

func TestPriced(t *testing.T) {
	model := llmtest.Script(llm.Message{Usage: llm.Usage{Input: 6e6, CacheRead: 2e6, CacheWrite: 1e6, Output: 1e6}})
	got, err := llm.Priced(model, llm.Price{Input: 2, Output: 10, CacheRead: 0.5}).Reply(t.Context(), llm.Request{})
	if want := 3*2 + 2*0.5 + 1*2 + 10.0; err != nil || got.Usage.Cost != want {
		t.Errorf("cost %v, %v; want %v", got.Usage.Cost, err, want)
	}
}

var errDown = &llm.Error{Provider: "p", Status: 503, Message: "down"}

// breaksOff streams a little and then fails.
var breaksOff = llm.ModelFunc(func(_ context.Context, req llm.Request) (llm.Message, error) {
	req.Send(llm.Chunk{Text: "Hel"})
	return llm.Message{}, errDown
})

func TestFallbackReportsEveryFailure(t *testing.T) {
	_, err := llm.Fallback(breaksOff, llmtest.Script()).Reply(t.Context(), llm.Request{})
	if !errors.Is(err, errDown) || !llm.Temporary(err) || !strings.Contains(err.Error(), "script of 0") {
		t.Errorf("got %v", err)
	}
}

func TestFallbackStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	second := llm.ModelFunc(func(context.Context, llm.Request) (llm.Message, error) { return llm.Message{}, nil })
	cancel()
	if _, err := llm.Fallback(llmtest.Script(), second).Reply(ctx, llm.Request{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func conversation(t *rapid.T) []llm.Message {
	text := func() string { return strings.Repeat("x", rapid.IntRange(0, 80).Draw(t, "size")) }
	all := []llm.Message{llm.System(text())}
	for range rapid.IntRange(1, 4).Draw(t, "turns") {
		all = append(all, llm.User(text()))
		for range rapid.IntRange(0, 3).Draw(t, "replies") {
			reply := llm.Assistant(text())
			for i := range rapid.IntRange(0, 3).Draw(t, "calls") {
				reply.ToolCalls = append(reply.ToolCalls, llm.ToolCall{ID: fmt.Sprint(len(all), ".", i)})
			}
			all = append(all, reply)
			for _, call := range reply.ToolCalls {
				all = append(all, call.Result(text()))
			}
		}
	}
	for i := range all {
		all[i].ID = fmt.Sprint(i)
	}
	return all
}

func TestTrim(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := conversation(t)
		limit := rapid.IntRange(0, llm.EstimateTokens(all...)+10).Draw(t, "limit")
		kept := llm.Trim(all, limit)

		var calls, results []string
		for _, m := range kept {
			for _, call := range m.ToolCalls {
				calls = append(calls, call.ID)
			}
			if m.Role == llm.RoleTool {
				results = append(results, m.CallID)
			}
		}
		if !slices.Equal(calls, results) {
			t.Fatalf("calls %v have results %v", calls, results)
		}
		if kept[0].Role != llm.RoleSystem || kept[1].Role != llm.RoleUser || kept[len(kept)-1].ID != all[len(all)-1].ID {
			t.Fatalf("kept %+v", kept)
		}
		if least := llm.Trim(all, 0); llm.EstimateTokens(kept...) > limit && len(kept) > len(least) {
			t.Fatalf("kept %d tokens with a limit of %d", llm.EstimateTokens(kept...), limit)
		}
		if llm.EstimateTokens(all...) <= limit && len(kept) != len(all) {
			t.Fatalf("kept %d of %d messages, though all fit", len(kept), len(all))
		}
	})
}

func TestTrimKeepsTheTaskOfALongTurn(t *testing.T) {
	a, b := llm.ToolCall{ID: "a"}, llm.ToolCall{ID: "b"}
	all := []llm.Message{
		llm.User("old"), llm.Assistant("reply"), llm.User("task"),
		llm.Assistant("", a), a.Result(strings.Repeat("x", 400)), llm.Assistant("", b), b.Result("y"),
	}
	if diff := cmp.Diff([]llm.Message{all[2], all[5], all[6]}, llm.Trim(all, 50)); diff != "" {
		t.Error(diff)
	}
}
