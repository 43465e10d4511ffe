// Supervisor has one agent hand tasks to two others, which work side by side.
// One of them needs a person to approve a booking.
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

type task struct {
	Task string `json:"task"`
}

type flight struct {
	To string `json:"to"`
}

func book(_ context.Context, f flight) (string, error) { return "booked to " + f.To, nil }

func run(ctx context.Context) error {
	flights, err := agent.New(agent.Config{
		Name:  "flights",
		Tools: []llm.Tool{agent.Gate(llm.NewTool("book", "Book a flight.", book))},
		Model: llmtest.Script(llm.Assistant("", llmtest.Call("book", flight{"Oslo"})), llm.Assistant("Booked.")),
	})
	if err != nil {
		return err
	}
	weather, err := agent.New(agent.Config{Name: "weather", Model: llmtest.Script(llm.Assistant("Snow."))})
	if err != nil {
		return err
	}
	planner := llmtest.Script(
		llm.Assistant("", llmtest.Call("flights", task{"Fly me to Oslo."}), llmtest.Call("weather", task{"Oslo?"})),
		llm.Assistant("Your flight is booked. Pack for snow."),
	)
	team, err := agent.Supervisor(agent.Config{Name: "planner", Model: planner},
		agent.Member{Graph: flights, Description: "Books flights."},
		agent.Member{Graph: weather, Description: "Forecasts the weather."},
	)
	if err != nil {
		return err
	}

	thread := team.Thread(memory.New(), "trip")
	res, err := thread.Run(ctx, agent.Say("Plan a trip to Oslo."))
	if err != nil {
		return err
	}
	fmt.Println("Already back from weather:", res.State.Messages.Last().Text)
	waiting := agent.Approvals(res.Interrupts)[0]
	fmt.Printf("Approving %s %s\n", waiting.Tool, waiting.Args)
	if res, err = thread.Resume(ctx, fermata.Answers{waiting.ID: agent.Approve()}); err != nil {
		return err
	}
	fmt.Println(res.State.Messages.Last().Text)
	return nil
}
