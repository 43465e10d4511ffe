package providers

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

func maximumContext(tokens, limit int) string {
	return fmt.Sprintf("This model's maximum context length is %d tokens. However, your messages resulted in %d tokens.", limit, tokens)
}

var everyProvider = []provider{
	{"responses", "api.openai.test", "gpt-5.5", serveResponses, func(int, int) string { return "Your input exceeds the context window of this model." }},
	{"responses, no reasoning", "api.openai.test", "gpt-4.1", serveResponses, maximumContext},
	{"anthropic", "api.anthropic.test", "claude-sonnet-5-5", serveMessages, promptTooLong},
	{"anthropic, thinking on request", "api.anthropic.test", "claude-opus-4-6", serveMessages, promptTooLong},
	{"openai", "api.openai.test", "o3", serveOpenAI, maximumContext},
	{"azure", "acme.openai.azure.test", "gpt-5", serveOpenAI, maximumContext},
	{"gemini", "generativelanguage.googleapis.test", "gemini-3-pro", serveGemini, func(tokens, limit int) string {
		return fmt.Sprintf("The input token count (%d) exceeds the maximum number of tokens allowed (%d).", tokens, limit)
	}},
	{"deepseek", "api.deepseek.test", "deepseek-v4-pro", serveDeepSeek, maximumContext},
	{"openrouter", "openrouter.test", "anthropic/claude-sonnet-4.5", serveOpenRouter, maximumContext},
	{"mistral", "api.mistral.test", "magistral-medium-latest", serveMistral, func(tokens, limit int) string {
		return fmt.Sprintf("Prompt contains %d tokens and 0 draft tokens, too large for model with %d maximum context length", tokens, limit)
	}},
	{"groq", "api.groq.test", "qwen/qwen3-32b", serveGroq, func(tokens, limit int) string {
		return fmt.Sprintf("Request too large for model `m` on tokens per minute (TPM): Limit %d, Requested %d, please reduce your message size", limit, tokens)
	}},
	{"ollama", "ollama.test", "gemma3", serveOllama, func(tokens, limit int) string {
		return fmt.Sprintf("request (%d tokens) exceeds the available context size (%d tokens), try increasing it", tokens, limit)
	}},
	{"vllm", "gpu.test", "Qwen/Qwen3.5-27B", serveQwen, maximumContext},
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// checkChat holds a request to the rules that all who serve Chat Completions have.
func (x *exchange) checkChat() {
	x.refuseIf(!strings.HasSuffix(x.req.URL.Path, "/chat/completions"), "no route %s", x.req.URL.Path)
	var open []string
	for _, m := range append(x.body.list("messages"), object{}) {
		if m.text("role") == "tool" {
			i := slices.Index(open, m.text("tool_call_id"))
			x.refuseIf(i < 0, "messages with role 'tool' must be a response to a preceding message with 'tool_calls'")
			x.refuseIf(m.list("content") != nil, "a message with role 'tool' can hold only text")
			open = slices.Delete(open, max(i, 0), i+1)
			continue
		}
		x.refuseIf(len(open) > 0, "an assistant message with 'tool_calls' must be followed by tool messages responding to each: %q", open)
		for _, call := range m.list("tool_calls") {
			var args object
			open = append(open, call.text("id"))
			x.refuseIf(call.text("id") == "", "a tool call has no id")
			x.refuseIf(!plainName.MatchString(call.child("function").text("name")), "function.name: string does not match pattern")
			x.refuseIf(json.Unmarshal([]byte(call.child("function").text("arguments")), &args) != nil, "invalid tool call arguments")
		}
	}
	for _, part := range x.parts("image_url") {
		if url := part.child("image_url").text("url"); x.name != "gemini" || !strings.HasPrefix(url, "data:application/pdf") {
			x.checkImage(url)
		}
	}
	for _, part := range x.parts("file") {
		file := part.child("file")
		x.refuseIf(file.text("filename") == "" || !strings.HasPrefix(file.text("file_data"), "data:application/pdf;base64,"), "expected a named PDF as a data URL")
	}
}

func (x *exchange) checkImage(url string) {
	head, body, inline := strings.Cut(url, ";base64,")
	data, _ := base64.StdEncoding.DecodeString(body)
	x.refuseIf(!inline && !strings.HasPrefix(url, "https://"), "invalid image URL")
	x.refuseIf(inline && (head != "data:"+http.DetectContentType(data) || !strings.HasPrefix(head, "data:image/")), "image does not match its media type")
}

// parts returns the content parts of a type, from all messages.
func (x *exchange) parts(kind string) (found []object) {
	for _, m := range x.body.list("messages") {
		for _, part := range m.list("content") {
			if part.text("type") == kind {
				found = append(found, part)
			}
		}
	}
	return found
}

// roles returns the first letters of the messages' roles, such as "suata".
func (x *exchange) roles() (letters string) {
	for _, m := range x.body.list("messages") {
		letters += m.text("role")[:1]
	}
	return letters
}

func (x *exchange) replies() []object {
	return slices.DeleteFunc(x.body.list("messages"), func(m object) bool { return m.text("role") != "assistant" })
}

func (x *exchange) eachToolSchema(visit func(object)) {
	for _, tool := range x.body.list("tools") {
		if function := tool.child("function"); function.has("parameters") {
			eachSchema(function.child("parameters"), visit)
		}
	}
}

// foreignField returns a field of a reply or of its calls that OpenAI's API does not have.
func (x *exchange) foreignField() (name string) {
	for _, m := range x.replies() {
		name += m.stray("role", "content", "tool_calls")
		for _, call := range m.list("tool_calls") {
			name += call.stray("id", "type", "function")
		}
		if name != "" {
			break
		}
	}
	return name
}

func isEmpty(m object) bool {
	return m.text("role") != "tool" && blank(m.text("content")) && m.list("content") == nil && m.list("tool_calls") == nil
}

func (x *exchange) checkOpenAISchema(root object) {
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "enum", "not"} {
		x.refuseIf(root.has(keyword) || root.text("type") != "object", "schema must have type 'object' and not have '%s' at the top level", keyword)
	}
	eachSchema(root, func(s object) {
		x.refuseIf(strings.Contains(encode(s["type"]), "array") && s.child("items") == nil, "array schema missing items")
	})
}

func serveOpenAI(x *exchange) {
	x.checkChat()
	x.refuseIf(x.body.has("max_tokens"), "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
	x.refuseIf(x.foreignField() != "", "Unknown parameter: 'messages[1].%s'.", x.foreignField())
	x.refuseIf(x.parts("input_audio") != nil, "Content blocks are expected to be either text or image_url type.")
	for _, m := range x.replies() {
		x.refuseIf(len(m.list("tool_calls")) > 128, "Invalid 'messages[1].tool_calls': array too long. Expected an array with maximum length 128")
		for _, call := range m.list("tool_calls") {
			x.refuseIf(len(call.text("id")) > 40, "Invalid 'messages[1].tool_calls[0].id': string too long. Expected a string with maximum length 40")
		}
	}
	for _, tool := range x.body.list("tools") {
		x.checkOpenAISchema(tool.child("function").child("parameters"))
		x.refuseIf(x.name == "azure" && len(tool.child("function").text("description")) > 1024,
			"Invalid 'tools[0].function.description': string too long. Expected a string with maximum length 1024")
	}
	if x.name == "azure" && !x.refused {
		x.event(object{"model": "", "choices": []any{}, "prompt_filter_results": []any{}})
	}
	x.streamChat(chatStyle{})
}

func serveGemini(x *exchange) {
	x.checkChat()
	turns := strings.ReplaceAll(x.roles(), "s", "")
	x.refuseIf(!strings.HasPrefix(turns, "u") || strings.Contains(turns, "aat"),
		"Please ensure that function call turn comes immediately after a user turn or after a function response turn.")
	x.refuseIf(x.parts("file") != nil, "Invalid content part type: file")
	x.refuseIf(slices.ContainsFunc(x.body.list("messages"), isEmpty), "contents.parts must not be empty.")
	for _, m := range x.replies() {
		if calls := m.list("tool_calls"); calls != nil {
			signature := calls[0].child("extra_content").child("google").text("thought_signature")
			x.refuseIf(signature == "", "Function call is missing a thought_signature in functionCall parts.")
			x.refuseIf(signature != "skip_thought_signature_validator" && signature != x.sign(), "Corrupted thought signature.")
		}
	}
	check := func(s object) {
		const at = "Invalid JSON payload received at 'tools[0].function_declarations[0].parameters': "
		stray := s.stray("type", "format", "description", "nullable", "enum", "properties", "required", "items", "anyOf",
			"minItems", "maxItems", "minimum", "maximum", "minLength", "maxLength", "pattern")
		x.refuseIf(stray != "", at+"Unknown name %q", stray)
		x.refuseIf(s.text("type") == "" && !s.has("anyOf"), at+"Proto field is not repeating, cannot start list.")
		x.refuseIf(s.has("anyOf") && len(s) > 1, at+"when using any_of, it must be the only field set")
		x.refuseIf((s.text("type") == "array") != s.has("items"), at+"items: missing field.")
		x.refuseIf(s.has("enum") && s.text("type") != "string", at+"enum: only allowed for STRING type")
		x.refuseIf(s.has("format") && s.text("format") != "date-time", at+"format: only 'enum' and 'date-time' are supported")
	}
	x.eachToolSchema(check)
	if format := x.body.child("response_format"); format.has("json_schema") {
		eachSchema(format.child("json_schema").child("schema"), check)
	}
	x.streamChat(chatStyle{whole: true, hiddenTokens: 900, dress: func(i int, call object) {
		delete(call, "index")
		if call["id"] = fmt.Sprintf("function-call-%030d", x.serial*1000+i); i == 0 {
			call["extra_content"] = object{"google": object{"thought_signature": x.sign()}}
		}
	}})
}

func serveDeepSeek(x *exchange) {
	x.checkChat()
	for _, kind := range []string{"image_url", "file", "input_audio"} {
		x.refuseIf(x.parts(kind) != nil, "Failed to deserialize the JSON body: unknown variant `%s`, expected `text`", kind)
	}
	x.refuseIf(x.body.child("response_format").has("json_schema"), "This response_format type is unavailable now")
	for _, m := range x.replies() {
		thought := m.text("reasoning_content")
		lost := thought == ""
		for _, call := range m.list("tool_calls") {
			if serial, own := strings.CutPrefix(call.text("id"), "call_00_"); own {
				lost = lost || thought != "Thought "+serial+"."
			}
		}
		x.refuseIf(lost, "The `reasoning_content` in the thinking mode must be passed back to the API.")
	}
	x.streamChat(chatStyle{
		thinking: []object{{"reasoning_content": x.thought(), "content": nil}},
		dress:    func(i int, call object) { call["id"] = fmt.Sprintf("call_%02d_%d", i, x.serial) },
	})
}

func serveOpenRouter(x *exchange) {
	x.checkChat()
	x.refuseIf(x.parts("input_audio") != nil, "No endpoints found that support input_audio")
	for _, m := range x.replies() {
		details := m.list("reasoning_details")
		for _, d := range details {
			x.refuseIf(d.text("signature") != x.sign(d.text("text")), "messages.1.content.0: Invalid `signature` in `thinking` block")
		}
		for _, call := range m.list("tool_calls") {
			x.refuseIf(!plainName.MatchString(call.text("id")), "tool_use.id: String should match pattern")
			x.refuseIf(strings.HasPrefix(call.text("id"), "toolu_or") && details == nil, "Expected `thinking`, but found `tool_use`")
		}
	}
	piece := func(member, value string) []object {
		return []object{{"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1", member: value}}
	}
	first, rest := x.thought()[:3], x.thought()[3:]
	x.streamChat(chatStyle{
		thinking: []object{
			{"reasoning": first, "reasoning_details": piece("text", first)}, {"reasoning": rest, "reasoning_details": piece("text", rest)},
			{"reasoning_details": piece("signature", x.sign(x.thought()))},
		},
		dress: func(i int, call object) { call["id"] = fmt.Sprintf("toolu_or%d_%d", x.serial, i) },
	})
}

var mistralID = regexp.MustCompile(`^[A-Za-z0-9]{9}$`)

func serveMistral(x *exchange) {
	x.checkChat()
	extra := x.body.stray("model", "messages", "tools", "stream", "max_tokens", "response_format") + x.foreignField()
	x.refuseIf(extra != "", `{"detail":[{"type":"extra_forbidden","loc":["body",%q],"msg":"Extra inputs are not permitted"}]}`, extra)
	x.refuseIf(x.parts("file") != nil, "Invalid value: file")
	x.refuseIf(x.parts("input_audio") != nil, "Audio input is not enabled for this model")
	for _, pair := range []string{"tu", "ts", "as"} {
		x.refuseIf(strings.Contains(x.roles(), pair), "Unexpected role '%c' after role '%c'", pair[1], pair[0])
	}
	x.refuseIf(!strings.ContainsAny(x.roles()[max(len(x.roles())-1, 0):], "ut"), "Expected last role User or Tool")
	for _, m := range x.replies() {
		x.refuseIf(isEmpty(m), "Assistant message must have either content or tool_calls, but not none.")
		for _, call := range m.list("tool_calls") {
			x.refuseIf(!mistralID.MatchString(call.text("id")), "Tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9.", call.text("id"))
		}
	}
	x.streamChat(chatStyle{
		whole:    true,
		thinking: []object{{"content": []object{{"type": "thinking", "thinking": []object{{"type": "text", "text": x.thought()}}}}}},
		dress:    func(i int, call object) { call["id"] = fmt.Sprintf("M%05d%03d", x.serial, i) },
	})
}

func serveGroq(x *exchange) {
	x.checkChat()
	x.refuseIf(x.foreignField() != "", "'messages.2' : for 'role:assistant' the following must be satisfied[property '%s' is unsupported]", x.foreignField())
	x.refuseIf(x.parts("file") != nil || x.parts("input_audio") != nil, "Invalid value: file")
	x.streamChat(chatStyle{whole: true, thinking: []object{{"reasoning": x.thought()}}, usageUnder: "x_groq"})
}

func serveOllama(x *exchange) {
	x.checkChat()
	x.refuseIf(x.parts("file") != nil, "invalid message format")
	for _, part := range x.parts("image_url") {
		x.refuseIf(strings.HasPrefix(part.child("image_url").text("url"), "http"), "image URLs are not currently supported, please use base64 encoded data instead")
	}
	x.eachToolSchema(func(s object) {
		x.refuseIf(s == nil, "json: cannot unmarshal bool into Go struct field .tools.function.parameters.properties")
	})
	turns := strings.TrimPrefix(x.roles(), "s")
	x.refuseIf(!strings.HasPrefix(turns, "u") || strings.Contains(turns, "uu") || strings.Contains(turns, "aa") || strings.Contains(turns, "s"),
		"Conversation roles must alternate user/assistant/user/assistant/...")
	x.streamChat(chatStyle{whole: true, dress: func(i int, call object) { call["index"], call["id"] = 0, fmt.Sprint("call_", i) }})
}

func serveQwen(x *exchange) {
	x.checkChat()
	x.refuseIf(strings.LastIndex(x.roles(), "s") > 0, "System message must be at the beginning.")
	x.refuseIf(!strings.Contains(x.roles(), "u"), "No user query found in messages.")
	x.refuseIf(x.parts("file") != nil, "Unknown part type: file")
	x.streamChat(chatStyle{
		thinking: []object{{"reasoning": x.thought()}},
		dress:    func(i int, call object) { call["id"] = fmt.Sprintf("chatcmpl-tool-%032x", x.serial*1000+i) },
	})
}

// chatStyle is how a provider streams a reply.
type chatStyle struct {
	// thinking holds the deltas that come before the text.
	thinking []object
	// whole sends each call in one piece, and dress changes a call's first piece.
	whole bool
	dress func(i int, call object)
	// hiddenTokens are in the total and in no other figure. usageUnder is the member that holds the usage.
	hiddenTokens int
	usageUnder   string
}

func (x *exchange) streamChat(style chatStyle) {
	if x.refused {
		return
	}
	var tools []string
	for _, tool := range x.body.list("tools") {
		tools = append(tools, tool.child("function").text("name"))
	}
	reply := x.decide(tools)
	send := func(delta object, reason any) {
		x.event(object{"model": x.model, "choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}}})
	}
	for _, delta := range style.thinking {
		send(delta, nil)
	}
	send(object{"content": reply.Text}, nil)
	for i, c := range reply.ToolCalls {
		function := object{"name": c.Name, "arguments": ""}
		call := object{"index": i, "id": fmt.Sprintf("call_%d_%d", x.serial, i), "type": "function", "function": function}
		if style.dress != nil {
			style.dress(i, call)
		}
		if style.whole {
			function["arguments"] = c.Args
		}
		send(object{"tool_calls": []object{call}}, nil)
		if !style.whole {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": c.Args}}}}, nil)
		}
	}
	send(object{}, map[llm.Stop]string{"": "stop", llm.StopLength: "length", llm.StopRefusal: "content_filter"}[reply.Stop])
	usage := object{"usage": object{"prompt_tokens": 10, "completion_tokens": 905 - style.hiddenTokens, "total_tokens": 915}}
	if style.usageUnder != "" {
		usage = object{style.usageUnder: usage}
	}
	x.event(usage)
}
