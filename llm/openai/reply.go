package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/openai/openai-go/v3"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

// extraContent is the field in which Gemini signs a tool call.
const extraContent = "extra_content"

// reply assembles a message from the chunks of a stream.
type reply struct {
	send      func(llm.Chunk)
	model     string
	text      strings.Builder
	reasoning strings.Builder
	calls     []*call
	stop      llm.Stop
	usage     llm.Usage
	// reason is why the server says that the reply ended, and empty until it does.
	reason string
}

type call struct {
	llm.ToolCall
	index int64
	args  strings.Builder
}

func (r *reply) add(chunk sdk.ChatCompletionChunk) {
	r.model = cmp.Or(chunk.Model, r.model)
	if u := chunk.Usage; chunk.JSON.Usage.Valid() {
		r.usage = llm.Usage{
			Input:      int(u.PromptTokens),
			Output:     int(u.CompletionTokens),
			CacheRead:  int(u.PromptTokensDetails.CachedTokens),
			CacheWrite: int(u.PromptTokensDetails.CacheWriteTokens),
		}
	}
	for _, choice := range chunk.Choices {
		if choice.Index == 0 {
			r.addDelta(choice.Delta)
			r.finish(choice.FinishReason)
		}
	}
}

func (r *reply) addDelta(delta sdk.ChatCompletionChunkChoiceDelta) {
	if thought := reasoning(delta); thought != "" {
		r.reasoning.WriteString(thought)
		r.send(llm.Chunk{Reasoning: thought})
	}
	if delta.Refusal != "" {
		r.stop = llm.StopRefusal
	}
	if text := delta.Content + delta.Refusal; text != "" {
		r.text.WriteString(text)
		r.send(llm.Chunk{Text: text})
	}
	for _, piece := range delta.ToolCalls {
		r.addCall(piece)
	}
}

// reasoning reads the thinking that compatible servers add, under either name.
func reasoning(delta sdk.ChatCompletionChunkChoiceDelta) string {
	for _, name := range []string{"reasoning_content", "reasoning"} {
		var text string
		if field, ok := delta.JSON.ExtraFields[name]; ok && json.Unmarshal([]byte(field.Raw()), &text) == nil && text != "" {
			return text
		}
	}
	return ""
}

func (r *reply) addCall(piece sdk.ChatCompletionChunkChoiceDeltaToolCall) {
	place := r.place(piece)
	c := r.calls[place]
	chunk := llm.ToolCallChunk{Index: place, Args: piece.Function.Arguments}
	if c.ID == "" {
		c.ID, chunk.ID = piece.ID, piece.ID
	}
	if c.Name == "" {
		c.Name, chunk.Name = piece.Function.Name, piece.Function.Name
	}
	if extra := piece.JSON.ExtraFields[extraContent].Raw(); extra != "" && extra != "null" {
		c.Extra = json.RawMessage(extra)
	}
	c.args.WriteString(chunk.Args)
	r.send(llm.Chunk{ToolCall: &chunk})
}

// place finds the call that a piece continues, or starts one. Some servers give
// every call the index 0, so another id at a known index starts a call too.
func (r *reply) place(piece sdk.ChatCompletionChunkChoiceDeltaToolCall) int {
	for i, c := range slices.Backward(r.calls) {
		if c.index == piece.Index && (piece.ID == "" || c.ID == "" || piece.ID == c.ID) {
			return i
		}
	}
	r.calls = append(r.calls, &call{index: piece.Index})
	return len(r.calls) - 1
}

func (r *reply) finish(reason string) {
	r.reason = cmp.Or(reason, r.reason)
	switch reason {
	case "length", "model_length":
		r.stop = llm.StopLength
	case "content_filter":
		r.stop = llm.StopRefusal
	}
}

// incomplete reports a reply that the server did not finish, or gave up on.
func (r *reply) incomplete() error {
	switch r.reason {
	case "":
		return adapt.ErrBrokenOff
	case "abort", "aborted", "error", "insufficient_system_resource":
		return fmt.Errorf("%w (finish_reason %q)", adapt.ErrBrokenOff, r.reason)
	}
	return nil
}

func (r *reply) message() llm.Message {
	m := llm.Message{Role: llm.RoleAssistant, Text: r.text.String(), Stop: r.stop, Model: r.model, Usage: r.usage}
	m.Usage.Calls = 1
	if r.reasoning.Len() > 0 {
		m.Reasoning = []llm.Reasoning{{Text: r.reasoning.String()}}
	}
	for _, c := range r.calls {
		c.Args = c.args.String()
		m.ToolCalls = append(m.ToolCalls, c.ToolCall)
	}
	return m
}
