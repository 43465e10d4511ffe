package fermata

import (
	"context"

	"github.com/fermata/fermata/store"
)

// Reader reads a thread. It takes no lease, so it works during a run and shows
// what is durable so far. Every [Thread] is one; [Inspect] gives one for a thread
// whose graph is not at hand.
type Reader[S any] struct{ ref threadRef }

// Inspect returns a reader that needs none of the code that wrote the thread.
// Its states hold only the fields that have been written, and lack the pending
// writes to [Reduced] fields, which [Task.Writes] shows as they are.
func Inspect(s store.Store, thread string) *Reader[Values] {
	return &Reader[Values]{threadRef{store: s, id: thread}}
}

// ID returns the thread's ID.
func (r *Reader[S]) ID() string { return r.ref.id }

// State returns the thread as it stands, or [ErrNotFound].
func (r *Reader[S]) State(ctx context.Context) (Snapshot[S], error) {
	return readHead[S](ctx, r.ref)
}

// StateAt returns the thread as it stood at a checkpoint, or [ErrNotFound]. For a
// checkpoint inside a subgraph it describes that subgraph, and State has those of
// its fields that S has too.
func (r *Reader[S]) StateAt(ctx context.Context, id CheckpointID) (Snapshot[S], error) {
	return readCheckpoint[S](ctx, r.ref, id)
}
