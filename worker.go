package fermata

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/fermata/fermata/internal/engine/codec"
)

// Worker is a node that runs once for each item of type T that is sent to it:
// the map of a map-reduce. Its tasks run side by side in one step, and their
// updates apply in the order in which the items were sent.
type Worker[S, T any] struct {
	builder *Builder[S]
	name    string
}

// NewWorker adds a worker to a graph. Edges, routes and joins lead out of it by
// its name, but only sends lead into it.
func NewWorker[S, T any](b *Builder[S], name string, run func(ctx context.Context, s *S, item T) error) Worker[S, T] {
	n := node{name: name, worker: true}
	if run != nil {
		n.run = func(ctx context.Context, draft any, sent json.RawMessage) error {
			var item T
			if err := codec.Unmarshal(sent, &item); err != nil {
				return fmt.Errorf("%w: the item is not a %s: %w", ErrIncompatible, reflect.TypeFor[T](), err)
			}
			return run(ctx, draft.(*S), item)
		}
	}
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		b.draft.problemf("the items of worker %q: %w", name, err)
	}
	b.draft.nodes = append(b.draft.nodes, n)
	return Worker[S, T]{b, name}
}

// FanOut sends the worker each of the items, after the node from. Like a route,
// items sees the step's start plus from's own writes.
func (w Worker[S, T]) FanOut(from string, items func(s *S) []T) {
	if items == nil {
		w.builder.draft.problemf("the fan-out from %q to %q has no function", from, w.name)
		return
	}
	w.builder.draft.addEdges(from, []string{w.name}, EdgeSend)
	w.builder.draft.addRoute(from, func(draft any, chosen chosenTasks) (chosenTasks, error) {
		return appendSends(chosen, w.name, items(draft.(*S)))
	})
}

// Send sends the worker items from inside a node, which has declared it with
// [Builder.Targets]. They run in the next step, if the node finishes.
func (w Worker[S, T]) Send(ctx context.Context, items ...T) error {
	return chooseNext(ctx, "Send", func(t *task) error { return sendItems(t, w.name, items) })
}
