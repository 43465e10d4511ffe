package anthropic_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
	"github.com/fermata/fermata/llm/internal/fakeapi"
	"github.com/fermata/fermata/store/memory"
)

func TestThinkingSurvivesAPause(t *testing.T) {
	server, store := fakeapi.Start(t, thoughtful, hello), memory.New()
	open := func() *fermata.Thread[agent.State] {
		refund := llm.NewTool("refund", "", func(context.Context, map[string]int) (string, error) { return "ok", nil })
		graph, err := agent.New(agent.Config{
			Model: anthropic.New(anthropic.Config{Model: "c", BaseURL: server.URL, Thinking: true}),
			Tools: []llm.Tool{agent.Gate(refund)},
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
	if _, err := open().Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: agent.Approve()}); err != nil {
		t.Fatal(err)
	}
	var sent struct{ Messages []json.RawMessage }
	if err := json.Unmarshal([]byte(server.Requests()[1].Body), &sent); err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, string(sent.Messages[1]), thoughtfulTurn)
}
