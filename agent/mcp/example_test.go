package mcp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/agent/mcp"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func Example() {
	ctx := context.Background()
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return newServer("") }, nil))
	defer server.Close()

	client, err := mcp.Connect(ctx, mcp.Config{URL: server.URL})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	tools, err := client.Tools(ctx)
	if err != nil {
		log.Panic(err)
	}
	for i, tool := range tools {
		tools[i] = agent.Gate(tool)
	}
	fmt.Println(tools[0].Name)
	// Output: notes_add
}

func ExampleQuestions() {
	ctx := context.Background()
	booking := sdk.NewServer(&sdk.Implementation{Name: "booking"}, nil)
	booking.AddTool(named("book"), twoRounds(func(string) {}))
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return booking }, &sdk.StreamableHTTPOptions{Stateless: true}))
	defer server.Close()
	client, err := mcp.Connect(ctx, mcp.Config{URL: server.URL})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	model := llmtest.Script(llm.Assistant("", llmtest.Call("book", nil)), llm.Assistant("Booked."))

	graph, err := agent.New(agent.Config{Model: model, MoreTools: client.Tools})
	if err != nil {
		log.Panic(err)
	}
	thread := graph.Thread(memory.New(), "trip")
	res, err := thread.Run(ctx, agent.Say("Book a seat."))
	for err == nil && len(res.Interrupts) > 0 {
		answers := fermata.Answers{}
		for _, question := range mcp.Questions(res.Interrupts) {
			fmt.Println(question.Message)
			answers[question.ID] = mcp.Accept(map[string]int{"n": 7}) // or mcp.Decline()
		}
		res, err = thread.Resume(ctx, answers)
	}
	fmt.Println(res.State.Messages.At(2).Text, err)
	// Output:
	// Day?
	// Seat?
	// Booked 7 7 <nil>
}
