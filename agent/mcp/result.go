package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

// result is the result of a tools/call request.
type result struct {
	Content    []json.RawMessage          `json:"content"`
	Structured json.RawMessage            `json:"structuredContent"`
	IsError    bool                       `json:"isError"`
	Meta       map[string]json.RawMessage `json:"_meta"`

	Type     string `json:"resultType"`
	State    string `json:"requestState"`
	Requests map[string]struct {
		Method string      `json:"method"`
		Params elicitation `json:"params"`
	} `json:"inputRequests"`
}

// content is a block of a result, or the resource that one embeds.
type content struct {
	Type     string   `json:"type"`
	Text     string   `json:"text"`
	URI      string   `json:"uri"`
	MIMEType string   `json:"mimeType"`
	Data     []byte   `json:"data"`
	Blob     []byte   `json:"blob"`
	Resource *content `json:"resource"`
}

func readResult(call llm.ToolCall, data json.RawMessage) round {
	data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	var res result
	if json.Unmarshal(data, &res) != nil {
		// The tool has run, so this is no reason to fail the run and call it again.
		return round{Result: new(call.Result(string(data)))}
	}
	if res.Type != "input_required" && res.Requests == nil {
		return round{Result: new(res.message(call))}
	}
	r := round{State: res.State, Questions: map[string]elicitation{}}
	for key, request := range res.Requests {
		if request.Method != "elicitation/create" {
			return failed(call, fmt.Sprintf("The server needs %s, which this client does not offer.", request.Method))
		}
		r.Questions[key] = request.Params
	}
	return r
}

// message keeps all of a result. What is not text, an image or a file is shown to the model as its JSON.
func (res result) message(call llm.ToolCall) llm.Message {
	m := call.Result("")
	var texts []string
	for _, raw := range res.Content {
		var block content
		if json.Unmarshal(raw, &block) != nil {
			block = content{}
		}
		switch embedded := block.Resource; {
		case block.Type == "text":
			texts = append(texts, block.Text)
		case block.Type == "image":
			m.Images = append(m.Images, llm.Image{MediaType: block.MIMEType, Data: block.Data})
		case block.Type == "audio":
			m.Files = append(m.Files, llm.File{MediaType: block.MIMEType, Data: block.Data})
		case block.Type == "resource_link":
			texts = append(texts, "Resource: "+block.URI+linkDetails(raw))
		case block.Type == "resource" && embedded != nil && embedded.Blob != nil:
			texts = append(texts, "Resource: "+embedded.URI)
			m.Files = append(m.Files, llm.File{Name: path.Base(embedded.URI), MediaType: embedded.MIMEType, Data: embedded.Blob})
		case block.Type == "resource" && embedded != nil:
			texts = append(texts, "Resource: "+embedded.URI+"\n"+embedded.Text)
		default:
			texts = append(texts, string(raw))
		}
	}
	// Servers are asked to repeat structured content as text, and many give a summary instead.
	repeats := func(text string) bool { return sameJSON([]byte(text), res.Structured) }
	if len(res.Structured) > 0 && string(res.Structured) != "null" && !slices.ContainsFunc(texts, repeats) {
		texts = append(texts, string(res.Structured))
	}
	m.Text, m.IsError = strings.Join(texts, "\n"), res.IsError

	// A result's _meta is for the program, not the model. The protocol's own entries say nothing of the result.
	maps.DeleteFunc(res.Meta, func(key string, _ json.RawMessage) bool { return strings.HasPrefix(key, "io.modelcontextprotocol/") })
	if meta, err := json.Marshal(res.Meta); err == nil && len(res.Meta) > 0 {
		m.Extra = map[string]json.RawMessage{"mcp": meta}
	}
	return m
}

// linkDetails returns what a link has besides its address, such as a name and a description, on a line of its own.
func linkDetails(link json.RawMessage) string {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(link, &members) // it has been decoded once
	delete(members, "type")
	delete(members, "uri")
	var details strings.Builder
	encoder := json.NewEncoder(&details)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(members); err != nil || len(members) == 0 {
		return ""
	}
	return "\n" + strings.TrimSpace(details.String())
}

// decodeExactly is [json.Unmarshal] that keeps every digit of a number.
func decodeExactly(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(v)
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Valid(a) && decodeExactly(a, &x) == nil && decodeExactly(b, &y) == nil && reflect.DeepEqual(x, y)
}
