package remote_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

// serveSupport starts an agent whose refunds need approval.
func serveSupport() (client *remote.Client, stop func()) {
	refund := llm.NewTool("refund", "Refund an invoice.", func(context.Context, Invoice) (string, error) { return "refunded", nil })
	model := llmtest.Script(llm.Assistant("One moment.", llmtest.Call("refund", Invoice{40, "paid"})), llm.Assistant("It is done."))
	support := must(agent.New(agent.Config{Name: "support", Model: model, Tools: []llm.Tool{agent.Gate(refund)}}))
	s := must(server.New(context.Background(), server.Config{Graphs: []fermata.AnyGraph{support}, Store: memory.New()}))
	web := httptest.NewServer(s)
	return must(remote.NewClient(remote.Config{URL: web.URL})), func() {
		_ = s.Shutdown(context.Background())
		web.Close()
	}
}

func Example_chat() {
	ctx := context.Background()
	client, stop := serveSupport()
	defer stop()

	text, _ := json.Marshal("Please refund me.")
	for event, err := range client.Stream(ctx, remote.RunRequest{
		Assistant: "support", Thread: "ada", Input: fermata.Values{"messages": text}, Modes: []remote.Mode{remote.ModeTokens},
	}) {
		if err != nil {
			panic(err)
		}
		for _, chunk := range event.Chunks() {
			fmt.Print(chunk.Text)
		}
	}
	fmt.Println()

	paused, err := client.State(ctx, "ada")
	if err != nil {
		panic(err)
	}
	answers := fermata.Answers{}
	for _, approval := range agent.Approvals(paused.Interrupts()) {
		answers[approval.ID] = agent.Approve()
	}
	res, err := client.Wait(ctx, remote.RunRequest{Assistant: "support", Thread: "ada", Answers: answers})
	if err != nil {
		panic(err)
	}
	state, err := remote.Decode[agent.State](res.Values)
	if err != nil {
		panic(err)
	}
	for _, m := range state.Messages.All() {
		fmt.Println(m.Role, len(m.ToolCalls), m.Text)
	}
	// Output:
	// One moment.
	// user 0 Please refund me.
	// assistant 1 One moment.
	// tool 0 refunded
	// assistant 0 It is done.
}
