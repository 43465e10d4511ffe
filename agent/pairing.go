package agent

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

const cancelled = "This call was cancelled before it finished. It may have had part of its effect."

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

// closeOpenCalls gives a result to each call of a step that is being abandoned.
// The calls that finished have written theirs, unless a hook held one up.
func closeOpenCalls(s *State, recorded []fermata.Recorded) error {
	var held []llm.Message
	var stopped llm.Message
	for _, r := range recorded {
		var m llm.Message
		if r.Name == "tool" && json.Unmarshal(r.Value, &m) == nil {
			held = append(held, m)
		} else if r.Name == "stopped" && json.Unmarshal(r.Value, &m) == nil {
			stopped = m
		}
	}
	if stopped.Stop == llm.StopCancelled {
		s.Messages.Append(stopped)
	}
	_, open := openCalls(s.Messages)
	for _, call := range open {
		s.Messages.Append(resultAmong(held, call))
	}
	return nil
}
