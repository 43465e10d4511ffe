package providers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

func promptTooLong(tokens, limit int) string {
	return fmt.Sprintf("prompt is too long: %d tokens > %d maximum", tokens, limit)
}

var propertyKey = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

func serveMessages(x *exchange) {
	var tools []string
	for _, tool := range x.body.list("tools") {
		input := tool.child("input_schema")
		tools = append(tools, tool.text("name"))
		x.refuseIf(input.has("oneOf") || input.has("allOf") || input.has("anyOf"), "input_schema does not support oneOf, allOf, or anyOf at the top level")
		for key := range input.child("properties") {
			x.refuseIf(!propertyKey.MatchString(key), "input_schema.properties: Property keys should match pattern")
		}
		eachSchema(input, func(s object) {
			x.refuseIf(s.list("items") != nil, "JSON schema is invalid. It must match JSON Schema draft 2020-12")
		})
	}
	if format := x.body.child("output_config").child("format"); format != nil {
		eachSchema(format.child("schema"), func(s object) {
			x.refuseIf(!s.has("type") && !s.has("anyOf"), "Empty schema that accepts any JSON value is not supported")
			x.refuseIf(strings.Contains(encode(s["type"]), "object") && s["additionalProperties"] != false, "For 'object' type, 'additionalProperties' must be false")
			x.refuseIf(s.has("minimum") || s.has("maximum") || s.has("maxItems"), "bounds are not supported")
		})
	}
	for _, block := range x.body.list("system") {
		x.refuseIf(blank(block.text("text")), "system: text content blocks must contain non-whitespace text")
	}
	x.checkTurns(x.body.list("messages"))
	prefix := x.checkThinking()
	if x.refused {
		return
	}

	reply, index := x.decide(tools), 0
	block := func(start object, deltas ...object) {
		x.event(object{"type": "content_block_start", "index": index, "content_block": start})
		for _, delta := range deltas {
			x.event(object{"type": "content_block_delta", "index": index, "delta": delta})
		}
		index++
	}
	x.event(object{"type": "message_start", "message": object{"model": x.model, "usage": object{"input_tokens": 10}}})
	block(object{"type": "thinking"}, object{"type": "thinking_delta", "thinking": x.thought()},
		object{"type": "signature_delta", "signature": x.sign(x.thought()) + ":" + x.sign(prefix)})
	block(object{"type": "text"}, object{"type": "text_delta", "text": reply.Text})
	for i, call := range reply.ToolCalls {
		block(object{"type": "tool_use", "id": fmt.Sprintf("toolu_%d_%d", x.serial, i), "name": call.Name, "input": object{}},
			object{"type": "input_json_delta", "partial_json": call.Args})
	}
	reason := map[llm.Stop]string{"": "end_turn", llm.StopLength: "max_tokens", llm.StopRefusal: "refusal"}[reply.Stop]
	x.event(object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": object{"output_tokens": 905}})
	x.event(object{"type": "message_stop"})
}

func (x *exchange) checkTurns(turns []object) {
	x.refuseIf(len(turns) == 0 || turns[0].text("role") != "user", "messages: first message must use the user role")
	x.refuseIf(len(turns) > 0 && turns[len(turns)-1].text("role") != "user", "This model does not support assistant message prefill.")
	var open []string
	used := map[string]bool{}
	for i, turn := range append(turns, object{"content": []any{map[string]any{"type": "end"}}}) {
		blocks := turn.list("content")
		x.refuseIf(len(blocks) == 0, "messages.%d: all messages must have non-empty content", i)
		x.refuseIf(len(blocks) > 0 && blocks[len(blocks)-1].text("type") == "thinking", "The final block in an assistant message cannot be `thinking`.")
		for ; len(blocks) > 0 && blocks[0].text("type") == "tool_result"; blocks = blocks[1:] {
			id := blocks[0].text("tool_use_id")
			x.refuseIf(!slices.Contains(open, id), "unexpected `tool_use_id` found in `tool_result` blocks: %s", id)
			open = slices.DeleteFunc(open, func(other string) bool { return other == id })
			x.refuseIf(blocks[0]["is_error"] == true && blocks[0].list("content") == nil, "content cannot be empty if `is_error` is true")
			for _, inner := range blocks[0].list("content") {
				x.refuseIf(blocks[0]["is_error"] == true && inner.text("type") != "text", "all content must be type `text` if `is_error` is true")
				x.checkBlock(inner)
			}
		}
		x.refuseIf(len(open) > 0, "`tool_use` ids were found without `tool_result` blocks immediately after: %q", open)
		for _, block := range blocks {
			x.checkBlock(block)
			if id := block.text("id"); block.text("type") == "tool_use" {
				x.refuseIf(!plainName.MatchString(id) || used[id], "`tool_use` ids must be unique, and match '^[a-zA-Z0-9_-]+$'")
				x.refuseIf(!plainName.MatchString(block.text("name")) || block.child("input") == nil, "tool_use: invalid name or input")
				open, used[id] = append(open, id), true
			}
		}
	}
}

func (x *exchange) checkBlock(block object) {
	switch source := block.child("source"); block.text("type") {
	case "text":
		x.refuseIf(blank(block.text("text")), "text content blocks must contain non-whitespace text")
	case "tool_result":
		x.refuseIf(true, "`tool_result` blocks must come first in their message")
	case "image":
		if source.has("url") {
			x.checkImage(source.text("url"))
		} else {
			x.checkImage("data:" + source.text("media_type") + ";base64," + source.text("data"))
		}
	case "document":
		x.refuseIf(!source.has("url") && !strings.HasPrefix(source.text("data"), "JVBER"), "The PDF specified was not valid.")
	}
}

// checkThinking holds each thinking block to the instructions, tools and content
// that came before it, and returns all of those for the next block to be bound to.
func (x *exchange) checkThinking() (prefix string) {
	binding := x.body.child("thinking").child("block_binding")
	x.refuseIf(binding != nil && !strings.Contains(x.req.Header.Get("Anthropic-Beta"), "thinking-binding-controls-2026-08-01"),
		"thinking.block_binding: Extra inputs are not permitted")
	x.refuseIf(x.body.has("thinking") && x.body.child("thinking").text("type") == "", "thinking.type: Field required")
	prefix = x.sign(x.body["system"], x.body["tools"])
	for i, turn := range x.body.list("messages") {
		for _, block := range turn.list("content") {
			if block.text("type") != "thinking" {
				prefix = x.sign(prefix, block)
				continue
			}
			own, boundTo, _ := strings.Cut(block.text("signature"), ":")
			// Another model's block is dropped without a word.
			if own == x.sign(block.text("thinking")) && boundTo != x.sign(prefix) {
				x.dropped++
				x.refuseIf(binding.text("prefix_mismatch_behavior") != "drop_block",
					"messages.%d.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.", i)
			}
		}
	}
	return prefix
}
