package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// run is one call of a verb, and what all its graphs and tasks share.
type run struct {
	program  *program
	options  Options
	control  link.Control
	store    store.Store // nil under Invoke
	thread   string
	listener *listener // nil unless streaming

	id    string
	lease *journal.Lease
	log   *journal.Log
	slots slots
	// remembering keeps a remembered state from changing between its being decoded
	// for a call and the call's first record.
	remembering sync.Mutex
	// asOf, unless 0, is the time by which deadlines are judged in place of the present.
	asOf int64
	// accepted is set once the store may hold something that the run wrote.
	accepted bool
}

// perform runs a verb from start to end.
func perform[S any](ctx context.Context, r *run, v verb) (Snapshot[S], error) {
	if err := r.open(ctx, v); err != nil {
		return Snapshot[S]{}, refusal{inThread(r.thread, err)}
	}
	defer r.log.Discard()
	outcome, failure := r.observed(ctx, v.steered(r.control, r.id))
	if !r.accepted && failure != nil {
		return Snapshot[S]{}, refusal{inThread(r.thread, failure)}
	}
	if err := r.close(outcome, failure); err != nil {
		return Snapshot[S]{}, inThread(r.thread, err)
	}
	if errors.Is(failure, ErrRefused) {
		failure = notRefused{failure}
	}
	m := r.log.Machine
	snapshot, err := snapshotOf[S](r.program, m, &m.Root)
	if r.store == nil && (outcome == journal.Paused || outcome == journal.Held) {
		failure = ErrNeedsThread
	} else if r.store != nil && r.accepted {
		r.program.recent.Put(r.thread, keptThread{m, r.log.Stamp()}, m.Weight())
	}
	return snapshot, inThread(r.thread, cmp.Or(failure, err))
}

// open takes the thread and reads it.
func (r *run) open(ctx context.Context, v verb) (err error) {
	if err := cmp.Or(r.options.validate(r.program), ctx.Err()); err != nil {
		return err
	}
	r.id, r.slots = r.options.RunID, newSlots(r.options.Concurrency)
	if r.id == "" {
		r.id = journal.Random(8)
	}
	if r.store == nil {
		r.log = journal.NewLog(new(journal.Machine), nil)
		return nil
	}
	if r.lease, err = journal.Acquire(ctx, r.store, r.thread, r.options.LeaseTTL, r.options.Wait); err != nil {
		if errors.Is(err, ErrBusy) && !r.options.Wait {
			return fmt.Errorf("%w; Options.Wait waits for that to end or, if its process has died, for its lease to expire", err)
		}
		return err
	}
	m, err := r.load(ctx, v)
	if err != nil {
		r.lease.Release()
		return err
	}
	r.log = journal.NewLog(m, r.lease)
	return nil
}

func (r *run) load(ctx context.Context, v verb) (m *journal.Machine, err error) {
	thread := r.lease.Info
	if thread.Head == 0 && !v.creates {
		return nil, fmt.Errorf("%w; Run starts a thread", ErrNotFound)
	}
	if kept, ok := r.program.recent.Take(r.thread); ok && kept.stamp == thread.Stamp && kept.machine.Head() == thread.Head {
		return kept.machine, nil
	}
	if m, err = r.lease.Head(ctx, thread); err != nil || m.Root.Graph == "" {
		return m, err
	}
	return m, r.program.accepts(m.Root.Graph, m.Root.Version)
}

func (r *run) observed(ctx context.Context, v verb) (journal.Outcome, error) {
	header := &journal.Run{ID: r.id, Verb: v.name, Graph: r.program.name, Version: r.program.version}
	if len(r.options.Interceptors) == 0 {
		return r.execute(ctx, v, header)
	}
	span := &Span{
		Kind: KindRun, Name: v.name, PreviousLink: r.log.Machine.Run.Link,
		TaskInfo: TaskInfo{Thread: r.thread, RunID: r.id, Graph: r.program.name},
	}
	return r.intercept(ctx, span, func(ctx context.Context) (journal.Outcome, error) {
		header.Link = cmp.Or(span.Link, span.PreviousLink)
		return r.execute(ctx, v, header)
	})
}

// execute writes what the verb brings, makes that durable, and runs the graph.
func (r *run) execute(ctx context.Context, v verb, header *journal.Run) (journal.Outcome, error) {
	root := &level{run: r, program: r.program, stepLimit: r.options.StepLimit}
	switch err := v.begin(ctx, root, header); {
	case errors.Is(err, errNothingToDo):
		return journal.Done, nil
	case err != nil:
		return journal.Failed, err
	}
	r.accepted = true
	r.log.Label(r.options.Metadata)
	if !v.runs {
		return journal.Done, nil
	}
	if err := r.log.Start(); err != nil {
		return journal.Failed, err
	}
	if r.lease != nil {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer r.lease.OnLoss(cancel)()
	}
	if err := root.announceStart(); err != nil {
		return journal.Failed, err
	}
	return root.drive(ctx)
}

func (r *run) close(outcome journal.Outcome, failure error) error {
	if !r.accepted {
		return nil
	}
	if outcome == journal.Failed {
		record := journal.Record{Kind: journal.KindFail, Time: r.now(), Extra: journal.Extra{Error: errorText(failure)}}
		if err := r.log.Write(nil, &record); err != nil {
			return err
		}
	}
	return r.log.Commit()
}

// now returns the time for a record. With no store no one could read it.
func (r *run) now() int64 {
	if r.store == nil {
		return 0
	}
	return time.Now().UnixMicro()
}

// settle passes the records on as the durability mode says.
func (r *run) settle() error {
	if r.options.Durability == Sync {
		return r.log.Flush()
	}
	return r.settleBehind()
}

// settleBehind passes the records on without waiting, if the mode does so at all.
func (r *run) settleBehind() error {
	if r.options.Durability == Exit {
		return nil
	}
	return r.log.FlushSoon()
}

// errStopped explains why a context has ended.
func errStopped(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

var errGoexit = errors.New("the goroutine exited without returning, as runtime.Goexit and t.Fatal make it")

// protect calls the user's code, turning a panic into an error.
func protect(call func() error) (err error) {
	defer catch(&err)
	return call()
}

func catch(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: value, Stack: debug.Stack()}
	}
}
