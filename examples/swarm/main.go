// Swarm has agents hand a conversation to one another. The one that took over needs
// an approval, and still has the conversation when the next message comes.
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

type room struct {
	Nights int `json:"nights"`
}

func reserve(_ context.Context, r room) (string, error) {
	return fmt.Sprint(r.Nights, " nights reserved"), nil
}

func run(ctx context.Context) error {
	// The agents share one conversation, so here they share one script too.
	model := llmtest.Script(
		llm.Assistant("", llmtest.Call("transfer_to_hotels", nil)),
		llm.Assistant("", llmtest.Call("reserve", room{2})),
		llm.Assistant("Your room is reserved."),
		llm.Assistant("Yes, breakfast is included."),
	)
	tools := []llm.Tool{agent.Gate(llm.NewTool("reserve", "Reserve a room.", reserve))}
	swarm, err := agent.Swarm("travel",
		agent.Peer{Config: agent.Config{Name: "concierge", Model: model}, Description: "General questions."},
		agent.Peer{Config: agent.Config{Name: "hotels", Model: model, Tools: tools}, Description: "Rooms."},
	)
	if err != nil {
		return err
	}

	chat := swarm.Thread(memory.New(), "guest")
	for _, message := range []string{"I need a room for two nights.", "With breakfast?"} {
		fmt.Println("user:", message)
		res, err := chat.Run(ctx, agent.Say(message))
		for _, approval := range agent.Approvals(res.Interrupts) {
			fmt.Printf("Approving %s %s\n", approval.Tool, approval.Args)
			res, err = chat.Resume(ctx, fermata.Answers{approval.ID: agent.Approve()})
		}
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", res.State.Active, res.State.Messages.Last().Text)
	}
	return nil
}
