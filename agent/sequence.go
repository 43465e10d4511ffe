package agent

import (
	"context"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// sent is what the worker is sent. The call itself stays in the state, where it
// is stored once and an edit can reach it.
type sent struct {
	Tool string `json:"tool"`
	ID   string `json:"id"`
	// Then are the sequential calls that wait for this one.
	Then []sent `json:"then,omitempty"`
}

func (l *loop) hasSequential() bool {
	return slices.ContainsFunc(l.Tools, func(t llm.Tool) bool { return t.Sequential })
}

// schedule returns the tasks that start a reply's calls. The sequential calls
// share one, which passes the rest on to the next step when it ends.
func (l *loop) schedule(open []llm.ToolCall) []sent {
	var items []sent
	first := -1
	for _, call := range open {
		item := sent{Tool: call.Name, ID: call.ID}
		switch tool, _ := findTool(l.Tools, call.Name); {
		case tool.Sequential && first >= 0:
			items[first].Then = append(items[first].Then, item)
			continue
		case tool.Sequential:
			first = len(items)
		}
		items = append(items, item)
	}
	return items
}

// inTurn returns the first of the calls, with the others waiting for it.
func inTurn(waiting []sent) sent {
	first := waiting[0]
	first.Then = waiting[1:]
	return first
}

// write is a call that the writer graph is to run.
type write struct {
	call llm.ToolCall
	run  func(context.Context, draft) (llm.Message, error)
}

type writeKey struct{}

// newWriter returns the graph in which a sequential tool runs under hooks. A hook
// can pause after the tool has run, and Do would record only the tool's result.
// A shared subgraph records its writes to the state too.
func newWriter[S Stateful]() (fermata.AnyGraph, error) {
	b := fermata.NewBuilder[S]("sequential tool")
	b.Node("run", func(ctx context.Context, s *S) error {
		w := ctx.Value(writeKey{}).(write)
		_, err := fermata.DoWith(ctx, "call", func(context.Context, string) (string, error) { return w.call.ID, nil },
			fermata.DoOptions{Repeatable: true})
		if err != nil {
			return err
		}
		d := ctx.Value(draftKey{}).(draft)
		d.State, d.whole = stateOf(s), s
		result, err := w.run(context.WithValue(ctx, draftKey{}, d), d)
		if err == nil {
			d.Messages.Append(result)
		}
		return err
	})
	b.Edge(fermata.Start, "run")
	b.OnAbandonTasks(func(s *S, tasks []fermata.AbandonedTask) error {
		for _, task := range tasks {
			for _, id := range recorded[string](task, "call") {
				closeCall(stateOf(s), id, func(call llm.ToolCall) llm.Message { return cutShort(call, task) })
			}
		}
		return nil
	})
	return b.Compile()
}

// recordWrite runs a call in the writer graph, and takes its result back out of
// the conversation, for the hooks to have the last word.
func (l *loop) recordWrite(ctx context.Context, d draft, w write) (llm.Message, error) {
	if err := fermata.CallShared(context.WithValue(ctx, writeKey{}, w), l.writer); err != nil {
		return llm.Message{}, Fatal(err)
	}
	result := d.Messages.Last()
	d.Messages.Remove(result.ID)
	return result, nil
}
