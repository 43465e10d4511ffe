package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
)

// Research is the lead agent's state.
type Research struct {
	agent.State
	Todos  []Todo  `json:"todos"`
	Report *Report `json:"report"`
}

// Todo is one step of the lead's plan.
type Todo struct {
	Text string `json:"text"`
	Done bool   `json:"done,omitempty"`
}

// Report is the lead's final answer.
type Report struct {
	For       []string `json:"for"`
	Against   []string `json:"against"`
	Sources   []string `json:"sources" jsonschema:"the paths of the files that it rests on"`
	Requests  []string `json:"requests,omitempty" jsonschema:"what the user asked for along the way"`
	Published bool     `json:"published"`
}

type (
	plan struct {
		Steps []string `json:"steps"`
	}
	step struct {
		Number int `json:"number" jsonschema:"its place in the to-do list, from 1"`
	}
	memo struct {
		Text string `json:"text"`
	}
)

func setPlan(_ context.Context, s *Research, p plan) (string, error) {
	s.Todos = nil
	for _, text := range p.Steps {
		s.Todos = append(s.Todos, Todo{Text: text})
	}
	return "Planned.", nil
}

func tick(_ context.Context, s *Research, st step) (string, error) {
	if st.Number < 1 || st.Number > len(s.Todos) {
		return "", fmt.Errorf("the list has %d steps", len(s.Todos))
	}
	s.Todos[st.Number-1].Done = true
	return "Done: " + s.Todos[st.Number-1].Text, nil
}

// showTodos keeps the list before the model, however much of the conversation is trimmed.
func showTodos(_ context.Context, s *Research) (string, error) {
	var list strings.Builder
	for i, todo := range s.Todos {
		fmt.Fprintf(&list, "%d. %s (done: %t)\n", i+1, todo.Text, todo.Done)
	}
	return "Your to-do list:\n" + list.String(), nil
}

func (f folder) publish(_ context.Context, m memo) (string, error) {
	return "Published as memo.md.", f.WriteFile("memo.md", []byte(m.Text), 0o600)
}

// submit checks the report. The model is told what is wrong with one, and tries again.
func (f folder) submit(_ context.Context, s *Research, report Report) (string, error) {
	if slices.ContainsFunc(s.Todos, func(t Todo) bool { return !t.Done }) {
		return "", errors.New("the to-do list is not finished")
	}
	for _, source := range report.Sources {
		if _, err := f.Stat(source); err != nil {
			return "", err
		}
	}
	s.Report = &report
	return "The report is ready.", nil
}

// newTeam returns the lead, and all the graphs that a runner must know.
func newTeam(model llm.Model, files folder) (*fermata.Graph[Research], []fermata.AnyGraph, error) {
	tools := []llm.Tool{
		agent.NewTool("plan", "Replace the to-do list.", setPlan),
		agent.NewTool("tick", "Mark a step as done.", tick),
		agent.Gate(llm.NewTool("publish", "Publish a memo to the whole company.", files.publish)),
	}
	var graphs []fermata.AnyGraph
	for _, side := range []struct{ name, finds string }{{"advocate", "what speaks for"}, {"sceptic", "what speaks against"}} {
		graph, err := agent.New(agent.Config{
			Name: side.name, Model: model, Tools: files.tools(), Window: 8000,
			System: "Read the sources, and find " + side.finds + " the proposal. Write a note, then reply with a finding on each line.",
		})
		if err != nil {
			return nil, nil, err
		}
		member := agent.Member{Graph: graph, Description: "Finds " + side.finds + " a proposal.", Background: true}
		tools, graphs = append(tools, member.Tool()), append(graphs, graph)
	}
	lead, err := agent.NewWith(agent.Config{
		Name: "lead", Model: model, Tools: tools, Window: 16_000, Budget: agent.Budget{Calls: 60},
		System: "Plan first. Have both sides of the question researched, publish a memo, and submit your report.",
	}, agent.Options[Research]{
		System: showTodos,
		Offer:  func(s *Research, tool llm.Tool) bool { return tool.Name == "plan" || len(s.Todos) > 0 },
		Answer: agent.NewTool("submit", "Hand in the final report.", files.submit),
	})
	return lead, append(graphs, lead), err
}
