package fermata

import "context"

// MetadataParent is the metadata key under which a thread that [Spawn] made holds its
// parent's ID. It also gets those of its parent's keys that begin with "fermata:", such
// as a server's note of its owner.
const MetadataParent = "fermata:parent"

// SpawnOptions adjust a call of [Spawn].
type SpawnOptions struct {
	// Name tells this call from the node's others. Empty means the graph's name.
	Name string
	// Topic, if it has a name, is sent a signal when the child is done, fails or is cancelled.
	Topic Topic[ChildEnd]
	// Detached lets the child carry on when its parent is cancelled.
	Detached bool
}

// ChildEnd tells a parent how a thread that it spawned has ended. [ChildThread] reaches its state.
type ChildEnd struct {
	Thread string `json:"thread"`
	Status Status `json:"status"`
	Error  string `json:"error,omitempty"`
}

// Spawn starts a graph on a thread of its own, in the same store, and returns that
// thread's ID without waiting for it. The ID comes from the call's address, so the child
// starts once however often the node is entered.
//
// The child is due, and runs when it is woken, as a runner or a server does that has its graph.
func Spawn[S any](ctx context.Context, graph *Graph[S], input func(*S), options SpawnOptions) (thread string, err error) {
	return spawn(ctx, programOf(graph), editOf(input), options)
}

// ChildThread returns a handle on a thread in the running node's store, such as one that it
// spawned. What it reads or sends is not recorded, so use it inside [Do].
func ChildThread[S any](ctx context.Context, graph *Graph[S], thread string) *Thread[S] {
	s, options := storeOf(ctx)
	return graph.Thread(s, thread).With(options)
}

// Calls returns the graphs that the nodes list in [NodeConfig.Calls], at any depth. A runner
// or a server also runs the threads that are spawned of them. Give them to [Check] too.
func (g *Graph[S]) Calls() []AnyGraph { return g.program.declaredGraphs(nil, map[*program]bool{}) }
