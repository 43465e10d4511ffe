package wire

import (
	"encoding/json"
	"time"
)

// Decision is something that came to a thread from outside: a verb, an edit, an
// answer, a deadline's default, a signal or a cancellation.
type Decision struct {
	Kind string `json:"kind"`
	// Name is the verb's, the topic's or the question's.
	Name string `json:"name,omitempty"`
	// By is empty for a default, and if the sender gave no name.
	By    string    `json:"by,omitempty"`
	Time  time.Time `json:"time"`
	RunID string    `json:"run_id,omitempty"`
	Path  List[Hop] `json:"path"`
	// QuestionID and Question are what an answer was given to.
	QuestionID string          `json:"question_id,omitempty"`
	Question   json.RawMessage `json:"question,omitempty"`
	// Value is the answer, the signal or the reason for a cancellation. Writes are an edit's.
	Value  json.RawMessage `json:"value,omitempty"`
	Writes []Write         `json:"writes,omitempty"`
	// Unused means that it came too late to have any effect.
	Unused bool `json:"unused,omitempty"`
}

// DecisionPage is a page of a thread's decisions, on all branches, oldest first.
type DecisionPage struct {
	Decisions List[Decision] `json:"decisions"`
	// Total counts the decisions on all pages.
	Total int `json:"total"`
}
