package anthropic_test

import (
	"strings"
	"testing"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
	"github.com/fermata/fermata/llm/internal/fakeapi"
)

func TestARefusalOfThinkingCostsOnlyThatRequestItsThinking(t *testing.T) {
	call := llm.ToolCall{ID: "a", Name: "look"}
	thought := llm.Message{Role: llm.RoleAssistant, Text: "So.", Reasoning: []llm.Reasoning{{Signature: "sig"}}}
	req := llm.Request{Messages: []llm.Message{llm.User("A."), thought, llm.User("B."), llm.Assistant("", call), call.Result("ok")}}
	for refusal, stillThinks := range map[string]bool{
		"thinking.enabled.block_binding: Extra inputs are not permitted":                            true,
		"When `thinking` is enabled, a final `assistant` message must start with a thinking block.": false,
	} {
		server := fakeapi.Start(t, fakeapi.JSON(400, `{"error":{"message":"`+refusal+`"}}`), hello)
		model := anthropic.New(anthropic.Config{
			Model: "c", BaseURL: server.URL, Extra: map[string]any{"thinking": map[string]any{"type": "enabled", "budget_tokens": 1024}},
		})
		for range 2 {
			if _, err := model.Reply(t.Context(), req); err != nil {
				t.Fatal(err)
			}
		}
		first, mended, next := server.Requests()[0].Body, server.Requests()[1].Body, server.Requests()[2].Body
		if !strings.Contains(first, "drop_block") || next != first {
			t.Errorf("%s: the first call sent %s, and the next %s", refusal, first, next)
		}
		if strings.Contains(mended, "drop_block") || strings.Contains(mended, `"sig"`) || strings.Contains(mended, "budget_tokens") != stillThinks {
			t.Errorf("%s: then it sent %s", refusal, mended)
		}
	}
}
