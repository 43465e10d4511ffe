package core

import (
	"cmp"
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
)

// commandOf turns a run's request into one of Fermata's verbs.
func (v View) commandOf(ctx context.Context, graph *Graph, run *queue.Run) (runs.Command, error) {
	if run.Command != nil {
		return *run.Command, nil
	}
	r, asked := run.Request, Deref(run.Request.Command)
	options, err := optionsOf(r)
	if err != nil {
		return runs.Command{}, err
	}
	c := runs.Command{
		Durability: options.Durability, StepLimit: options.StepLimit, Concurrency: options.Concurrency, Reuse: options.Reuse,
		BreakBefore: options.BreakBefore, BreakAfter: options.BreakAfter, Abandon: !run.KeepUnfinished,
	}
	from, err := v.startOf(ctx, r.Checkpoint)
	if err != nil {
		return c, err
	}
	c.From = numberOf(from)
	if c.Values, err = graph.Shapes.accept(cmp.Or(Deref(from).Graph, graph.Name()), Merged(r.Input, wire.Object(asked.Update))); err != nil {
		return c, err
	}
	switch {
	case run.Wake:
		c.Verb = runs.VerbWake
	case r.Call != nil:
		c.Verb, c.From, c.Values = runs.VerbRun, nil, nil
		c.Entry, _ = entryOf(r.Call) // checked at submission
	case asked.Resume != nil:
		c.Verb, c.Answers = runs.VerbResume, asked.Answers()
	case r.Input != nil:
		c.Verb = runs.VerbRun
	case from != nil && from.ID != 0 && len(asked.Goto) == 0:
		c.Verb, c.Keep = runs.VerbFork, r.KeepTasks
	case r.Command == nil:
		c.Verb = runs.VerbStart
	default:
		c.Verb = runs.VerbEdit
		c.Next, _ = TargetsOf(asked) // checked at submission
	}
	return c, nil
}

// startOf returns the checkpoint that a run goes back to, if any.
func (v View) startOf(ctx context.Context, at *wire.Checkpoint) (*fermata.Checkpoint, error) {
	if at == nil {
		return nil, nil
	}
	id, err := wire.ParseCheckpointID(at.ID)
	if err != nil || at.NS == "" {
		return &fermata.Checkpoint{ID: fermata.CheckpointID(id)}, err
	}
	inside, err := v.StateAt(ctx, fermata.CheckpointID(id))
	return &inside.Checkpoint, err
}
