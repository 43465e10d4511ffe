package agent_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func Example() {
	ctx, store := context.Background(), memory.New()
	model := llmtest.Script(llm.Assistant("", llmtest.Call("refund", map[string]int{"order": 12})), llm.Assistant("Refunded."))

	type Refund struct {
		Order int `json:"order" jsonschema:"the order's number"`
	}
	refund := llm.NewTool("refund", "Refund an order.", func(_ context.Context, r Refund) (string, error) {
		return fmt.Sprint("refunded order ", r.Order), nil
	})
	support, err := agent.New(agent.Config{Model: model, Tools: []llm.Tool{agent.Gate(refund)}})
	if err != nil {
		log.Fatal(err)
	}
	thread := support.Thread(store, "ticket-7")
	res, err := thread.Run(ctx, agent.Say("Please refund order 12."))
	if err != nil {
		log.Fatal(err)
	}
	// The process could exit here, and another one answer next week.
	for _, approval := range agent.Approvals(res.Interrupts) {
		fmt.Printf("approving %s %s\n", approval.Tool, approval.Args)
		if res, err = thread.Resume(ctx, fermata.Answers{approval.ID: agent.Approve()}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(res.State.Messages.Last().Text)
	// Output:
	// approving refund {"order":12}
	// Refunded.
}

func ExampleConfig_hooks() {
	model := llmtest.Script(llm.Assistant("My password is hunter2."))

	config := agent.Config{
		Model: model,
		WrapModel: func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
			req.Quiet = true // or the unchecked text would be streamed
			reply, err := next.Reply(ctx, req)
			reply.Text = strings.ReplaceAll(reply.Text, "hunter2", "*******")
			return reply, err
		},
	}
	graph, err := agent.New(config)
	if err != nil {
		log.Fatal(err)
	}
	final, err := graph.Invoke(context.Background(), agent.Say("Hello."))
	fmt.Println(final.Messages.Last().Text, err)
	// Output: My password is *******. <nil>
}
