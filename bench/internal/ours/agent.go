package ours

import (
	"context"
	"fmt"
	"strings"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/llm"
)

// scriptedModel has 1, 2 and 3 squared, so many in a reply, and then says the results.
func scriptedModel(atOnce int) llm.ModelFunc {
	return func(_ context.Context, req llm.Request) (llm.Message, error) {
		var results []string
		for _, m := range req.Messages {
			if m.Role == llm.RoleTool {
				results = append(results, m.Text)
			}
		}
		var calls []llm.ToolCall
		for n := len(results) + 1; n <= min(len(results)+atOnce, 3); n++ {
			calls = append(calls, llm.ToolCall{ID: fmt.Sprint("call_", n), Name: "square", Args: fmt.Sprintf(`{"n":%d}`, n)})
		}
		if len(calls) > 0 {
			return llm.Assistant("", calls...), nil
		}
		return llm.Assistant(strings.Join(results, " ")), nil
	}
}

// agentTurns times the first turn of a stock agent, whose model makes so many calls in a reply.
func agentTurns(atOnce int) func(context.Context, task) (job.Reply, error) {
	type number struct {
		N int `json:"n"`
	}
	square := llm.NewTool("square", "Square a number.", func(_ context.Context, in number) (int, error) { return in.N * in.N, nil })
	return func(ctx context.Context, t task) (job.Reply, error) {
		graph, err := agent.New(agent.Config{Model: scriptedModel(atOnce), Tools: []llm.Tool{square}})
		if err != nil {
			return job.Reply{}, err
		}
		seconds, final, err := timeRuns(ctx, t, graph, agent.Say("square these"))
		var texts []string
		for _, message := range final.Messages.All() {
			texts = append(texts, message.Text)
		}
		return job.Reply{Seconds: seconds, Result: strings.Join(texts, "|")}, err
	}
}
