package agent

import (
	"slices"

	"github.com/fermata/fermata/llm"
)

// openCalls returns the last reply, and those of its calls that have no result.
func openCalls(history llm.History) (llm.Message, []llm.ToolCall) {
	answered := map[string]bool{}
	for i := history.Len() - 1; i >= 0; i-- {
		m := history.At(i)
		if m.Role == llm.RoleAssistant {
			return m, slices.DeleteFunc(slices.Clone(m.ToolCalls), func(c llm.ToolCall) bool { return answered[c.ID] })
		}
		if m.Role == llm.RoleTool {
			answered[m.CallID] = true
		}
	}
	return llm.Message{}, nil
}

// paired returns messages with exactly one result straight after each call, as
// providers demand. An edit or a fork can leave a history that is not so.
func paired(messages []llm.Message) []llm.Message {
	out := make([]llm.Message, 0, len(messages))
	for i, m := range messages {
		switch m.Role {
		case llm.RoleTool:
			continue
		case llm.RoleAssistant:
		case llm.RoleSystem:
			m.ToolCalls = nil
		default: // no provider takes another role, or a call from the user
			m.Role, m.ToolCalls = llm.RoleUser, nil
		}
		out = append(out, m)
		for _, call := range m.ToolCalls {
			out = append(out, resultAmong(messages[i+1:], call))
		}
	}
	return out
}

// resultAmong looks no further than the next reply, as servers may reuse IDs.
func resultAmong(later []llm.Message, call llm.ToolCall) llm.Message {
	for _, m := range later {
		if m.Role == llm.RoleAssistant {
			break
		}
		if m.Role == llm.RoleTool && m.CallID == call.ID {
			return m
		}
	}
	return call.Failure(cancelled)
}
