package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/agent/mcp"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// site serves an MCP server that a test can replace, as a deploy does.
type site struct {
	config  mcp.Config
	handler atomic.Pointer[sdk.StreamableHTTPHandler]
	// fault, if set, answers the next POST.
	fault atomic.Pointer[http.HandlerFunc]
}

func newSite(t *testing.T) *site {
	s := &site{}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") != "" && r.Header.Get("Mcp-Protocol-Version") == "" {
			t.Errorf("a %s in a session does not say its version", r.Method)
		}
		if r.Method == http.MethodPost {
			if fault := s.fault.Swap(nil); fault != nil {
				(*fault)(w, r)
				return
			}
		}
		s.handler.Load().ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	s.config = mcp.Config{URL: web.URL, HTTPClient: web.Client()}
	return s
}

// deploy serves tools by one handler, in the stateless protocol or in one with sessions.
func (s *site) deploy(t *testing.T, stateless bool, handler sdk.ToolHandler, tools ...*sdk.Tool) {
	server := sdk.NewServer(&sdk.Implementation{Name: "site"}, nil)
	for _, tool := range tools {
		server.AddTool(tool, handler)
	}
	t.Cleanup(func() {
		for session := range server.Sessions() {
			_ = session.Close()
		}
	})
	s.handler.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless}))
}

func named(name string) *sdk.Tool {
	return &sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}
}

func withHeader(header string) *sdk.Tool {
	schema := `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"` + header + `"}}}`
	return &sdk.Tool{Name: "t", InputSchema: json.RawMessage(schema)}
}

func says(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

func ownName(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	return says(req.Params.Name), nil
}

func status(code int, body string) *http.HandlerFunc {
	return new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, code) }))
}

var inEurope = llm.ToolCall{Args: `{"region":"eu"}`}

func TestACallThatTheServerNeverTookIsSentAgain(t *testing.T) {
	for name, test := range map[string]struct {
		before, after bool // whether the server is stateless
		header        string
		fault         *http.HandlerFunc
	}{
		"the server restarts":       {},
		"a 400 for a lost session":  {fault: status(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No valid session ID"}}`)},
		"a 404 with a reason":       {fault: status(404, `{"jsonrpc":"2.0","id":"x","error":{"code":-32600,"message":"no such session"}}`)},
		"it becomes stateless":      {after: true},
		"it goes back to sessions":  {before: true},
		"a header in a new session": {before: true, after: true, fault: status(404, "")},
		"its header changes":        {before: true, after: true, header: "2"},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			count := func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				return says(fmt.Sprint(calls.Add(1))), nil
			}
			s := newSite(t)
			s.deploy(t, test.before, count, withHeader("Region"))
			tool := toolsOf(t, s.config)[0]
			s.deploy(t, test.after, count, withHeader("Region"+test.header))
			s.fault.Store(test.fault)
			if got, err := tool.Run(t.Context(), inEurope); err != nil || got.Text != "1" {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	for name, fault := range map[string]*http.HandlerFunc{
		"a 500": status(500, ""), "a 503": status(503, ""), "a 401": status(401, ""),
		"the connection drops": new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })),
		"the stream ends":      new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/event-stream") })),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.deploy(t, false, ownName, named("t"))
			tool := toolsOf(t, s.config)[0]
			s.fault.Store(fault)
			if got, err := tool.Run(t.Context(), llm.ToolCall{}); err == nil {
				t.Errorf("got %+v", got)
			}
			if got, err := tool.Run(t.Context(), llm.ToolCall{}); err != nil || got.Text != "t" {
				t.Errorf("the next call got %+v, %v", got, err)
			}
		})
	}
}

func TestASessionOutlivesARateLimitButNotRepeatedUnavailability(t *testing.T) {
	s := newSite(t)
	s.deploy(t, false, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return says(req.Session.ID()), nil
	}, named("t"))
	tool := toolsOf(t, s.config)[0]
	sessionAfter := func(faults ...int) string {
		for _, code := range faults {
			s.fault.Store(status(code, ""))
			_, _ = tool.Run(t.Context(), llm.ToolCall{})
		}
		got, err := tool.Run(t.Context(), llm.ToolCall{})
		if err != nil {
			t.Fatal(err)
		}
		return got.Text
	}
	first := sessionAfter()
	if sessionAfter(429, 429) != first || sessionAfter(503) != first || sessionAfter(503) != first {
		t.Error("a fault that passed has cost the session")
	}
	if sessionAfter(503, 503) == first {
		t.Error("the session was kept")
	}
}

func TestCallsKeepTheirHeadersWhileToolsAreListed(t *testing.T) {
	s := newSite(t)
	s.deploy(t, true, ownName, withHeader("Region"))
	client := connect(t, s.config)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 10 {
				tools, err := client.Tools(t.Context())
				if err == nil {
					_, err = tools[0].Run(t.Context(), inEurope)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

func TestTheListOfToolsChanges(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		s := newSite(t)
		s.deploy(t, stateless, ownName, named("old"))
		client := connect(t, s.config)
		before, _ := client.Tools(t.Context())
		s.deploy(t, stateless, ownName, named("new"))
		after, err := client.Tools(t.Context())
		if err != nil || len(after) != 1 || after[0].Name != "new" {
			t.Fatalf("got %v, %v", after, err)
		}
		if got, err := before[0].Run(t.Context(), llm.ToolCall{}); err != nil || !got.IsError || !strings.Contains(got.Text, "unknown tool") {
			t.Errorf("a tool that is gone gave %+v, %v", got, err)
		}
	}
}

func TestEachToolHasAValidNameOfItsOwn(t *testing.T) {
	long := strings.Repeat("x", 69)
	originals := []string{"a.b", "a_b", "c.d", long + "1", long + "2"}
	s := newSite(t)
	var listed []*sdk.Tool
	for _, name := range originals {
		listed = append(listed, named(name))
	}
	s.deploy(t, true, ownName, listed...)
	tools := toolsOf(t, s.config)
	if _, err := agent.New(agent.Config{Model: llmtest.Script(), Tools: tools}); err != nil {
		t.Fatal(err)
	}
	var names, reached []string
	for _, tool := range tools {
		got, _ := tool.Run(t.Context(), llm.ToolCall{})
		names, reached = append(names, tool.Name), append(reached, got.Text)
	}
	// Threads store these names, so they must not change from one release to the next.
	if want := []string{"a_b_2e7336dc", "a_b", "c_d"}; !slices.Equal(names[:3], want) || !slices.Equal(reached, originals) {
		t.Errorf("%q reach %q", names, reached)
	}
}

func TestAResultIsKeptExactly(t *testing.T) {
	const big = `{"id":9007199254740993}`
	for result, want := range map[string]llm.Message{
		`{"content":[{"type":"text","text":"Found."}],"structuredContent":` + big + `,"_meta":{"trace":9007199254740993}}`: {
			Text: "Found.\n" + big, Extra: map[string]json.RawMessage{"mcp": json.RawMessage(`{"trace":9007199254740993}`)},
		},
		`{"content":[{"type":"text","text":"{\"id\": 9007199254740993}"}],"structuredContent":` + big + `}`: {Text: `{"id": 9007199254740993}`},
		`{"content":[{"type":"text","text":"{\"id\":9007199254740992}"}],"structuredContent":` + big + `}`:  {Text: `{"id":9007199254740992}` + "\n" + big},
		`{"content":[{"type":"resource","resource":{"uri":"file:///a.pdf","mimeType":"application/pdf","blob":"JVBERg=="}},` +
			`{"type":"audio","mimeType":"audio/wav","data":"AQ=="}]}`: {
			Text:  "Resource: file:///a.pdf",
			Files: []llm.File{{Name: "a.pdf", MediaType: "application/pdf", Data: []byte("%PDF")}, {MediaType: "audio/wav", Data: []byte{1}}},
		},
		`{"content":[{"type":"resource_link","uri":"db://1","name":"Q&A"}]}`: {Text: "Resource: db://1\n" + `{"name":"Q&A"}`},
		`{"content":[{"type":"chart","points":[1]}],"isError":true}`:         {Text: `{"type":"chart","points":[1]}`, IsError: true},
		`{"content":"not a list"}`:                                           {Text: `{"content":"not a list"}`},
	} {
		s := newSite(t)
		s.deploy(t, true, ownName, named("t"))
		tool := toolsOf(t, s.config)[0]
		s.fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var request struct{ ID json.RawMessage }
			_ = json.NewDecoder(r.Body).Decode(&request)
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result)
		})))
		got, err := tool.Run(t.Context(), llm.ToolCall{})
		want.Role = llm.RoleTool
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", result, err, diff)
		}
	}
}
