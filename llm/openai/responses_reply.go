package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

// The types of output item that become parts of a message.
const (
	itemMessage   = "message"
	itemCall      = "function_call"
	itemReasoning = "reasoning"
)

// outputItem is what a reply keeps of one item of a response. Text and calls are
// in the message itself, where they are stored once and an edit can reach them.
type outputItem struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	// TextSize and Phase are a message's: the length of its text, and whether that is the final answer.
	TextSize int    `json:"text_size,omitempty"`
	Phase    string `json:"phase,omitempty"`
	// Whole is any item but a message or a call, such as reasoning or a search, as it came.
	Whole json.RawMessage `json:"whole,omitempty"`
}

var errResponseFailed = errors.New("the response failed")

// respond makes one request to the Responses API.
func (m *Model) respond(ctx context.Context, req llm.Request, rules adapt.Rules) (llm.Message, error) {
	params, err := m.responsesParams(req, rules)
	if err != nil {
		return llm.Message{}, fmt.Errorf("openai: %w", err)
	}
	call := adapt.Call{Provider: provider}
	stream := m.responses.NewStreaming(ctx, params, option.WithMiddleware(call.Watch))
	defer stream.Close()

	r := responsesReply{send: req.Send, calls: map[int64]int{}, done: map[int64]responses.ResponseOutputItemUnion{}}
	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "response.completed", "response.incomplete":
			return r.message(&event.Response, m)
		case "response.failed":
			return llm.Message{}, call.Failure(ctx, errResponseFailed, []byte(event.Response.Error.RawJSON()))
		case "error":
			return llm.Message{}, call.Failure(ctx, errResponseFailed, []byte(event.RawJSON()))
		default:
			r.add(&event)
		}
	}
	return llm.Message{}, failure(ctx, &call, cmp.Or(stream.Err(), adapt.ErrBrokenOff))
}

// responsesReply passes on the pieces of a response, and makes a message of its finished items.
type responsesReply struct {
	send func(llm.Chunk)
	// calls has the place of each call among the calls, by its place among all items.
	calls map[int64]int
	done  map[int64]responses.ResponseOutputItemUnion
}

func (r *responsesReply) add(event *responses.ResponseStreamEventUnion) {
	switch event.Type {
	case "response.output_text.delta", "response.refusal.delta":
		r.send(llm.Chunk{Text: event.Delta})
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.send(llm.Chunk{Reasoning: event.Delta})
	case "response.function_call_arguments.delta":
		r.send(llm.Chunk{ToolCall: &llm.ToolCallChunk{Index: r.calls[event.OutputIndex], Args: event.Delta}})
	case "response.output_item.added":
		if event.Item.Type == itemCall {
			place := len(r.calls)
			r.calls[event.OutputIndex] = place
			r.send(llm.Chunk{ToolCall: &llm.ToolCallChunk{Index: place, ID: event.Item.CallID, Name: event.Item.Name}})
		}
	case "response.output_item.done":
		r.done[event.OutputIndex] = event.Item
	}
}

func (r *responsesReply) message(response *responses.Response, model *Model) (llm.Message, error) {
	usage := response.Usage
	m := llm.Message{
		Role: llm.RoleAssistant, Model: cmp.Or(response.Model, model.config.Model),
		Usage: tokens(usage.InputTokens, usage.OutputTokens, usage.TotalTokens),
	}
	m.Usage.CacheRead, m.Usage.CacheWrite = int(usage.InputTokensDetails.CachedTokens), int(usage.InputTokensDetails.CacheWriteTokens)

	// The last event lists all items, unless a gateway has left them out.
	for i, item := range response.Output {
		if streamed, ok := r.done[int64(i)]; !ok || streamed.EncryptedContent == "" {
			r.done[int64(i)] = item
		}
	}
	extra, replayable := attached{Origin: model.endpoint.Origin}, true
	for _, i := range slices.Sorted(maps.Keys(r.done)) {
		item := r.done[i]
		extra.add(&item, &m)
		// An item that is neither stored nor whole cannot go back, and nor can those that it led to.
		replayable = replayable && item.ID != "" && (item.Type != itemReasoning || item.EncryptedContent != "")
	}
	if !replayable {
		extra.Output = nil
	}
	switch {
	case response.IncompleteDetails.Reason == "content_filter":
		m.Stop = llm.StopRefusal
	case response.IncompleteDetails.Reason != "" || response.Status == responses.ResponseStatusIncomplete:
		m.Stop = llm.StopLength
	}
	err := adapt.Attach(&m, provider, extra)
	return m, err
}

// add divides an item between a reply and what is attached to it.
func (a *attached) add(item *responses.ResponseOutputItemUnion, m *llm.Message) {
	kept := outputItem{Type: item.Type, ID: item.ID}
	switch item.Type {
	case itemMessage:
		for _, part := range item.Content {
			m.Text += part.Text + part.Refusal
			kept.TextSize += len(part.Text + part.Refusal)
			a.Annotations = append(a.Annotations, field[[]json.RawMessage](part.JSON.Annotations)...)
			if part.Refusal != "" {
				m.Stop = llm.StopRefusal
			}
		}
		kept.Phase = string(item.Phase)
	case itemCall:
		m.ToolCalls = append(m.ToolCalls, llm.ToolCall{ID: item.CallID, Name: item.Name, Args: item.Arguments.OfString})
	case itemReasoning:
		var paragraphs []string
		for _, part := range item.Summary {
			paragraphs = append(paragraphs, part.Text)
		}
		for _, part := range item.Content {
			paragraphs = append(paragraphs, part.Text)
		}
		if paragraphs != nil {
			m.Reasoning = append(m.Reasoning, llm.Reasoning{Text: strings.Join(paragraphs, "\n\n"), AfterText: len(m.Text), AfterCalls: len(m.ToolCalls)})
		}
		fallthrough
	default:
		kept.Whole = json.RawMessage(item.RawJSON())
	}
	a.Output = append(a.Output, kept)
}
