package fermata

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/fermata/fermata/internal/engine/journal"
)

// This file delivers mail and timers while tasks are running.
//
// Recording a settled wait marks every action above it as woken. The lowest of them that
// has stopped, while what it runs in has not, is started again at once: a task of a step
// with others still at work, or a future of an attempt that is. If there is none, the
// mark passes up with each attempt that ends, and at the root the step is run again.

// liveDelivery has no goroutine until there is something to deliver.
type liveDelivery struct {
	mu sync.Mutex
	// ctx is that of the steps, and is nil between them. interrupt cancels it.
	ctx       context.Context
	interrupt context.CancelCauseFunc
	// dirty means that there may be news, and working that a goroutine is looking.
	dirty, working bool
	worker         sync.WaitGroup

	// timed is set once anything runs beside a wait. Until then a timer that ends has
	// nothing to overtake, and is left to the next verb.
	timed     bool
	timerEnd  int64
	stopTimer func() bool

	// steps are those with several tasks, and parked says what to do when a call is woken.
	steps  map[*journal.Frame]*parallelStep
	parked map[*journal.Action]func()
	// failures keeps the errors of this run's tasks, which a wake-up reports without retrying.
	failures map[*journal.Action]error
	// restarted is the last wake-up for which each action was started again. The log's lock guards it.
	restarted map[*journal.Action]int64
}

// runAndDeliver runs the root graph until it stops with nothing left to deliver.
func (g *graphRun) runAndDeliver(ctx context.Context) (journal.Outcome, error) {
	if box := cmp.Or(g.mail.box, g.mail.relay.box); box != nil {
		defer box.Watch(g.thread.id, g.mail.seen, g.notice)()
	}
	for handled := g.log.Machine.Head(); ; {
		outcome, failure := g.runLive(ctx)
		if ctx.Err() != nil || g.lease.Confirm() != nil {
			return outcome, failure
		}
		cancelled, err := g.lookOnceMore(ctx)
		if err != nil {
			return journal.Failed, errors.Join(failure, err)
		}
		woken := g.frame.Woken()
		if !cancelled && (woken <= handled || outcome == journal.Cancelled) {
			return outcome, failure
		}
		handled, g.wakeOnly = max(handled, woken), !cancelled
	}
}

// runLive runs steps, with delivery going on beside them.
func (g *graphRun) runLive(ctx context.Context) (journal.Outcome, error) {
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	if g.lease != nil {
		defer g.lease.OnLoss(interrupt)()
	}
	l := &g.live
	l.mu.Lock()
	l.ctx, l.interrupt = ctx, interrupt
	missed, timed := l.dirty, l.timed
	l.mu.Unlock()
	defer l.stop()
	if missed {
		g.notice()
	}
	if timed {
		g.setNextTimer(0)
	}
	return g.runSteps(ctx)
}

func (l *liveDelivery) stop() {
	l.mu.Lock()
	l.ctx, l.timerEnd = nil, 0
	if l.stopTimer != nil {
		l.stopTimer()
	}
	l.mu.Unlock()
	l.worker.Wait()
}

// lookOnceMore delivers what came as the steps were ending, and begins a cancellation if
// one has come. What comes later still leaves the thread due.
func (r *run) lookOnceMore(ctx context.Context) (cancelled bool, err error) {
	l := &r.live
	l.mu.Lock()
	news, timed := l.dirty, l.timed
	l.dirty = false
	l.mu.Unlock()
	if timed && !news {
		now := r.clockNow()
		r.log.Look(func(w *journal.Waits) { news = len(w.Ripe(now)) > 0 })
	}
	if news {
		if err := r.deliverNow(ctx); err != nil {
			return false, err
		}
	}
	return r.takeCancellations(ctx)
}

// notice has the mailbox and the timers looked at soon. It does not block.
func (r *run) notice() {
	l := &r.live
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dirty = true
	if l.ctx == nil || l.working {
		return
	}
	l.working = true
	ctx, interrupt := l.ctx, l.interrupt
	l.worker.Go(func() {
		for l.takeNews() {
			// Without the mailbox a cancellation or a timeout could go unseen, so the tasks stop.
			if err := protect(func() error { return r.deliverNow(context.WithoutCancel(ctx)) }); err != nil {
				interrupt(err)
			}
		}
	})
}

func (l *liveDelivery) takeNews() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.working = l.dirty && l.ctx != nil
	l.dirty = l.dirty && !l.working
	return l.working
}

// deliverNow records all that is due, and starts what that wakes.
func (r *run) deliverNow(ctx context.Context) error {
	now := r.clockNow()
	woken, cancelled, err := r.recordDue(ctx, now)
	if err != nil {
		return err
	}
	l := &r.live
	l.mu.Lock()
	interrupt, timed := l.interrupt, l.timed
	l.mu.Unlock()
	if cancelled {
		interrupt(ErrCancelled)
		return nil
	}
	if timed { // even if one is set: a wait that opened meanwhile may have set it past an older one
		r.setNextTimer(now)
	}
	for _, a := range woken {
		l.wake(a)
	}
	if r.log.Machine.Called() {
		return r.tellCaller()
	}
	if len(woken) == 0 {
		return nil
	}
	return r.log.FlushSoon()
}

func (r *run) recordDue(ctx context.Context, now int64) (woken []wokenAction, cancelled bool, err error) {
	r.mail.mu.Lock()
	defer r.mail.mu.Unlock()
	if r.mail.box != nil {
		if err := r.refreshMail(ctx); err != nil {
			return nil, false, err
		}
	}
	relayed, err := r.recordRelayed(ctx)
	if err != nil {
		return nil, false, err
	}
	ripe, err := r.claimRipe(ctx, now)
	if err != nil {
		return nil, false, err
	}
	d, err := r.recordMail(ripe, freeAnswers)
	return append(relayed, d.woken...), r.mail.cancellation() != nil && r.log.Machine.Cancellation == nil, err
}

// wokenAction says where an action stood when it was woken. By the time that is acted
// on its step may have ended, and a task's memory may be another's.
type wokenAction struct {
	action *journal.Action
	// frame and index are set for a task.
	frame *journal.Frame
	index int
}

// appendWoken appends an action and those above it. The caller holds the log's lock.
func appendWoken(woken []wokenAction, a *journal.Action) []wokenAction {
	for ; a != nil; a = a.Above() {
		w := wokenAction{action: a}
		if a.IsTask() {
			w.frame, w.index = a.Owner(), a.Index()
		}
		woken = append(woken, w)
	}
	return woken
}

// wake starts an action again, if it has stopped and what it runs in has not.
func (l *liveDelivery) wake(w wokenAction) {
	l.mu.Lock()
	step, resume := l.steps[w.frame], l.parked[w.action]
	l.mu.Unlock()
	switch {
	case resume != nil:
		resume()
	case step != nil:
		step.wake(w.index)
	}
}

// claimWake reports whether an action has been woken, once for each wake-up.
func (r *run) claimWake(a *journal.Action) (woken int64) {
	r.log.Look(func(*journal.Waits) {
		if a.Woken > r.live.restarted[a] && a.Outcome != journal.Done && !a.Lost {
			woken = a.Woken
			r.live.restarted = with(r.live.restarted, a, woken)
		}
	})
	return woken
}

// with sets a key of a map that may be nil. Most runs never need theirs.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// park has resume called whenever the call may have been woken, until unpark.
func (r *run) park(call *journal.Action, resume func()) {
	r.live.mu.Lock()
	r.live.parked = with(r.live.parked, call, resume)
	r.live.mu.Unlock()
	r.startTimers()
}

func (r *run) unpark(call *journal.Action) {
	r.live.mu.Lock()
	defer r.live.mu.Unlock()
	delete(r.live.parked, call)
}

// startTimers has timers delivered on time for the rest of the run.
func (r *run) startTimers() {
	l := &r.live
	l.mu.Lock()
	started := l.timed
	l.timed = true
	l.mu.Unlock()
	if !started {
		r.setNextTimer(0)
	}
}

func (r *run) setNextTimer(after int64) {
	var next int64
	r.log.Look(func(w *journal.Waits) { next = w.Next(after) })
	r.setTimer(next)
}

// setTimer has the timers looked at by the given time, unless that is 0.
func (r *run) setTimer(end int64) {
	l := &r.live
	l.mu.Lock()
	defer l.mu.Unlock()
	if end == 0 || !l.timed || l.ctx == nil || l.timerEnd != 0 && l.timerEnd <= end {
		return
	}
	if l.stopTimer != nil {
		l.stopTimer()
	}
	clock := r.options.clock()
	l.timerEnd = end
	l.stopTimer = clock.AfterFunc(journal.Time(end).Sub(clock.Now()), func() {
		go func() { // a test's clock may call this with its own lock held, or at once
			l.mu.Lock()
			l.timerEnd = 0
			l.mu.Unlock()
			r.notice()
		}()
	})
}

// waitOpened makes a new wait durable soon, in every mode, and sets its timer.
func (r *run) waitOpened(until int64) error {
	if r.log.Machine.Called() {
		r.notice()
	}
	r.setTimer(until)
	return r.log.FlushSoon()
}
