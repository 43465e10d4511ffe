package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/respjson"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

// complete makes one request to the Chat Completions API.
func (m *Model) complete(ctx context.Context, req llm.Request, rules adapt.Rules) (llm.Message, error) {
	params, err := m.chatParams(req, rules)
	if err != nil {
		return llm.Message{}, fmt.Errorf("openai: %w", err)
	}
	call := adapt.Call{Provider: provider}
	stream := m.chat.NewStreaming(ctx, params, option.WithMiddleware(call.Watch))
	defer stream.Close()

	r := chatReply{send: req.Send, model: m.config.Model, usage: llm.Usage{Calls: 1}}
	for stream.Next() {
		r.add(stream.Current())
	}
	if err := cmp.Or(stream.Err(), r.incomplete()); err != nil {
		return llm.Message{}, failure(ctx, &call, err)
	}
	r.extra.Origin = m.endpoint.Origin
	return r.message(len(req.Tools) > 0)
}

// chatReply assembles a message from the chunks of a stream.
type chatReply struct {
	send      func(llm.Chunk)
	model     string
	text      strings.Builder
	reasoning strings.Builder
	calls     chatCalls
	details   details
	signature json.RawMessage
	extra     attached
	stop      llm.Stop
	usage     llm.Usage
	// reason is why the server says that the reply ended, and empty until it does.
	reason string
}

// field decodes a field that the SDK has no place for. It is zero if it is missing, or of another type.
func field[T any](f respjson.Field) (value T) {
	if f.Raw() == "" || f.Raw() == "null" || json.Unmarshal([]byte(f.Raw()), &value) != nil {
		return *new(T)
	}
	return value
}

func (r *chatReply) add(chunk sdk.ChatCompletionChunk) {
	r.model = cmp.Or(chunk.Model, r.model)
	r.count(chunk.Usage)
	r.count(field[struct{ Usage sdk.CompletionUsage }](chunk.JSON.ExtraFields["x_groq"]).Usage)
	for _, choice := range chunk.Choices {
		if choice.Index == 0 {
			r.addDelta(choice.Delta)
			r.finish(choice.FinishReason)
		}
	}
}

// count takes a server's latest figures. Some send them with every chunk, or send zeros after them.
func (r *chatReply) count(u sdk.CompletionUsage) {
	if u.PromptTokens+u.CompletionTokens == 0 {
		return
	}
	r.usage = tokens(u.PromptTokens, u.CompletionTokens, u.TotalTokens)
	r.usage.CacheRead = cmp.Or(int(u.PromptTokensDetails.CachedTokens), field[int](u.JSON.ExtraFields["prompt_cache_hit_tokens"]))
	r.usage.CacheWrite = int(u.PromptTokensDetails.CacheWriteTokens)
}

func (r *chatReply) addDelta(delta sdk.ChatCompletionChunkChoiceDelta) {
	added := delta.JSON.ExtraFields
	thought, text := field[string](added[reasoningContent]), delta.Content
	r.extra.ReasoningContent = r.extra.ReasoningContent || thought != ""
	inDetails := r.details.add(field[[]detail](added[reasoningDetails]))
	thought = cmp.Or(thought, field[string](added[reasoningPlain]), inDetails)
	if strings.HasPrefix(delta.JSON.Content.Raw(), "[") {
		thought, text = splitBlocks(delta.JSON.Content)
	}
	if thought != "" {
		r.reasoning.WriteString(thought)
		r.send(llm.Chunk{Reasoning: thought})
	}
	if delta.Refusal != "" {
		r.stop = llm.StopRefusal
	}
	if text += delta.Refusal; text != "" {
		r.text.WriteString(text)
		r.send(llm.Chunk{Text: text})
	}
	for _, piece := range delta.ToolCalls {
		r.send(llm.Chunk{ToolCall: r.calls.add(piece)})
	}
	if signature := field[json.RawMessage](added[extraContent]); isSigned(signature) {
		r.signature = signature
	}
	r.extra.Annotations = append(r.extra.Annotations, field[[]json.RawMessage](added["annotations"])...)
}

// splitBlocks reads content that is a list of blocks, as Mistral's reasoning models write it.
func splitBlocks(content respjson.Field) (thought, text string) {
	type block struct {
		Text     string
		Thinking []struct{ Text string }
	}
	for _, b := range field[[]block](content) {
		text += b.Text
		for _, piece := range b.Thinking {
			thought += piece.Text
		}
	}
	return thought, text
}

func (r *chatReply) finish(reason string) {
	// Gemini's are in capitals, or are followed by a colon and the cause.
	reason, _, _ = strings.Cut(strings.ToLower(reason), ":")
	r.reason = cmp.Or(reason, r.reason)
	switch reason {
	case "length", "model_length", "max_tokens", "model_context_window_exceeded":
		r.stop = llm.StopLength
	case "content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive":
		r.stop = llm.StopRefusal
	}
}

// gaveUp holds the reasons for which a server ends a reply that its model did not finish.
var gaveUp = []string{
	"abort", "aborted", "error", "network_error", "insufficient_system_resource",
	"function_call_filter", "malformed_function_call",
}

// incomplete reports a reply that the server did not finish, or gave up on.
func (r *chatReply) incomplete() error {
	callsLost := r.reason == "tool_calls" && len(r.calls) == 0 && r.text.Len() == 0
	switch {
	case r.reason == "":
		return adapt.ErrBrokenOff
	case callsLost, slices.Contains(gaveUp, r.reason):
		return fmt.Errorf("%w (finish_reason %q)", adapt.ErrBrokenOff, r.reason)
	}
	return nil
}

// message returns the reply. Servers want plain reasoning back only in a conversation with tools.
func (r *chatReply) message(hadTools bool) (llm.Message, error) {
	m := llm.Message{Role: llm.RoleAssistant, Text: r.text.String(), ToolCalls: r.calls.whole(), Stop: r.stop, Model: r.model, Usage: r.usage}
	if r.reasoning.Len() > 0 {
		m.Reasoning = []llm.Reasoning{{Text: r.reasoning.String()}}
	}
	r.extra.Fields = map[string]json.RawMessage{}
	if r.signature != nil {
		r.extra.Fields[extraContent] = r.signature
	}
	if len(r.details) > 0 {
		var err error
		if r.extra.Fields[reasoningDetails], err = json.Marshal(r.details.whole()); err != nil {
			return m, err
		}
	}
	wantedBack := m.Reasoning != nil && (hadTools || m.ToolCalls != nil)
	if !wantedBack && len(r.extra.Fields)+len(r.extra.Annotations) == 0 {
		return m, nil
	}
	err := adapt.Attach(&m, provider, r.extra)
	return m, err
}
