package channels

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
)

// The types of content block.
const (
	textBlock      = "text"
	reasoningBlock = "reasoning"
	callBlock      = "tool_call_chunk"
)

// draft is a message that has started and not finished. Its blocks are told one
// at a time, though a model may interleave the pieces of its tool calls.
type draft struct {
	id, node, task string
	ns             []string
	blocks         []*block
	// open is the index of the block that is being told, or -1 before the first.
	open int
}

type block struct {
	kind string
	// text is the block's text, reasoning or arguments, of which so much has been told.
	text []byte
	told int
	call chat.ToolCallChunk
}

// message takes a whole message or a piece of one.
func (t *Teller) message(ns []string, m chat.Message, origin wire.MessageOrigin) {
	switch {
	case m.Type == "tool":
		return // results have a channel of their own
	case m.Response.Fermata.Discard:
		t.endDrafts(func(d *draft) bool { return d.id == m.ID }, "the reply broke off")
		return
	case !bytes.HasPrefix(m.Content, []byte(`"`)):
		return // it has images, and clients would prefer a telling without them to the one in the values
	}
	d := t.draftOf(ns, m, origin)
	d.add(reasoningBlock, m.Additional.Reasoning)
	d.add(textBlock, decode[string](m.Content))
	for _, piece := range m.ToolCallChunks {
		d.addCall(piece)
	}
	for i, call := range m.ToolCalls {
		d.addCall(chat.ToolCallChunk{Index: i, ID: call.ID, Name: call.Name, Args: string(call.Args)})
	}
	t.catchUp(d, false)
	if m.Type != "AIMessageChunk" {
		t.finishAs(m)
	}
}

func (t *Teller) draftOf(ns []string, m chat.Message, origin wire.MessageOrigin) *draft {
	if i := slices.IndexFunc(t.drafts, func(d *draft) bool { return d.id == m.ID }); i >= 0 {
		return t.drafts[i]
	}
	d := &draft{id: m.ID, node: origin.Node, task: origin.TaskNS, ns: ns, open: -1}
	t.drafts = append(t.drafts, d)
	role := m.Type
	if role == "AIMessageChunk" {
		role = "ai"
	}
	t.say(d, data{"event": "message-start", "role": role, "metadata": data{"langgraph_node": origin.Node, "langgraph_step": origin.Step}})
	return d
}

// say names the message in every event, so that replies written side by side
// are kept apart: Python goes by id, and JavaScript by run_id.
func (t *Teller) say(d *draft, event data) {
	event["id"], event["run_id"] = d.id, d.id
	t.emit(messages, d.ns, d.node, event)
}

func (d *draft) add(kind, text string) {
	if text == "" {
		return
	}
	if len(d.blocks) == 0 || d.blocks[len(d.blocks)-1].kind != kind {
		d.blocks = append(d.blocks, &block{kind: kind})
	}
	last := d.blocks[len(d.blocks)-1]
	last.text = append(last.text, text...)
}

func (d *draft) addCall(piece chat.ToolCallChunk) {
	i := slices.IndexFunc(d.blocks, func(b *block) bool { return b.kind == callBlock && b.call.Index == piece.Index })
	if i < 0 {
		i, d.blocks = len(d.blocks), append(d.blocks, &block{kind: callBlock, call: piece})
	}
	b := d.blocks[i]
	b.call.ID, b.call.Name, b.text = cmp.Or(b.call.ID, piece.ID), cmp.Or(b.call.Name, piece.Name), append(b.text, piece.Args...)
}

// catchUp tells what is new in the open block, and moves on to the next once
// nothing more can come for it, or at the end.
func (t *Teller) catchUp(d *draft, ended bool) {
	for d.open < len(d.blocks) {
		if d.open >= 0 {
			b := d.blocks[d.open]
			if delta := b.delta(); delta != nil {
				t.say(d, data{"event": "content-block-delta", "index": d.open, "delta": delta})
			}
			if !ended && (d.open == len(d.blocks)-1 || b.kind == callBlock && !isObject(b.text)) {
				return
			}
			t.say(d, data{"event": "content-block-finish", "index": d.open, "content": b.whole()})
		} else if len(d.blocks) == 0 {
			return
		}
		if d.open++; d.open < len(d.blocks) {
			t.say(d, data{"event": "content-block-start", "index": d.open, "content": d.blocks[d.open].content("")})
		}
	}
}

func isObject(text []byte) bool {
	text = bytes.TrimSpace(text)
	return bytes.HasPrefix(text, []byte("{")) && bytes.HasSuffix(text, []byte("}")) && json.Valid(text)
}

func (b *block) content(text string) data {
	if b.kind == callBlock {
		return data{"type": b.kind, "id": b.call.ID, "name": b.call.Name, "args": text}
	}
	return data{"type": b.kind, b.kind: text}
}

// delta returns nil if there is nothing worth telling.
func (b *block) delta() data {
	news := b.text[b.told:]
	// Older clients take arguments only whole. Waiting for them to grow by an eighth keeps the total linear.
	if len(news) == 0 || b.kind == callBlock && len(news) < b.told/8 {
		return nil
	}
	b.told = len(b.text)
	if b.kind == callBlock {
		return data{"type": "block-delta", "fields": b.content(string(b.text))}
	}
	return data{"type": b.kind + "-delta", b.kind: string(news)}
}

func (b *block) whole() data {
	content := b.content(string(b.text))
	switch {
	case b.kind != callBlock:
	case len(bytes.TrimSpace(b.text)) == 0:
		content["type"], content["args"] = "tool_call", data{}
	case isObject(b.text):
		content["type"], content["args"] = "tool_call", json.RawMessage(b.text)
	default:
		content["type"], content["error"] = "invalid_tool_call", "the arguments are not a JSON object"
	}
	return content
}

// finishAs finishes the draft of a message, if it has one.
func (t *Teller) finishAs(m chat.Message) {
	t.drafts = slices.DeleteFunc(t.drafts, func(d *draft) bool {
		if d.id == m.ID {
			t.finish(d, m.Usage)
		}
		return d.id == m.ID
	})
}

func (t *Teller) finish(d *draft, usage *chat.Usage) {
	t.catchUp(d, true)
	event := data{"event": "message-finish"}
	if usage != nil {
		event["usage"] = usage
	}
	t.say(d, event)
}

// endDrafts finishes the chosen drafts, or breaks them off if there is a problem.
func (t *Teller) endDrafts(chosen func(*draft) bool, problem string) {
	for _, d := range t.drafts {
		switch {
		case !chosen(d):
		case problem != "":
			t.say(d, data{"event": "error", "message": problem})
		default:
			t.finish(d, nil)
		}
	}
	t.drafts = slices.DeleteFunc(t.drafts, chosen)
}
