package native

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
)

// toolCalls has the arguments of the calls that models have asked for so far, by call ID.
// They are stored once, in the reply, which a tool's own task only refers to.
type toolCalls map[string]string

func (calls toolCalls) add(a fermata.Action) {
	for _, write := range a.Writes {
		var reply struct {
			Calls []struct{ ID, Args string } `json:"tool_calls"`
		}
		if !bytes.Contains(write.Value, []byte(`"tool_calls"`)) || json.Unmarshal(write.Value, &reply) != nil {
			continue
		}
		for _, call := range reply.Calls {
			calls[call.ID] = cmp.Or(call.Args, "{}")
		}
	}
}

func (calls toolCalls) argumentsOf(a fermata.Action) string {
	var id string
	if json.Unmarshal(a.Notes[genai.ToolCallID], &id) != nil {
		return ""
	}
	return calls[id]
}

// isToolError reports a task that ended well by giving its tool's error to the model.
func isToolError(a fermata.Action) bool {
	return a.Outcome == fermata.OutcomeDone && a.Notes[genai.ErrorType] != nil
}

// toolFailed is isToolError, but for a call that a gate turned down.
func toolFailed(a fermata.Action) bool {
	return isToolError(a) && !strings.HasPrefix(toolErrorOf(a), genai.Rejection)
}

// toolErrorOf returns what the model was told of a tool's error, if there was one.
func toolErrorOf(a fermata.Action) string {
	if !isToolError(a) {
		return ""
	}
	for _, write := range a.Writes {
		var result struct {
			Text    string `json:"text"`
			IsError bool   `json:"is_error"`
		}
		if json.Unmarshal(write.Value, &result) == nil && result.IsError {
			return result.Text
		}
	}
	return ""
}
