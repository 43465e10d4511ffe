package server_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/demo/chat"
	"github.com/fermata/fermata/server"
)

type flow struct {
	Log  fermata.List[string] `json:"log"`
	N    fermata.Sum[int]     `json:"n"`
	Text string               `json:"text"`
	Big  uint64               `json:"big"`
	Huge *big.Int             `json:"huge"`
	Free map[string]any       `json:"free"`
}

type flowNode = func(context.Context, *flow) error

// world is what the test graphs can see of their test. Replicas may share one.
type world struct {
	// waiting gets a value when a node begins to wait, and proceed lets one go on.
	waiting, proceed chan struct{}

	mu      sync.Mutex
	entries map[string]int
}

func newWorld() *world {
	return &world{waiting: make(chan struct{}, 100), proceed: make(chan struct{}, 100), entries: map[string]int{}}
}

func (w *world) entered(node string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.entries[node]
}

// node counts its entries, does the work, and logs its name.
func (w *world) node(b *fermata.Builder[flow], name string, work flowNode) {
	b.Node(name, func(ctx context.Context, s *flow) error {
		w.mu.Lock()
		w.entries[name]++
		w.mu.Unlock()
		s.Log.Append(name)
		if work == nil {
			return nil
		}
		return work(ctx, s)
	})
}

func (w *world) wait(ctx context.Context, _ *flow) error {
	w.waiting <- struct{}{}
	select {
	case <-w.proceed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func compiled[S any](graph *fermata.Graph[S], err error) *fermata.Graph[S] {
	if err != nil {
		panic(err)
	}
	return graph
}

// line is the graph first, middle, last, where the middle does the work or is a subgraph.
func (w *world) line(name, middle string, work any) *fermata.Graph[flow] {
	b, prefix := fermata.NewBuilder[flow](name), ""
	if name == "inner" {
		prefix = "inner-"
	}
	w.node(b, prefix+"first", nil)
	w.node(b, prefix+"last", nil)
	if graph, ok := work.(fermata.AnyGraph); ok {
		b.Subgraph(middle, graph)
	} else {
		run, _ := work.(flowNode)
		w.node(b, middle, run)
	}
	b.Edge(fermata.Start, prefix+"first")
	b.Edge(prefix+"first", middle)
	b.Edge(middle, prefix+"last")
	return compiled(b.Compile())
}

// beside is the graph of two nodes side by side.
func (w *world) beside(name string, left, right flowNode) *fermata.Graph[flow] {
	b := fermata.NewBuilder[flow](name)
	w.node(b, "left", left)
	w.node(b, "right", right)
	b.Edge(fermata.Start, "left")
	b.Edge(fermata.Start, "right")
	return compiled(b.Compile())
}

func asking[T any](ctx context.Context, s *flow) error {
	answer, err := fermata.Ask[T](ctx, s.Text+"?")
	s.Log.Append(fmt.Sprint(answer))
	return err
}

func emitting(from, to int) flowNode {
	return func(ctx context.Context, _ *flow) error {
		for i := from; i <= to; i++ {
			fermata.Emit(ctx, i)
		}
		return nil
	}
}

func (w *world) graphs() []fermata.AnyGraph {
	setText := func(ctx context.Context, s *flow) error {
		info, _ := fermata.Info(ctx)
		s.Text = info.Node
		return nil
	}
	inner := w.line("inner", "emit", emitting(101, 300))
	return []fermata.AnyGraph{
		w.line("steps", "middle", nil),
		w.line("ask", "ask", asking[string]),
		w.line("slow", "wait", w.wait),
		w.line("nested", "sub", w.line("inner", "ask", asking[string])),
		w.line("fail", "fail", func(context.Context, *flow) error { return errors.New("out of stock") }),
		w.line("panic", "panic", func(context.Context, *flow) error { panic("oops") }),
		w.line("twice", "ask", func(ctx context.Context, s *flow) error {
			return errors.Join(asking[string](ctx, s), asking[string](ctx, s))
		}),
		w.line("burst", "burst", func(ctx context.Context, s *flow) error {
			return errors.Join(emitting(1, 100)(ctx, s), fermata.CallShared(ctx, inner), emitting(301, 400)(ctx, s))
		}),
		w.line("hurry", "ask", func(ctx context.Context, s *flow) error {
			answer, err := fermata.AskWith(ctx, "soon?", fermata.AskOptions[string]{Deadline: time.Now().Add(300 * time.Millisecond), Default: "too late"})
			s.Log.Append(answer)
			return err
		}),
		w.line("who", "look", func(ctx context.Context, s *flow) error {
			run, _ := server.CurrentRun(ctx)
			s.Free = map[string]any{
				"caller": run.Caller.ID, "configurable": run.Configurable, "context": run.Context, "run": run.ID,
				"trace": trace.SpanContextFromContext(ctx).TraceID().String(),
			}
			return nil
		}),
		w.beside("pair", asking[int], asking[any]),
		w.beside("conflict", setText, setText),
		compiled(chat.New()),
	}
}

func (w *world) graph(name string) *fermata.Graph[fermata.Values] {
	graphs := w.graphs()
	return graphs[slices.IndexFunc(graphs, func(g fermata.AnyGraph) bool { return g.Name() == name })].JSON()
}
