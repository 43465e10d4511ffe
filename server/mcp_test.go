package server_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

// RoundTrip lets a protocol's own client send the api's headers.
func (a api) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, a.header)
	return http.DefaultTransport.RoundTrip(r)
}

type mcpClient struct {
	*mcp.ClientSession
	t *testing.T
}

func (a api) mcpWith(options *mcp.ClientOptions, version string) mcpClient {
	a.t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(a.t.Context(),
		&mcp.StreamableClientTransport{Endpoint: a.url + "/mcp", HTTPClient: &http.Client{Transport: a}},
		&mcp.ClientSessionOptions{ProtocolVersion: version})
	must(a.t, err)
	a.t.Cleanup(func() { _ = session.Close() })
	return mcpClient{session, a.t}
}

// mcp returns a client that can be asked, and leaves each round to the test.
func (a api) mcp() mcpClient {
	return a.mcpWith(&mcp.ClientOptions{
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		Capabilities:   &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}},
	}, "")
}

// toolResult can be checked as its JSON.
type toolResult struct {
	reply
	tool   string
	result *mcp.CallToolResult
}

func (c mcpClient) send(params *mcp.CallToolParams) toolResult {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), params)
	must(c.t, err)
	return toolResult{reply{t: c.t, body: wire.Raw(result)}, params.Name, result}
}

func (c mcpClient) call(tool, arguments string) toolResult {
	c.t.Helper()
	return c.send(&mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(quoted(arguments))})
}

// next is the round that gives every question of this one the same response.
func (r toolResult) next(action, content string) *mcp.CallToolParams {
	r.t.Helper()
	if len(r.result.InputRequests) == 0 {
		r.t.Fatalf("it asks nothing: %s", r.body)
	}
	response := &mcp.ElicitResult{Action: action}
	must(r.t, json.Unmarshal([]byte(quoted(content)), &response.Content))
	params := &mcp.CallToolParams{Name: r.tool, RequestState: r.result.RequestState, InputResponses: mcp.InputResponseMap{}}
	for id := range r.result.InputRequests {
		params.InputResponses[id] = response
	}
	return params
}

// form returns the one elicitation.
func (r toolResult) form() reply {
	r.t.Helper()
	equal(r.t, "questions", len(r.result.InputRequests), 1)
	for _, request := range r.result.InputRequests {
		r.body = wire.Raw(request)
	}
	return r.reply
}

func (r reply) mentions(path string, words ...string) reply {
	r.t.Helper()
	for _, word := range words {
		if !strings.Contains(r.text(path), word) {
			r.t.Fatalf("%q lacks %q in %s", path, word, r.body)
		}
	}
	return r
}

func TestMCPHasAToolForEachGraph(t *testing.T) {
	a := inMemory(t, server.Config{Descriptions: map[string]string{"steps": "Takes three steps."}})
	c := a.mcp()
	list, err := c.ListTools(t.Context(), nil)
	must(t, err)
	equal(t, "tools", len(list.Tools), len(a.graphs()))
	steps := list.Tools[slices.IndexFunc(list.Tools, func(tool *mcp.Tool) bool { return tool.Name == "steps" })]
	reply{t: t, body: wire.Raw(steps)}.has("description", `'Takes three steps.'`).has("inputSchema.properties.text.type", `'string'`)

	done := c.call("steps", `{'text':'hello'}`).has("structuredContent.status", `'done'`).
		has("structuredContent.values.log", `['first','middle','last']`).mentions("content.0.text", `"text":"hello"`)
	a.do("GET /threads/"+done.text("structuredContent.thread_id"), "").has("values.text", `'hello'`)

	c.call("steps", `{'txet':''}`).has("isError", "true").mentions("content.0.text", "txet", "text")
	c.call("steps", `{'text':7}`).has("isError", "true").mentions("content.0.text", "text")
	c.call("fail", `{}`).has("isError", "true").mentions("content.0.text", "out of stock")
	if r := c.call("panic", `{}`).has("isError", "true"); strings.Contains(string(r.body), "goroutine") {
		t.Errorf("the client sees a stack: %s", r.body)
	}
}

func TestAnMCPAnswerResumesTheThreadOnAnotherServer(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		w := newWorld()
		a := serve(t, f, w, server.Config{})
		first := a.mcp().call("twice", `{'text':'name'}`)
		first.form().has("message", `'name?'`).has("requestedSchema", `{'type':'object','required':['answer'],'properties':{'answer':{'type':'string'}}}`)
		if f.Name != "memory" {
			must(t, a.server.Shutdown(t.Context()))
			a = serve(t, f, w, server.Config{})
		}
		c := a.mcp()
		second := c.send(first.next("accept", `{'answer':'one'}`))
		// The reply was lost, so the round comes again. It must not answer the second question.
		equal(t, "the repeated round", string(c.send(first.next("accept", `{'answer':'one'}`)).body), string(second.body))
		c.send(second.next("accept", `{'answer':'two'}`)).has("structuredContent.values.log", `['first','ask','one','two','last']`)
		equal(t, "entries of the first node", w.entered("first"), 1)
	})
}

func TestMCPFormsAreFlatWhateverTheAnswerIs(t *testing.T) {
	type order struct {
		Count int            `json:"count"`
		Rush  *bool          `json:"rush,omitempty"`
		Sizes map[string]int `json:"sizes,omitempty"`
	}
	for _, test := range []struct {
		name    string
		ask     flowNode
		content map[string]any
		want    string
	}{
		{"bool", asking[bool], map[string]any{"answer": true}, "true"},
		{"any", asking[any], map[string]any{"answer": "plain words"}, "plain words"},
		{"list", asking[[]int], map[string]any{"answer": "[1, 2]"}, "[1 2]"},
		{"struct", asking[order], map[string]any{"count": 2, "sizes": `{"m":1}`}, "{2 <nil> map[m:1]}"},
		{"empty box", asking[order], map[string]any{"count": 2, "sizes": ""}, "{2 <nil> map[]}"},
	} {
		t.Run(test.name, func(t *testing.T) {
			a := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{newWorld().line("g", "ask", test.ask)}})
			// The SDK's client refuses a form that the protocol does not allow, and content that does not fit it.
			c := a.mcpWith(&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "accept", Content: test.content}, nil
			}}, "")
			c.call("g", `{}`).has("structuredContent.values.log.2", "%q", test.want)
		})
	}
}

func TestMCPAsksAgainAfterABadAnswerAndNotAfterADismissal(t *testing.T) {
	a := inMemory(t, server.Config{})
	c := a.mcp()
	both := c.call("pair", `{}`)
	equal(t, "questions at once", len(both.result.InputRequests), 2)
	again := c.send(both.next("accept", `{'answer':'many'}`))
	if len(again.result.InputRequests) != 2 || !strings.Contains(string(again.body), "could not be used") {
		t.Fatalf("after a word for a number: %s", again.body)
	}
	c.send(again.next("cancel", `null`)).has("structuredContent.status", `'waiting'`)
	c.send(again.next("accept", `{'answer':3}`)).has("structuredContent.values.log", `['left','3','right','3']`)
}

func TestAnMCPClientThatCannotBeAskedIsToldWhatWaits(t *testing.T) {
	a := inMemory(t, server.Config{})
	asks := &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}}}
	for _, c := range []mcpClient{a.mcpWith(nil, ""), a.mcpWith(asks, "2025-11-25")} {
		r := c.call("ask", `{'text':'ship'}`).has("structuredContent.questions.0.question", `'ship?'`)
		thread := r.text("structuredContent.thread_id")
		r.mentions("content.0.text", thread, "ship?", r.text("structuredContent.questions.0.id"))
		a.do("POST /threads/"+thread+"/runs/wait", `{'assistant_id':'ask','command':{'resume':'yes'}}`).has("log.2", `'yes'`)
	}
}

func TestAnMCPCallGoesOnFromAnAnswerGivenElsewhere(t *testing.T) {
	a := inMemory(t, server.Config{})
	c := a.mcp()
	asked := c.call("ask", `{}`)
	thread := a.do("GET /fermata/inbox", "").text("entries.0.thread.thread_id")
	a.do("POST /threads/"+thread+"/runs/wait", `{'assistant_id':'ask','command':{'resume':'first'}}`)
	c.send(asked.next("accept", `{'answer':'second'}`)).has("structuredContent.values.log", `['first','ask','first','last']`)
}

func TestAnMCPCallSeesAShortTimerThroughAndReportsALongOne(t *testing.T) {
	nap := newWorld().line("nap", "sleep", func(ctx context.Context, s *flow) error {
		length, _ := time.ParseDuration(s.Text)
		return fermata.Sleep(ctx, length)
	})
	c := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{nap}}).mcp()
	c.call("nap", `{'text':'300ms'}`).has("structuredContent.status", `'done'`)
	c.call("nap", `{'text':'72h'}`).has("structuredContent.status", `'waiting'`).mentions("content.0.text", "a timer that ends at")
}

func TestMCPPassesProgressAndCancellation(t *testing.T) {
	a := inMemory(t, server.Config{})
	notes := make(chan string, 100)
	c := a.mcpWith(&mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
		notes <- r.Params.Message
	}}, "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() {
		params := &mcp.CallToolParams{Name: "slow"}
		params.SetProgressToken("p")
		_, _ = c.CallTool(ctx, params) // which is cancelled
	}()
	for note := ""; note != "Running slow/wait"; {
		select {
		case note = <-notes:
		case <-ctx.Done():
			t.Fatal("no progress came")
		}
	}
	cancel()
	thread := a.do("GET /fermata/threads", "").text("threads.0.thread_id")
	eventually(t, "the run is cancelled", func() bool { return a.do("GET /threads/"+thread+"/runs", "").text("0.status") == wire.RunInterrupted })
	equal(t, "entries of the last node", a.entered("last"), 0)
}

func TestMCPStateServesOnlyItsCallerAndTool(t *testing.T) {
	a := inMemory(t, server.Config{Authenticate: byHeader})
	ann := a.with("User", "ann").mcp()
	asked := ann.call("ask", `{}`)
	answer := func(change func(*mcp.CallToolParams)) *mcp.CallToolParams {
		params := asked.next("accept", `{'answer':'yes'}`)
		change(params)
		return params
	}
	thread := a.with("User", "ann").do("GET /fermata/inbox", "").text("entries.0.thread.thread_id")
	for name, try := range map[string]struct {
		client mcpClient
		params *mcp.CallToolParams
	}{
		"another caller": {a.with("User", "bob").mcp(), answer(func(*mcp.CallToolParams) {})},
		"an admin":       {a.with("User", "root").mcp(), answer(func(*mcp.CallToolParams) {})},
		"another tool":   {ann, answer(func(p *mcp.CallToolParams) { p.Name = "twice" })},
		"altered":        {ann, answer(func(p *mcp.CallToolParams) { p.RequestState += "0" })},
		"made up":        {ann, answer(func(p *mcp.CallToolParams) { p.RequestState = thread })},
	} {
		if _, err := try.client.CallTool(t.Context(), try.params); err == nil || !strings.Contains(err.Error(), "requestState is not") {
			t.Errorf("%s: %v", name, err)
		}
	}
	equal(t, "entries of the last node", a.entered("last"), 0)
	ann.send(answer(func(*mcp.CallToolParams) {})).has("structuredContent.status", `'done'`)
}

func TestMCPAndA2AAreBehindTheServersChecks(t *testing.T) {
	a := inMemory(t, server.Config{Limits: server.Limits{BodyBytes: 1000, Depth: 10}})
	for _, route := range []string{"POST /mcp", "POST /a2a/steps"} {
		a.with("Origin", "https://elsewhere.example").try(route, `{}`).refused(403, wire.CodeForbidden)
		a.with("Host", "elsewhere.example").try(route, `{}`).refused(403, wire.CodeForbidden)
		a.try(route, `{'pad':'%s'}`, strings.Repeat("x", 1000)).refused(413, wire.CodeTooLarge)
		a.try(route, strings.Repeat("[", 11)).refused(413, wire.CodeTooLarge)
	}
}
