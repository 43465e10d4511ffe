package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

// Summary is what a model is shown in place of the start of a conversation.
type Summary struct {
	Text string `json:"text"`
	// Before is the ID of the first message that it does not cover.
	Before string `json:"before"`
}

const summaryInstructions = "Summarise this conversation for the assistant that will carry it on. " +
	"Keep the user's goals, the facts and figures found, the actions taken and what is left to do. Be brief."

// window returns the messages to show the model, and what summarising them took.
func (l *loop) window(ctx context.Context, s *State) ([]llm.Message, llm.Usage, error) {
	all := paired(s.Messages.Slice())
	switch {
	case l.Window == 0:
		return all, llm.Usage{}, nil
	case l.Summarizer == nil:
		return llm.Trim(all, l.Window), llm.Usage{}, nil
	}
	summary, from := s.Summary, slices.IndexFunc(all, func(m llm.Message) bool { return m.ID != "" && m.ID == s.Summary.Before })
	if from < 0 {
		summary, from = Summary{}, 0
	}
	shown := summary.before(all, from)
	// Going down to half leaves room for several turns before the next summary.
	cut := tailStart(all, llm.Trim(all, l.Window/2))
	if llm.EstimateTokens(shown...) <= l.Window || cut <= from {
		return shown, llm.Usage{}, nil
	}
	reply, err := llm.Generate(ctx, l.Summarizer, llm.Request{
		System:   summaryInstructions,
		Messages: []llm.Message{llm.User(summary.Text + "\n" + transcript(all[from:cut]))},
		Quiet:    true,
	})
	if err != nil {
		return nil, llm.Usage{}, fmt.Errorf("summarising: %w", err)
	}
	if reply.Stop == llm.StopRefusal || strings.TrimSpace(reply.Text) == "" {
		return llm.Trim(shown, l.Window), reply.Usage, nil // the next reply tries again
	}
	s.Summary = Summary{Text: reply.Text, Before: all[cut].ID}
	return s.Summary.before(all, cut), reply.Usage, nil
}

// before returns all[from:] behind the summary. Of the messages that it covers,
// system messages and the one that the agent is still working on stay.
func (s Summary) before(all []llm.Message, from int) []llm.Message {
	if from == 0 {
		return all
	}
	var shown []llm.Message
	task := -1
	for i, m := range all {
		if m.Role == llm.RoleUser {
			task = i
		} else if m.Role == llm.RoleSystem && i < from {
			shown = append(shown, m)
		}
	}
	shown = append(shown, llm.User("A summary of the conversation so far:\n"+s.Text))
	if task >= 0 && task < from {
		shown = append(shown, all[task])
	}
	return append(shown, all[from:]...)
}

// tailStart returns where in all the unbroken tail that kept ends with starts.
func tailStart(all, kept []llm.Message) int {
	i := len(all)
	for _, m := range slices.Backward(kept) {
		if all[i-1].ID != m.ID {
			break
		}
		i--
	}
	return i
}

// transcript is text, so that the summarising model needs none of the tools.
func transcript(messages []llm.Message) string {
	var text strings.Builder
	for _, m := range messages {
		fmt.Fprintf(&text, "%s: %s\n", strings.TrimSpace(string(m.Role)+" "+m.Name), m.Text)
		for _, call := range m.ToolCalls {
			fmt.Fprintf(&text, "  calls %s %s\n", call.Name, call.Args)
		}
	}
	return text.String()
}
