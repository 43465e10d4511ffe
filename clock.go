package fermata

import (
	"context"
	"time"
)

// Clock tells a thread the time: for timers, deadlines, and the times in its records.
// Leases and timeouts keep to real time. Package fermatatest has one that a test moves.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f once d has passed, unless stop is called first.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now() }

func (systemClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }

// Now returns the time by the running node's [Options.Clock], and outside a run by the
// system's. It is not recorded: to have the same time on every entry, call it inside [Do].
func Now(ctx context.Context) time.Time {
	if a := attemptOf(ctx); a != nil {
		return a.task.graph.options.clock().Now()
	}
	return time.Now()
}
