package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/limit"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// This file takes one call of a verb from its lease to its last commit. After that come
// the threads that a graph keeps in memory, and what a run shows to others as it goes.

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
	// recovers has a Wake enter not only the woken tasks but all that have yet to run, as
	// is needed after a crash and for a new child thread.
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
	if r.control.Provisional {
		r.log.Doubt()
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

// Streams and interceptors show a run to those who watch it.

// listener takes the events of a run to the loop that reads them.
type listener struct {
	events chan Event
	gone   chan struct{} // closed when the loop has ended
	// stateEvent knows the state type, which the run does not.
	stateEvent func(p *program, typed any, doc delta.Doc) Event
}

func (l *listener) send(event Event) {
	select {
	case l.events <- event:
	case <-l.gone:
	}
}

func streamOf[S any](ctx context.Context, perform func(context.Context, *listener) (Snapshot[S], error)) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		l := &listener{events: make(chan Event), gone: make(chan struct{})}
		l.stateEvent = func(p *program, typed any, doc delta.Doc) Event { return StateEvent[S]{present[S](p, typed, doc)} }
		ctx, cancel := context.WithCancel(ctx)
		var result Snapshot[S]
		err, done := errGoexit, make(chan struct{})
		go func() {
			defer close(done)
			result, err = perform(ctx, l)
		}()
		defer func() {
			cancel()
			close(l.gone)
			<-done
		}()
		for {
			select {
			case event := <-l.events:
				if !yield(event, nil) {
					return
				}
			case <-done:
				if (result.Status == "" || yield(ResultEvent[S]{result}, nil)) && err != nil {
					yield(nil, err)
				}
				return
			}
		}
	}
}

// emit streams a value from the task that ctx belongs to, if anyone is listening.
func emit(ctx context.Context, value any) {
	if a := attemptOf(ctx); a != nil && a.task.graph.listener != nil {
		a.task.graph.listener.send(CustomEvent{a.task.info(), value})
	}
}

// announceStart streams what the verb wrote, and the state that the graph starts from.
func (g *graphRun) announceStart() error {
	if g.listener == nil {
		return nil
	}
	typed, doc, err := g.view()
	if err == nil {
		g.announce(typed, doc)
	}
	return err
}

// announce streams the checkpoints since it was last called, and the root's state.
func (g *graphRun) announce(typed any, doc delta.Doc) {
	for _, checkpoint := range g.unannounced {
		g.listener.send(CheckpointEvent{checkpoint})
	}
	g.unannounced = nil
	if g.caller == nil && !g.control.NoStates {
		g.listener.send(g.listener.stateEvent(g.program, typed, doc))
	}
}

// announceEnd streams how the attempt ended, unless none was made.
func (t *task) announceEnd() {
	if t == nil || t.node == nil || t.graph.listener == nil {
		return
	}
	info := t.info()
	if t.finished() {
		t.graph.listener.send(UpdateEvent{info, writesOf(t.update.Ops)})
	}
	t.graph.listener.send(TaskEndEvent{info, Outcome(t.outcome), t.err, t.observed.interrupts})
}

var errNotCalled = errors.New("an interceptor returned nil without calling next")

// intercept runs work inside the run's interceptors.
func (r *run) intercept(
	ctx context.Context, span *Span, work func(context.Context) (journal.Outcome, error),
) (outcome journal.Outcome, failure error) {
	outcome, failure = journal.Failed, errNotCalled
	next := func(ctx context.Context) error {
		if span.Outcome == "" {
			outcome, failure = work(ctx)
			span.Outcome = Outcome(outcome)
		}
		return failure
	}
	for _, interceptor := range slices.Backward(r.options.Interceptors) {
		inner := next
		next = func(ctx context.Context) error { return interceptor(ctx, span, inner) }
	}
	switch err := protect(func() error { return next(ctx) }); {
	case err == nil || outcome == journal.Paused || outcome == journal.Held:
		return outcome, failure
	case outcome == journal.Cancelled:
		return outcome, err
	default:
		return journal.Failed, err
	}
}

// Labels are entries of a thread's metadata that the root graph computes from its state.

// Together these keep a graph's labels within what one write of metadata may hold.
const (
	maxLabels     = 32
	maxLabelBytes = 1 << 10
)

type label struct {
	name  string
	value func(state any) any
}

func (c *compiler) addLabels(labels []label) {
	if len(labels) > maxLabels {
		c.problemf("there are %d labels, and the most is %d", len(labels), maxLabels)
	}
	for _, l := range labels {
		// State comes from users, and must not choose a thread's owner, parent or graph.
		reserved := strings.HasPrefix(l.name, "fermata:") || strings.HasPrefix(l.name, "fermata.") || l.name == "graph_id" || l.name == "assistant_id"
		switch err := (store.Metadata{l.name: nil}).Validate(); {
		case err != nil:
			c.problemf("label %.40q: %w", l.name, err)
		case reserved:
			c.problemf("the label %q is kept for Fermata's own use; choose another name", l.name)
		case slices.ContainsFunc(c.labels, func(other label) bool { return other.name == l.name }):
			c.problemf("there are two labels called %q", l.name)
		}
		c.labels = append(c.labels, l)
	}
}

// labelling is what a run knows of its thread's labels.
type labelling struct {
	// written is the thread's metadata as the run last left it. It is nil until the first look.
	written store.Metadata
	// err is the first failure to compute one, which stops no work.
	err error
}

// relabel has the labels that have changed written with the next commit. No task of
// the root graph may be running.
func (r *run) relabel() {
	p := r.thread.program
	if len(p.labels) == 0 || r.lease == nil {
		return
	}
	if r.labels.written == nil {
		r.labels.written = store.Metadata{}
		maps.Copy(r.labels.written, r.lease.Info.Metadata)
		maps.Copy(r.labels.written, r.options.Metadata)
	}
	typed, _, err := shownTyped(p, &r.log.Machine.Root)
	if err != nil { // the verb reports a state that does not decode
		return
	}
	changed := store.Metadata{}
	for _, l := range p.labels {
		value, err := l.of(p.schema.Copy(typed))
		r.labels.err = cmp.Or(r.labels.err, err)
		if !bytes.Equal(value, r.labels.written[l.name]) {
			changed[l.name], r.labels.written[l.name] = value, value
		}
	}
	r.log.Label(changed)
}

// of returns a label's JSON, or nil if the thread is to have none.
func (l label) of(state any) (value json.RawMessage, err error) {
	err = protect(func() (err error) {
		if value, err = codec.Marshal(l.value(state)); err != nil {
			return misuse("its value is not JSON: %w", err)
		}
		if len(value) > maxLabelBytes {
			return misuse("its value has %d bytes, and the most is %d", len(value), maxLabelBytes)
		}
		if err := (store.Metadata{l.name: value}).Validate(); err != nil {
			return misuse("%w", err)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("label %q: %w", l.name, err)
	}
	if string(value) == "null" {
		return nil, nil
	}
	return value, nil
}
