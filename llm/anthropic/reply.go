package anthropic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

// reply assembles a message from the events of a stream. The SDK's accumulator
// will not do for content: it turns cut-off tool arguments into {}, which a
// tool without required arguments would then run with.
type reply struct {
	send  func(llm.Chunk)
	head  sdk.Message
	parts []*part
	// first is where in parts the blocks of the latest response start. A turn that pauses has several.
	first    int
	calls    int
	usage    llm.Usage
	finished bool
}

// part is a content block: how it started, and the deltas since.
type part struct {
	start     sdk.ContentBlockStartEventContentBlockUnion
	call      int
	body      strings.Builder
	signature string
	citations []json.RawMessage
}

// attached is what a reply keeps in [llm.Message.Extra].
type attached struct {
	// Blocks are those that a message has no field for, such as a search that the
	// server ran and its results. They go back as they came.
	Blocks []placedBlock `json:"blocks,omitempty"`
	// Citations are the sources of the reply's text.
	Citations []json.RawMessage `json:"citations,omitempty"`
}

// placedBlock is a block, and how much of its message came before it.
type placedBlock struct {
	Block          json.RawMessage `json:"block"`
	AfterText      int             `json:"after_text,omitempty"`
	AfterCalls     int             `json:"after_calls,omitempty"`
	AfterReasoning int             `json:"after_reasoning,omitempty"`
}

func (r *reply) add(event sdk.MessageStreamEventUnion) error {
	switch event.Type {
	case "message_start":
		r.head, r.first = sdk.Message{}, len(r.parts)
		return r.head.Accumulate(event)
	case "message_delta":
		return r.head.Accumulate(event)
	case "content_block_start":
		r.start(event.ContentBlock)
	case "content_block_delta":
		if event.Index < 0 || event.Index >= int64(len(r.parts)-r.first) {
			return fmt.Errorf("the stream continues content block %d, which it never started", event.Index)
		}
		r.extend(r.parts[r.first+int(event.Index)], event.Delta)
	case "message_stop":
		r.finished, r.usage = true, r.usage.Add(usage(r.head.Usage))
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
	case delta.Type == "citations_delta" && delta.JSON.Citation.Valid():
		p.citations = append(p.citations, json.RawMessage(delta.JSON.Citation.Raw()))
	default:
		p.body.WriteString(delta.PartialJSON) // the input of a tool that the server runs
	}
}

// whole returns a block of a kind that is not ours to read. It is nil if its input was cut off.
func (p *part) whole() json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(p.start.RawJSON()), &members) != nil {
		return nil
	}
	if p.body.Len() > 0 {
		members["input"] = json.RawMessage(p.body.String())
	}
	whole, _ := json.Marshal(members) //nolint:errchkjson // it fails for input that is not JSON, and gives nil
	return whole
}

func (r *reply) message() (llm.Message, error) {
	m := llm.Message{Role: llm.RoleAssistant, Model: r.head.Model, Usage: r.usage}
	var extra attached
	for _, p := range r.parts {
		switch p.start.Type {
		case "text":
			m.Text += p.body.String()
			extra.Citations = append(extra.Citations, p.citations...)
		case "tool_use":
			args := cmp.Or(p.body.String(), p.start.JSON.Input.Raw())
			m.ToolCalls = append(m.ToolCalls, llm.ToolCall{ID: p.start.ID, Name: p.start.Name, Args: args})
		case "thinking", "redacted_thinking":
			m.Reasoning = append(m.Reasoning, llm.Reasoning{
				Text: p.body.String(), Signature: p.signature, Redacted: p.start.Data,
				AfterText: len(m.Text), AfterCalls: len(m.ToolCalls),
			})
		default:
			if block := p.whole(); block != nil {
				extra.Blocks = append(extra.Blocks, placedBlock{block, len(m.Text), len(m.ToolCalls), len(m.Reasoning)})
			}
		}
	}
	switch r.head.StopReason {
	case sdk.StopReasonMaxTokens, sdk.StopReasonModelContextWindowExceeded, sdk.StopReasonPauseTurn:
		m.Stop = llm.StopLength
	case sdk.StopReasonRefusal:
		m.Stop = llm.StopRefusal
		if m.Text == "" {
			m.Text = r.head.StopDetails.Explanation
		}
	default:
	}
	if len(extra.Blocks)+len(extra.Citations) == 0 {
		return m, nil
	}
	err := adapt.Attach(&m, provider, extra)
	return m, err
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
