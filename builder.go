package fermata

import (
	"context"
	"encoding/json"
)

// The two ends of every graph.
const (
	Start = "__start__"
	End   = "__end__"
)

// Builder gathers the nodes and wiring of a graph whose state is S. Its methods
// can be called in any order and never fail: [Builder.Compile] reports every
// mistake at once.
//
// S is a struct. A field's type decides how writes to it merge: see [List],
// [Keyed], [Map], [Sum] and [Reduced]. Any other field is plain, and takes one
// writer a step. Embedded structs are flattened, as in encoding/json.
type Builder[S any] struct{ draft blueprint }

// NewBuilder returns a builder. Threads record the name, and belong to the graph
// that has it, so choose one that can stay.
func NewBuilder[S any](name string) *Builder[S] {
	return &Builder[S]{blueprint{name: name}}
}

// Node adds a node. It gets a private draft of the state as of its step's start,
// and what it has changed when it returns nil is its update.
//
// A node that paused or failed starts again from its top, so work that must not
// be repeated belongs inside [Do].
func (b *Builder[S]) Node(name string, run func(ctx context.Context, s *S) error) {
	n := node{name: name}
	if run != nil {
		n.run = func(ctx context.Context, draft any, _ json.RawMessage) error { return run(ctx, draft.(*S)) }
	}
	b.draft.nodes = append(b.draft.nodes, n)
}

// Subgraph adds a node that runs another graph as [CallShared] does: the graph
// starts from the fields that have the same JSON names, and hands back its own
// writes to them.
func (b *Builder[S]) Subgraph(name string, graph AnyGraph) {
	n := node{name: name, shared: true}
	if child := programOf(graph); child != nil {
		n.calls = []*program{child}
		n.run = func(ctx context.Context, _ any, _ json.RawMessage) error { return CallShared(ctx, graph) }
	}
	b.draft.nodes = append(b.draft.nodes, n)
}

// Edge runs to in the step after from. A node that several edges reach in one
// step runs once. A node with no way out ends its branch, as an edge to [End] does.
func (b *Builder[S]) Edge(from, to string) {
	b.draft.edges = append(b.draft.edges, Edge{from, to, EdgeStatic})
}

// Route runs, after from, the target that choose returns. It sees the step's
// start plus from's own writes, and must not write.
func (b *Builder[S]) Route(from string, choose func(s *S) string, targets ...string) {
	targets = b.draft.declareRoute(from, choose != nil, targets)
	b.draft.addRoute(from, func(draft any, chosen chosenTasks) (chosenTasks, error) {
		return appendRouted(chosen, targets, choose(draft.(*S)))
	})
}

// RouteAll is [Builder.Route] for choosing any number of targets.
func (b *Builder[S]) RouteAll(from string, choose func(s *S) []string, targets ...string) {
	targets = b.draft.declareRoute(from, choose != nil, targets)
	b.draft.addRoute(from, func(draft any, chosen chosenTasks) (chosenTasks, error) {
		return appendRouted(chosen, targets, choose(draft.(*S))...)
	})
}

// Join runs to once every node in from has finished since the join last fired.
// A run that would end with the join half filled fails with a [*StuckJoinError].
func (b *Builder[S]) Join(from []string, to string) {
	b.draft.addJoin(from, to)
}

// Targets declares where a node may send the run from inside: with [Goto], with
// [Worker.Send], or by a [GotoParent] in a subgraph that it calls.
func (b *Builder[S]) Targets(from string, targets ...string) {
	b.draft.addEdges(from, targets, EdgeGoto)
}

// Configure gives a node its policies.
func (b *Builder[S]) Configure(name string, config NodeConfig[S]) {
	b.draft.configs = append(b.draft.configs, namedConfig{name, config.untyped()})
}

// OnAbandon sets a function that runs when Run gives up an unfinished step. It
// can turn the results that the step's unfinished tasks had recorded into
// writes, which apply before the new input.
//
// The hook also runs where the graph is a shared subgraph that its caller declares,
// and the graph then hands back its writes so far. One with no hook hands back nothing.
func (b *Builder[S]) OnAbandon(hook func(s *S, results []Recorded) error) {
	b.draft.onAbandon.results = func(draft any, results []Recorded) error { return hook(draft.(*S), results) }
}

// Compile checks the graph and returns it, or a [*CompileError]. Later changes
// to the builder do not affect the graph.
func (b *Builder[S]) Compile() (*Graph[S], error) {
	p, err := compile[S](&b.draft)
	if err != nil {
		return nil, err
	}
	return &Graph[S]{program: p}, nil
}

// Workflow returns the graph of one node, for work that reads best as a single
// function made of [Do], [Go], [Ask] and [Call]. The state holds its input and
// output, and whatever it keeps from one run on a thread to the next.
func Workflow[S any](name string, run func(ctx context.Context, s *S) error) (*Graph[S], error) {
	b := NewBuilder[S](name)
	b.Node(name, run)
	b.Edge(Start, name)
	b.Edge(name, End)
	return b.Compile()
}

// Renamed declares that the node now called to was once called from. A thread
// that is unfinished at the old name carries on at the new one, with its
// questions and recorded calls as they were. Declare each rename of a chain,
// and keep it for as long as a thread remembers a subgraph under the node.
func (b *Builder[S]) Renamed(from, to string) {
	b.draft.renames = append(b.draft.renames, rename{from, to})
}

// Migrate declares a version of the graph, and how a stored state of the version
// before becomes one of this version. A graph starts at version 0, versions count
// up from 1, and the highest declared is the graph's own. A nil function changes
// nothing. An older graph refuses a thread that a newer one has written to.
//
// Fields can be added and removed with no migration. The function gets only the
// fields that have been written, and is also used to carry over the writes that
// are pending in an unfinished step, so it may be called several times.
func (b *Builder[S]) Migrate(to int, migrate func(state Values) error) {
	b.draft.migrations = append(b.draft.migrations, migration{to, migrate})
}

// Recorded is the result of a [Do] or [Go] in a task that did not finish.
type Recorded struct {
	// Node is the task's node, and Name the name given to the call.
	Node, Name string
	// Occurrence counts, from 0, the task's calls with that name.
	Occurrence int
	Value      json.RawMessage
}
