package openai_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
	"go.uber.org/goleak"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
	"github.com/fermata/fermata/llm/openai"
	"github.com/fermata/fermata/recall"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func delta(d string) string {
	return `{"model":"m-1","choices":[{"index":0,"delta":` + d + `}]}`
}

func finish(reason string) string {
	return `{"choices":[{"index":0,"delta":{},"finish_reason":"` + reason + `"}]}`
}

var hello = fakeapi.Events(delta(`{"content":"Hello"}`), finish("stop"), "[DONE]")

func ask(t *testing.T, req llm.Request, handlers ...http.HandlerFunc) (llm.Message, *fakeapi.Server, error) {
	t.Helper()
	server := fakeapi.Start(t, handlers...)
	reply, err := openai.New(openai.Config{Model: "m", BaseURL: server.URL}).Reply(t.Context(), req)
	return reply, server, err
}

func TestRequest(t *testing.T) {
	type args struct {
		Zone string `json:"zone" jsonschema:"where"`
		Days int    `json:"days,omitempty"`
	}
	server := fakeapi.Start(t, hello)
	model := openai.New(openai.Config{
		Model: "m", BaseURL: server.URL + "/v1", APIKey: "k", MaxTokens: 50, Extra: map[string]any{"temperature": 0},
	})
	good := llm.ToolCall{ID: "a", Name: "map", Args: `{"zone":"N"}`, Extra: json.RawMessage(`{"google":{"thought_signature":"s"}}`)}
	bad := llm.ToolCall{ID: "b", Name: "map", Args: `{"zone":`}
	picture := good.Result("here")
	picture.Images = []llm.Image{{MediaType: "image/png", Data: []byte("png")}}
	_, err := model.Reply(t.Context(), llm.Request{
		System: "Be brief.",
		Messages: []llm.Message{
			llm.User("Where?", llm.Image{URL: "https://example.com/a.png"}),
			llm.Assistant("", good, bad), picture, bad.Failure("cut off"),
		},
		Tools: []llm.Tool{llm.NewTool("map", "Draws.", func(context.Context, args) (string, error) { return "", nil })},
	})
	if err != nil {
		t.Fatal(err)
	}
	got := server.Requests()[0]
	if got.Path != "/v1/chat/completions" || got.Header.Get("Authorization") != "Bearer k" {
		t.Errorf("sent to %s as %q", got.Path, got.Header.Get("Authorization"))
	}
	if strings.Index(got.Body, `"days":{`) < strings.Index(got.Body, `"zone":{`) {
		t.Errorf("properties lost their order: %s", got.Body)
	}
	fakeapi.SameJSON(t, got.Body, `{
		"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":50,"temperature":0,
		"tools":[{"type":"function","function":{"name":"map","description":"Draws.","parameters":{
			"type":"object","required":["zone"],"additionalProperties":false,
			"properties":{"zone":{"type":"string","description":"where"},"days":{"type":"integer"}}}}}],
		"messages":[
			{"role":"system","content":"Be brief."},
			{"role":"user","content":[{"type":"text","text":"Where?"},{"type":"image_url","image_url":{"url":"https://example.com/a.png"}}]},
			{"role":"assistant","tool_calls":[
				{"id":"a","type":"function","function":{"name":"map","arguments":"{\"zone\":\"N\"}"},"extra_content":{"google":{"thought_signature":"s"}}},
				{"id":"b","type":"function","function":{"name":"map","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"a","content":"here"},
			{"role":"tool","tool_call_id":"b","content":"Error: cut off"},
			{"role":"user","content":[{"type":"text","text":"The tools returned these images."},
				{"type":"image_url","image_url":{"url":"data:image/png;base64,cG5n"}}]}]}`)
}

func TestEnvironmentKeyStaysWithItsServer(t *testing.T) {
	home, other := fakeapi.Start(t, hello), fakeapi.Start(t, hello)
	t.Setenv("OPENAI_API_KEY", "secret")
	t.Setenv("OPENAI_BASE_URL", home.URL)
	for _, config := range []openai.Config{{Model: "m", MaxTokens: 9}, {Model: "m", BaseURL: other.URL}} {
		if _, err := openai.New(config).Reply(t.Context(), llm.Request{}); err != nil {
			t.Fatal(err)
		}
	}
	if got := home.Requests()[0]; got.Header.Get("Authorization") != "Bearer secret" || !strings.Contains(got.Body, `"max_completion_tokens":9`) {
		t.Errorf("the environment's server got %+v", got)
	}
	if got := other.Requests()[0].Header.Get("Authorization"); got != "" {
		t.Errorf("another server got the key %q", got)
	}
}

func TestOutputIsStrictWhereItCanBe(t *testing.T) {
	closed, _ := jsonschema.For[struct{ A []struct{ B *int } }](nil)
	optional, _ := jsonschema.For[struct {
		A []struct {
			B int `json:",omitempty"`
		}
	}](nil)
	open, _ := jsonschema.For[struct{ A map[string]int }](nil)
	for schema, strict := range map[*jsonschema.Schema]bool{closed: true, optional: false, open: false} {
		_, server, err := ask(t, llm.Request{Output: schema}, hello)
		if body := server.Requests()[0].Body; err != nil || !strings.Contains(body, fmt.Sprintf(`"strict":%t`, strict)) {
			t.Errorf("want strict %t in %s (error: %v)", strict, body, err)
		}
	}
}

func TestReplies(t *testing.T) {
	tests := map[string]struct {
		events []string
		want   llm.Message
	}{
		"cut off": {
			[]string{delta(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x"}}]}`), finish("length")},
			llm.Message{Stop: llm.StopLength, ToolCalls: []llm.ToolCall{{ID: "a", Name: "f", Args: `{"x`}}},
		},
		"refused": {
			[]string{delta(`{"refusal":"I won't."}`), finish("stop")},
			llm.Message{Stop: llm.StopRefusal, Text: "I won't."},
		},
		"filtered": {
			[]string{delta(`{"content":"So"}`), finish("content_filter")},
			llm.Message{Stop: llm.StopRefusal, Text: "So"},
		},
		"reasoning under either name": {
			[]string{delta(`{"reasoning_content":"Hm","content":null}`), delta(`{"reasoning":"m."}`), delta(`{"content":"4"}`), finish("stop")},
			llm.Message{Text: "4", Reasoning: []llm.Reasoning{{Text: "Hmm."}}},
		},
		"calls without an index": {
			[]string{
				delta(`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"},"extra_content":{"sig":1}}]}`),
				delta(`{"tool_calls":[{"id":"b","function":{"name":"g","arguments":"{"}}]}`),
				delta(`{"tool_calls":[{"id":"b","function":{"name":"g","arguments":"}"}}]}`),
				finish("stop"),
			},
			llm.Message{ToolCalls: []llm.ToolCall{
				{ID: "a", Name: "f", Args: "{}", Extra: json.RawMessage(`{"sig":1}`)}, {ID: "b", Name: "g", Args: "{}"},
			}},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			got, _, err := ask(t, llm.Request{}, fakeapi.Events(tt.events...))
			if err != nil {
				t.Fatal(err)
			}
			tt.want.Role, tt.want.Model, tt.want.Usage.Calls = llm.RoleAssistant, "m-1", 1
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRetriesRateLimitsAndFaults(t *testing.T) {
	got, server, err := ask(t, llm.Request{}, fakeapi.JSON(429, `{}`), fakeapi.JSON(500, `{}`), hello)
	if err != nil || got.Text != "Hello" || len(server.Requests()) != 3 {
		t.Errorf("got %q, %v after %d requests", got.Text, err, len(server.Requests()))
	}
}

func TestFailures(t *testing.T) {
	start := delta(`{"content":"Hel"}`)
	tests := map[string]struct {
		handler   http.HandlerFunc
		requests  int
		temporary bool
		says      string
	}{
		"rate limit":    {fakeapi.JSON(429, `{"error":{"message":"slow down"}}`), 3, true, "openai: status 429: slow down"},
		"fault":         {fakeapi.JSON(500, `{"error":{"message":"oops"}}`), 3, true, "openai: status 500: oops"},
		"proxy page":    {fakeapi.JSON(502, `<html>Bad gateway</html>`), 3, true, "status 502: <html>Bad gateway"},
		"bad key":       {fakeapi.JSON(401, `{"error":{"message":"bad key"}}`), 1, false, "openai: status 401: bad key"},
		"bare message":  {fakeapi.JSON(404, `{"error":"no such model"}`), 1, false, "no such model"},
		"stream closes": {fakeapi.Events(start), 1, true, "broke off"},
		"stream drops":  {fakeapi.Dropped(fakeapi.Events(start)), 1, true, "unexpected EOF"},
		"stream errs":   {fakeapi.Events(start, `{"error":{"message":"overloaded"}}`), 1, true, "overloaded"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, server, err := ask(t, llm.Request{}, tt.handler)
			if err == nil || !strings.Contains(err.Error(), tt.says) {
				t.Fatalf("got %v, want %q", err, tt.says)
			}
			if llm.Temporary(err) != tt.temporary || len(server.Requests()) != tt.requests {
				t.Errorf("temporary: %t, after %d requests", llm.Temporary(err), len(server.Requests()))
			}
		})
	}
}

func TestCancelInMidStream(t *testing.T) {
	server := fakeapi.Start(t, fakeapi.Stalled(fakeapi.Events(delta(`{"content":"Hel"}`))))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := openai.New(openai.Config{Model: "m", BaseURL: server.URL}).
		Reply(ctx, llm.Request{OnChunk: func(llm.Chunk) { cancel() }})
	if !errors.Is(err, context.Canceled) || llm.Temporary(err) {
		t.Errorf("got %v", err)
	}
}

func TestEmbed(t *testing.T) {
	server := fakeapi.Start(t, fakeapi.JSON(200, `{"data":[{"embedding":[0.5,1]}]}`), fakeapi.JSON(200, `{"data":[]}`))
	config := recall.Config{Embedder: openai.NewEmbedder(openai.Config{Model: "e", BaseURL: server.URL})}

	got, err := config.Embedder.Embed(t.Context(), "tea")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]float32{0.5, 1}, got); diff != "" {
		t.Error(diff)
	}
	fakeapi.SameJSON(t, server.Requests()[0].Body, `{"model":"e","input":["tea"],"encoding_format":"float"}`)

	if _, err := config.Embedder.Embed(t.Context(), "tea"); err == nil || !strings.Contains(err.Error(), "0 embeddings") {
		t.Errorf("got %v", err)
	}
}
