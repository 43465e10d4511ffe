package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// Verb is what a [Command] does to its thread.
type Verb string

// The verbs. All but the last two are the thread's methods of the same name.
const (
	VerbRun      Verb = "run"
	VerbResume   Verb = "resume"
	VerbContinue Verb = "continue"
	VerbWake     Verb = "wake"
	VerbFork     Verb = "fork"
	// VerbEdit edits the thread, perhaps naming the next nodes, and then continues.
	VerbEdit Verb = "edit"
	// VerbStart runs a thread that is empty, and continues any other.
	VerbStart Verb = "start"
)

// Command is a run in Fermata's own words.
type Command struct {
	Verb Verb `json:"verb"`
	// Values are the input, or the edit.
	Values  fermata.Values             `json:"values,omitempty"`
	Answers map[string]json.RawMessage `json:"answers,omitempty"`
	// From is the checkpoint to fork, or to go back to first. Zero is the empty thread.
	From *int64 `json:"from,omitempty"`
	// Keep names the finished tasks at From that a fork does not run again.
	Keep  []string    `json:"keep,omitempty"`
	Next  []string    `json:"next,omitempty"`
	Entry *link.Entry `json:"-"`

	// These are laid over the queue's [fermata.Options].
	Durability  fermata.Durability `json:"durability,omitempty"`
	StepLimit   int                `json:"step_limit,omitempty"`
	Concurrency int                `json:"concurrency,omitempty"`
	BreakBefore []string           `json:"break_before,omitzero"`
	BreakAfter  []string           `json:"break_after,omitzero"`
	Reuse       fermata.Reuse      `json:"reuse,omitempty"`
	Abandon     bool               `json:"abandon,omitempty"`
	Metadata    store.Metadata     `json:"metadata,omitempty"`
}

// AsAnswers returns answers in JSON as a thread takes them.
func AsAnswers(encoded map[string]json.RawMessage) fermata.Answers {
	answers := make(fermata.Answers, len(encoded))
	for id, answer := range encoded {
		answers[id] = answer
	}
	return answers
}

// Snapshot is a thread as a command leaves it.
type Snapshot = fermata.Snapshot[fermata.Values]

// Do carries out a command, or carries on if an earlier attempt got that far. Unless
// observe is nil, it is given every event.
func (a *Attempt) Do(ctx context.Context, command Command, observe func(fermata.Event)) (Snapshot, error) {
	if a.Run.isOneOff() && a.Run.Attempt == 1 && !a.mayBeLate() && command.Verb == VerbRun && command.Entry == nil {
		a.scratch = new(scratchStore)
	}
	thread := a.thread().With(fermata.Options{
		Durability: command.Durability, StepLimit: command.StepLimit, Concurrency: command.Concurrency, Reuse: command.Reuse,
		BreakBefore: command.BreakBefore, BreakAfter: command.BreakAfter, Abandon: command.Abandon, Metadata: command.Metadata,
	})
	d := driver{attempt: a, thread: thread, observe: observe}
	a.asked = command.Next
	switch last, err := d.begin(ctx, command); {
	case errors.Is(err, link.ErrHeld):
		return thread.State(ctx)
	case errors.Is(err, link.ErrRepeated) && command.Entry != nil:
		return d.verbs(link.Control{Entry: command.Entry}).Run(ctx, nil) // an entry is harmless to repeat
	case errors.Is(err, link.ErrRepeated):
		return d.carryOn(ctx)
	default:
		return last, err
	}
}

type driver struct {
	attempt *Attempt
	thread  *fermata.Thread[fermata.Values]
	observe func(fermata.Event)
}

func (d driver) begin(ctx context.Context, c Command) (Snapshot, error) {
	run := d.attempt.Run
	control := link.Control{AsOf: run.AsOf, Once: true, Retried: run.Attempt > 1, Entry: c.Entry}
	var write func(*fermata.Values)
	if len(c.Values) > 0 {
		write = func(draft *fermata.Values) { maps.Copy(*draft, c.Values) }
	}
	switch c.Verb {
	case VerbRun:
		if control.From = c.From; run.isOneOff() {
			control.Seed = run.ID // an attempt that left no trace may have used the keys
		}
		return d.verbs(control).Run(ctx, write)
	case VerbResume:
		return d.resume(ctx, control, AsAnswers(c.Answers), write)
	case VerbContinue:
		return d.verbs(control).Continue(ctx)
	case VerbWake:
		return d.verbs(control).Wake(ctx)
	case VerbFork:
		control.Keep = c.Keep
		return d.verbs(control).Fork(ctx, fermata.CheckpointID(*c.From), write)
	case VerbStart:
		last, err := d.verbs(control).Continue(ctx)
		if errors.Is(err, fermata.ErrRefused) && errors.Is(err, store.ErrNotFound) {
			return d.verbs(control).Run(ctx, nil)
		}
		return last, err
	case VerbEdit:
		control.From = c.From
		if edited, err := link.With(d.thread, control).EditWith(ctx, write, fermata.EditOptions{Next: c.Next}); err != nil {
			return edited, err
		}
		return d.carryOn(ctx)
	}
	return Snapshot{}, fmt.Errorf("the verb %q was %w", c.Verb, store.ErrNewerFormat)
}

func (d driver) resume(ctx context.Context, control link.Control, answers fermata.Answers, edit func(*fermata.Values)) (Snapshot, error) {
	run := d.attempt.Run
	if run.Delivery != Live {
		return d.verbs(control).Resume(ctx, answers, edit)
	}
	if !run.Accepted { // its request died, perhaps before it had sent them
		if err := post(ctx, d.thread, &run.Spec, Live, answers); err != nil {
			return Snapshot{}, err
		}
	}
	return d.verbs(control).Wake(ctx) // the verb before may have delivered them, and stopped where it should
}

func (d driver) carryOn(ctx context.Context) (Snapshot, error) {
	return d.verbs(link.Control{AsOf: d.attempt.Run.AsOf}).Continue(ctx)
}

// verbs are those that run nodes. A thread has them, and so does a [streamer].
type verbs interface {
	Run(ctx context.Context, input func(*fermata.Values)) (Snapshot, error)
	Resume(ctx context.Context, answers fermata.Answers, edits ...func(*fermata.Values)) (Snapshot, error)
	Continue(ctx context.Context) (Snapshot, error)
	Wake(ctx context.Context) (Snapshot, error)
	Fork(ctx context.Context, from fermata.CheckpointID, edit func(*fermata.Values)) (Snapshot, error)
}

func (d driver) verbs(control link.Control) verbs {
	control.NoStates, control.ChildMetadata = d.attempt.NoStates, d.attempt.ChildMetadata
	control.Outline, control.Provisional = !d.attempt.WantsResult, d.attempt.scratch != nil
	thread := link.With(d.thread, control)
	if d.observe == nil {
		return thread
	}
	return streamer{thread.Stream(), d.observe}
}

// streamer does verbs and passes on their events.
type streamer struct {
	stream  fermata.Stream[fermata.Values]
	observe func(fermata.Event)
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

func (s streamer) Wake(ctx context.Context) (Snapshot, error) { return s.drain(s.stream.Wake(ctx)) }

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
		s.observe(event)
	}
	return last, nil
}
