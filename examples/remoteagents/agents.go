package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

type booking struct {
	City string `json:"city"`
}

func book(_ context.Context, b booking) (string, error) { return b.City, nil }

// serveAgent starts a booking agent's server on loopback. In real use it is another team's program.
func serveAgent(ctx context.Context, name string) (url string, stop func(), err error) {
	tool := agent.Gate(llm.NewTool("book_"+name, "Make a booking.", book))
	graph, err := agent.New(agent.Config{Name: name, Model: booker(tool.Name), Tools: []llm.Tool{tool}})
	if err != nil {
		return "", nil, err
	}
	s, err := server.New(ctx, server.Config{Graphs: []fermata.AnyGraph{graph}, Store: memory.New()})
	if err != nil {
		return "", nil, err
	}
	listener, err := s.Listen("127.0.0.1:0")
	if err != nil {
		return "", nil, errors.Join(err, s.Shutdown(ctx))
	}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	return "http://" + listener.Addr().String(), func() {
		cancel()
		if err := <-served; err != nil {
			log.Print(err)
		}
	}, nil
}

// booker books the city that it is given, and then lists every booking in its conversation.
func booker(tool string) llm.Model {
	return llmtest.Func(func(req llm.Request) (llm.Message, error) {
		if last := req.Messages[len(req.Messages)-1]; last.Role == llm.RoleUser {
			return llm.Assistant("Checking "+last.Text+".", llmtest.Call(tool, booking{last.Text})), nil
		}
		var booked []string
		for _, m := range req.Messages {
			if m.Role == llm.RoleTool {
				booked = append(booked, m.Text)
			}
		}
		return llm.Assistant(fmt.Sprintf("Booked so far: %s.", strings.Join(booked, " and "))), nil
	})
}

// planner passes each message from the user to all the members.
func planner(members ...string) llm.Model {
	return llmtest.Func(func(req llm.Request) (llm.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		if last.Role != llm.RoleUser {
			return llm.Assistant("All set."), nil
		}
		var calls []llm.ToolCall
		for _, member := range members {
			calls = append(calls, llmtest.Call(member, map[string]string{"task": last.Text}))
		}
		return llm.Assistant("", calls...), nil
	})
}
