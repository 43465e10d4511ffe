package llmtest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
)

// Comparison sets a recorded conversation beside the one that a graph has now.
type Comparison struct {
	Thread           string
	Recorded, Played Conduct
	// Stopped, unless nil, is the call at which the playback ended, since the thread has no
	// result for it. It did not run.
	Stopped *fermata.Finding
}

// Conduct is what a model did in a conversation.
type Conduct struct {
	// ToolCalls each hold a tool's name and its arguments.
	ToolCalls []string
	// Answers are the replies that called no tool.
	Answers []string
	Usage   llm.Usage
}

// Compare plays threads back with the graph's real model, which it calls and pays for.
// Tool results and people's answers come from the record, and no tool runs. The graph
// keeps its conversation in the field "messages", as an agent does.
func Compare(ctx context.Context, graph fermata.AnyGraph, s store.Store, threads ...string) (comparisons []Comparison, err error) {
	for _, id := range threads {
		thread := graph.JSON().Thread(s, id)
		recorded, err := thread.State(ctx)
		if err != nil {
			return comparisons, err
		}
		played, err := thread.Playback(ctx, fermata.PlaybackOptions{Live: []string{"model", "summary", "extract"}})
		if err != nil {
			return comparisons, err
		}
		c := Comparison{Thread: id, Stopped: played.Difference}
		if c.Recorded, err = conductOf(recorded.State); err == nil {
			c.Played, err = conductOf(played.State)
		}
		if err != nil {
			return comparisons, fmt.Errorf("thread %q: %w", id, err)
		}
		comparisons = append(comparisons, c)
	}
	return comparisons, nil
}

func conductOf(state fermata.Values) (c Conduct, err error) {
	var messages []llm.Message
	if err := json.Unmarshal(state["messages"], &messages); err != nil {
		return c, fmt.Errorf("the field messages is no conversation: %w", err)
	}
	for _, m := range messages {
		c.Usage = c.Usage.Add(m.Usage)
		for _, call := range m.ToolCalls {
			c.ToolCalls = append(c.ToolCalls, call.Name+" "+call.Args)
		}
		if m.Role == llm.RoleAssistant && len(m.ToolCalls) == 0 {
			c.Answers = append(c.Answers, m.Text)
		}
	}
	return c, nil
}

// String says where the two differ.
func (c Comparison) String() string {
	var text strings.Builder
	was, now := c.Recorded, c.Played
	fmt.Fprintf(&text, "thread %q: tokens %d to %d, cost %.4g to %.4g", c.Thread, was.Usage.Tokens(), now.Usage.Tokens(), was.Usage.Cost, now.Usage.Cost)
	if !slices.Equal(was.ToolCalls, now.ToolCalls) {
		fmt.Fprintf(&text, "\n  tool calls\n  - %q\n  + %q", was.ToolCalls, now.ToolCalls)
	}
	if !slices.Equal(was.Answers, now.Answers) {
		fmt.Fprintf(&text, "\n  answers\n  - %q\n  + %q", was.Answers, now.Answers)
	}
	if c.Stopped != nil {
		fmt.Fprintf(&text, "\n  stopped at %v", c.Stopped)
	}
	return text.String()
}
