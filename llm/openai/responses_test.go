package openai_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
	"github.com/fermata/fermata/llm/openai"
)

// routeRecorder notes where requests would go, and answers each with a 404 itself.
type routeRecorder []string

func (r *routeRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	*r = append(*r, req.URL.Path[strings.LastIndex(req.URL.Path, "/")+1:])
	return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func TestWhichAPIIsSpoken(t *testing.T) {
	const gateway = "https://gateway.test/v1"
	for _, test := range []struct {
		config openai.Config
		want   string
	}{
		{openai.Config{Model: "gpt-5.5", Extra: map[string]any{"reasoning_effort": "low", "tool_choice": "auto"}}, "responses completions"},
		{openai.Config{Model: "gpt-5.5", Extra: map[string]any{"seed": 1}}, "completions"},
		{openai.Config{Model: "gpt-5.5", BaseURL: gateway}, "completions"},
		{openai.Config{Model: "gpt-5.5", BaseURL: gateway, API: openai.Responses}, "responses"},
		{openai.Config{Model: "gpt-5.5", API: openai.ChatCompletions}, "completions"},
		{openai.Config{Model: "gpt-5.5"}, "responses completions"},
		{openai.Config{Model: "qwen3"}, "completions"},
		{openai.Config{Model: "m", API: "assistants"}, ""},
	} {
		var routes routeRecorder
		t.Setenv("OPENAI_BASE_URL", gateway)
		test.config.APIKey, test.config.HTTPClient = "k", &http.Client{Transport: &routes}
		_, err := openai.New(test.config).Reply(t.Context(), llm.Request{})
		if got := strings.Join(routes, " "); err == nil || got != test.want {
			t.Errorf("%+v asked %q: %v", test.config, got, err)
		}
	}
}

const (
	thoughtItem = `{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Hm."}],"encrypted_content":"x"}`
	searchItem  = `{"type":"web_search_call","id":"ws_1","status":"completed","action":{"type":"search","query":"q"}}`
	textItem    = `{"type":"message","id":"msg_1","role":"assistant","status":"completed","phase":"commentary",` +
		`"content":[{"type":"output_text","text":"On it.","annotations":[]}]}`
	callItem = `{"type":"function_call","id":"fc_1","call_id":"a","name":"refund","arguments":"{\"n\":%d}"}`
)

func TestResponsesGetTheirItemsBackWithAnyEdit(t *testing.T) {
	output := strings.Join([]string{thoughtItem, searchItem, textItem, callItem}, ",")
	server := fakeapi.Start(t, fakeapi.Events(
		`{"type":"response.reasoning_summary_text.delta","delta":"Hm."}`, `{"type":"response.output_text.delta","delta":"On it."}`,
		`{"type":"response.output_item.added","output_index":3,"item":{"type":"function_call","call_id":"a","name":"refund"}}`,
		`{"type":"response.function_call_arguments.delta","output_index":3,"delta":"{"}`,
		`{"type":"response.completed","response":{"model":"m-1","output":[`+fmt.Sprintf(output, 1)+`],`+
			`"usage":{"input_tokens":9,"output_tokens":5,"input_tokens_details":{"cached_tokens":4}}}}`,
	))
	model := openai.New(openai.Config{Model: "m", BaseURL: server.URL, API: openai.Responses, MaxTokens: 9, Extra: map[string]any{"reasoning_effort": "low"}})
	var chunks []llm.Chunk
	reply, err := model.Reply(t.Context(), llm.Request{OnChunk: func(c llm.Chunk) { chunks = append(chunks, c) }})
	if err != nil || reply.Usage != (llm.Usage{Calls: 1, Input: 9, Output: 5, CacheRead: 4}) || reply.Model != "m-1" {
		t.Fatalf("got %+v, %v", reply, err)
	}
	want := []llm.Chunk{{Reasoning: "Hm."}, {Text: "On it."}, {ToolCall: &llm.ToolCallChunk{ID: "a", Name: "refund"}}, {ToolCall: &llm.ToolCallChunk{Args: "{"}}}
	if diff := cmp.Diff(want, chunks); diff != "" {
		t.Error(diff)
	}

	reply.ToolCalls[0].Args = `{"n":2}`
	result := reply.ToolCalls[0].Failure("See.")
	result.Files = []llm.File{{MediaType: "application/pdf", Data: []byte("%PDF-")}}
	if _, err := model.Reply(t.Context(), llm.Request{System: "Be brief.", Messages: []llm.Message{reply, result}}); err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, server.Requests()[1].Body, `{
		"model":"m","stream":true,"store":false,"include":["reasoning.encrypted_content"],"max_output_tokens":16,"reasoning":{"effort":"low"},
		"input":[{"role":"system","content":"Be brief."},`+fmt.Sprintf(output, 2)+`,
			{"type":"function_call_output","call_id":"a","output":[{"type":"input_text","text":"Error: See."},
				{"type":"input_file","filename":"document.pdf","file_data":"data:application/pdf;base64,JVBERi0="}]}]}`)
}

func TestHowAResponseEnds(t *testing.T) {
	for event, want := range map[string]string{
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}}`:            "length <nil> false",
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`:               "refusal <nil> false",
		`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"refusal":"No."}]}]}}`:     "refusal <nil> false",
		`{"type":"response.failed","response":{"error":{"code":"server_error","message":"Oops."}}}`:                  " openai: Oops. true",
		`{"type":"response.failed","response":{"error":{"code":"context_length_exceeded","message":"Shorten it."}}}`: " openai: Shorten it. false",
		`{"type":"error","code":"insufficient_quota","message":"No credit."}`:                                        " openai: No credit. false",
		`{"type":"response.output_text.delta","delta":"Hal"}`:                                                        " openai: the reply broke off: unexpected EOF true",
	} {
		server := fakeapi.Start(t, fakeapi.Events(event))
		reply, err := openai.New(openai.Config{Model: "m", BaseURL: server.URL, API: openai.Responses}).Reply(t.Context(), llm.Request{})
		if got := fmt.Sprintf("%s %v %t", reply.Stop, err, llm.Temporary(err)); got != want {
			t.Errorf("%s gave %q, want %q", event, got, want)
		}
	}
}
