package fermata

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// Reader reads a thread. It takes no lease, so it works during a run and shows
// what is durable so far. Every [Thread] is one; [Inspect] gives one for a thread
// whose graph is not at hand.
type Reader[S any] struct {
	store   store.Store
	id      string
	program *program // nil under Inspect
}

var errNoStore = misuse("the store is nil; use Invoke to run without one")

// Inspect returns a reader that needs none of the code that wrote the thread.
// Its states hold only the fields that have been written, and lack the pending
// writes to [Reduced] fields, which [Task.Writes] shows as they are.
func Inspect(s store.Store, thread string) *Reader[Values] {
	return &Reader[Values]{store: s, id: thread}
}

// ID returns the thread's ID.
func (r *Reader[S]) ID() string { return r.id }

// State returns the thread as it stands, or [ErrNotFound].
func (r *Reader[S]) State(ctx context.Context) (Snapshot[S], error) {
	return r.snapshot(ctx, func(thread store.Thread) (*journal.Machine, *journal.Frame, bool, error) {
		m, err := r.journal().Head(ctx, thread)
		if err != nil {
			return nil, nil, false, err
		}
		return m, &m.Root, statusOf(thread) == StatusRunning, nil
	})
}

// StateAt returns the thread as it stood at a checkpoint, or [ErrNotFound]. For a
// checkpoint inside a subgraph it describes that subgraph, and State has those of
// its fields that S has too.
func (r *Reader[S]) StateAt(ctx context.Context, id CheckpointID) (Snapshot[S], error) {
	return r.snapshot(ctx, func(store.Thread) (*journal.Machine, *journal.Frame, bool, error) {
		m, f, err := r.journal().Checkpoint(ctx, int64(id))
		return m, f, false, err
	})
}

func (r *Reader[S]) snapshot(
	ctx context.Context, load func(store.Thread) (m *journal.Machine, f *journal.Frame, running bool, err error),
) (Snapshot[S], error) {
	thread, err := r.describe(ctx)
	if err != nil {
		return Snapshot[S]{}, r.wrap(err)
	}
	m, f, running, err := load(thread)
	if errors.Is(err, store.ErrCorrupt) {
		// Records also go missing when the thread is pruned or deleted under a reader.
		if thread, err = r.describe(ctx); err == nil {
			m, f, running, err = load(thread)
		}
	}
	if err != nil {
		return Snapshot[S]{}, r.wrap(err)
	}
	s, err := snapshotOf[S](r.program, m, f)
	if running && err == nil {
		s.Status = StatusRunning
	}
	return s, r.wrap(err)
}

func (r *Reader[S]) describe(ctx context.Context) (store.Thread, error) {
	if r.store == nil {
		return store.Thread{}, errNoStore
	}
	if err := store.ValidateID(r.id); err != nil {
		return store.Thread{}, err
	}
	return r.store.Get(ctx, r.id)
}

func (r *Reader[S]) journal() journal.Reader { return journal.Reader{Store: r.store, Thread: r.id} }

func (r *Reader[S]) wrap(err error) error { return inThread(r.id, err) }

// inThread has an error name its thread.
func inThread(thread string, err error) error {
	if err == nil || thread == "" {
		return err
	}
	prefix := fmt.Sprintf("thread %.255q: ", thread)
	if strings.HasPrefix(fmt.Sprint(err), prefix) { // a store names the thread itself
		return err
	}
	return fmt.Errorf("%s%w", prefix, err)
}
