package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/limit"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// request is what a verb is called with.
type request struct {
	thread   threadRef // it has no store under Invoke
	options  Options
	control  link.Control
	listener *listener // nil unless streaming
}

// run is one call of a verb: what all its graphs and tasks share.
type run struct {
	request
	id        string
	lease     *journal.Lease // nil under Invoke
	log       *journal.Log
	slots     limit.Slots
	labels    labelling
	mail      mailbox
	rehearsal *rehearsal
	live      liveDelivery
	// memoryMu keeps a remembered state from changing between its being decoded for
	// a call and that call's first record.
	memoryMu sync.Mutex
	// accepted is set once the store may hold something that the run wrote. Until
	// then an error is a refusal.
	accepted bool
	// recovers has a wake-up also enter the tasks that have simply not run.
	recovers bool
}

// perform runs a verb from start to end.
func perform[S any](ctx context.Context, req request, v verb) (snapshot Snapshot[S], err error) {
	// Mail can overtake what a verb brings, as when its question is answered by another.
	// Nothing has been written then, and the verb is judged again.
	const maxTries = 20
	for range maxTries {
		snapshot, err = performOnce[S](ctx, &run{request: req}, v)
		if !errors.Is(err, ErrRefused) || !errors.Is(err, store.ErrMailChanged) {
			break
		}
	}
	return snapshot, err
}

func performOnce[S any](ctx context.Context, r *run, v verb) (Snapshot[S], error) {
	id, p := r.thread.id, r.thread.program
	if err := r.open(ctx, v); err != nil {
		return Snapshot[S]{}, refusal{inThread(id, err)}
	}
	defer r.log.Discard()
	outcome, failure := r.observe(ctx, v)
	if !r.accepted && failure != nil {
		return Snapshot[S]{}, refusal{inThread(id, failure)}
	}
	if err := r.close(ctx, v, outcome, failure); errors.Is(err, store.ErrMailChanged) {
		return Snapshot[S]{}, refusal{inThread(id, err)}
	} else if err != nil {
		return Snapshot[S]{}, inThread(id, err)
	}
	if errors.Is(failure, ErrRefused) {
		failure = notRefused{failure}
	}
	m := r.log.Machine
	describe := snapshotOf[S]
	if r.control.Outline {
		describe = outlineOf[S]
	}
	snapshot, err := describe(p, m, &m.Root)
	showMail(&snapshot, r.mail.unread)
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
		r.log = journal.NewLog(new(journal.Machine), nil, false)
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
		if m, err = r.load(ctx, v); err != nil {
			return err
		}
		return r.openMailbox(ctx, m)
	})
	if err != nil {
		r.lease.Release()
		return err
	}
	r.log = journal.NewLog(m, r.lease, r.mail.box != nil)
	return nil
}

func (r *run) load(ctx context.Context, v verb) (*journal.Machine, error) {
	thread, p := r.lease.Info, r.thread.program
	if thread.Head == 0 && !v.creates && (thread.LastMail == 0 || !v.delivers) {
		return nil, errNeverRun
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
	header := &journal.Run{ID: r.id, Verb: v.name, Graph: p.name, Version: p.version, By: r.options.By}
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
	if v.runs && !r.control.Hold {
		if err := r.loadReuse(ctx); err != nil {
			return journal.Failed, err
		}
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
	if err := root.announceStart(); err != nil {
		return journal.Failed, err
	}
	return root.runAndDeliver(ctx)
}

// close makes the run durable, and releases the thread.
func (r *run) close(ctx context.Context, v verb, outcome journal.Outcome, failure error) error {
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
	if r.mail.box != nil {
		if err := r.leaveMail(ctx, v, outcome); err != nil {
			return err
		}
	}
	return r.log.Commit()
}

// now returns the time for a record. With no store no one could read it.
func (r *run) now() int64 {
	if r.lease == nil {
		return 0
	}
	return r.clockNow()
}

func (r *run) clockNow() int64 { return r.options.clock().Now().UnixMicro() }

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
