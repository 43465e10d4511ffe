package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

const (
	routeInstructions = "Pass the user's message to every specialist that it concerns, by calling all of their tools in one reply. " +
		"If it concerns none, answer it yourself."
	mergeInstructions = "The specialists have answered. Merge their answers into one reply to the user."
)

// ParallelRouter returns an agent that passes each message from the user to all the
// members that it concerns, and merges their answers. Its model chooses in one reply,
// by calling a tool for each member, named as the member is. The members work side by
// side, each in a conversation of its own, and each can pause. The model is then asked
// once more, without those tools, and its reply is the answer.
//
// A member is given the user's message, and any task that the model adds to it. If
// the model chooses none, as when it asks what the user means, its reply is the answer.
func ParallelRouter(config Config, members ...Member) (*fermata.Graph[State], error) {
	l := newLoop(config)
	l.Name = cmp.Or(l.Name, "router")
	if err := l.checkMembers(members); err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("router %q has no members", l.Name)
	}
	specialists := make([]llm.Tool, len(members))
	for i, m := range members {
		specialists[i] = m.specialist()
	}
	l.Tools = append(l.Tools, specialists...)
	l.prepare = func(_ context.Context, d draft, req *llm.Request) error {
		if !consulted(d.State, specialists) {
			req.System = paragraphs(req.System, routeInstructions)
			return nil
		}
		req.System = paragraphs(req.System, mergeInstructions)
		req.Tools = slices.DeleteFunc(req.Tools, func(t llm.Tool) bool { return hasTool(specialists, t.Name) })
		return nil
	}
	return single[State](l)
}

// consulted reports whether a specialist has answered since the user last spoke.
func consulted(s *State, specialists []llm.Tool) bool {
	for i := s.Messages.Len() - 1; i >= 0 && s.Messages.At(i).Role != llm.RoleUser; i-- {
		if m := s.Messages.At(i); m.Role == llm.RoleTool && !m.IsError && hasTool(specialists, m.Name) {
			return true
		}
	}
	return false
}

type part struct {
	Task string `json:"task,omitempty" jsonschema:"its part of the user's message, and what it must know from earlier ones"`
}

// specialist returns the member as a tool that hands it the user's message.
func (m Member) specialist() llm.Tool {
	tool := llm.NewTool(m.name(), m.Description, func(ctx context.Context, p part) (llm.Message, error) {
		s, _ := StateOf[State](ctx)
		all, task := s.Messages.Slice(), llm.User("")
		for _, said := range all[max(lastIndex(all, isTask), 0):] {
			if said.Role == llm.RoleUser {
				task.Text = paragraphs(task.Text, said.Text)
				task.Images, task.Files = append(task.Images, said.Images...), append(task.Files, said.Files...)
			}
		}
		if p.Task != "" && p.Task != task.Text {
			task.Text = paragraphs(task.Text, "Your part in this: "+p.Task)
		}
		return m.call(ctx, task)
	})
	tool.Schema.AdditionalProperties = nil // the call itself is the choice, whatever else it says
	tool.Graph = m.Graph
	return tool
}
