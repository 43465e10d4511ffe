package server

import (
	"context"
	"maps"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
)

// Run is what a node can learn about the run that it is in.
type Run struct {
	// Thread, Assistant and Graph are IDs too.
	ID, Thread, Assistant, Graph string
	// Caller asked for the run. A resume may come from another caller than the input did.
	Caller Caller
	// Configurable is the request's config.configurable, and Context its
	// context, each laid over the assistant's. Both come from the client.
	Configurable, Context fermata.Values
	// Metadata is the run's own.
	Metadata fermata.Values
}

// CurrentRun returns the run that a node's context belongs to, if a server started it.
func CurrentRun(ctx context.Context) (Run, bool) {
	run, ok := core.CurrentRun(ctx)
	if !ok {
		return Run{}, false
	}
	return runOf(run), true
}

func runOf(run *queue.Run) Run {
	r := run.Request
	return Run{
		ID: run.ID, Thread: run.Thread, Assistant: r.AssistantID, Graph: run.Graph, Caller: Caller(core.CallerOf(run)),
		Configurable: fermata.Values(r.Config.Child("configurable")), Context: maps.Clone(fermata.Values(r.Context)),
		Metadata: maps.Clone(fermata.Values(r.Metadata)),
	}
}
