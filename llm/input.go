package llm

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/codec"
)

// RecordedRequest is a [Request] as a trace holds it. Decode a model call's
// [fermata.Action.Input] into one.
type RecordedRequest struct {
	System   string             `json:"system,omitempty"`
	Messages []Message          `json:"messages"`
	Tools    []RecordedTool     `json:"tools,omitempty"`
	Output   *jsonschema.Schema `json:"output,omitempty"`
	Name     string             `json:"name,omitempty"`
}

// RecordedTool is what a model was told of a [Tool].
type RecordedTool struct {
	Name        string             `json:"name"`
	Description string             `json:"description,omitempty"`
	Schema      *jsonschema.Schema `json:"schema,omitempty"`
}

// Input returns the request as an input for [fermata.DoOptions]. Two are the same if they
// say the same: the IDs of messages and tool calls, and what they cost, do not count.
func (r Request) Input() fermata.CallInput {
	recorded := encodedRequest{System: r.System, Messages: r.Messages, Output: r.Output, Name: r.Name}
	for _, tool := range r.Tools {
		recorded.Tools = append(recorded.Tools, encodedTool{tool.Name, tool.Description, tool.resolved.encode(tool.Schema)})
	}
	return fermata.CallInput{Value: lenient{recorded}, Key: requestKey{recorded}}
}

// encodedRequest has the JSON of a [RecordedRequest], and can hold its tools' schemas
// ready encoded: they are slow to encode, and the same in every call.
type encodedRequest struct {
	System   string             `json:"system,omitempty"`
	Messages []Message          `json:"messages"`
	Tools    []encodedTool      `json:"tools,omitempty"`
	Output   *jsonschema.Schema `json:"output,omitempty"`
	Name     string             `json:"name,omitempty"`
}

type encodedTool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Schema      any    `json:"schema,omitempty"`
}

// Input returns the call as an input for [fermata.Effect] or [fermata.DoOptions]. Two are
// the same if they name one tool with equal arguments.
func (c ToolCall) Input() fermata.CallInput {
	var args any = c.Args
	if arguments := json.NewDecoder(strings.NewReader(c.Args)); json.Valid([]byte(c.Args)) {
		arguments.UseNumber()
		_ = arguments.Decode(&args) // so that spacing and the order of members do not count
	}
	value := lenient{map[string]any{"name": c.Name, "args": args}}
	return fermata.CallInput{Value: value, ID: c.ID}
}

// lenient marshals as encoding/json does. State refuses text that is not UTF-8, but such a
// request can still be sent.
type lenient struct{ value any }

func (l lenient) MarshalJSON() ([]byte, error) { return codec.Encode(nil, l.value) }

// requestKey marshals a request without what differs from one run to the next.
type requestKey struct{ request encodedRequest }

func (k requestKey) MarshalJSON() ([]byte, error) {
	r := k.request
	r.Messages = slices.Clone(r.Messages)
	for i := range r.Messages {
		m := &r.Messages[i]
		m.ID, m.CallID, m.Usage, m.Extra, m.ToolCalls = "", "", Usage{}, nil, slices.Clone(m.ToolCalls)
		for j := range m.ToolCalls {
			m.ToolCalls[j].ID = ""
		}
	}
	return codec.Encode(nil, r)
}
