package llm_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/llm"
)

func TestARequestsInputIsItsRecordedRequest(t *testing.T) {
	tool := llm.NewTool("t", "d", func(context.Context, struct{ N int }) (int, error) { return 0, nil })
	changed := tool
	changed.Schema = &jsonschema.Schema{Type: "object", Description: "another"}
	tools := []llm.Tool{tool, tool, changed, {Name: "by hand", Schema: tool.Schema}, {Name: "none"}}
	req := llm.Request{System: "s", Messages: []llm.Message{llm.User("hi")}, Tools: tools, Output: tool.Schema, Name: "n"}
	recorded := llm.RecordedRequest{System: req.System, Messages: req.Messages, Output: req.Output, Name: req.Name}
	for _, tool := range tools {
		recorded.Tools = append(recorded.Tools, llm.RecordedTool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	got, err := json.Marshal(req.Input().Value)
	if want, _ := json.Marshal(recorded); err != nil || string(got) != string(want) {
		t.Errorf("got %s, want %s (%v)", got, want, err)
	}
}
