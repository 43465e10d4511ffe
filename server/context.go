package server

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"

	"go.opentelemetry.io/otel/propagation"

	"github.com/fermata/fermata"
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

type runKey struct{}

// CurrentRun returns the run that a node's context belongs to, if a server started it.
func CurrentRun(ctx context.Context) (Run, bool) {
	run, ok := ctx.Value(runKey{}).(*queue.Run)
	if !ok {
		return Run{}, false
	}
	r := run.Request
	return Run{
		ID: run.ID, Thread: run.Thread, Assistant: r.AssistantID, Graph: run.Graph, Caller: callerOf(run),
		Configurable: fermata.Values(r.Config.Child("configurable")), Context: maps.Clone(fermata.Values(r.Context)),
		Metadata: maps.Clone(fermata.Values(r.Metadata)),
	}, true
}

func callerOf(run *queue.Run) (caller Caller) {
	_ = json.Unmarshal(run.Caller, &caller) // the server wrote it, and the zero Caller owns nothing
	return caller
}

// runContext also makes the request's trace the parent of the run's, as OpenTelemetry expects.
func runContext(ctx context.Context, run *queue.Run) context.Context {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(run.Trace))
	return context.WithValue(ctx, runKey{}, run)
}

// traceOf returns the W3C trace context of the span that a middleware has begun
// for a request, or else of the request's own headers.
func traceOf(r *http.Request) map[string]string {
	w3c, trace := propagation.TraceContext{}, propagation.MapCarrier{}
	if w3c.Inject(r.Context(), trace); len(trace) == 0 {
		w3c.Inject(w3c.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), trace)
	}
	return trace
}
