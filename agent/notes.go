package agent

import (
	"encoding/json"
	"maps"

	"github.com/fermata/fermata/llm"
)

const notesKey = "agent"

// notes are what an agent must remember about a message. They are kept in its
// Extra, so they go back in time with it and add no field to a user's state.
type notes struct {
	// Unoffered, on a reply, has the IDs of the calls that must not run, each with
	// the tools that the model was offered.
	Unoffered map[string][]string `json:"unoffered,omitempty"`
	// Fit, on a reply, is what it took for the model to accept the request.
	Fit *fit `json:"fit,omitempty"`
	// Steering marks a message that the user sent while the agent was at work.
	Steering bool `json:"steering,omitempty"`
	// Final marks the reply that an accepted answer has become.
	Final bool `json:"final,omitempty"`
	// Job is on the result of a call that started one, on the task that its member is
	// given, and on its report.
	Job *job `json:"job,omitempty"`
}

// notesOf returns none for a message whose notes an edit has spoilt.
func notesOf(m llm.Message) notes {
	data := m.Extra[notesKey]
	if data == nil {
		return notes{}
	}
	var n notes
	if json.Unmarshal(data, &n) != nil {
		return notes{}
	}
	return n
}

// withNotes returns the message with its notes changed.
func withNotes(m llm.Message, change func(*notes)) llm.Message {
	n := notesOf(m)
	change(&n)
	data, _ := json.Marshal(n) //nolint:errchkjson // its numbers are all finite
	m.Extra = maps.Clone(m.Extra)
	switch {
	case string(data) == "{}":
		delete(m.Extra, notesKey)
	case m.Extra == nil:
		m.Extra = map[string]json.RawMessage{notesKey: data}
	default:
		m.Extra[notesKey] = data
	}
	return m
}

// isReport picks out what a member that worked in the background has sent back.
// Providers have no role for that, so it is the user's.
func isReport(m llm.Message) bool { return m.Role == llm.RoleUser && m.CallID != "" }

// isTask picks out the messages from the user that begin a turn.
func isTask(m llm.Message) bool {
	return m.Role == llm.RoleUser && !isReport(m) && !notesOf(m).Steering
}
