package providers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

func serveResponses(x *exchange) {
	reasons := x.name == "responses"
	x.refuseIf(!strings.HasSuffix(x.req.URL.Path, "/responses"), "no route %s", x.req.URL.Path)
	x.refuseIf(x.body["store"] != false, "the mock keeps nothing, so store must be false")
	x.refuseIf(x.body.has("include") && !reasons, "Encrypted content is not supported with this model.")
	var tools []string
	for _, tool := range x.body.list("tools") {
		tools = append(tools, tool.text("name"))
		x.checkOpenAISchema(tool.child("parameters"))
		x.refuseIf(tool["strict"] != false, "in strict mode, 'required' must list every property")
	}
	x.checkItems(x.body.list("input"))
	if x.refused {
		return
	}

	reply, id := x.decide(tools), fmt.Sprint(x.serial)
	var output []object
	if reasons {
		thought := object{"type": "reasoning", "id": "rs_" + id, "summary": []object{{"type": "summary_text", "text": x.thought()}}}
		if x.body.has("include") {
			thought["encrypted_content"] = x.sign("rs_" + id)
		}
		output = append(output, thought)
	}
	if reply.Text != "" {
		output = append(output, object{
			"type": "message", "id": "msg_" + id, "role": "assistant", "status": "completed", "phase": "commentary",
			"content": []object{{"type": "output_text", "text": reply.Text, "annotations": []any{}}},
		})
	}
	for i, call := range reply.ToolCalls {
		output = append(output, object{
			"type": "function_call", "id": fmt.Sprintf("fc_%s_%d", id, i), "call_id": fmt.Sprintf("call_r%s_%d", id, i), "name": call.Name, "arguments": call.Args,
		})
	}
	for i, item := range output {
		x.event(object{"type": "response.output_item.added", "output_index": i, "item": item})
		switch item["type"] {
		case "reasoning":
			x.event(object{"type": "response.reasoning_summary_text.delta", "output_index": i, "delta": x.thought()})
		case "message":
			x.event(object{"type": "response.output_text.delta", "output_index": i, "delta": reply.Text})
		default:
			x.event(object{"type": "response.function_call_arguments.delta", "output_index": i, "delta": item["arguments"]})
		}
		x.event(object{"type": "response.output_item.done", "output_index": i, "item": item})
	}
	response := object{"model": x.model, "status": "completed", "output": output, "usage": object{"input_tokens": 10, "output_tokens": 905, "total_tokens": 915}}
	if reply.Stop != "" {
		reason := map[llm.Stop]string{llm.StopLength: "max_output_tokens", llm.StopRefusal: "content_filter"}[reply.Stop]
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	x.event(object{"type": "response." + response.text("status"), "response": response})
}

func (x *exchange) checkItems(items []object) {
	var open []string
	seen := map[string]bool{}
	for i, item := range items {
		id := item.text("id")
		x.refuseIf(id != "" && seen[id], "Duplicate item found with id %s.", id)
		seen[id] = true
		// The IDs of one response's items share its number.
		kind, number, _ := strings.Cut(id, "_")
		number, _, _ = strings.Cut(number, "_")
		x.refuseIf(x.name == "responses" && (kind == "msg" || kind == "fc") && !seen["rs_"+number], "Item '%s' was provided without its required 'reasoning' item", id)
		x.refuseIf(x.name == "responses" && kind == "msg" && item.text("phase") == "", "the mock wants a message's phase back")
		switch callID := item.text("call_id"); item.text("type") {
		case "reasoning":
			x.refuseIf(!item.has("summary"), "Missing required parameter: 'input[%d].summary'.", i)
			x.refuseIf(!item.has("encrypted_content"), "Item with id '%s' not found. Items are not persisted when `store` is set to false.", id)
			x.refuseIf(item.text("encrypted_content") != x.sign(id), "The encrypted content for item %s could not be verified.", id)
			x.refuseIf(i+1 == len(items) || items[i+1].text("id") == "", "Item '%s' of type 'reasoning' was provided without its required following item.", id)
		case "function_call":
			x.refuseIf(callID == "" || len(callID) > 64 || seen["call "+callID], "Invalid 'input[%d].call_id'", i)
			x.refuseIf(!plainName.MatchString(item.text("name")), "Invalid 'input[%d].name': string does not match pattern", i)
			open, seen["call "+callID] = append(open, callID), true
		case "function_call_output":
			x.refuseIf(!slices.Contains(open, callID), "No tool call found for function call output with call_id %s.", callID)
			open = slices.DeleteFunc(open, func(id string) bool { return id == callID })
		}
		for _, part := range slices.Concat(item.list("content"), item.list("output")) {
			x.refuseIf(item.text("role") == "assistant" != (part.text("type") == "output_text"), "Invalid value: '%s'.", part.text("type"))
			if part.text("type") == "input_image" {
				x.checkImage(part.text("image_url"))
			}
			x.refuseIf(part.has("file_data") && (part.text("filename") == "" || !strings.HasPrefix(part.text("file_data"), "data:application/pdf;")),
				"expected a named PDF as a data URL")
		}
	}
	x.refuseIf(len(open) > 0, "No tool output found for function call %q.", open)
}
