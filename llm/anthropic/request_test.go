package anthropic_test

import (
	"encoding/json"
	"testing"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
)

func TestHistoryThatWouldBeRefusedIsMended(t *testing.T) {
	invented, nameless := llm.ToolCall{ID: "call_0", Name: "multi.tool use"}, llm.ToolCall{ID: "call_0"}
	lookalike := llm.ToolCall{ID: "call.0", Name: "draw"}
	drawing, broken := invented.Result("Drawn."), lookalike.Failure("See.")
	drawing.Images = []llm.Image{{MediaType: "image/svg+xml", Data: []byte("<svg/>")}}
	broken.Images = []llm.Image{{MediaType: "image/png", Data: []byte("png")}}
	cut := llm.Message{Role: llm.RoleAssistant, Text: "So", Reasoning: []llm.Reasoning{{Signature: "s", AfterText: 2}, {Redacted: "r", AfterText: 2}}}
	onlyThought := llm.Message{Role: llm.RoleAssistant, Reasoning: []llm.Reasoning{{Signature: "s"}}}

	_, server, err := ask(t, llm.Request{Messages: []llm.Message{
		llm.User("Go."), llm.Assistant("", invented), drawing,
		llm.Assistant("", nameless, lookalike), nameless.Failure(""), broken,
		cut, llm.User("And?"), onlyThought, llm.User("Well?"),
	}}, hello)
	if err != nil {
		t.Fatal(err)
	}
	var body struct{ Messages json.RawMessage }
	if err := json.Unmarshal([]byte(server.Requests()[0].Body), &body); err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, string(body.Messages), `[
		{"role":"user","content":[{"type":"text","text":"Go."}]},
		{"role":"assistant","content":[{"type":"tool_use","id":"call_0","name":"multi_tool_use","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"call_0","content":[
			{"type":"text","text":"Drawn.\n[an image of type \"image/svg+xml\", which cannot be shown]"}]}]},
		{"role":"assistant","content":[
			{"type":"tool_use","id":"call_0_2","name":"unnamed","input":{}},
			{"type":"tool_use","id":"call_0_3","name":"draw","input":{}}]},
		{"role":"user","content":[
			{"type":"tool_result","tool_use_id":"call_0_2","is_error":true,"content":[{"type":"text","text":"The call failed."}]},
			{"type":"tool_result","tool_use_id":"call_0_3","content":[{"type":"text","text":"Error: See."},
				{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cG5n"}}]}]},
		{"role":"assistant","content":[{"type":"text","text":"So"}]},
		{"role":"user","content":[{"type":"text","text":"And?"},{"type":"text","text":"Well?"}]}]`)
}
