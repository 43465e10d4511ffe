package fermata

import (
	"context"

	"github.com/fermata/fermata/internal/engine/link"
)

// Thread is one durable conversation with a graph: its state, its history, and
// whatever it is waiting for. Get one from [Graph.Thread]. It holds no
// resources and is safe for concurrent use.
//
// The methods that write are called verbs. One verb holds a thread at a time,
// across all processes, and everything that it did is durable when it returns.
// A verb returns the thread as it then stands, even along with the error of a
// task that failed. Cancelling its context cancels the tasks and keeps what
// has finished. An error that matches [ErrRefused] means that nothing changed.
type Thread[S any] struct {
	Reader[S]
	options Options
	controlSlot
}

type controlSlot = link.Slot

// Answers are the answers to open questions, by [Interrupt.ID]. Each is encoded
// as JSON; pass a [encoding/json.RawMessage] for one that already is.
type Answers map[string]any

// EditOptions make an edit also decide what runs next. Set at most one.
type EditOptions struct {
	// As makes the edit stand in for a node, so that the node's edges and routes
	// follow. If the step is waiting for that node, the edit finishes it and its
	// siblings carry on. Otherwise the step ends here, without its unfinished tasks,
	// and what its finished ones lead to runs too.
	As string
	// Next ends the step here, without its unfinished tasks, and names the nodes of
	// the next one. [End] alone finishes the thread.
	Next []string
}

// SubgraphEdit is an edit to the state of a subgraph, for [Thread.ForkInside].
type SubgraphEdit struct {
	program *program
	edit    edit
}

// NewEdit returns an edit to this graph's state where it runs as a subgraph.
func (g *Graph[S]) NewEdit(edit func(*S)) SubgraphEdit { return SubgraphEdit{g.program, editOf(edit)} }

// With returns the same thread with more options, as [Graph.With] does.
func (t *Thread[S]) With(options Options) *Thread[S] {
	return &Thread[S]{t.Reader, t.options.with(options), t.controlSlot}
}

// Run writes the input, which may be nil, and runs the graph from [Start]. On a
// thread with unfinished work it fails with [ErrUnfinished], unless
// [Options.Abandon] is set.
func (t *Thread[S]) Run(ctx context.Context, input func(*S)) (Snapshot[S], error) {
	return t.perform(ctx, runVerb(editOf(input)), nil)
}

// Resume answers any of the open questions, applies the edits if there are any,
// and carries on. Tasks that had failed run again too. One answer that is
// invalid, unknown or already given refuses the whole call with an
// [*AnswerError].
func (t *Thread[S]) Resume(ctx context.Context, answers Answers, edits ...func(*S)) (Snapshot[S], error) {
	return t.perform(ctx, resumeVerb(answers, editsOf(edits)), nil)
}

// Continue carries on after a failure, a crash, a cancellation or a breakpoint.
// It also delivers what [Thread.Wake] would, so questions past their deadline get
// their default answers. On a finished thread it does nothing.
func (t *Thread[S]) Continue(ctx context.Context) (Snapshot[S], error) {
	return t.perform(ctx, continueVerb(), nil)
}

// Accept takes answers as [Thread.Resume] does, all or none, but needs no lease and runs
// nothing. Once it returns nil they are durable and their questions are closed. A verb
// that is at work delivers them at once, and otherwise the thread is due.
func (t *Thread[S]) Accept(ctx context.Context, answers Answers) error {
	return t.sender().accept(ctx, answers, link.ControlOf(&t.controlSlot))
}

// Signal is [Topic.Send] for a program that does not know the topic's type. The graph
// must declare the topic with [Builder.Topics], and the value must meet its schema.
func (t *Thread[S]) Signal(ctx context.Context, topic string, value any, options SendOptions) error {
	return t.sender().signalDeclared(ctx, topic, value, options)
}

// Wake delivers what is due: accepted answers, signals, timers and cancellations. It
// enters only the tasks that those wake, so it retries no failure and passes no
// breakpoint. It also carries on a run whose process died. With nothing due it does nothing.
//
// [store.Filter.DueBy] lists the threads to wake. Package runner and the server do both.
func (t *Thread[S]) Wake(ctx context.Context) (Snapshot[S], error) {
	return t.perform(ctx, wakeVerb(), nil)
}

// Edit changes the state, adds a checkpoint and runs no node. Open questions
// keep their IDs.
//
// The function sees what [Reader.State] shows. Its writes apply before those of
// the step's tasks, and replacing a field or writing to a key supersedes the writes
// to it that are already recorded. That is how a [*ConflictError] is settled, and
// while there is one the function may be called twice, to learn whether it assigns the field.
func (t *Thread[S]) Edit(ctx context.Context, edit func(*S)) (Snapshot[S], error) {
	return t.EditWith(ctx, edit, EditOptions{})
}

// EditWith is [Thread.Edit] with options.
func (t *Thread[S]) EditWith(ctx context.Context, edit func(*S), options EditOptions) (Snapshot[S], error) {
	return t.perform(ctx, editVerb(editOf(edit), options), nil)
}

// Replay starts a new branch from a checkpoint and runs it. The checkpoint's whole
// step and all after it run again, with new keys, and ask again. The old branch
// stays readable.
//
// From a checkpoint inside a subgraph, the steps around it start again, with
// that one call picking up from the checkpoint.
func (t *Thread[S]) Replay(ctx context.Context, from CheckpointID) (Snapshot[S], error) {
	return t.perform(ctx, branchVerb(from, SubgraphEdit{}), nil)
}

// Fork is [Thread.Replay] with an edit to the checkpoint's state. Inside a
// subgraph it works if that has the same state type, or if S is [Values] and the
// subgraph is declared; otherwise use [Thread.ForkInside].
func (t *Thread[S]) Fork(ctx context.Context, from CheckpointID, edit func(*S)) (Snapshot[S], error) {
	return t.perform(ctx, branchVerb(from, SubgraphEdit{edit: editOf(edit)}), nil)
}

// ForkInside is [Thread.Fork] at a checkpoint inside a subgraph of any state
// type. Make the edit with that graph's [Graph.NewEdit].
func (t *Thread[S]) ForkInside(ctx context.Context, from CheckpointID, edit SubgraphEdit) (Snapshot[S], error) {
	return t.perform(ctx, branchVerb(from, edit), nil)
}

// Rollback makes the thread what it was before its last run, which must have the
// given ID, and hides that run's checkpoints. It cannot undo the run's effects
// on the world, so the trace still shows them.
func (t *Thread[S]) Rollback(ctx context.Context, runID string) (Snapshot[S], error) {
	return t.perform(ctx, rollbackVerb(runID), nil)
}

func (t *Thread[S]) perform(ctx context.Context, v verb, l *listener) (Snapshot[S], error) {
	if t.ref.store == nil {
		return Snapshot[S]{}, refusal{errNoStore}
	}
	return perform[S](ctx, request{thread: t.ref, options: t.options, control: link.ControlOf(&t.controlSlot), listener: l}, v)
}

func (t *Thread[S]) sender() sender { return sender{t.ref, &t.options} }
