package agent

import (
	"context"
	"slices"

	"github.com/fermata/fermata/llm"
)

// view is the conversation as a model is shown it.
type view struct {
	messages []llm.Message
	// clipped says that some of them are shown in part.
	clipped bool
}

// show returns what the model is to see, and adds what summarising took to spent.
func (l *loop) show(ctx context.Context, s *State, f fit, spent *llm.Usage) (view, error) {
	c := clipper{window: l.windowUnder(f), strict: f.Window > 0}
	messages := f.apply(paired(s.Messages.Slice()))
	switch {
	case c.window == 0:
		return view{messages, len(f.Bare) > 0 && slices.ContainsFunc(messages, mentionsReader)}, nil
	case l.Summarizer == nil:
		messages = trim(c.oversized(messages), c.window)
	default:
		var err error
		if messages, err = l.summarised(ctx, s, messages, c, spent); err != nil {
			return view{}, err
		}
	}
	messages = c.squeeze(messages)
	return view{messages, slices.ContainsFunc(messages, mentionsReader)}, nil
}

// windowUnder returns the smaller of the agent's window and the one that its model
// has forced on it, or zero if there is neither.
func (l *loop) windowUnder(f fit) int {
	if l.Window == 0 || f.Window == 0 {
		return max(l.Window, f.Window)
	}
	return min(l.Window, f.Window)
}

// trim returns the newest messages that fit in the window, and those that must stay.
func trim(all []llm.Message, window int) []llm.Message {
	return Summary{}.before(all, tailStart(all, window))
}

// tailStart returns where the unbroken tail that [llm.Trim] keeps starts.
//
// Steering and reports are from the user, but begin no turn. Trim is not told whose
// they are, and those at the very end come on top of the last reply and its results.
func tailStart(all []llm.Message, window int) int {
	const aside llm.Role = "aside"
	all = slices.Clone(all)
	for i, m := range all {
		if m.Role == llm.RoleUser && !isTask(m) {
			all[i].Role = aside
		}
	}
	i := len(all)
	for i > 0 && all[i-1].Role == aside {
		i--
	}
	for _, m := range slices.Backward(llm.Trim(all[:i], window-llm.EstimateTokens(all[i:]...))) {
		if all[i-1].ID != m.ID {
			break
		}
		i--
	}
	return i
}

// before returns all[from:] behind the summary, if there is one. Of the earlier
// messages, instructions stay, and so does what the user has said in this turn.
func (s Summary) before(all []llm.Message, from int) []llm.Message {
	if from == 0 {
		return all
	}
	var shown []llm.Message
	for i, m := range all[:from] {
		if m.Role == llm.RoleSystem && (s.Text != "" || i == len(shown)) {
			shown = append(shown, m)
		}
	}
	if s.Text != "" {
		shown = append(shown, llm.User("A summary of the conversation so far:\n"+s.Text))
	}
	for i := max(lastIndex(all, isTask), 0); i < from; i++ {
		if all[i].Role == llm.RoleUser && !isReport(all[i]) {
			shown = append(shown, all[i])
		}
	}
	return append(shown, all[from:]...)
}

func lastIndex(messages []llm.Message, match func(llm.Message) bool) int {
	for i, m := range slices.Backward(messages) {
		if match(m) {
			return i
		}
	}
	return -1
}
