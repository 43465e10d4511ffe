package link

import (
	"context"
	"errors"
)

// Steer makes a verb do, under its one lease, what the HTTP API needs and the
// verbs alone would take two steps for.
type Steer struct {
	// RunID is that of the verbs to steer. Any other ignores the Steer.
	RunID string
	// Once refuses the verb with [ErrRepeated] if the thread's last run has its ID.
	Once bool
	// From, if not nil, first starts a branch at a checkpoint of the root graph,
	// or at the empty thread if it is 0.
	From *int64
	// Hold writes what the verb brings, and runs no node.
	Hold bool
}

// ErrRepeated means that the thread has already accepted the verb.
var ErrRepeated = errors.New("the run has already begun")

type steerKey struct{}

// WithSteer returns a context that steers verbs.
func WithSteer(ctx context.Context, steer Steer) context.Context {
	return context.WithValue(ctx, steerKey{}, steer)
}

// SteerOf returns the steer for a run, if there is one.
func SteerOf(ctx context.Context, runID string) (Steer, bool) {
	steer, ok := ctx.Value(steerKey{}).(Steer)
	return steer, ok && steer.RunID == runID
}
