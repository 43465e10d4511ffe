package fermata

import (
	"context"

	"github.com/fermata/fermata/internal/engine/link"
)

// OnCancel names the nodes that undo the graph's work when its thread is cancelled.
//
// They run in place of the unfinished step, on the state that it showed and after the
// graph's OnAbandon hooks, once every subgraph that was at work has run its own. They
// are nodes like any other: they can call Do, pause, fail and have edges. A graph that had
// finished, or had not been entered, undoes nothing.
func (b *Builder[S]) OnCancel(nodes ...string) { b.draft.onCancel = append(b.draft.onCancel, nodes...) }

// Cancel returns once the cancellation is durable. It takes no lease and runs nothing.
//
// A verb that is at work cancels its tasks' contexts with the cause [ErrCancelled], and
// otherwise the thread is due. Either way its waits close, the nodes of [Builder.OnCancel]
// run, and it ends as [StatusCancelled]. The threads that it spawned are cancelled too,
// unless detached. A thread that is done first, or is already being undone, stays as it is.
func (t *Thread[S]) Cancel(ctx context.Context, reason string) error {
	return t.sender().cancel(ctx, reason, link.ControlOf(&t.controlSlot).Key)
}

// Cancellation says who cancelled a thread, and why.
type Cancellation struct {
	Reason string
	Origin
}
