package native

import (
	"bytes"
	"cmp"
	"encoding/json"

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
