package core

import (
	"context"
	"encoding/json"

	"go.opentelemetry.io/otel/propagation"

	"github.com/fermata/fermata/server/internal/queue"
)

type runKey struct{}

// CurrentRun returns the run that a node's context belongs to.
func CurrentRun(ctx context.Context) (*queue.Run, bool) {
	run, ok := ctx.Value(runKey{}).(*queue.Run)
	return run, ok
}

// CallerOf returns who asked for a run.
func CallerOf(run *queue.Run) (caller Caller) {
	_ = json.Unmarshal(run.Caller, &caller) // the server wrote it, and the zero Caller owns nothing
	return caller
}

// runContext also makes the request's trace the parent of the run's, as OpenTelemetry expects.
func runContext(ctx context.Context, run *queue.Run) context.Context {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(run.Trace))
	return context.WithValue(ctx, runKey{}, run)
}
