package fermata

import "context"

// Goto has nodes run in the next step, in addition to those that the running
// node's edges and routes lead to. Declare them with [Builder.Targets]. Like a
// write, it counts only if the node finishes, and cannot be done inside [Do] or [Go].
//
// A mistake fails the node even if the error is ignored.
func Goto(ctx context.Context, nodes ...string) error {
	return chooseNext(ctx, "Goto", func(t *task) error { return t.goTo(nodes) })
}

// GotoParent hands off to nodes of the graph that called this one. This graph
// ends with the current step, and the calling node then does a [Goto], for which
// it has declared the targets.
func GotoParent(ctx context.Context, nodes ...string) error {
	return chooseNext(ctx, "GotoParent", func(t *task) error { return t.goToParent(nodes) })
}
