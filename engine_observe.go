package fermata

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
)

// This file shows a run to those who watch it: a stream's loop, and interceptors.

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
