package compat_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

type state struct {
	Log fermata.List[string] `json:"log"`
}

type node = func(context.Context, *state) error

// graphs are what the clients' tests expect the server to have.
func graphs(t *testing.T, holds *holds) []fermata.AnyGraph {
	t.Helper()
	questions := fermata.NewBuilder[state]("questions")
	questions.Node("first", mark)
	questions.Edge(fermata.Start, "first")
	for _, name := range []string{"left", "right"} {
		questions.Node(name, ask)
		questions.Edge("first", name)
	}

	nested := fermata.NewBuilder[state]("nested")
	nested.Subgraph("inner", compile(t, chain("inner", []string{"first", "ask"}, mark, ask)))
	nested.Node("last", mark)
	nested.Edge(fermata.Start, "inner")
	nested.Edge("inner", "last")

	nestedQuestions := fermata.NewBuilder[state]("nested-questions")
	nestedQuestions.Node("first", mark)
	nestedQuestions.Edge(fermata.Start, "first")
	for _, name := range []string{"left", "right"} {
		nestedQuestions.Subgraph(name, compile(t, chain(name, []string{name}, ask)))
		nestedQuestions.Edge("first", name)
	}

	// The chat is a subgraph here, as an agent often is.
	desk := fermata.NewBuilder[agent.State]("desk")
	desk.Subgraph("chat", chat(t, holds))
	desk.Edge(fermata.Start, "chat")
	deskGraph, err := desk.Compile()
	must(t, err)

	hold := func(ctx context.Context, s *state) error { return errors.Join(holds.wait(ctx), mark(ctx, s)) }
	fail := func(context.Context, *state) error { return errors.New("out of ink") }
	report := func(ctx context.Context, s *state) error {
		fermata.Emit(ctx, map[string]int{"progress": 50})
		return mark(ctx, s)
	}
	return []fermata.AnyGraph{
		compile(t, chain("steps", []string{"first", "last"}, report, mark)),
		compile(t, chain("question", []string{"first", "ask"}, mark, ask)),
		compile(t, chain("held", []string{"first", "hold"}, mark, hold)),
		compile(t, chain("failing", []string{"fail"}, fail)),
		compile(t, questions),
		compile(t, nested),
		compile(t, nestedQuestions),
		compile(t, chain("twice", []string{"first", "ask", "again"}, mark, ask, ask)),
		deskGraph,
		chat(t, holds),
	}
}

func chain(graph string, names []string, nodes ...node) *fermata.Builder[state] {
	b, previous := fermata.NewBuilder[state](graph), fermata.Start
	for i, name := range names {
		b.Node(name, nodes[i])
		b.Edge(previous, name)
		previous = name
	}
	return b
}

func compile(t *testing.T, b *fermata.Builder[state]) *fermata.Graph[state] {
	t.Helper()
	graph, err := b.Compile()
	must(t, err)
	return graph
}

// mark logs its node's name.
func mark(ctx context.Context, s *state) error {
	task, _ := fermata.Info(ctx)
	s.Log.Append(task.Node)
	return nil
}

// ask asks "NODE?" and logs "NODE:ANSWER".
func ask(ctx context.Context, s *state) error {
	task, _ := fermata.Info(ctx)
	answer, err := fermata.Ask[string](ctx, task.Node+"?")
	s.Log.Append(task.Node + ":" + answer)
	return err
}

type note struct {
	Text string `json:"text"`
}

// chat repeats what it is told, word by word, and waits to be released after
// the word "hold". "publish A B" makes a call that needs approval for each word.
func chat(t *testing.T, holds *holds) *fermata.Graph[agent.State] {
	t.Helper()
	publish := llm.NewTool("publish", "Publish a note.", func(_ context.Context, n note) (string, error) {
		return "published " + n.Text, nil
	})
	graph, err := agent.New(agent.Config{Name: "chat", Model: holding{llmtest.Func(reply), holds}, Tools: []llm.Tool{agent.Gate(publish)}})
	must(t, err)
	return graph
}

func reply(req llm.Request) (llm.Message, error) {
	last := req.Messages[len(req.Messages)-1]
	words, publishes := strings.CutPrefix(last.Text, "publish ")
	switch {
	case last.Role == llm.RoleTool:
		return llm.Assistant("The tool said: " + last.Text), nil
	case publishes:
		var calls []llm.ToolCall
		for word := range strings.FieldsSeq(words) {
			calls = append(calls, llmtest.Call("publish", note{word}))
		}
		return llm.Assistant("", calls...), nil
	}
	return llm.Assistant(fmt.Sprint("You said: ", last.Text)), nil
}

type holding struct {
	llm.Model
	holds *holds
}

func (h holding) Reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	inner := req
	inner.OnChunk = func(chunk llm.Chunk) {
		if ctx.Err() != nil {
			return
		}
		if req.Send(chunk); strings.TrimSpace(chunk.Text) == "hold" {
			_ = h.holds.wait(ctx) // reported below
		}
	}
	message, err := h.Model.Reply(ctx, inner)
	return message, errors.Join(err, ctx.Err())
}
