package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file reads a thread, with no lease.

// threadRef names a thread.
type threadRef struct {
	store   store.Store
	id      string
	program *program // nil under Inspect
}

func (r threadRef) check() error {
	if r.store == nil {
		return errNoStore
	}
	return store.ValidateID(r.id)
}

func (r threadRef) describe(ctx context.Context) (store.Thread, error) {
	if err := r.check(); err != nil {
		return store.Thread{}, err
	}
	return r.store.Get(ctx, r.id)
}

func (r threadRef) journal() journal.Reader { return journal.Reader{Store: r.store, Thread: r.id} }

func readHead[S any](ctx context.Context, r threadRef) (Snapshot[S], error) {
	return readSnapshot(ctx, r, func(thread store.Thread) (s Snapshot[S], err error) {
		var unread []letter
		if box, ok := store.As[store.Mailbox](r.store); ok && thread.Unread > 0 {
			if unread, err = journal.ReadMail(ctx, box, r.id, store.MailQuery{}); err != nil {
				return s, err
			}
		}
		m, done := r.program.borrowKept(thread)
		defer done()
		if m == nil {
			if m, err = r.journal().Head(ctx, thread); err != nil {
				return s, err
			}
		}
		if s, err = snapshotOf[S](r.program, m, &m.Root); err == nil && statusOf(thread) == StatusRunning {
			s.Status = StatusRunning
		}
		showMail(&s, unread)
		return s, err
	})
}

func readCheckpoint[S any](ctx context.Context, r threadRef, id CheckpointID) (Snapshot[S], error) {
	return readSnapshot(ctx, r, func(store.Thread) (Snapshot[S], error) {
		m, f, err := r.journal().Checkpoint(ctx, int64(id))
		if err != nil {
			return Snapshot[S]{}, err
		}
		return snapshotOf[S](r.program, m, f)
	})
}

// readSnapshot tries twice before it reports damage, since records also go missing
// when the thread is pruned or deleted under a reader.
func readSnapshot[S any](ctx context.Context, r threadRef, read func(store.Thread) (Snapshot[S], error)) (s Snapshot[S], err error) {
	for range 2 {
		var thread store.Thread
		if thread, err = r.describe(ctx); err != nil {
			break
		}
		if s, err = read(thread); !errors.Is(err, store.ErrCorrupt) {
			break
		}
	}
	return s, inThread(r.id, err)
}

func (r threadRef) history(ctx context.Context, options HistoryOptions) iter.Seq2[Checkpoint, error] {
	return func(yield func(Checkpoint, error) bool) {
		thread, err := r.describe(ctx)
		if err != nil {
			yield(Checkpoint{}, inThread(r.id, err))
			return
		}
		scope := journal.Scope{Before: int64(options.Before), AllBranches: options.AllBranches, Subgraphs: options.Subgraphs}
		count := 0
		for moment, err := range r.journal().History(ctx, thread.Head, scope) {
			count++
			if !yield(checkpointOf(moment), inThread(r.id, err)) || count == options.Limit {
				return
			}
		}
	}
}

func (r threadRef) trace(ctx context.Context) iter.Seq2[Action, error] {
	return scan(ctx, r, r.journal().Trace, func(a journal.Attempt) Action { return actionOf(r.id, a) })
}

func (r threadRef) decisions(ctx context.Context) iter.Seq2[Decision, error] {
	return scan(ctx, r, r.journal().Decisions, func(d journal.Decision) Decision {
		return Decision{
			Kind: DecisionKind(d.Kind), Name: d.Name, Origin: Origin{d.By, journal.Time(d.Time)}, RunID: d.Run, Path: pathOf(d.Path),
			InterruptID: d.ID, Question: d.Question, Value: d.Value, Writes: writesOf(d.Ops), Unused: d.Unused,
		}
	})
}

// scan iterates over a view of the thread's whole journal.
func scan[From, To any](
	ctx context.Context, r threadRef, view func(ctx context.Context, head int64) iter.Seq2[From, error], present func(From) To,
) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		thread, err := r.describe(ctx)
		if err != nil {
			yield(*new(To), inThread(r.id, err))
			return
		}
		for item, err := range view(ctx, thread.Head) {
			if err != nil {
				yield(*new(To), inThread(r.id, err))
				return
			}
			if !yield(present(item), nil) {
				return
			}
		}
	}
}

func listedInterrupts(thread store.Thread) ([]Interrupt, error) {
	open, err := journal.ParseInterrupts(thread.Summary)
	if err != nil {
		return nil, inThread(thread.ID, fmt.Errorf("%w: its open questions: %w", store.ErrCorrupt, err))
	}
	return interruptsOf(open), nil
}

func statusOf(thread store.Thread) Status {
	if thread.Status == journal.StatusRunning && !thread.Leased {
		return StatusStopped // its writer died
	}
	return cmp.Or(thread.Status, StatusDone)
}
