package fermatatest

import (
	"sync"
	"time"
)

// Clock is a [fermata.Clock] that a test moves. The zero value runs with the system's,
// ahead by as much as it has been advanced. It is safe for concurrent use.
type Clock struct {
	start time.Time

	mu     sync.Mutex
	ahead  time.Duration
	timers map[*timer]bool
	tick   *time.Timer
}

type timer struct {
	end time.Time
	f   func()
}

// NewClock returns a clock that stands still at start until it is advanced.
func NewClock(start time.Time) *Clock { return &Clock{start: start} }

// Now implements [fermata.Clock].
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nowLocked()
}

func (c *Clock) nowLocked() time.Time {
	if c.start.IsZero() {
		return time.Now().Add(c.ahead)
	}
	return c.start.Add(c.ahead)
}

// AfterFunc implements [fermata.Clock].
func (c *Clock) AfterFunc(d time.Duration, f func()) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &timer{c.nowLocked().Add(d), f}
	if c.timers == nil {
		c.timers = map[*timer]bool{}
	}
	c.timers[t] = true
	c.fireLocked()
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		pending := c.timers[t]
		delete(c.timers, t)
		c.fireLocked()
		return pending
	}
}

// Advance moves the clock on, and fires the timers that have run out.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ahead += d
	c.fireLocked()
}

// fireLocked fires what has run out. A clock that runs looks again when the next one will have.
func (c *Clock) fireLocked() {
	now := c.nowLocked()
	var next time.Duration
	for t := range c.timers {
		if left := t.end.Sub(now); left <= 0 {
			delete(c.timers, t)
			go t.f()
		} else if next == 0 || left < next {
			next = left
		}
	}
	if c.tick != nil {
		c.tick.Stop()
	}
	if next > 0 && c.start.IsZero() {
		c.tick = time.AfterFunc(next, func() { c.Advance(0) })
	}
}
