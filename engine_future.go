package fermata

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/journal"
)

// future is a call of Go, without its type parameter.
type future struct {
	name string
	from *attempt        // nil if it was made outside a running node
	call *journal.Action // nil if it never started
	// cancel ends its context, as when it loses a race.
	cancel context.CancelCauseFunc
	// raced means that First has decided its race, so its pause no longer counts.
	awaited, raced atomic.Bool

	done  chan struct{} // closed once value and err are set
	value json.RawMessage
	err   error
}

// start gives the call its address, and runs it in a goroutine of its own.
func (f *future) start(ctx context.Context, name string, e effect) {
	f.name, f.done = name, make(chan struct{})
	c, err := beginEffect(ctx, name, &e)
	if err == nil {
		f.call, _ = c.action()
		ctx, f.cancel = context.WithCancelCause(ctx)
	}
	if a := attemptOf(ctx); a != nil {
		a.adopt(f, err == nil)
	}
	if err != nil {
		f.err = err
		close(f.done)
		return
	}
	go func() {
		defer c.release()
		defer close(f.done)
		f.err = errGoexit // unless the function returns
		f.value, f.err = f.run(ctx, c, &e)
	}()
}

// run makes the call. If that pauses, it is made again as soon as it is woken.
func (f *future) run(ctx context.Context, c callSite, e *effect) (value json.RawMessage, err error) {
	defer catch(&err)
	g := c.graph()
	if call := g.peek(f.call); call.Lost && call.Outcome != journal.Done {
		f.awaited.Store(true)
		return nil, ErrLostRace
	}
	value, err = c.onThisGoroutine().runEffect(ctx, e)
	if errors.Is(err, ErrLostRace) && g.rehearsal != nil {
		f.awaited.Store(true)
	}
	if !isPause(err) || g.rehearsal.isDry() {
		return value, err
	}
	var restarted atomic.Bool
	restart := func() {
		if !c.rejoin() {
			return
		}
		if woken := g.claimWake(f.call); woken != 0 && restarted.CompareAndSwap(false, true) {
			go f.runWoken(ctx, c, e, woken)
		} else {
			c.release()
		}
	}
	g.park(f.call, restart)
	restart() // it may have been woken already
	return nil, err
}

// runWoken makes the call again, behind the back of a function that has been told of its
// pause. That function gets the result on its next entry, which follows at once.
func (f *future) runWoken(ctx context.Context, c callSite, e *effect, woken int64) {
	defer c.release()
	c.graph().unpark(f.call)
	c.wakeOnly = true
	err := errGoexit
	defer func() {
		if !isPause(err) {
			c.from.mustReenter(woken)
			c.graph().notice() // it may have won a race
		}
	}()
	_, err = f.run(ctx, c, e)
}

// rejoin keeps the call's attempt from ending until release, unless it has ended.
func (c callSite) rejoin() bool {
	a := c.from
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned && a.calls == 0 {
		return false
	}
	a.calls++
	a.inFlight.Add(1)
	return true
}

func (a *attempt) mustReenter(woken int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.woken = max(a.woken, woken)
}

// adopt makes the attempt answer for a future's failure, if its function ignores it.
func (a *attempt) adopt(f *future, started bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if started || !a.returned {
		calls := a.ownCalls()
		f.from, calls.futures = a, append(calls.futures, f)
	}
}

// dropFutures lets go of the attempt's futures, once they have all ended.
func (a *attempt) dropFutures() {
	raced := map[string]bool{}
	for _, f := range a.futures {
		if f.call == nil {
			continue
		}
		f.cancel(nil)
		a.task.graph.unpark(f.call)
		if f.raced.Load() {
			raced[f.call.Name] = true
		}
	}
	if len(raced) > 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.waiting = slices.DeleteFunc(a.waiting, func(key string) bool { return raced[key] })
	}
}

func (f *future) wait() (json.RawMessage, error) {
	<-f.done
	f.awaited.Store(true)
	switch {
	case f.raced.Load() && f.err != nil:
		if call := f.from.task.graph.peek(f.call); call.Outcome == journal.Done {
			return call.Value, nil
		}
		return nil, ErrLostRace
	case isPause(f.err) && f.from != nil:
		f.from.haltWaiter()
	}
	return f.value, f.err
}

func (f *future) ended() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// ignoredFailure returns the error of a future that has ended and was never waited for.
func (f *future) ignoredFailure() error {
	if isPause(f.err) || f.awaited.Load() {
		return nil
	}
	return f.err
}
