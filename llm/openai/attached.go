package openai

import (
	"encoding/json"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

// attached is what a reply keeps in [llm.Message.Extra].
type attached struct {
	// Origin is that of the endpoint which wrote the reply. No other is sent the
	// rest: what is signed or encrypted for one is refused by the next.
	Origin string `json:"origin"`

	// Output is the list of items that the Responses API gave.
	Output []outputItem `json:"output,omitempty"`

	// Fields are those that a compatible server added to its message and wants back.
	Fields map[string]json.RawMessage `json:"fields,omitempty"`
	// ReasoningContent says that the message's Reasoning came in that field, and goes back in it.
	ReasoningContent bool `json:"reasoning_content,omitempty"`
	// Annotations are the sources of the reply's text.
	Annotations []json.RawMessage `json:"annotations,omitempty"`
}

// attachedTo returns what this model attached to a reply, which is nothing if another wrote it.
func (m *Model) attachedTo(reply llm.Message) attached {
	if data := adapt.Attached[attached](reply, provider); data.Origin == m.endpoint.Origin {
		return data
	}
	return attached{}
}

// tokens counts a call. Some servers leave reasoning out of the output, and have it only in the total.
func tokens(input, output, total int64) llm.Usage {
	if input > 0 {
		output = max(output, total-input)
	}
	return llm.Usage{Calls: 1, Input: int(input), Output: int(output)}
}
