package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// loop is one agent's pair of nodes, whatever the type of its graph's state.
//
// Stored threads find their records by the names of these nodes, and by the names
// and order of the calls of Do and Ask inside them. Those must not change.
type loop struct {
	Config
	// node is the name of the node that asks the model.
	node string
	// handoffs maps the names of its handoff tools to their targets.
	handoffs map[string]string
	// answer names the tool that ends a turn, if a plain reply does not.
	answer string
	// prepare, if set, adjusts each request before the hooks see it.
	prepare func(ctx context.Context, d draft, req *llm.Request) error
	// writer is the graph in which a sequential tool runs under hooks.
	writer fermata.AnyGraph
}

func newLoop(config Config) *loop {
	config.Tools = slices.Clone(config.Tools)
	config.Hooks = append([]Hook{{config.WrapModel, config.WrapTool}}, config.Hooks...)
	return &loop{Config: config}
}

// single returns the graph that is one loop.
func single[S Stateful](l *loop) (*fermata.Graph[S], error) {
	b := fermata.NewBuilder[S](l.graphName())
	b.Edge(fermata.Start, "model")
	if err := wire(b, l, "model", "tools", "model"); err != nil {
		return nil, err
	}
	return compile(b)
}

// wire adds a loop to a graph. After its tool calls the run goes to next, which
// must be deferred if the loop has sequential tools, as they take a step each.
func wire[S Stateful](b *fermata.Builder[S], l *loop, model, tools, next string) (err error) {
	if err := l.validate(); err != nil {
		return fmt.Errorf("agent %q: %w", l.graphName(), err)
	}
	l.node = model
	b.Node(model, func(ctx context.Context, s *S) error { return l.think(enter(ctx, s)) })
	b.Configure(model, fermata.NodeConfig[S]{Retry: l.retry(), Deferred: next == model && l.hasSequential()})
	b.Targets(model, fermata.End, model)
	b.StartOn(Steering)
	if l.hasBackground() {
		b.StartOn(childEnds)
	}

	var worker fermata.Worker[S, sent]
	worker = fermata.NewWorker(b, tools, func(ctx context.Context, s *S, item sent) error {
		ctx, d := enter(ctx, s)
		if err := l.act(ctx, d, item); err != nil || len(item.Then) == 0 {
			return err
		}
		return worker.Send(ctx, inTurn(item.Then))
	})
	worker.FanOut(model, func(s *S) []sent { return l.schedule(stateOf(s).Messages.Last().ToolCalls) })
	var called []fermata.AnyGraph
	for _, tool := range l.Tools {
		if tool.Graph != nil {
			called = append(called, tool.Graph)
		}
	}
	if l.hasSequential() {
		b.Targets(tools, tools)
	}
	if l.hasSequential() && l.hooksTools() {
		l.writer, err = newWriter[S]()
		called = append(called, l.writer)
	}
	b.Configure(tools, fermata.NodeConfig[S]{Calls: called})
	b.Edge(tools, next)
	return err
}

func (l *loop) graphName() string { return cmp.Or(l.Name, "agent") }

func (l *loop) retry() fermata.Retry {
	if l.Retry.Attempts != 0 {
		return l.Retry
	}
	return fermata.Retry{Attempts: 3, If: func(err error) bool {
		e, ok := errors.AsType[*llm.Error](err)
		return ok && e.Status == 0 && llm.Temporary(err)
	}}
}

func (l *loop) validate() error {
	var problems []error
	if l.Model == nil {
		problems = append(problems, errors.New("it has no Model"))
	}
	if l.Summarizer != nil && l.Window == 0 {
		problems = append(problems, errors.New("a Summarizer needs a Window"))
	}
	if l.Window < 0 || l.Budget.Calls < 0 || l.Budget.Tokens < 0 || l.Budget.Cost < 0 {
		problems = append(problems, errors.New("its Window and Budget cannot be negative"))
	}
	return errors.Join(append(problems, validateTools(l.Tools, 0))...)
}

// compile finishes the graph of an agent or a team.
func compile[S Stateful](b *fermata.Builder[S]) (*fermata.Graph[S], error) {
	b.OnAbandonTasks(func(s *S, tasks []fermata.AbandonedTask) error {
		salvage(stateOf(s), tasks)
		return nil
	})
	graph, err := b.Compile()
	if err != nil {
		return nil, err
	}
	return graph.With(fermata.Options{StepLimit: DefaultStepLimit}), nil
}
