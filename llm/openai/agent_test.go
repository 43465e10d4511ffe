package openai_test

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
	"github.com/fermata/fermata/llm/openai"
	"github.com/fermata/fermata/store/memory"
)

func TestStreamedToolCallsAreAssembled(t *testing.T) {
	const usage = `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":4}}}`
	proseSeen := make(chan struct{})
	inPieces := func(w http.ResponseWriter, r *http.Request) {
		fakeapi.Events(`{"choices":[]}`, delta(`{"role":"assistant","content":""}`), delta(`{"content":"Let me "}`), delta(`{"content":"look."}`))(w, r)
		<-proseSeen // so the test hangs unless prose is streamed as it arrives
		fakeapi.Events(
			delta(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"weather","arguments":"{\"ci"}}]}`),
			delta(`{"tool_calls":[{"index":1,"id":"b","function":{"name":"weather","arguments":"{\"city\":"}}]}`),
			delta(`{"tool_calls":[{"index":0,"function":{"arguments":"ty\":\"Oslo\"}"}}]}`),
			delta(`{"tool_calls":[{"index":1,"function":{"arguments":"\"Rome\"}"}}]}`),
			finish("tool_calls"), usage, "[DONE]")(w, r)
	}
	cities := make(chan string, 4)
	weather := llm.NewTool("weather", "", func(_ context.Context, in struct {
		City string `json:"city"`
	}) (string, error) {
		cities <- in.City
		return "fine", nil
	})
	server := fakeapi.Start(t, fakeapi.Dropped(fakeapi.Events(delta(`{"content":"Lost"}`))), inPieces, hello)
	graph, err := agent.New(agent.Config{Model: openai.New(openai.Config{Model: "m", BaseURL: server.URL}), Tools: []llm.Tool{weather}})
	if err != nil {
		t.Fatal(err)
	}

	thread := graph.Thread(memory.New(), "t")
	prose := map[string]string{}
	for event, err := range thread.Stream().Run(t.Context(), agent.Say("Weather?")) {
		if err != nil {
			t.Fatal(err)
		}
		if custom, ok := event.(fermata.CustomEvent); ok {
			chunk := custom.Value.(llm.Chunk)
			if prose[chunk.ID] += chunk.Text; chunk.Text == "look." {
				close(proseSeen)
			}
		}
	}
	res, err := thread.State(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	stored := res.State.Messages.At(1)
	want := llm.Assistant(prose[stored.ID],
		llm.ToolCall{ID: "a", Name: "weather", Args: `{"city":"Oslo"}`}, llm.ToolCall{ID: "b", Name: "weather", Args: `{"city":"Rome"}`})
	want.ID, want.Model, want.Usage = stored.ID, "m-1", llm.Usage{Calls: 1, Input: 9, Output: 5, CacheRead: 4}
	if diff := cmp.Diff(want, stored); diff != "" || stored.Text != "Let me look." {
		t.Errorf("%q\n%s", stored.Text, diff)
	}
	if got := []string{<-cities, <-cities}; len(cities) > 0 || !slices.Contains(got, "Oslo") || !slices.Contains(got, "Rome") {
		t.Errorf("the tool ran for %q and %d more", got, len(cities))
	}
}
