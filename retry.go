package fermata

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// Retry says how a failure is tried again. The zero value does not retry.
type Retry struct {
	// Attempts is how many tries there are in all: in one verb, unless Durable.
	Attempts int
	// Delay is about how long to wait before the second try. It doubles each time,
	// up to MaxDelay. They default to 100 ms, and to 30 s or Delay if that is longer.
	Delay, MaxDelay time.Duration
	// If picks the errors to retry. Nil picks all but those that would only happen
	// again: panics, and mistakes in a graph or its state.
	If func(err error) bool
	// After returns the delay that an error asks for, as with a Retry-After header. It
	// counts in place of the backoff, and even past MaxDelay, unless it is zero.
	After func(err error) time.Duration
	// Durable makes each delay a timer, as in [Sleep]: the thread pauses, and the count
	// of tries is kept across verbs and processes. It does nothing under Invoke.
	Durable bool
}

func (r *Retry) valid() bool { return r.Attempts >= 0 && r.Delay >= 0 && r.MaxDelay >= 0 }

// allows reports whether there is a try after the given one.
func (r *Retry) allows(try int, err error) (again bool) {
	switch {
	case try >= r.Attempts:
		return false
	case r.If == nil:
		return !isPermanent(err)
	}
	_ = protect(func() error { again = r.If(err); return nil }) // a panic is a no
	return again
}

// delay returns how long to wait after the given try has failed with err.
func (r *Retry) delay(try int, err error) (delay time.Duration) {
	if r.After != nil {
		_ = protect(func() error { delay = r.After(err); return nil }) // a panic asks for nothing
	}
	if delay > 0 {
		return delay
	}
	delay = cmp.Or(r.Delay, 100*time.Millisecond)
	ceiling := cmp.Or(r.MaxDelay, max(delay, 30*time.Second))
	for ; try > 1 && delay < ceiling; try-- {
		delay += min(delay, ceiling-delay)
	}
	delay = min(delay, ceiling)
	if r.Durable {
		return delay // a timer is never early
	}
	return delay - rand.N(delay/4+1)
}

// wait sleeps after the given try, or returns false if ctx ends first.
func (r *Retry) wait(ctx context.Context, try int, err error) bool {
	select {
	case <-time.After(r.delay(try, err)):
		return true
	case <-ctx.Done():
		return false
	}
}
