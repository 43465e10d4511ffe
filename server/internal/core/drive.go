package core

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// driver turns a run's request into verbs.
type driver struct {
	run    *queue.Run
	graph  *Graph
	thread *fermata.Thread[fermata.Values]
	// events is nil if the run keeps none.
	events *EventWriter
}

// verbs are those that run nodes. A thread has them, and so does a [streamer].
type verbs interface {
	Run(ctx context.Context, input func(*fermata.Values)) (Snapshot, error)
	Resume(ctx context.Context, answers fermata.Answers, edits ...func(*fermata.Values)) (Snapshot, error)
	Continue(ctx context.Context) (Snapshot, error)
	Fork(ctx context.Context, from fermata.CheckpointID, edit func(*fermata.Values)) (Snapshot, error)
}

func (d *driver) verbs(control link.Control) verbs {
	thread := link.With(d.thread, control)
	if d.events == nil {
		return thread
	}
	return streamer{thread.Stream(), d.events}
}

// drive does what the request says, or carries on if an earlier attempt got that far.
func (d *driver) drive(ctx context.Context, thread store.Thread) (Snapshot, error) {
	switch last, err := d.begin(ctx, thread); {
	case errors.Is(err, link.ErrHeld):
		return d.thread.State(ctx)
	case errors.Is(err, link.ErrRepeated):
		return d.verbs(link.Control{AsOf: d.run.AsOf}).Continue(ctx)
	default:
		return last, err
	}
}

func (d *driver) begin(ctx context.Context, thread store.Thread) (Snapshot, error) {
	r, command := d.run.Request, Deref(d.run.Request.Command)
	from, err := d.departure(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	values, err := d.graph.Shapes.accept(cmp.Or(Deref(from).Graph, d.graph.Name()), Merged(r.Input, wire.Object(command.Update)))
	if err != nil {
		return Snapshot{}, err
	}
	write, control := writing(values), link.Control{AsOf: d.run.AsOf, Once: true, Retried: d.run.Attempt > 1}
	switch {
	case r.Call != nil:
		control.Entry, _ = entryOf(r.Call) // checked at submission
		return d.verbs(control).Run(ctx, nil)
	case command.Resume != nil:
		answers := fermata.Answers{}
		for id, answer := range command.Answers() {
			answers[id] = answer
		}
		return d.verbs(control).Resume(ctx, answers, write)
	case r.Input != nil || r.Command == nil && thread.Head == 0:
		control.From = numberOf(from)
		return d.verbs(control).Run(ctx, write)
	case from != nil && from.ID != 0 && len(command.Goto) == 0:
		return d.verbs(control).Fork(ctx, from.ID, write)
	case r.Command == nil:
		return d.verbs(control).Continue(ctx)
	}
	next, _ := TargetsOf(command) // checked at submission
	control.From = numberOf(from)
	edited, err := link.With(d.thread, control).EditWith(ctx, write, fermata.EditOptions{Next: next})
	if err != nil {
		return edited, err
	}
	return d.verbs(link.Control{AsOf: d.run.AsOf}).Continue(ctx)
}

// departure returns the checkpoint that the run goes back to, if any.
func (d *driver) departure(ctx context.Context) (*fermata.Checkpoint, error) {
	at := d.run.Request.Checkpoint
	if at == nil {
		return nil, nil
	}
	id, err := wire.ParseCheckpointID(at.ID)
	if err != nil || at.NS == "" {
		return &fermata.Checkpoint{ID: fermata.CheckpointID(id)}, err
	}
	inside, err := d.thread.StateAt(ctx, fermata.CheckpointID(id))
	return &inside.Checkpoint, err
}

// streamer does verbs and writes their events.
type streamer struct {
	stream fermata.Stream[fermata.Values]
	events *EventWriter
}

func (s streamer) Run(ctx context.Context, input func(*fermata.Values)) (Snapshot, error) {
	return s.drain(s.stream.Run(ctx, input))
}

func (s streamer) Resume(ctx context.Context, answers fermata.Answers, edits ...func(*fermata.Values)) (Snapshot, error) {
	return s.drain(s.stream.Resume(ctx, answers, edits...))
}

func (s streamer) Continue(ctx context.Context) (Snapshot, error) {
	return s.drain(s.stream.Continue(ctx))
}

func (s streamer) Fork(ctx context.Context, from fermata.CheckpointID, edit func(*fermata.Values)) (Snapshot, error) {
	return s.drain(s.stream.Fork(ctx, from, edit))
}

func (s streamer) drain(events iter.Seq2[fermata.Event, error]) (last Snapshot, err error) {
	for event, err := range events {
		if err != nil {
			return last, err
		}
		if result, ok := event.(fermata.ResultEvent[fermata.Values]); ok {
			last = result.Snapshot
		}
		s.events.write(event)
	}
	return last, nil
}
