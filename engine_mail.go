package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// This file is the holder's side of the mailbox: reading it, and recording what it holds.
// The holder is the verb that has the thread's lease.
//
// The store decides every race, so the holder never has to. It reads which letter has
// settled which wait, and records that. Before one of its own timers or futures can win
// a race that mail could win too, it claims the race in the store and reads once more.

type letter = journal.Letter

// mailbox is what a run knows of its thread's mailbox.
type mailbox struct {
	box   store.Mailbox // nil if there is none; timers work all the same
	relay relay
	// reads counts those that have begun, so that calls at one moment can share one.
	reads atomic.Int64

	// mu is held from reading letters until they are recorded, so that none is taken twice.
	// Outside the steps of a run nothing else is going on, and it is not needed.
	mu     sync.Mutex
	unread []letter // in order
	seen   int64    // the last Seq that has been read
	// startedTurn means that a signal began this run, and tookSignal that any has been taken.
	startedTurn, tookSignal bool
}

// available reports whether signals can reach the thread, if only through its caller.
func (m *mailbox) available() bool { return m.box != nil || m.relay.offered }

// openMailbox reads the mail that is there as the verb begins. A thread that runs a remote
// graph has none of its own: its caller's mailbox serves it.
func (r *run) openMailbox(ctx context.Context, m *journal.Machine) error {
	if m.Called() || r.control.Entry != nil {
		r.openRelay()
		return nil
	}
	r.mail.box, _ = store.As[store.Mailbox](r.thread.store)
	r.mail.seen = r.lease.Info.LastMail
	if r.mail.box == nil || r.lease.Info.Unread == 0 {
		return nil
	}
	return r.readMail(ctx, true)
}

// readMail reads the letters that are new or, to learn how the store has paired them since, all.
func (r *run) readMail(ctx context.Context, all bool) error {
	m := &r.mail
	query := store.MailQuery{After: m.seen}
	if all {
		query.After = 0
	}
	m.reads.Add(1)
	letters, err := journal.ReadMail(ctx, m.box, r.thread.id, query)
	if err != nil {
		return r.stopIfUnavailable(fmt.Errorf("reading the mailbox: %w", err))
	}
	if all {
		m.unread = nil
	}
	if len(letters) > 0 {
		m.unread, m.seen = append(m.unread, letters...), max(m.seen, letters[len(letters)-1].Seq)
	}
	return nil
}

// take forgets a letter, and returns it for the record that uses it.
func (m *mailbox) take(seq int64) letter {
	i, _ := slices.BinarySearchFunc(m.unread, seq, func(l letter, seq int64) int { return cmp.Compare(l.Seq, seq) })
	taken := m.unread[i]
	if i < len(m.unread)/2 { // letters are mostly taken from near the front, so that is what moves
		copy(m.unread[1:], m.unread[:i])
		m.unread = m.unread[1:]
	} else {
		m.unread = slices.Delete(m.unread, i, i+1)
	}
	m.tookSignal = m.tookSignal || taken.Kind == store.MailSignal
	return taken
}

func (m *mailbox) putBack(letters []letter) {
	m.unread = append(m.unread, letters...)
	slices.SortStableFunc(m.unread, func(x, y letter) int { return cmp.Compare(x.Seq, y.Seq) })
	m.unread = slices.CompactFunc(m.unread, func(x, y letter) bool { return x.Seq == y.Seq })
}

// first returns the oldest letter that matches, or nil.
func (m *mailbox) first(match func(*letter) bool) *letter {
	for i := range m.unread {
		if match(&m.unread[i]) {
			return &m.unread[i]
		}
	}
	return nil
}

func (m *mailbox) cancellation() *letter {
	return m.first(func(l *letter) bool { return l.Kind == store.MailCancel })
}

// makesDue reports a letter that is neither a free signal nor an answer reserved for a run.
func makesDue(l *letter) bool { return l.Run == "" && (l.Kind != store.MailSignal || l.Wait != "") }

// claimRipe returns the timers and futures that have come by now. If mail could have
// beaten any of them, it has the store decide, and reads the mailbox again.
func (r *run) claimRipe(ctx context.Context, now int64) (ripe []journal.OpenArm, err error) {
	r.log.Look(func(w *journal.Waits) {
		if r.log.Machine.Called() { // its caller keeps the time, and decides what mail could win
			ripe = slices.DeleteFunc(w.Ripe(0), func(open journal.OpenArm) bool { return open.Wait.TakesMail() })
		} else {
			ripe = w.Ripe(now)
		}
	})
	var races []string
	for _, open := range ripe {
		if open.Wait.TakesMail() {
			races = append(races, open.Wait.ID)
		}
	}
	if len(races) == 0 || r.mail.box == nil {
		return ripe, nil
	}
	if err := r.log.Claim(races); err != nil {
		return nil, err
	}
	return ripe, r.readMail(ctx, true)
}

// refreshMail brings the letters up to date in the middle of a run.
func (r *run) refreshMail(ctx context.Context) error {
	if err := r.log.FlushMail(); err != nil {
		return err
	}
	// A letter that has been read can change only by being withdrawn, or paired with a wait.
	var changeable *letter
	r.log.Look(func(w *journal.Waits) {
		changeable = r.mail.first(func(l *letter) bool { return l.Run != "" || l.Kind == store.MailSignal && w.Awaits(l.Topic) })
	})
	return r.readMail(ctx, changeable != nil)
}

// answerPolicy says which answers to deliver, as some are reserved for one run.
type answerPolicy int

const (
	freeAnswers answerPolicy = iota
	ownAnswers               // also those that are reserved for this run
	everyAnswer              // whoever they are reserved for, and no signals: the waits are about to close
)

// delivery is what recordMail did.
type delivery struct {
	woken []wokenAction
	// expired and reserved are questions, by ID, that a timer or this run's own answer closed.
	expired, reserved map[string]bool
	// withheld are the waits that an answer for another run has settled.
	withheld map[*journal.Action]bool
}

// recordMail records the letters that have settled waits, and then the ripe arms of the
// waits that are left.
func (r *run) recordMail(ripe []journal.OpenArm, policy answerPolicy) (d delivery, err error) {
	if len(r.mail.unread)+len(ripe) == 0 {
		return d, nil
	}
	d = delivery{expired: map[string]bool{}, reserved: map[string]bool{}, withheld: map[*journal.Action]bool{}}
	if r.mail.cancellation() != nil && r.log.Machine.Cancellation == nil {
		ripe, policy = nil, everyAnswer
	}
	var pending []letter
	for _, l := range r.mail.unread {
		if l.Kind != store.MailCancel && (l.Kind != store.MailSignal || l.Wait != "" && policy != everyAnswer) {
			pending = append(pending, l)
		}
	}
	err = r.log.Locked(func(log journal.Locked) error {
		for _, l := range pending {
			if err := r.recordLetter(log, l, policy, &d); err != nil {
				return err
			}
		}
		for _, open := range ripe {
			if err := r.recordRipe(log, open, &d); err != nil {
				return err
			}
		}
		return nil
	})
	return d, err
}

func (r *run) recordLetter(log journal.Locked, l letter, policy answerPolicy, d *delivery) error {
	open, found := log.Find(l.Wait)
	switch own := l.Run == r.id && policy == ownAnswers; {
	case !found && l.Kind == store.MailSignal:
		return nil // its wait has closed, so it is free again
	case !found:
		if l.Kind == journal.MailStart {
			r.recovers = true
		}
		return log.Write(nil, r.asideRecord(l))
	case l.Run != "" && !own && policy != everyAnswer:
		d.withheld[open.Action] = true
		return nil
	case own:
		d.reserved[l.Wait] = true
	}
	record := r.settleRecord(open)
	l = r.mail.take(l.Seq)
	if l.Kind == store.MailAnswer {
		record.Value, l.Value = l.Value, nil // where the first release looks for it
	}
	record.Taken, d.woken = []letter{l}, appendWoken(d.woken, open.Action)
	return log.Write(open.Action, &record)
}

func (r *run) recordRipe(log journal.Locked, open journal.OpenArm, d *delivery) error {
	if !log.IsOpen(open) || d.withheld[open.Action] {
		return nil // mail came first
	}
	record, winner := r.timerRecord(open), open.Wait.Arms[open.Arm]
	for _, arm := range open.Wait.Arms {
		if arm.Question != nil && winner.Future == "" {
			d.expired[arm.Question.ID] = true
		}
	}
	d.woken = appendWoken(d.woken, open.Action)
	return log.Write(open.Action, &record)
}

// settleRecord returns the record of an arm's winning, as yet with no value.
func (r *run) settleRecord(open journal.OpenArm) journal.Record {
	record := journal.Record{Kind: journal.KindSettle, Time: r.now(), Extra: journal.Extra{Won: open.Arm}}
	if open.Action.Question != nil {
		record.Kind = journal.KindAnswer
	}
	for i, arm := range open.Wait.Arms {
		if arm.Future != "" && i != open.Arm {
			record.Lost = append(record.Lost, arm.Future)
		}
	}
	return record
}

// timerRecord is settleRecord for an arm that wins with no mail. A question gets its default.
func (r *run) timerRecord(open journal.OpenArm) journal.Record {
	record := r.settleRecord(open)
	if q := open.Wait.Arms[open.Arm].Question; q != nil {
		record.Outcome, record.Value = journal.Expired, q.Default
	}
	return record
}

// asideRecord takes a letter that nothing waits for. The journal still shows that it came.
func (r *run) asideRecord(l letter) *journal.Record {
	return &journal.Record{Kind: journal.KindAside, Time: r.now(), Extra: journal.Extra{Taken: []letter{r.mail.take(l.Seq)}}}
}

// leaveMail does what a thread owes the mailboxes as a verb ends, before its last commit.
func (r *run) leaveMail(ctx context.Context, v verb, outcome journal.Outcome) error {
	m := r.log.Machine
	if v.runs && m.Parent != nil {
		if err := r.reportToParent(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	switch p := r.thread.program; {
	case outcome == journal.Cancelled && v.name == verbWake && !r.control.Once:
		// The Wake took its mail and was stopped before the work was done, so a letter keeps
		// the thread due. A runner, which sets Once, hands the work out again by itself.
		return r.log.Put(letter{Kind: journal.MailStart, Sent: r.now()})
	case len(p.startOn) > 0 && m.Status(&m.Root) == journal.StatusDone && (r.mail.tookSignal || !r.mail.startedTurn):
		r.log.Listen(p.startOn) // a turn that left its signal untaken would be started again for ever
	}
	return nil
}

// What follows delivers mail and timers while tasks are running.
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

	// timed is set once anything runs beside a wait. Until then a wait pauses the whole
	// run, so no timer is set, and the next verb finds those that have ended.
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
		if errors.Is(err, link.ErrUnavailable) && outcome != journal.Failed {
			return journal.Cancelled, errors.Join(failure, err)
		} else if err != nil {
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

// stopIfUnavailable returns an error of the run's own store, after stopping the tasks if a runner
// will try again. As a node's failure it would start the node's error handler, and reach the thread's parent.
func (r *run) stopIfUnavailable(err error) error {
	r.live.mu.Lock()
	interrupt := r.live.interrupt
	r.live.mu.Unlock()
	if interrupt != nil && errors.Is(err, link.ErrUnavailable) {
		interrupt(err)
	}
	return err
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
