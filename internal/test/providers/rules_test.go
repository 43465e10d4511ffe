package providers

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store/memory"
)

func forEachProvider(t *testing.T, test func(*testing.T, *mock)) {
	for _, p := range everyProvider {
		t.Run(p.name, func(t *testing.T) {
			test(t, &mock{provider: p, decide: func([]string) llm.Message { return llm.Assistant("Done.") }})
		})
	}
}

// learnt holds the refusals that an adapter cannot foresee from a host and a model's name.
var learnt = map[string][]string{
	"openai":   {"either text or image_url"},
	"azure":    {"either text or image_url", "description': string too long"},
	"deepseek": {"unknown variant `image_url`"},
	"mistral":  {"Audio input"},
	"vllm":     {"Unknown part type: file"},
}

// unforeseen returns the mock's refusals, less those that have to be learnt.
func (m *mock) unforeseen() []string {
	return slices.DeleteFunc(slices.Clone(m.refusals), func(refusal string) bool {
		return slices.ContainsFunc(learnt[m.name], func(part string) bool { return strings.Contains(refusal, part) })
	})
}

var (
	png = llm.Image{MediaType: "image/png", Data: []byte("\x89PNG\r\n\x1a\n")}
	pdf = llm.File{Name: "invoice", MediaType: "application/pdf", Data: []byte("%PDF-1.4\n")}

	oddImages = []llm.Image{
		png, {MediaType: "image/jpeg", Data: png.Data}, {MediaType: "image/svg+xml", Data: []byte("<svg/>")}, {MediaType: "image/png"},
		{URL: "https://example.com/a.png"}, {URL: "file:///a.png"}, {URL: png.Source()}, {URL: "data:image/png;base64,!"},
	}
	oddFiles = []llm.File{
		pdf, {Data: pdf.Data}, {URL: "https://example.com/a.pdf"}, {URL: "https://example.com/a.docx"}, {Name: "a.png", Data: png.Data},
		{Name: "a.csv", MediaType: "text/csv; charset=utf-8", Data: []byte("a,b")}, {MediaType: "audio/wav", Data: []byte("RIFF\x00")},
		{Name: "a.zip", MediaType: "application/zip", Data: []byte("PK\x00\xff")}, {},
	}
)

func toolWith(name, schema string) llm.Tool {
	tool := llm.NewTool(name, "", func(context.Context, map[string]any) (string, error) { return "ok", nil })
	tool.Schema = new(jsonschema.Schema)
	if err := json.Unmarshal([]byte(schema), tool.Schema); err != nil {
		panic(err)
	}
	return tool
}

func oddTools() []llm.Tool {
	type goTypes struct {
		Tags   []string
		Limit  *uint8 `json:",omitempty"`
		When   time.Time
		Labels map[string]string
		Value  any
		Blob   []byte
	}
	return []llm.Tool{
		llm.NewTool("go_types", strings.Repeat("Long. ", 200), func(context.Context, goTypes) (string, error) { return "", nil }),
		llm.NewTool("no_arguments", "", func(context.Context, struct{}) (string, error) { return "", nil }),
		toolWith("choice", `{"type":"object","anyOf":[{"properties":{"id":{"type":"integer"}},"required":["id"]},{"$ref":"#/$defs/named"}],
			"$defs":{"named":{"properties":{"id":{"type":"string"},"email":{"type":"string","format":"email"}}}}}`),
		toolWith("tree", `{"type":"object","properties":{"root":{"$ref":"#/$defs/node"}},
			"$defs":{"node":{"type":"object","properties":{"children":{"type":"array","items":{"$ref":"#/$defs/node"}}}}}}`),
		toolWith("loose", `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","required":["gone"],"properties":{
			"$filter":{"type":"string"},"rows":{"type":"array"},"pair":{"type":"array","items":[{"type":"string"},{"type":"number"}]},
			"kind":{"const":"a"},"size":{"enum":[1,2]},"never":false,"either":{"type":["string","number","null"],"description":"One."},
			"maybe":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null},"ratio":{"type":"number","exclusiveMinimum":0}}}`),
	}
}

// oddRequests are what edits, cancelled turns, other providers and tools leave in a conversation.
func oddRequests() map[string]llm.Request {
	call := func(id string) llm.ToolCall { return llm.ToolCall{ID: id, Name: "look", Args: `{"a":1}`} }
	a, long, dotted := call("a"), call(strings.Repeat("x", 90)), call("functions.look:0")
	garbled := llm.ToolCall{ID: "g", Name: "multi.tool use", Args: `{"a":`}
	signed := llm.ToolCall{ID: "s", Name: "look", Extra: json.RawMessage(`{"vertex":{"other":1}}`)}
	attach := func(m llm.Message) llm.Message { m.Images, m.Files = oddImages, oddFiles; return m }
	crowd := []llm.Message{llm.User("Go."), llm.Assistant("")}
	for i := range 130 {
		crowd[1].ToolCalls = append(crowd[1].ToolCalls, call(fmt.Sprint("c", i)))
		crowd = append(crowd, call(fmt.Sprint("c", i)).Result("ok"))
	}
	closed, _ := jsonschema.For[struct {
		Tags  []string
		Count uint8
	}](nil)
	open, _ := jsonschema.For[struct{ Counts map[string]int }](nil)
	hi := []llm.Message{llm.User("Hi.")}

	requests := map[string]llm.Request{
		"schemas": {Messages: hi, Tools: oddTools()}, "closed output": {Messages: hi, Output: closed}, "output with a map": {Messages: hi, Output: open},
	}
	for name, messages := range map[string][]llm.Message{
		"only instructions":   nil,
		"a reply first":       {llm.Assistant("", a), a.Result("ok")},
		"a reply last":        {llm.User("Go."), llm.Assistant("So ")},
		"neighbours":          {llm.User("A."), llm.User("B."), llm.Assistant("C."), llm.Assistant("", a), a.Result("ok"), llm.User("D.")},
		"late instructions":   {llm.System("A."), llm.User("B."), llm.Assistant("", a), llm.System("C."), a.Result("ok"), llm.System("D.")},
		"empty messages":      {llm.System(" "), llm.User(""), llm.Assistant(""), llm.User("A."), llm.Assistant(" ", a), a.Failure(""), llm.Assistant("B."), llm.User("\n")},
		"a call left open":    {llm.User("Go."), llm.Assistant("", a, dotted), a.Result("ok"), llm.User("Stop.")},
		"a result of no call": {llm.User("Go."), a.Result("ok"), llm.Assistant("", dotted), dotted.Result("ok"), dotted.Result("again")},
		"foreign calls": {
			llm.User("Go."), llm.Assistant("", long, dotted, call(""), garbled), long.Result(""), dotted.Result("ok"), call("").Result("ok"), garbled.Failure("no"),
			llm.Assistant("", dotted, signed), dotted.Result("ok"), signed.Result("ok"),
		},
		"many calls":  crowd,
		"attachments": {attach(llm.User("")), llm.Assistant("", a, dotted), attach(a.Result("")), attach(dotted.Failure("See."))},
	} {
		requests[name] = llm.Request{System: "Be brief.", Messages: messages}
	}
	return requests
}

func TestEveryRequestFitsItsProvider(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		model, want := m.connect(m.host, m.model), oddRequests()
		for name, req := range oddRequests() {
			m.refusals = nil
			if _, err := model.Reply(t.Context(), req); err != nil || len(m.unforeseen()) > 0 {
				t.Errorf("%s: %v, after the refusals %q", name, err, m.refusals)
			}
			if encode(req.Messages) != encode(want[name].Messages) || encode(req.Output) != encode(want[name].Output) {
				t.Errorf("%s: the caller's request was changed", name)
			}
			for i, tool := range req.Tools {
				if encode(tool.Schema) != encode(want[name].Tools[i].Schema) {
					t.Errorf("the schema of %s was changed", tool.Name)
				}
			}
		}
	})
}

func TestRulesAreLearntBehindAGateway(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		if m.name == "openrouter" {
			t.Skip("it is a gateway, and its models' names say whose they are")
		}
		model, requests := m.connect("gateway.test", "default"), oddRequests()
		for range 2 {
			m.refusals = nil
			for _, name := range []string{"foreign calls", "schemas", "late instructions", "a reply last", "attachments", "many calls"} {
				if _, err := model.Reply(t.Context(), requests[name]); err != nil {
					t.Fatalf("%s: %v", name, err)
				}
			}
		}
		if len(m.refusals) > 0 {
			t.Errorf("refused again: %q", m.refusals)
		}
	})
}

// expectSent makes a request, and looks for each part in the body that the mock accepted.
func (m *mock) expectSent(t *testing.T, req llm.Request, parts ...string) {
	t.Helper()
	if _, err := m.connect(m.host, m.model).Reply(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	for _, want := range parts {
		if sent := m.bodies[len(m.bodies)-1]; !strings.Contains(sent, want) {
			t.Errorf("%s is not in %s", want, sent)
		}
	}
}

func TestAModelGetsEachFileOrIsToldOfIt(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		document := base64.StdEncoding.EncodeToString(pdf.Data)
		if slices.Contains([]string{"deepseek", "groq", "ollama", "vllm"}, m.name) {
			document = `named \"invoice\" of type \"application/pdf\", which cannot be shown`
		}
		call := llm.ToolCall{ID: "a", Name: "fetch"}
		for _, messages := range [][]llm.Message{{llm.User("")}, {llm.User("Go."), llm.Assistant("", call), call.Result("")}} {
			messages[len(messages)-1].Files = oddFiles
			m.expectSent(t, llm.Request{Messages: messages},
				document, `follows]\na,b`, `a.zip`, "https://example.com/a.pdf", "https://example.com/a.docx")
		}
	})
}

func TestWhatASchemaCannotSayIsDescribed(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		m.expectSent(t, oddRequests()["schemas"], `"email":{`, "$filter", "exclusiveMinimum", "children", "[1,2]")
	})
}

func TestReasoningGoesBackAfterAPause(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		calls := []llm.ToolCall{{Name: "refund", Args: `{"order":9007199254740993}`}, {Name: "look", Args: `{}`}}
		m.decide = func([]string) llm.Message {
			if len(m.bodies) == 1 {
				return llm.Assistant("On it.", calls...)
			}
			return llm.Assistant("Done.")
		}
		store := memory.New()
		open := func() *fermata.Thread[agent.State] {
			graph, err := agent.New(agent.Config{
				Model: m.connect(m.host, m.model),
				Tools: []llm.Tool{agent.Gate(toolWith("refund", `{"type":"object"}`)), toolWith("look", `{"type":"object"}`)},
			})
			if err != nil {
				t.Fatal(err)
			}
			return graph.Thread(store, "t")
		}
		res, err := open().Run(t.Context(), agent.Say("Refund."))
		if err != nil {
			t.Fatal(err)
		}
		res, err = open().Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: agent.Approve()})
		if err != nil || len(m.refusals)+m.dropped > 0 || res.State.Messages.Last().Text != "Done." {
			t.Fatalf("%v, after the refusals %q and %d dropped blocks", err, m.refusals, m.dropped)
		}
		reply := res.State.Messages.At(1)
		for i := range calls {
			calls[i].ID, calls[i].Extra = reply.ToolCalls[i].ID, reply.ToolCalls[i].Extra
		}
		if diff := cmp.Diff(calls, reply.ToolCalls); diff != "" || reply.Text != "On it." || reply.Usage.Output != 905 {
			t.Errorf("got %+v\n%s", reply, diff)
		}
		want := map[string]string{"gemini": (&exchange{mock: m}).sign(), "responses": (&exchange{mock: m}).sign("rs_1")}[m.name]
		switch m.name {
		case "anthropic", "anthropic, thinking on request", "deepseek", "openrouter", "vllm":
			want = "Thought 1."
			fallthrough
		case "responses", "mistral", "groq":
			if len(reply.Reasoning) != 1 || reply.Reasoning[0].Text != "Thought 1." {
				t.Errorf("the reasoning is %+v", reply.Reasoning)
			}
		}
		if !strings.Contains(m.bodies[1], want) {
			t.Errorf("%s is not in %s", want, m.bodies[1])
		}
	})
}

func TestReasoningThatNoLongerFitsBlocksNothing(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		for _, name := range []string{m.model, "alias"} {
			model, history := m.connect(m.host, name), []llm.Message{llm.User("A.")}
			reply, err := model.Reply(t.Context(), llm.Request{System: "Be brief.", Messages: history})
			if err != nil {
				t.Fatal(err)
			}
			edited := reply
			edited.Text = "Edited."
			history = append(history, reply, llm.User("B."), reply, llm.User("C."), edited, llm.User("D."))
			if _, err := model.Reply(t.Context(), llm.Request{System: "Be kind.", Messages: history}); err != nil {
				t.Errorf("as %s: %v", name, err)
			}
			if name == m.model && len(m.refusals) > 0 {
				t.Errorf("refused: %q", m.refusals)
			}
		}
		if strings.HasPrefix(m.name, "anthropic") && m.dropped == 0 {
			t.Error("no block was out of place, so nothing was tested")
		}
	})
}

func TestOverflowIsTyped(t *testing.T) {
	forEachProvider(t, func(t *testing.T, m *mock) {
		m.limit = 100
		_, err := m.connect(m.host, m.model).Reply(t.Context(), llm.Request{Messages: []llm.Message{llm.User(strings.Repeat("word ", 200))}})
		overflow, ok := errors.AsType[*llm.OverflowError](err)
		if !ok || llm.Temporary(err) || len(m.bodies) != 1 {
			t.Fatalf("got %v after %d requests", err, len(m.bodies))
		}
		if m.name != "responses" && (overflow.Limit != 100 || overflow.Tokens != len(m.bodies[0])/4) {
			t.Errorf("got %+v from %v", overflow, err)
		}
	})
}
