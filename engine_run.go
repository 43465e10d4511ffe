package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/limit"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// run is one call of a verb: what all its graphs and tasks share.
type run struct {
	thread   threadRef // it has no store under Invoke
	options  Options
	control  link.Control
	listener *listener // nil unless streaming

	id     string
	lease  *journal.Lease // nil under Invoke
	log    *journal.Log
	slots  limit.Slots
	labels labelling
	// memoryMu keeps a remembered state from changing between its being decoded for
	// a call and that call's first record.
	memoryMu sync.Mutex
	// accepted is set once the store may hold something that the run wrote. Until
	// then an error is a refusal.
	accepted bool
}

// perform runs a verb from start to end.
func perform[S any](ctx context.Context, r *run, v verb) (Snapshot[S], error) {
	id, p := r.thread.id, r.thread.program
	if err := r.open(ctx, v); err != nil {
		return Snapshot[S]{}, refusal{inThread(id, err)}
	}
	defer r.log.Discard()
	outcome, failure := r.observe(ctx, v)
	if !r.accepted && failure != nil {
		return Snapshot[S]{}, refusal{inThread(id, failure)}
	}
	if err := r.close(outcome, failure); err != nil {
		return Snapshot[S]{}, inThread(id, err)
	}
	if errors.Is(failure, ErrRefused) {
		failure = notRefused{failure}
	}
	m := r.log.Machine
	snapshot, err := snapshotOf[S](p, m, &m.Root)
	switch {
	case r.lease == nil && (outcome == journal.Paused || outcome == journal.Held):
		failure = ErrNeedsThread
	case r.lease != nil && r.accepted:
		p.keep(id, m, r.log.Stamp())
	}
	return snapshot, inThread(id, cmp.Or(failure, err, r.labels.err))
}

// open takes the thread and reads it.
func (r *run) open(ctx context.Context, v verb) (err error) {
	if err := cmp.Or(r.options.validate(r.thread.program), ctx.Err()); err != nil {
		return err
	}
	r.id, r.slots = r.options.RunID, limit.New(r.options.Concurrency)
	if r.id == "" {
		r.id = journal.Random(8)
	}
	if r.thread.store == nil {
		r.log = journal.NewLog(new(journal.Machine), nil)
		return nil
	}
	r.lease, err = journal.Acquire(ctx, r.thread.store, r.thread.id, r.options.LeaseTTL, r.options.Wait)
	if errors.Is(err, ErrBusy) && !r.options.Wait {
		return fmt.Errorf("%w; Options.Wait waits for that to end or, if its process has died, for its lease to expire", err)
	} else if err != nil {
		return err
	}
	var m *journal.Machine
	err = protect(func() (err error) { // the lease must go even if the store panics
		m, err = r.load(ctx, v)
		return err
	})
	if err != nil {
		r.lease.Release()
		return err
	}
	r.log = journal.NewLog(m, r.lease)
	return nil
}

func (r *run) load(ctx context.Context, v verb) (*journal.Machine, error) {
	thread, p := r.lease.Info, r.thread.program
	if thread.Head == 0 && !v.creates {
		return nil, fmt.Errorf("%w; Run starts a thread", ErrNotFound)
	}
	if kept := p.takeKept(thread); kept != nil {
		return kept, nil
	}
	m, err := r.lease.Head(ctx, thread)
	if err != nil || m.Root.Graph == "" {
		return m, err
	}
	return m, p.accepts(m.Root.Graph, m.Root.Version)
}

// observe executes the verb inside the interceptors.
func (r *run) observe(ctx context.Context, v verb) (journal.Outcome, error) {
	p := r.thread.program
	header := &journal.Run{ID: r.id, Verb: v.name, Graph: p.name, Version: p.version}
	if len(r.options.Interceptors) == 0 {
		return r.execute(ctx, v, header)
	}
	span := &Span{
		Kind: KindRun, Name: v.name, PreviousLink: r.log.Machine.Run.Link,
		TaskInfo: TaskInfo{Thread: r.thread.id, RunID: r.id, Graph: p.name},
	}
	return r.intercept(ctx, span, func(ctx context.Context) (journal.Outcome, error) {
		header.Link = cmp.Or(span.Link, span.PreviousLink)
		return r.execute(ctx, v, header)
	})
}

// execute writes what the verb brings, makes that durable, and runs the graph.
func (r *run) execute(ctx context.Context, v verb, header *journal.Run) (journal.Outcome, error) {
	root := &graphRun{run: r, frameState: frameState{program: r.thread.program}, stepLimit: r.options.StepLimit}
	switch err := (opening{editor{root}, header}).write(ctx, v); {
	case errors.Is(err, errNothingToDo):
		return journal.Done, nil
	case err != nil:
		return journal.Failed, err
	}
	r.accepted = true
	r.log.Label(r.options.Metadata)
	r.relabel()
	if !v.runs || r.control.Hold {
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
	return root.runSteps(ctx)
}

// close makes the run durable, and releases the thread.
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
	r.relabel()
	return r.log.Commit()
}

// now returns the time for a record. With no store no one could read it.
func (r *run) now() int64 {
	if r.lease == nil {
		return 0
	}
	return time.Now().UnixMicro()
}

// flushByMode passes the records on to the store as the durability mode says.
func (r *run) flushByMode() error {
	if r.options.Durability == Sync {
		return r.log.Flush()
	}
	return r.flushInBackground()
}

// flushInBackground passes the records on without waiting, if the mode does so at all.
func (r *run) flushInBackground() error {
	if r.options.Durability == Exit {
		return nil
	}
	return r.log.FlushSoon()
}

// A graph keeps the threads that it ran last, so that the next turn of a
// conversation need not read and decode all the turns before it.
const (
	keptThreads     = 256
	keptThreadBytes = 64 << 20
)

// keptThread is good for as long as the store shows the same stamp and head.
type keptThread struct {
	stamp string
	head  int64

	mu      sync.Mutex
	machine *journal.Machine // nil once a verb has taken it
}

func (k *keptThread) matches(thread store.Thread) bool {
	return k != nil && k.stamp == thread.Stamp && k.head == thread.Head
}

func (p *program) keep(thread string, m *journal.Machine, stamp string) {
	p.recent.Put(thread, &keptThread{stamp: stamp, head: m.Head(), machine: m}, m.Weight())
}

// takeKept gives a verb the thread's machine to change, or nil.
func (p *program) takeKept(thread store.Thread) (m *journal.Machine) {
	if kept, _ := p.recent.Take(thread.ID); kept.matches(thread) {
		kept.mu.Lock()
		defer kept.mu.Unlock()
		m, kept.machine = kept.machine, nil
	}
	return m
}

// borrowKept gives a reader the thread's machine, or nil, until it calls done.
func (p *program) borrowKept(thread store.Thread) (m *journal.Machine, done func()) {
	if p != nil {
		if kept, _ := p.recent.Get(thread.ID); kept.matches(thread) {
			kept.mu.Lock()
			return kept.machine, kept.mu.Unlock
		}
	}
	return nil, func() {}
}
