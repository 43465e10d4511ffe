// Package chat converts between [llm.Message] and the LangChain messages that
// LangGraph's clients send and expect. A message survives the round trip,
// whichever side it starts from.
package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
)

// Message is a LangChain message, or a chunk of one.
type Message struct {
	Type string `json:"type"`
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Content is a string or a list of blocks.
	Content json.RawMessage `json:"content"`

	ToolCalls        []ToolCall      `json:"tool_calls,omitzero"`
	InvalidToolCalls []ToolCall      `json:"invalid_tool_calls,omitzero"`
	ToolCallChunks   []ToolCallChunk `json:"tool_call_chunks,omitzero"`
	ToolCallID       string          `json:"tool_call_id,omitempty"`
	Status           string          `json:"status,omitempty"`

	Usage      *Usage     `json:"usage_metadata,omitempty"`
	Additional Additional `json:"additional_kwargs"`
	Response   Response   `json:"response_metadata"`

	// attached holds the members that a client sent and no field above has.
	attached wire.Object
}

// ToolCall is a call whose arguments are an object or, if it is invalid, their text.
type ToolCall struct {
	Type  string          `json:"type,omitempty"`
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Args  json.RawMessage `json:"args"`
	Error string          `json:"error,omitempty"`
	// Function is OpenAI's spelling, which is read and never written.
	Function *struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function,omitempty"`
}

// ToolCallChunk is a piece of a call.
type ToolCallChunk struct {
	Type  string `json:"type"`
	Index int    `json:"index"`
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	Args  string `json:"args"`
}

// Usage counts tokens.
type Usage struct {
	Input  int `json:"input_tokens"`
	Output int `json:"output_tokens"`
	Total  int `json:"total_tokens"`
}

// Additional holds the text of a reply's reasoning.
type Additional struct {
	Reasoning string `json:"reasoning_content,omitempty"`
}

// Response holds what is known of how a message was made.
type Response struct {
	Model   string `json:"model_name,omitempty"`
	Fermata Extras `json:"fermata,omitzero"`
}

// Extras holds what a LangChain message has no place for.
type Extras struct {
	Reasoning []llm.Reasoning `json:"reasoning,omitempty"`
	Stop      llm.Stop        `json:"stop,omitempty"`
	Usage     llm.Usage       `json:"usage,omitzero"`
	// Calls holds each [llm.ToolCall.Extra] by the call's ID.
	Calls map[string]json.RawMessage `json:"calls,omitempty"`
	// Order lists the calls' IDs when some are invalid, and so in another list.
	Order []string `json:"order,omitempty"`
	// Extra is [llm.Message.Extra], less what a client attached: that is back in its place.
	Extra map[string]json.RawMessage `json:"extra,omitempty"`
	// Discard is [llm.Chunk.Discard].
	Discard bool `json:"discard,omitempty"`
}

var types = map[llm.Role]string{llm.RoleSystem: "system", llm.RoleUser: "human", llm.RoleAssistant: "ai", llm.RoleTool: "tool"}

// Encode returns a message as clients expect it.
func Encode(m llm.Message) Message {
	sent, others := splitExtra(m.Extra)
	out := Message{
		Type: cmp.Or(types[m.Role], string(m.Role)), ID: m.ID, Name: m.Name, Content: sent.Layout.content(m), ToolCallID: m.CallID,
		Response: Response{Model: m.Model, Fermata: Extras{Reasoning: m.Reasoning, Stop: m.Stop, Usage: m.Usage, Extra: others}},
		attached: sent.Members,
	}
	for _, block := range m.Reasoning {
		out.Additional.Reasoning += block.Text
	}
	switch {
	case m.Role == llm.RoleAssistant:
		out.encodeCalls(m.ToolCalls)
		if m.Usage.Tokens() > 0 {
			out.Usage = &Usage{m.Usage.Input, m.Usage.Output, m.Usage.Tokens()}
		}
	case m.IsError:
		out.Status = "error"
	case m.Role == llm.RoleTool:
		out.Status = "success"
	}
	return out
}

func (m *Message) encodeCalls(calls []llm.ToolCall) {
	extras := &m.Response.Fermata
	m.ToolCalls, m.InvalidToolCalls = []ToolCall{}, []ToolCall{}
	var order []string
	for _, call := range calls {
		order = append(order, call.ID)
		if args := []byte(cmp.Or(strings.TrimSpace(call.Args), "{}")); args[0] == '{' && json.Valid(args) {
			m.ToolCalls = append(m.ToolCalls, ToolCall{Type: "tool_call", ID: call.ID, Name: call.Name, Args: args})
		} else {
			m.InvalidToolCalls = append(m.InvalidToolCalls, ToolCall{
				Type: "invalid_tool_call", ID: call.ID, Name: call.Name, Args: wire.Raw(call.Args), Error: "the arguments are not a JSON object",
			})
		}
		if len(call.Extra) > 0 {
			if extras.Calls == nil {
				extras.Calls = map[string]json.RawMessage{}
			}
			extras.Calls[call.ID] = call.Extra
		}
	}
	if len(m.InvalidToolCalls) > 0 {
		extras.Order = order
	}
}

// EncodeChunk returns a piece of a reply as clients expect it.
func EncodeChunk(c llm.Chunk) Message {
	out := Message{
		Type: "AIMessageChunk", ID: c.ID, Name: c.Name, Content: wire.Raw(c.Text), ToolCallChunks: []ToolCallChunk{},
		Additional: Additional{Reasoning: c.Reasoning}, Response: Response{Fermata: Extras{Discard: c.Discard}},
	}
	if call := c.ToolCall; call != nil {
		out.ToolCallChunks = append(out.ToolCallChunks, ToolCallChunk{"tool_call_chunk", call.Index, call.ID, call.Name, call.Args})
	}
	return out
}

// EncodeHistory converts the JSON of an [llm.History], or of a write to one.
// What is not a list of messages comes back as it is.
func EncodeHistory(field json.RawMessage) json.RawMessage {
	if whole, ok := directive(field, "$set"); ok {
		removeAll := []Message{removal(removeAllID)}
		return wire.Raw(append(removeAll, Messages(whole)...))
	}
	if messages := Messages(field); len(messages) > 0 {
		return wire.Raw(messages)
	}
	return field
}

// Messages converts the JSON list of an [llm.History]. It returns nil for anything else.
func Messages(field json.RawMessage) []Message {
	var stored []struct {
		llm.Message
		Remove string `json:"$remove"`
	}
	if json.Unmarshal(field, &stored) != nil {
		return nil
	}
	messages := make([]Message, len(stored))
	for i, m := range stored {
		if messages[i] = Encode(m.Message); m.Remove != "" {
			messages[i] = removal(m.Remove)
		}
	}
	return messages
}

// removeAllID is the ID of a removal that clears a history.
const removeAllID = "__remove_all__"

// TypeRemove is the type of a message that removes the one with its ID.
const TypeRemove = "remove"

func removal(id string) Message { return Message{Type: TypeRemove, ID: id, Content: wire.Raw("")} }

// LooksLikeHistory guesses whether a field holds an [llm.History], for when its schema is not at hand.
func LooksLikeHistory(field json.RawMessage) bool {
	if whole, ok := directive(field, "$set"); ok {
		field = whole
	}
	if !bytes.HasPrefix(field, []byte(`[{"id":`)) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(field))
	decoder.DisallowUnknownFields()
	var messages []llm.Message
	return decoder.Decode(&messages) == nil &&
		!slices.ContainsFunc(messages, func(m llm.Message) bool { return types[m.Role] == "" }) &&
		slices.ContainsFunc(messages, func(m llm.Message) bool {
			return m.Text+m.CallID != "" || len(m.ToolCalls)+len(m.Images)+len(m.Files)+len(m.Extra) > 0
		})
}

// directive returns v if data is the object {name: v}.
func directive(data json.RawMessage, name string) (json.RawMessage, bool) {
	var members wire.Object
	if !bytes.HasPrefix(data, []byte("{")) || json.Unmarshal(data, &members) != nil || len(members) != 1 {
		return nil, false
	}
	v, ok := members[name]
	return v, ok
}
