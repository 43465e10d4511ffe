package fermata

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/fermata/fermata/store"
)

// Graph is a compiled graph whose state is S. It is safe for concurrent use.
type Graph[S any] struct {
	program *program
	options Options
}

// AnyGraph is a [*Graph] of any state type.
type AnyGraph interface {
	Name() string
	JSON() *Graph[Values]

	compiled() (*program, *Options)
}

// Values is a state as JSON, by field name. It is the state type of
// [Graph.JSON] and [Inspect], for programs that do not know the real one.
//
// As input or as an edit it starts out empty, and each entry is written as its
// field takes writes. A plain field is assigned. A [List] or [Keyed] gets the
// elements of an array, or one element; {"$remove": key} in place of an element
// removes it from a Keyed. A [Map] gets the members of an object, where null
// deletes. A [Sum] is added to, and a [Reduced] is written. The entry
// {"$set": v} replaces a field of any kind. An unknown field is a [*StateError].
type Values map[string]json.RawMessage

// Name returns the name that the graph was built with.
func (g *Graph[S]) Name() string { return g.program.name }

// With returns the same graph with more options. Fields that are set replace
// those given before; Metadata and Interceptors add to them.
func (g *Graph[S]) With(options Options) *Graph[S] {
	return &Graph[S]{g.program, g.options.with(options)}
}

// JSON returns the same graph, taking and giving its state as [Values].
func (g *Graph[S]) JSON() *Graph[Values] { return &Graph[Values]{g.program, g.options} }

// Thread returns a handle on the thread with an ID in a store. That costs
// nothing: the thread comes to exist when a verb first writes to it.
func (g *Graph[S]) Thread(s store.Store, id string) *Thread[S] {
	return &Thread[S]{Reader: Reader[S]{threadRef{s, id, g.program}}, options: g.options}
}

// Invoke runs the graph once with no store, and returns its final state. If the
// run fails it returns the state so far, with the error.
func (g *Graph[S]) Invoke(ctx context.Context, input func(*S)) (S, error) {
	result, err := g.invoke(ctx, input, nil)
	return result.State, err
}

// Stream is [Graph.Invoke] as a sequence of events. See [Stream].
func (g *Graph[S]) Stream(ctx context.Context, input func(*S)) iter.Seq2[Event, error] {
	return streamOf(ctx, func(ctx context.Context, l *listener) (Snapshot[S], error) { return g.invoke(ctx, input, l) })
}

func (g *Graph[S]) invoke(ctx context.Context, input func(*S), l *listener) (Snapshot[S], error) {
	return perform[S](ctx, request{thread: threadRef{program: g.program}, options: g.options, listener: l}, runVerb(editOf(input)))
}

func (g *Graph[S]) compiled() (*program, *Options) {
	if g == nil {
		return nil, nil
	}
	return g.program, &g.options
}

func programOf(g AnyGraph) *program {
	if g == nil {
		return nil
	}
	p, _ := g.compiled()
	return p
}
