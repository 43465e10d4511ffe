package openai_test

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
)

func TestHistoryThatWouldBeRefusedIsMended(t *testing.T) {
	invented, nameless := llm.ToolCall{ID: "a", Name: "x." + strings.Repeat("y", 70)}, llm.ToolCall{ID: "b"}
	drawing := invented.Result("")
	drawing.Images = []llm.Image{{URL: "data:image/svg+xml;base64,PHN2Zy8+"}}
	_, server, err := ask(t, llm.Request{Messages: []llm.Message{llm.Assistant("", invented, nameless), drawing, nameless.Result("ok")}}, hello)
	if err != nil {
		t.Fatal(err)
	}
	var body struct{ Messages json.RawMessage }
	if err := json.Unmarshal([]byte(server.Requests()[0].Body), &body); err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, string(body.Messages), `[
		{"role":"assistant","tool_calls":[
			{"id":"a","type":"function","function":{"name":"x_`+strings.Repeat("y", 62)+`","arguments":"{}"}},
			{"id":"b","type":"function","function":{"name":"unnamed","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"a","content":"[an image of type \"image/svg+xml\", which cannot be shown]"},
		{"role":"tool","tool_call_id":"b","content":"ok"}]`)
}

func TestFinishReasonsOfCompatibleServers(t *testing.T) {
	ending := func(reason string) (llm.Message, error) {
		reply, _, err := ask(t, llm.Request{}, fakeapi.Events(delta(`{"content":"Hal"}`), finish(reason), finish(""), "[DONE]"))
		return reply, err
	}
	for _, reason := range []string{"abort", "aborted", "error", "insufficient_system_resource"} {
		if _, err := ending(reason); !errors.Is(err, io.ErrUnexpectedEOF) || !llm.Temporary(err) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v", reason, err)
		}
	}
	for reason, want := range map[string]llm.Stop{"model_length": llm.StopLength, "eos": ""} {
		if reply, err := ending(reason); err != nil || reply.Stop != want {
			t.Errorf("%s: got %q, %v", reason, reply.Stop, err)
		}
	}
}
