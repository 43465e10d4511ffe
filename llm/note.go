package llm

import (
	"context"
	"encoding/json"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
)

func noteRequest(ctx context.Context, req Request) {
	fermata.Note(ctx, genai.Operation, genai.Chat)
	if req.System != "" {
		genai.Content(ctx, genai.Instructions, func() string { return encode(parts(System(req.System))) })
	}
	genai.Content(ctx, genai.InputMessages, func() string { return transcript(req.Messages...) })
}

// noteReply leaves out what is zero or usual, as notes are stored with every call.
func noteReply(ctx context.Context, reply Message) {
	noteIfSet(ctx, genai.ResponseModel, reply.Model)
	noteIfSet(ctx, genai.InputTokens, reply.Usage.Input)
	noteIfSet(ctx, genai.OutputTokens, reply.Usage.Output)
	noteIfSet(ctx, genai.CacheReadTokens, reply.Usage.CacheRead)
	noteIfSet(ctx, genai.CacheWriteTokens, reply.Usage.CacheWrite)
	noteIfSet(ctx, genai.Cost, reply.Usage.Cost)
	if reply.Stop != "" {
		fermata.Note(ctx, genai.FinishReasons, []Stop{reply.Stop})
	}
	genai.Content(ctx, genai.OutputMessages, func() string { return transcript(reply) })
}

func noteIfSet[T comparable](ctx context.Context, key string, value T) {
	if value != *new(T) {
		fermata.Note(ctx, key, value)
	}
}

// part is a piece of a message as OpenTelemetry spells it.
type part struct {
	Type      string `json:"type"`
	Content   string `json:"content,omitempty"`
	ID        string `json:"id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Response  string `json:"response,omitempty"`
}

func transcript(messages ...Message) string {
	type entry struct {
		Role  Role   `json:"role"`
		Parts []part `json:"parts"`
	}
	entries := make([]entry, len(messages))
	for i, m := range messages {
		entries[i] = entry{m.Role, parts(m)}
	}
	return encode(entries)
}

func parts(m Message) []part {
	if m.Role == RoleTool {
		return []part{{Type: "tool_call_response", ID: m.CallID, Response: m.Text}}
	}
	all := []part{}
	for _, r := range m.Reasoning {
		all = append(all, part{Type: "reasoning", Content: r.Text})
	}
	if m.Text != "" {
		all = append(all, part{Type: "text", Content: m.Text})
	}
	for _, c := range m.ToolCalls {
		all = append(all, part{Type: "tool_call", ID: c.ID, Name: c.Name, Arguments: c.Args})
	}
	return all
}

func encode(strings any) string {
	data, _ := json.Marshal(strings) //nolint:errchkjson // it holds only strings
	return string(data)
}
