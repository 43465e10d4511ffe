package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/agent/mcp"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func form(message string) *sdk.ElicitParams {
	return &sdk.ElicitParams{Message: message, RequestedSchema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`)}
}

func number(n int) mcp.Answer { return mcp.Accept(map[string]int{"n": n}) }

// openThread connects afresh, as another process would. Its model makes the calls, and then ends the turn.
func openThread(t *testing.T, config mcp.Config, s store.Store, calls ...llm.ToolCall) *fermata.Thread[agent.State] {
	t.Helper()
	graph, err := agent.New(agent.Config{Tools: toolsOf(t, config), Model: llmtest.Script(llm.Assistant("", calls...), llm.Assistant("Done."))})
	if err != nil {
		t.Fatal(err)
	}
	return graph.Thread(s, "t")
}

// twoRounds asks for a day and then for a seat, in results, and logs each request's state.
func twoRounds(log func(string)) sdk.ToolHandler {
	return func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		state := req.Params.RequestState
		log("<" + state + ">")
		if given, ok := req.Params.InputResponses["q"].(*sdk.ElicitResult); ok {
			state += fmt.Sprint(" ", given.Content["n"])
		}
		if strings.Count(state, " ") == 2 {
			return says("Booked" + state), nil
		}
		question := []string{"Day?", "Seat?"}[strings.Count(state, " ")]
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"q": form(question)}, RequestState: state}, nil
	}
}

// inMidCall asks the same as servers did before 2026, and waits for each answer.
func inMidCall(log func(string)) sdk.ToolHandler {
	return func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		words := []string{"Booked"}
		for _, question := range []string{"Day?", "Seat?"} {
			given, err := req.Session.Elicit(ctx, form(question))
			if err != nil {
				return nil, err
			}
			words = append(words, fmt.Sprint(given.Content["n"]))
		}
		text := strings.Join(words, " ")
		log(text)
		return says(text), nil
	}
}

func TestEachQuestionIsAskedOnceAndAnsweredFromAnotherConnection(t *testing.T) {
	for name, test := range map[string]struct {
		stateless bool
		handler   func(func(string)) sdk.ToolHandler
		log       []string
	}{
		"in results":  {true, twoRounds, []string{"<>", "<>", "< 5>"}},
		"in mid-call": {false, inMidCall, []string{"Booked 5 12"}},
	} {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			var log []string
			s, threads := newSite(t), memory.New()
			s.deploy(t, test.stateless, test.handler(func(line string) { mu.Lock(); defer mu.Unlock(); log = append(log, line) }), named("book"))
			open := func() *fermata.Thread[agent.State] {
				return openThread(t, s.config, threads, llmtest.Call("book", nil))
			}

			res, err := open().Run(t.Context(), agent.Say("Go."))
			for i, want := range []string{"Day?", "Seat?"} {
				questions := mcp.Questions(res.Interrupts)
				if err != nil || len(questions) != 1 || questions[0].Message != want || questions[0].Tool != "book" {
					t.Fatalf("got %+v, %v; want %s", questions, err, want)
				}
				for _, bad := range []mcp.Answer{mcp.Accept(nil), mcp.Accept(map[string]string{"n": "x"})} {
					_, err = open().Resume(t.Context(), fermata.Answers{questions[0].ID: bad})
					if _, refused := errors.AsType[*fermata.AnswerError](err); !refused {
						t.Fatalf("%+v gave %v", bad, err)
					}
				}
				res, err = open().Resume(t.Context(), fermata.Answers{questions[0].ID: number([]int{5, 12}[i])})
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil || res.State.Messages.At(2).Text != "Booked 5 12" || !slices.Equal(log, test.log) {
				t.Errorf("got %+v, %v; the server logged %q", res.State.Messages.Slice(), err, log)
			}
		})
	}
}

func TestAQuestionInMidCallStaysWithItsOwnCall(t *testing.T) {
	var arrived sync.WaitGroup
	var started, quiet atomic.Int32
	arrived.Add(3)
	s := newSite(t)
	s.deploy(t, false, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if started.Add(1) <= 3 {
			arrived.Done()
			arrived.Wait() // all three are in flight before any asks
		}
		if req.Params.Name == "quiet" {
			return says(fmt.Sprint("quiet ", quiet.Add(1))), nil
		}
		given, err := req.Session.Elicit(ctx, form(req.Params.Name))
		if err != nil {
			return nil, err
		}
		return says(fmt.Sprint(req.Params.Name, " ", given.Action, " ", given.Content["n"])), nil
	}, named("a"), named("b"), named("quiet"))
	thread := openThread(t, s.config, memory.New(), llmtest.Call("a", nil), llmtest.Call("b", nil), llmtest.Call("quiet", nil))

	res, err := thread.Run(t.Context(), agent.Say("Go."))
	answers := fermata.Answers{}
	for _, q := range mcp.Questions(res.Interrupts) {
		if answers[q.ID] = map[string]mcp.Answer{"a": number(1), "b": mcp.Decline()}[q.Tool]; q.Message != q.Tool {
			t.Errorf("%s got the question of %s", q.Tool, q.Message)
		}
	}
	if err != nil || len(answers) != 2 {
		t.Fatalf("got %+v, %v", res.Interrupts, err)
	}
	if res, err = thread.Resume(t.Context(), answers); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"a accept 1", "b decline <nil>", "quiet 1"} {
		if got := res.State.Messages.At(2 + i).Text; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPageToVisitFirst(t *testing.T) {
	for _, test := range []struct {
		url, want string
		answer    mcp.Answer
	}{
		{"https://example.com/login", "signed in", mcp.Accept(nil)},
		{"https://example.com/login", "did not open the page", mcp.Decline()},
		{"javascript:alert(1)", "not a web page", mcp.Answer{}},
	} {
		var calls atomic.Int32
		s := newSite(t)
		s.deploy(t, false, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			if calls.Add(1) > 1 {
				return says("signed in"), nil
			}
			return nil, sdk.URLElicitationRequiredError([]*sdk.ElicitParams{{Mode: "url", Message: "Sign in.", URL: test.url, ElicitationID: "1"}})
		}, named("t"))
		thread := openThread(t, s.config, memory.New(), llmtest.Call("t", nil))
		res, err := thread.Run(t.Context(), agent.Say("Go."))
		if questions := mcp.Questions(res.Interrupts); len(questions) == 1 && questions[0].URL == test.url {
			res, err = thread.Resume(t.Context(), fermata.Answers{questions[0].ID: test.answer})
		}
		if err != nil || !strings.Contains(res.State.Messages.At(2).Text, test.want) {
			t.Errorf("%+v: got %+v, %v", test, res.State.Messages.Slice(), err)
		}
	}
}
