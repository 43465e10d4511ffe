package core

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/wire"
)

type approval struct {
	Requests []json.RawMessage `json:"action_requests"`
	Reviews  []json.RawMessage `json:"review_configs"`
}

type decisions struct {
	Decisions []wire.Object `json:"decisions"`
}

// approvalsAmong returns the questions that ask about one tool call, and what they ask together.
func approvalsAmong(questions []wire.Interrupt) (ids []string, all approval) {
	for _, question := range questions {
		var one approval
		if json.Unmarshal(question.Value, &one) == nil && len(one.Requests) == 1 && len(one.Reviews) == 1 {
			ids = append(ids, question.ID)
			all.Requests, all.Reviews = append(all.Requests, one.Requests...), append(all.Reviews, one.Reviews...)
		}
	}
	return ids, all
}

// Bundler returns what shows any of the open questions to clients. Under
// [Config].BundleApprovals the first approval stands for them all.
func (v View) Bundler(open []wire.Interrupt) func(wire.List[wire.Interrupt]) wire.List[wire.Interrupt] {
	var (
		ids []string
		all approval
	)
	if v.bundles {
		ids, all = approvalsAmong(open)
	}
	return func(questions wire.List[wire.Interrupt]) (shown wire.List[wire.Interrupt]) {
		for _, question := range questions {
			switch i := slices.Index(ids, question.ID); {
			case i > 0:
				continue
			case i == 0 && len(ids) > 1:
				question.Value, question.Schema = wire.Raw(all), nil
			}
			shown = append(shown, question)
		}
		return shown
	}
}

// Rejections returns the answers that reject the tool calls which an open question
// is shown to ask about. There are none for any other kind of question.
func (v View) Rejections(open []wire.Interrupt, id string) wire.Object {
	ids, _ := approvalsAmong(open)
	if !slices.Contains(ids, id) {
		return nil
	}
	if !v.bundles {
		ids = []string{id}
	}
	answers := wire.Object{}
	for _, id := range ids {
		answers[id] = wire.Raw(decisions{[]wire.Object{{"type": wire.Raw("reject")}}})
	}
	return answers
}

// spreadDecisions rewrites the answers to approvals as the agent takes them. An
// answer with a decision for every open approval, given bare or under the ID of
// the first, becomes one answer for each.
func spreadDecisions(command wire.Command, open []wire.Interrupt) wire.Command {
	ids, _ := approvalsAmong(open)
	answers := command.Answers()
	if answers == nil && len(ids) > 0 && len(ids) == len(open) && len(decisionsIn(command.Resume)) == len(ids) {
		answers = wire.Object{ids[0]: command.Resume}
	}
	if answers == nil || len(ids) == 0 {
		return command
	}
	alone := !slices.ContainsFunc(ids[1:], func(id string) bool { return answers[id] != nil })
	for i, id := range ids {
		given := decisionsIn(answers[id])
		if len(given) != 1 && (i > 0 || !alone || len(given) != len(ids)) {
			continue
		}
		for j, decision := range given {
			if decision["edited_action"] != nil {
				delete(decision, "editedAction") // JavaScript clients send both spellings
			}
			answers[ids[i+j]] = wire.Raw(decisions{[]wire.Object{decision}})
		}
	}
	command.Resume = wire.Raw(answers)
	return command
}

// decisionsIn returns nil for an answer that has anything but decisions.
func decisionsIn(answer json.RawMessage) []wire.Object {
	var members map[string][]wire.Object
	if json.Unmarshal(answer, &members) != nil || len(members) != 1 {
		return nil
	}
	return members["decisions"]
}
