package agent_test

import (
	"context"
	"errors"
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

func ExampleNewWith() {
	model := llmtest.Script(
		llm.Assistant("", llmtest.Call("add", map[string]string{"name": "tea"}), llmtest.Call("add", map[string]string{"name": "milk"})),
		llm.Assistant("", llmtest.Call("order", map[string]string{"address": "1 High Street"})),
	)

	type Shop struct {
		agent.State
		Cart    []string `json:"cart"`
		Address string   `json:"address"`
	}
	type Item struct {
		Name string `json:"name"`
	}
	add := agent.NewTool("add", "Put an item in the cart.", func(_ context.Context, s *Shop, item Item) (string, error) {
		s.Cart = append(s.Cart, item.Name)
		return "added", nil
	})

	type Order struct {
		Address string `json:"address"`
	}
	order := agent.NewTool("order", "Place the order.", func(_ context.Context, s *Shop, o Order) (string, error) {
		if strings.TrimSpace(o.Address) == "" {
			return "", errors.New("the address is blank")
		}
		s.Address = o.Address
		return "Your order is on its way.", nil
	})

	clerk, err := agent.NewWith(agent.Config{Model: model, Tools: []llm.Tool{add}}, agent.Options[Shop]{
		System: func(_ context.Context, s *Shop) (string, error) { return fmt.Sprint("The cart holds ", s.Cart), nil },
		Offer:  func(s *Shop, tool llm.Tool) bool { return tool.Name != "order" || len(s.Cart) > 0 },
		Answer: order,
	})
	if err != nil {
		log.Fatal(err)
	}
	final, err := clerk.Invoke(context.Background(), func(s *Shop) { s.Messages.Append(llm.User("Tea and milk, please.")) })
	fmt.Println(final.Cart, final.Address, err)
	// Output: [tea milk] 1 High Street <nil>
}

func ExampleUserMessage() {
	ctx := context.Background()
	thread := must(agent.New(agent.Config{Model: llmtest.Script(llm.Assistant("Fixed."), llm.Assistant("Tested."))})).Thread(memory.New(), "t")
	must(thread.Run(ctx, agent.Say("Fix the bug.")))

	err := agent.Steering.Send(ctx, thread, agent.UserMessage{Text: "Add a test, too."}, fermata.SendOptions{})
	if err != nil {
		log.Fatal(err)
	}
	res, err := thread.Wake(ctx) // a runner or a server does this by itself
	fmt.Println(res.State.Messages.Last().Text, err)
	// Output: Tested. <nil>
}

func ExampleParallelRouter() {
	saying := func(name, text string) *fermata.Graph[agent.State] {
		return must(agent.New(agent.Config{Name: name, Model: llmtest.Script(llm.Assistant(text))}))
	}
	billing, tech := saying("billing", "Refunded."), saying("tech", "Fixed.")
	model := llmtest.Script(llm.Assistant("", llmtest.Call("billing", nil), llmtest.Call("tech", nil)), llm.Assistant("Fixed and refunded."))

	desk, err := agent.ParallelRouter(agent.Config{Name: "desk", Model: model},
		agent.Member{Graph: billing, Description: "Charges and refunds."},
		agent.Member{Graph: tech, Description: "Things that do not work."},
	)
	if err != nil {
		log.Fatal(err)
	}
	final, err := desk.Invoke(context.Background(), agent.Say("It crashed, and charged me twice."))
	fmt.Println(final.Messages.Last().Text, err)
	// Output: Fixed and refunded. <nil>
}
