package agent

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// What the model is told of a call whose turn was given up.
const (
	cancelled   = "This call was cancelled before it finished. It may have had part of its effect."
	unapproved  = "This call was cancelled before it was approved, and did not run."
	unstarted   = "This call was cancelled before its turn came, and did not run."
	accountSize = 500 // tokens for each message in the account of a member's work
)

// salvage keeps what the tasks of an abandoned step had, and gives each open call a
// result. The calls that finished have written theirs, unless a hook held one up.
func salvage(s *State, tasks []fermata.AbandonedTask) {
	for _, task := range tasks {
		var item sent
		if json.Unmarshal(task.Item, &item) != nil { // it is the model's task, or a member's
			salvageWords(s, task)
			continue
		}
		closeCall(s, item.ID, func(call llm.ToolCall) llm.Message { return cutShort(call, task) })
		for _, waiting := range item.Then {
			closeCall(s, waiting.ID, func(call llm.ToolCall) llm.Message { return call.Failure(unstarted) })
		}
	}
	_, open := openCalls(s.Messages)
	for _, call := range open {
		s.Messages.Append(call.Failure(cancelled))
	}
}

// salvageWords keeps what the user had said to a task, and the reply that it had begun.
func salvageWords(s *State, task fermata.AbandonedTask) {
	said := slices.Concat(recorded[[]UserMessage](task, Steering.Name())...)
	// A race is recorded with no name. If a child's end won it, this adds nothing.
	hear(s, true, append(said, recorded[UserMessage](task, "")...)...)
	if stopped := recorded[llm.Message](task, "stopped"); len(stopped) > 0 {
		s.Messages.Append(stopped[len(stopped)-1])
	}
}

// closeCall gives the last reply's call with an ID a result, unless it has one.
func closeCall(s *State, id string, result func(llm.ToolCall) llm.Message) {
	_, open := openCalls(s.Messages)
	if i := slices.IndexFunc(open, func(c llm.ToolCall) bool { return c.ID == id }); i >= 0 {
		s.Messages.Append(result(open[i]))
	}
}

// cutShort returns the result of a call whose task did not finish.
func cutShort(call llm.ToolCall, task fermata.AbandonedTask) llm.Message {
	for _, held := range recorded[llm.Message](task, "tool") {
		if held.CallID == call.ID {
			return held
		}
	}
	if neverApproved(task) {
		return call.Failure(unapproved)
	}
	result := call.Failure(cancelled)
	for _, values := range task.Subgraphs {
		var member State
		if json.Unmarshal(values["messages"], &member.Messages) != nil {
			continue // a graph that is no agent
		}
		result.Text, result.Usage = paragraphs(result.Text, account(member)), result.Usage.Add(member.Usage())
	}
	return result
}

// account tells what a member that did not finish had done, if anything.
func account(member State) string {
	all := member.Messages.Slice()
	work := all[lastIndex(all, isTask)+1:]
	if len(work) == 0 {
		return ""
	}
	return "This is how far it got:\n" + transcript(work, accountSize)
}

// neverApproved reports a task with a gate that has stopped the call each time it came
// there. A gate that ever let it through has a verdict or an answer to show for it.
func neverApproved(task fermata.AbandonedTask) bool {
	letsThrough := func(a answer) bool { return len(a.Decisions) != 1 || a.Decisions[0].Type != typeReject }
	for gate := 0; ; gate++ {
		verdicts := recorded[verdict](task, policyName(gate))
		if len(verdicts) == 0 {
			return false
		}
		unasked := slices.ContainsFunc(verdicts, func(v verdict) bool { return !v.Ask })
		if !unasked && !slices.ContainsFunc(recorded[answer](task, approvalName(gate)), letsThrough) {
			return true
		}
	}
}

// recorded returns what a task's calls with a name returned, if that is a T.
func recorded[T any](task fermata.AbandonedTask, name string) (values []T) {
	for _, r := range task.Results {
		var value T
		if r.Name == name && json.Unmarshal(r.Value, &value) == nil {
			values = append(values, value)
		}
	}
	return values
}
