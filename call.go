package fermata

import "context"

// CallOptions adjust a call of [CallWith].
type CallOptions struct {
	// Name tells this call from the node's others. Empty means the graph's name.
	Name string
	// Remember starts the graph from its own state after its last finished call,
	// where it would start empty. That is kept for each path of node names and call
	// name, and goes back in time with the thread. Tasks that run side by side all
	// start from the same state, and the last in task order is the one remembered.
	// Within one task, give calls that run side by side a Name each.
	Remember bool
}

// Call runs another graph inside the running node, with the input that it is
// given and no other, and returns its final state. If the graph pauses, so does
// the node, and Call returns [ErrPaused].
//
// The input is fixed when the graph is first entered. When the node starts again,
// the graph carries on from where it was, or returns its final state at once.
// Calls get their addresses as those of [Do] do; run them side by side with [Go].
func Call[S any](ctx context.Context, graph *Graph[S], input func(*S)) (S, error) {
	return CallWith(ctx, graph, input, CallOptions{})
}

// CallWith is [Call] with options.
func CallWith[S any](ctx context.Context, graph *Graph[S], input func(*S), options CallOptions) (final S, err error) {
	child, err := callOwn(ctx, graph, editOf(input), options)
	if err != nil {
		return final, err
	}
	return present[S](child.program, child.state, child.frame.State), nil
}

// CallShared runs another graph on the running node's own state. The graph starts
// from those fields of the draft that it has too, by JSON name, and when it
// finishes its own writes to them are made to the draft. It is otherwise like
// [Call], but as it writes to the draft it cannot be used inside [Do] or [Go].
func CallShared(ctx context.Context, graph AnyGraph) error {
	return callShared(ctx, graph)
}
