// Router passes a message to the specialist that suits it. The specialist asks for
// a refund, and a person lowers the amount before it is paid.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func main() {
	fmt.Println("Models: scripted.")
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type refund struct {
	Euros int `json:"euros"`
}

func pay(_ context.Context, r refund) (string, error) {
	fmt.Println("Paying", r.Euros, "euros")
	return "paid", nil
}

// billingScript calls the refund tool until it has a result from it.
func billingScript(req llm.Request) (llm.Message, error) {
	if req.Messages[len(req.Messages)-1].Name != "refund" {
		return llm.Assistant("", llmtest.Call("refund", refund{80})), nil
	}
	return llm.Assistant("Your refund is on its way."), nil
}

func run(ctx context.Context) error {
	refunds := agent.GateWith(llm.NewTool("refund", "Refund the customer.", pay),
		agent.Policy[refund]{When: func(_ context.Context, r refund) (bool, error) { return r.Euros > 50, nil }})
	billing, err := agent.New(agent.Config{Name: "billing", Model: llmtest.Func(billingScript), Tools: []llm.Tool{refunds}})
	if err != nil {
		return err
	}
	tech, err := agent.New(agent.Config{Name: "tech", Model: llmtest.Func(func(llm.Request) (llm.Message, error) {
		return llm.Assistant("Try turning it off and on again."), nil
	})})
	if err != nil {
		return err
	}
	triage := llmtest.Script(llm.Assistant("", llmtest.Call("transfer_to_billing", nil)))
	desk, err := agent.Router(agent.Config{Name: "desk", Model: triage},
		agent.Member{Graph: billing, Description: "Charges and refunds."},
		agent.Member{Graph: tech, Description: "Things that do not work."},
	)
	if err != nil {
		return err
	}

	ticket := desk.Thread(memory.New(), "ticket")
	res, err := ticket.Run(ctx, agent.Say("I was charged twice."))
	if err != nil {
		return err
	}
	request := agent.Approvals(res.Interrupts)[0]
	fmt.Printf("%s asks for %s %s\n", res.State.Active, request.Tool, request.Args)
	res, err = ticket.Resume(ctx, fermata.Answers{request.ID: agent.Edit(refund{40})})
	if err == nil {
		fmt.Println(res.State.Messages.Last().Text)
	}
	return err
}
