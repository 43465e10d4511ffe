// Package shapes is an agent whose one reply calls three tools, each of which
// asks a person for a colour.
package shapes

import (
	"context"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// New returns the agent, with a scripted model. Its input is any message, and
// its answers are strings. Unless log is nil, it is told of each model call, and
// of each tool as it is entered and as it completes.
func New(log func(event string)) (*fermata.Graph[agent.State], error) {
	if log == nil {
		log = func(string) {}
	}
	return agent.New(agent.Config{
		Name:  "shapes",
		Tools: []llm.Tool{create("circle", log), create("square", log), create("triangle", log)},
		Model: llmtest.Func(func(req llm.Request) (llm.Message, error) {
			log("model called")
			return reply(req), nil
		}),
	})
}

func create(shape string, log func(string)) llm.Tool {
	name := "create_" + shape
	return llm.NewTool(name, "Create a "+shape+".", func(ctx context.Context, _ struct{}) (string, error) {
		log(name + " entered")
		colour, err := fermata.Ask[string](ctx, "What colour should the "+shape+" be?")
		if err != nil {
			return "", err // paused
		}
		log(name + " completed")
		return colour + " " + shape, nil
	})
}

// reply calls every tool, and then lists what they made.
func reply(req llm.Request) llm.Message {
	var made []string
	for _, m := range slices.Backward(req.Messages) {
		if m.Role != llm.RoleTool {
			break
		}
		made = slices.Insert(made, 0, m.Text)
	}
	if len(made) > 0 {
		return llm.Assistant("Created: " + strings.Join(made, ", ") + ".")
	}
	var calls []llm.ToolCall
	for _, tool := range req.Tools {
		calls = append(calls, llmtest.Call(tool.Name, nil))
	}
	return llm.Assistant("", calls...)
}
