// Package chat is an agent to talk to without a key.
package chat

import (
	"context"
	"fmt"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

type note struct {
	Text string `json:"text"`
}

// New returns the agent. Its scripted model repeats what it is told, word by
// word. A message that starts with "publish" calls a tool that needs approval.
func New() (*fermata.Graph[agent.State], error) {
	publish := llm.NewTool("publish", "Publish a note in this conversation.",
		func(_ context.Context, n note) (string, error) { return "Published: " + n.Text, nil })
	return agent.New(agent.Config{Name: "chat", Model: llmtest.Func(reply), Tools: []llm.Tool{agent.Gate(publish)}})
}

func reply(req llm.Request) (llm.Message, error) {
	if len(req.Messages) == 0 {
		return llm.Assistant("I am a scripted model. Send me a message."), nil
	}
	last := req.Messages[len(req.Messages)-1]
	if last.Role == llm.RoleTool {
		return llm.Assistant(last.Text), nil
	}
	if verb, text, _ := strings.Cut(strings.TrimSpace(last.Text), " "); strings.EqualFold(verb, "publish") {
		return llm.Assistant("", llmtest.Call("publish", note{text})), nil
	}
	return llm.Assistant(fmt.Sprintf("I am a scripted model. You said: %s", last.Text)), nil
}
