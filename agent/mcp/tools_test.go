package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/agent/mcp"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

// served returns the one tool of a server, which has this schema and returns failure.
func served(t *testing.T, schema string, failure error) llm.Tool {
	t.Helper()
	server := sdk.NewServer(&sdk.Implementation{Name: "one"}, nil)
	server.AddTool(&sdk.Tool{Name: "t", InputSchema: json.RawMessage(schema)},
		func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{}, failure
		})
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(web.Close)
	return toolsOf(t, mcp.Config{URL: web.URL, HTTPClient: web.Client()})[0]
}

func connect(t *testing.T, config mcp.Config) *mcp.Client {
	t.Helper()
	client, err := mcp.Connect(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func toolsOf(t *testing.T, config mcp.Config) []llm.Tool {
	t.Helper()
	tools, err := connect(t, config).Tools(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return tools
}

func TestServersErrorGoesToTheModel(t *testing.T) {
	for _, failure := range []error{
		errors.New("no such row"),
		&jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "no such row"},
		&jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such row"},
	} {
		graph, err := agent.New(agent.Config{
			Tools: []llm.Tool{served(t, `{"type":"object"}`, failure)},
			Model: llmtest.Script(llm.Assistant("", llmtest.Call("t", nil)), llm.Assistant("Sorry.")),
		})
		if err != nil {
			t.Fatal(err)
		}
		final, err := graph.Invoke(t.Context(), agent.Say("Go."))
		if err != nil {
			t.Errorf("%#v: %v", failure, err)
		} else if got := final.Messages.At(2); !got.IsError || got.Text != "no such row" {
			t.Errorf("%#v: got %+v", failure, got)
		}
	}
}

func TestSchemasThatGoCannotCheckInFull(t *testing.T) {
	for name, test := range map[string]struct{ members, good, bad string }{
		"lookahead": {
			`"properties":{"pattern":{"anyOf":[{"type":"string","pattern":"^(?!x)"}]},"b":{"pattern":"^b"}}`,
			`{"pattern":"a","b":"b"}`, `{"b":"a"}`,
		},
		"lookahead under not":  {`"properties":{"a":{"type":"string","not":{"pattern":"(?=x)"}}}`, `{"a":"a"}`, `{"a":1}`},
		"lookahead in oneOf":   {`"properties":{"a":{"type":"string","oneOf":[{"pattern":"(?=x)"},{"pattern":"^a"}]}}`, `{"a":"a"}`, `{"a":1}`},
		"lookahead in a key":   {`"patternProperties":{"^(?!x)":{}},"additionalProperties":false,"required":["a"]`, `{"a":1}`, `{}`},
		"2019-09":              {`"$schema":"https://json-schema.org/draft/2019-09/schema","required":["a"]`, `{"a":1}`, `{}`},
		"draft-07 without a #": {`"$schema":"http://json-schema.org/draft-07/schema","required":["a"]`, `{"a":1}`, `{}`},
		"draft-04": {
			`"$schema":"http://json-schema.org/draft-04/schema#","properties":{"a":{"minimum":0,"exclusiveMinimum":true,"required":true}}`,
			`{"a":1}`, `{"a":0}`,
		},
		"a reference to elsewhere": {`"properties":{"a":{"$ref":"other.json"},"b":{"$ref":"#/$defs/gone"}},"required":["a"]`, `{"a":1}`, `{}`},
	} {
		t.Run(name, func(t *testing.T) {
			tool := served(t, `{"type":"object",`+test.members+`}`, nil)
			if err := errors.Join(tool.Validate(), tool.Check(llm.ToolCall{Args: test.good})); err != nil {
				t.Error(err)
			}
			if tool.Check(llm.ToolCall{Args: test.bad}) == nil {
				t.Errorf("%s passed", test.bad)
			}
		})
	}
}

func TestContinueReachesAServerThatHasRestarted(t *testing.T) {
	var handler atomic.Pointer[sdk.StreamableHTTPHandler]
	var notes *sdk.Server
	restart := func() {
		if notes != nil {
			for session := range notes.Sessions() {
				_ = session.Close()
			}
		}
		notes = newServer(t.TempDir())
		handler.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return notes }, nil))
	}
	restart()
	var forgotten atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if forgotten.Swap(false) { // some servers explain it in JSON-RPC
			http.Error(w, `{"jsonrpc":"2.0","id":"x","error":{"code":-32600,"message":"no such session"}}`, http.StatusNotFound)
			return
		}
		handler.Load().ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	var started []*exec.Cmd
	for name, test := range map[string]struct {
		config  mcp.Config
		restart func()
	}{
		"HTTP":               {mcp.Config{URL: web.URL}, restart},
		"HTTP with a reason": {mcp.Config{URL: web.URL}, func() { restart(); forgotten.Store(true) }},
		"stdio": {mcp.Config{Command: func() *exec.Cmd {
			started = append(started, self("server", t.TempDir()))
			return started[len(started)-1]
		}}, func() { _ = started[0].Process.Kill() }},
	} {
		graph, err := agent.New(agent.Config{
			Tools: toolsOf(t, test.config),
			Model: llmtest.Script(llm.Assistant("", llmtest.Call("notes_add", note{"milk"})), llm.Assistant("Noted.")),
		})
		if err != nil {
			t.Fatal(err)
		}
		test.restart()
		thread := graph.Thread(memory.New(), "t")
		res, err := thread.Run(t.Context(), agent.Say("Go."))
		if err != nil { // unless the client saw the end before the call
			res, err = thread.Continue(t.Context())
		}
		if err != nil || res.State.Messages.At(2).Text != "Added milk" {
			t.Errorf("%s: got %v, %v", name, res.State.Messages, err)
		}
	}
}
