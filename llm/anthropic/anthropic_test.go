package anthropic_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
	"go.uber.org/goleak"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
	"github.com/fermata/fermata/llm/internal/fakeapi"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const messageStart = `{"type":"message_start","message":{"model":"c-1","content":[],` +
	`"usage":{"input_tokens":10,"cache_read_input_tokens":100,"cache_creation_input_tokens":20,"output_tokens":1}}}`

func start(i int, block string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, block)
}

func delta(i int, kind, field, text string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta",%q:%q}}`, i, kind, field, text)
}

func reply(stop string, content ...string) http.HandlerFunc {
	return fakeapi.Events(slices.Concat([]string{messageStart, `{"type":"ping"}`}, content, []string{
		`{"type":"message_delta","delta":` + stop + `,"usage":{"output_tokens":7}}`, `{"type":"message_stop"}`,
	})...)
}

var (
	startText = start(0, `{"type":"text","text":""}`)
	hello     = reply(`{"stop_reason":"end_turn"}`, startText, delta(0, "text", "text", "Hello"))
)

func ask(t *testing.T, req llm.Request, handlers ...http.HandlerFunc) (llm.Message, *fakeapi.Server, error) {
	t.Helper()
	server := fakeapi.Start(t, handlers...)
	got, err := anthropic.New(anthropic.Config{Model: "c", BaseURL: server.URL, APIKey: "k"}).Reply(t.Context(), req)
	return got, server, err
}

func TestRequest(t *testing.T) {
	good := llm.ToolCall{ID: "functions.map:0", Name: "map", Args: `{"n":1}`}
	bad := llm.ToolCall{ID: "b", Name: "map", Args: `[1]`}
	picture := good.Result("")
	picture.Images = []llm.Image{{MediaType: "image/png", Data: []byte("png")}}
	foreign := llm.Assistant("", good, bad)
	foreign.Reasoning = []llm.Reasoning{{Text: "unsigned"}}
	output, _ := jsonschema.For[struct{ N uint8 }](nil)

	_, server, err := ask(t, llm.Request{
		System: "Be brief.",
		Messages: []llm.Message{
			llm.System("Earlier: nothing."),
			llm.User("Where?", llm.Image{URL: "https://example.com/a.png"}, llm.Image{URL: "data:image/gif;base64,Z2lm"}),
			foreign, picture, bad.Failure("not an object"), llm.Assistant(" "), llm.User("Well?"),
		},
		Tools:  []llm.Tool{llm.NewTool("map", "Draws.", func(context.Context, struct{}) (string, error) { return "", nil })},
		Output: output,
	}, hello)
	if err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, server.Requests()[0].Body, `{
		"model":"c","max_tokens":16000,"stream":true,"cache_control":{"type":"ephemeral"},
		"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}},{"type":"text","text":"Earlier: nothing."}],
		"tools":[{"name":"map","description":"Draws.","input_schema":{"type":"object","properties":{},"additionalProperties":false}}],
		"output_config":{"format":{"type":"json_schema","schema":
			{"type":"object","properties":{"N":{"type":"integer"}},"required":["N"],"additionalProperties":false}}},
		"messages":[
			{"role":"user","content":[
				{"type":"image","source":{"type":"url","url":"https://example.com/a.png"}},
				{"type":"image","source":{"type":"base64","media_type":"image/gif","data":"Z2lm"}},
				{"type":"text","text":"Where?"}]},
			{"role":"assistant","content":[
				{"type":"tool_use","id":"functions_map_0","name":"map","input":{"n":1}},
				{"type":"tool_use","id":"b","name":"map","input":{}}]},
			{"role":"user","content":[
				{"type":"tool_result","tool_use_id":"functions_map_0","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cG5n"}}]},
				{"type":"tool_result","tool_use_id":"b","is_error":true,"content":[{"type":"text","text":"not an object"}]},
				{"type":"text","text":"Well?"}]}]}`)
	if output.Properties["N"].Maximum == nil {
		t.Error("the caller's schema was changed")
	}
}

func TestConfig(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "secret")
	server := fakeapi.Start(t, hello)
	model := anthropic.New(anthropic.Config{
		Model: "c", BaseURL: server.URL, MaxTokens: 9, Thinking: true, NoCache: true,
		Extra: map[string]any{"output_config.effort": "low"},
	})
	if _, err := model.Reply(t.Context(), llm.Request{Messages: []llm.Message{llm.User("Hi")}}); err != nil {
		t.Fatal(err)
	}
	got := server.Requests()[0]
	fakeapi.SameJSON(t, got.Body, `{"model":"c","max_tokens":9,"stream":true,"thinking":{"type":"adaptive"},
		"output_config":{"effort":"low"},"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]}]}`)
	if strings.Contains(fmt.Sprint(got.Header), "secret") {
		t.Errorf("another server got the environment's key: %v", got.Header)
	}
}

// thoughtful thinks before, between and after its other content.
var thoughtful = reply(`{"stop_reason":"tool_use"}`,
	start(0, `{"type":"thinking","thinking":"","signature":""}`),
	delta(0, "thinking", "thinking", "First <é> "), delta(0, "thinking", "thinking", "this."), delta(0, "signature", "signature", "sig1"),
	start(1, `{"type":"text","text":""}`), delta(1, "text", "text", "Voilà."),
	start(2, `{"type":"redacted_thinking","data":"opaque"}`),
	start(3, `{"type":"tool_use","id":"a","name":"refund","input":{}}`),
	delta(3, "input_json", "partial_json", `{"order":`), delta(3, "input_json", "partial_json", `11}`),
	start(4, `{"type":"thinking","thinking":"","signature":""}`), delta(4, "signature", "signature", "sig2"),
	start(5, `{"type":"tool_use","id":"b","name":"clock","input":{}}`), delta(5, "input_json", "partial_json", ""),
)

const thoughtfulTurn = `{"role":"assistant","content":[
	{"type":"thinking","thinking":"First <é> this.","signature":"sig1"},
	{"type":"text","text":"Voilà."},
	{"type":"redacted_thinking","data":"opaque"},
	{"type":"tool_use","id":"a","name":"refund","input":{"order":11}},
	{"type":"thinking","thinking":"","signature":"sig2"},
	{"type":"tool_use","id":"b","name":"clock","input":{}}]}`

func TestStreamsAndCounts(t *testing.T) {
	var chunks []llm.Chunk
	got, _, err := ask(t, llm.Request{OnChunk: func(c llm.Chunk) { chunks = append(chunks, c) }}, thoughtful)
	if err != nil {
		t.Fatal(err)
	}
	want := []llm.Chunk{
		{Reasoning: "First <é> "}, {Reasoning: "this."}, {Text: "Voilà."},
		{ToolCall: &llm.ToolCallChunk{ID: "a", Name: "refund"}},
		{ToolCall: &llm.ToolCallChunk{Args: `{"order":`}}, {ToolCall: &llm.ToolCallChunk{Args: `11}`}},
		{ToolCall: &llm.ToolCallChunk{Index: 1, ID: "b", Name: "clock"}},
	}
	if diff := cmp.Diff(want, chunks); diff != "" {
		t.Error(diff)
	}
	if want := (llm.Usage{Calls: 1, Input: 130, Output: 7, CacheRead: 100, CacheWrite: 20}); got.Usage != want || got.Model != "c-1" {
		t.Errorf("%s used %+v, want %+v", got.Model, got.Usage, want)
	}
}

func TestEarlyStops(t *testing.T) {
	cut, _, err := ask(t, llm.Request{}, reply(`{"stop_reason":"max_tokens"}`,
		start(0, `{"type":"tool_use","id":"a","name":"f","input":{}}`), delta(0, "input_json", "partial_json", `{"x":"ab`)))
	if err != nil || cut.Stop != llm.StopLength || cut.ToolCalls[0].Args != `{"x":"ab` {
		t.Errorf("got %+v, %v", cut, err)
	}
	refused, _, err := ask(t, llm.Request{}, reply(`{"stop_reason":"refusal","stop_details":{"type":"refusal","explanation":"No."}}`))
	if err != nil || refused.Stop != llm.StopRefusal || refused.Text != "No." {
		t.Errorf("got %+v, %v", refused, err)
	}
}

func TestRetriesRateLimitsAndFaults(t *testing.T) {
	got, server, err := ask(t, llm.Request{}, fakeapi.JSON(429, `{}`), fakeapi.JSON(500, `{}`), hello)
	if err != nil || got.Text != "Hello" || len(server.Requests()) != 3 {
		t.Errorf("got %q, %v after %d requests", got.Text, err, len(server.Requests()))
	}
}

func TestFailures(t *testing.T) {
	problem := func(message string) string {
		return `{"type":"error","error":{"type":"api_error","message":"` + message + `"}}`
	}
	for name, tt := range map[string]struct {
		handler http.HandlerFunc
		tries   int
		again   bool
		text    string
	}{
		"rate limit":    {fakeapi.JSON(429, problem("slow down")), 3, true, "anthropic: status 429: slow down"},
		"fault":         {fakeapi.JSON(500, problem("oops")), 3, true, "anthropic: status 500: oops"},
		"bad request":   {fakeapi.JSON(400, problem("too long")), 1, false, "anthropic: status 400: too long"},
		"stream closes": {fakeapi.Events(messageStart, startText), 1, true, "broke off"},
		"stream drops":  {fakeapi.Dropped(fakeapi.Events(messageStart, startText)), 1, true, "unexpected EOF"},
		"stream errs":   {fakeapi.Events(messageStart, problem("Overloaded")), 1, true, "anthropic: Overloaded"},
		"stray delta":   {fakeapi.Events(messageStart, delta(3, "text", "text", "x")), 1, true, "never started"},
	} {
		_, server, err := ask(t, llm.Request{}, tt.handler)
		if tries := len(server.Requests()); !strings.Contains(fmt.Sprint(err), tt.text) || llm.Temporary(err) != tt.again || tries != tt.tries {
			t.Errorf("%s: got %v (temporary: %t) after %d requests", name, err, llm.Temporary(err), tries)
		}
	}
}

func TestCancelInMidStream(t *testing.T) {
	server := fakeapi.Start(t, fakeapi.Stalled(fakeapi.Events(messageStart, startText, delta(0, "text", "text", "Hel"))))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := anthropic.New(anthropic.Config{Model: "c", BaseURL: server.URL}).
		Reply(ctx, llm.Request{OnChunk: func(llm.Chunk) { cancel() }})
	if !errors.Is(err, context.Canceled) || llm.Temporary(err) {
		t.Errorf("got %v", err)
	}
}
