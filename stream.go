package fermata

import (
	"context"
	"iter"
)

// Stream offers a thread's verbs as sequences of events.
//
// The verb starts when the loop does, and waits for the loop to take each event.
// Leaving the loop early cancels it, which keeps what has finished. The last
// event is a [ResultEvent]; an error, if there is one, follows it, and is all
// that a refused verb yields.
type Stream[S any] struct{ thread *Thread[S] }

// Stream returns the thread's verbs in the form that yields events.
func (t *Thread[S]) Stream() Stream[S] { return Stream[S]{t} }

// Run streams [Thread.Run].
func (s Stream[S]) Run(ctx context.Context, input func(*S)) iter.Seq2[Event, error] {
	return s.of(ctx, runVerb(editOf(input)))
}

// Resume streams [Thread.Resume].
func (s Stream[S]) Resume(ctx context.Context, answers Answers, edits ...func(*S)) iter.Seq2[Event, error] {
	return s.of(ctx, resumeVerb(answers, editsOf(edits)))
}

// Continue streams [Thread.Continue].
func (s Stream[S]) Continue(ctx context.Context) iter.Seq2[Event, error] {
	return s.of(ctx, continueVerb())
}

// Wake streams [Thread.Wake].
func (s Stream[S]) Wake(ctx context.Context) iter.Seq2[Event, error] { return s.of(ctx, wakeVerb()) }

// Replay streams [Thread.Replay].
func (s Stream[S]) Replay(ctx context.Context, from CheckpointID) iter.Seq2[Event, error] {
	return s.of(ctx, branchVerb(from, SubgraphEdit{}))
}

// Fork streams [Thread.Fork].
func (s Stream[S]) Fork(ctx context.Context, from CheckpointID, edit func(*S)) iter.Seq2[Event, error] {
	return s.of(ctx, branchVerb(from, SubgraphEdit{edit: editOf(edit)}))
}

// ForkInside streams [Thread.ForkInside].
func (s Stream[S]) ForkInside(ctx context.Context, from CheckpointID, edit SubgraphEdit) iter.Seq2[Event, error] {
	return s.of(ctx, branchVerb(from, edit))
}

func (s Stream[S]) of(ctx context.Context, v verb) iter.Seq2[Event, error] {
	return streamOf(ctx, func(ctx context.Context, l *listener) (Snapshot[S], error) { return s.thread.perform(ctx, v, l) })
}
