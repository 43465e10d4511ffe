// This program is an agent with its own server, inspector and command line.
// Run it with --help to see all that it can do.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/llm"
)

func main() {
	graph, err := newAgent(newModel())
	if err != nil {
		log.Fatal(err)
	}
	cli.Main(cli.Config{Graphs: []fermata.AnyGraph{graph}, Store: "sqlite:threads.db"})
}

func newAgent(model llm.Model) (*fermata.Graph[agent.State], error) {
	return agent.New(agent.Config{
		Name:   "support",
		Model:  model,
		System: "You help the customers of a shop. Look an order up before you refund it.",
		Tools: []llm.Tool{
			llm.NewTool("look_up", "Look up an order.", lookUp),
			// A gated tool waits for a person, for as long as it takes and across restarts.
			agent.Gate(llm.NewTool("refund", "Refund an order in full.", refund)),
		},
	})
}

type order struct {
	Number int `json:"number" jsonschema:"the order's number"`
}

var orders = map[int]string{41: "a kettle, delivered", 42: "a lamp, lost in the post"}

func lookUp(_ context.Context, o order) (string, error) {
	about, ok := orders[o.Number]
	if !ok {
		return "", fmt.Errorf("there is no order %d; try 41 or 42", o.Number) // the model is told
	}
	return fmt.Sprintf("Order %d is %s.", o.Number, about), nil
}

func refund(ctx context.Context, o order) (string, error) {
	// Give this key to your payment provider, so that a crash cannot refund twice.
	key := agent.IdempotencyKey(ctx)
	return fmt.Sprintf("Order %d is refunded, under reference %s.", o.Number, strings.ToUpper(key[:8])), nil
}
