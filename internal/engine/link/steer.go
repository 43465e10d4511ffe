package link

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Steer makes a verb do, under its one lease, what the HTTP API needs and the
// verbs alone would take two steps for.
type Steer struct {
	// RunID is that of the verbs to steer. Any other ignores the Steer.
	RunID string
	// Once refuses the verb with [ErrRepeated] if the thread's last run has its ID.
	// With Retried it looks at all the runs, since others may have come between.
	Once, Retried bool
	// AsOf, unless zero, is when the request was accepted. Deadlines are judged by
	// it, so an answer that came in time counts however long it was queued.
	AsOf time.Time
	// From, if not nil, first starts a branch at a checkpoint of the root graph,
	// or at the empty thread if it is 0.
	From *int64
	// Hold writes what the verb brings, and runs no node.
	Hold bool
}

var (
	// ErrRepeated means that the thread has already accepted the verb.
	ErrRepeated = errors.New("the run has already begun")
	// ErrHeld is an [ErrRepeated] whose run got as far as a breakpoint, which
	// carrying on would pass.
	ErrHeld = fmt.Errorf("%w, and met a breakpoint", ErrRepeated)
)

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
