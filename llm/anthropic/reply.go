package anthropic

import (
	"cmp"
	"fmt"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/fermata/fermata/llm"
)

// reply assembles a message from the events of a stream. The SDK's accumulator
// will not do for content: it turns cut-off tool arguments into {}, which a
// tool without required arguments would then run with.
type reply struct {
	send     func(llm.Chunk)
	head     sdk.Message
	parts    []*part
	calls    int
	finished bool
}

// part is a content block: how it started, and the deltas since.
type part struct {
	start     sdk.ContentBlockStartEventContentBlockUnion
	call      int
	body      strings.Builder
	signature string
}

func (r *reply) add(event sdk.MessageStreamEventUnion) error {
	switch event.Type {
	case "message_start", "message_delta":
		return r.head.Accumulate(event)
	case "content_block_start":
		r.start(event.ContentBlock)
	case "content_block_delta":
		if event.Index < 0 || event.Index >= int64(len(r.parts)) {
			return fmt.Errorf("the stream continues content block %d, which it never started", event.Index)
		}
		r.extend(r.parts[event.Index], event.Delta)
	case "message_stop":
		r.finished = true
	}
	return nil
}

func (r *reply) start(block sdk.ContentBlockStartEventContentBlockUnion) {
	p := &part{start: block, call: r.calls}
	r.parts = append(r.parts, p)
	if block.Type == "tool_use" {
		r.calls++
		r.send(llm.Chunk{ToolCall: &llm.ToolCallChunk{Index: p.call, ID: block.ID, Name: block.Name}})
	}
	r.extend(p, sdk.MessageStreamEventUnionDelta{Text: block.Text, Thinking: block.Thinking, Signature: block.Signature})
}

func (r *reply) extend(p *part, delta sdk.MessageStreamEventUnionDelta) {
	p.signature += delta.Signature
	switch {
	case p.start.Type == "text" && delta.Text != "":
		p.body.WriteString(delta.Text)
		r.send(llm.Chunk{Text: delta.Text})
	case p.start.Type == "thinking" && delta.Thinking != "":
		p.body.WriteString(delta.Thinking)
		r.send(llm.Chunk{Reasoning: delta.Thinking})
	case p.start.Type == "tool_use" && delta.PartialJSON != "":
		p.body.WriteString(delta.PartialJSON)
		r.send(llm.Chunk{ToolCall: &llm.ToolCallChunk{Index: p.call, Args: delta.PartialJSON}})
	}
}

func (r *reply) message() llm.Message {
	m := llm.Message{Role: llm.RoleAssistant, Model: r.head.Model, Usage: usage(r.head.Usage)}
	for _, p := range r.parts {
		switch p.start.Type {
		case "text":
			m.Text += p.body.String()
		case "tool_use":
			args := cmp.Or(p.body.String(), p.start.JSON.Input.Raw())
			m.ToolCalls = append(m.ToolCalls, llm.ToolCall{ID: p.start.ID, Name: p.start.Name, Args: args})
		case "thinking", "redacted_thinking":
			m.Reasoning = append(m.Reasoning, llm.Reasoning{
				Text: p.body.String(), Signature: p.signature, Redacted: p.start.Data,
				AfterText: len(m.Text), AfterCalls: len(m.ToolCalls),
			})
		}
	}
	switch r.head.StopReason {
	case sdk.StopReasonMaxTokens, sdk.StopReasonModelContextWindowExceeded:
		m.Stop = llm.StopLength
	case sdk.StopReasonRefusal:
		m.Stop = llm.StopRefusal
		if m.Text == "" {
			m.Text = r.head.StopDetails.Explanation
		}
	default:
	}
	return m
}

// usage counts cached tokens as input, which Anthropic reports apart.
func usage(u sdk.Usage) llm.Usage {
	return llm.Usage{
		Calls:      1,
		Input:      int(u.InputTokens + u.CacheReadInputTokens + u.CacheCreationInputTokens),
		Output:     int(u.OutputTokens),
		CacheRead:  int(u.CacheReadInputTokens),
		CacheWrite: int(u.CacheCreationInputTokens),
	}
}
