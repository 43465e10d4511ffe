package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file has Sleep, Receive and First, which are all races.

// arm is one case of a race: a timer, a topic, a question or a future.
type arm struct {
	timer bool
	delay time.Duration
	topic string
	// question describes it. bound is its value, if an answer is to count only for that.
	question func(requesters func() []string) (*journal.Question, error)
	name     string
	bound    []byte
	future   *future

	// decode hands a winner's value to the user.
	decode  func(json.RawMessage) error
	origin  *Origin
	invalid error
}

// decodeInto returns a function that sets *target, unless that is nil or it fails.
func decodeInto[T any](target *T) func(json.RawMessage) error {
	return func(data json.RawMessage) error {
		var value T
		err := codec.Unmarshal(data, &value)
		if err == nil && target != nil {
			*target = value
		}
		return err
	}
}

// racer is one call that waits for the first of its arms.
type racer struct {
	callSite
	arms []arm
	// began, unless 0, is when an earlier round began, and rejected why its winner was no use.
	began    int64
	rejected string
	// within is the path of the remote wait that it mirrors, if any.
	within []journal.Hop
}

// race returns the index of the case that has won, or ErrPaused.
func race(ctx context.Context, kind Kind, name string, cases []Case) (won int, err error) {
	r := racer{arms: convert(cases, func(c Case) arm { return c.arm })}
	var bound []byte
	for _, arm := range r.arms {
		name, bound = cmp.Or(name, arm.name), append(bound, arm.bound...)
	}
	if r.callSite, err = beginCall(ctx, journal.CallKind(kind), name); err != nil {
		return -1, err
	}
	defer r.release()
	if err := r.check(); err != nil {
		return -1, err
	}
	if bound != nil {
		r.key.Variant += r.graph().log.Binding(r.from.action, r.key, bound)
	}
	// A winner that does not decode would fail the node for ever, so the race is run anew.
	for variant, round := r.key.Variant, 1; ; round++ {
		call, err := r.await(ctx, round)
		if err != nil {
			return -1, r.haltOnPause(err)
		}
		won = call.Settled.Won
		if won < 0 || won >= len(r.arms) {
			return -1, fmt.Errorf("%w: case %d won when this call was recorded, and it now has %d", ErrIncompatible, won, len(r.arms))
		}
		if r.arms[won].future != nil {
			return won, r.takeResult(won)
		}
		if decode := r.arms[won].decode; decode != nil {
			err = decode(call.Value)
		}
		if err == nil {
			setOrigin(r.arms[won].origin, call.Settled)
			r.endFutures(won)
			return won, nil
		}
		r.began, r.rejected, r.key.Variant = call.Settled.Began, errorText(err), fmt.Sprint(variant, "~", round)
		if err := r.setAside(call, r.arms[won].topic); err != nil {
			return -1, err
		}
	}
}

func (r *racer) check() error {
	if len(r.arms) == 0 {
		return r.from.fail(misuse("First needs at least one case"))
	}
	g := r.graph()
	for _, arm := range r.arms {
		switch f := arm.future; {
		case arm.invalid != nil:
			return r.from.fail(arm.invalid)
		case f != nil && f.call == nil:
			return f.err // it was never started
		case f != nil && f.from != r.from:
			return r.from.fail(misuse("First can race only the futures that were started with its own context"))
		case arm.topic != "" && !g.mail.available() && !g.rehearsal.isDry():
			return ErrNoMailbox
		case !arm.timer && arm.decode == nil:
			return r.from.fail(misuse("a Case is made by After, AskInto or Into"))
		}
	}
	return nil
}

// setAside shows a signal that did not decode, the first time that the next round is reached.
func (r *racer) setAside(call *journal.Action, topic string) error {
	if _, next := r.action(); next != "" || topic == "" {
		return nil
	}
	aside := journal.Aside{Topic: topic, Value: call.Value, By: call.Settled.By, Sent: call.Settled.At, Error: r.rejected}
	return r.graph().log.Write(nil, &journal.Record{Kind: journal.KindAside, Time: r.graph().now(), Extra: journal.Extra{Aside: &aside}})
}

// await returns the call once it is settled, opening it first if it is new.
func (r *racer) await(ctx context.Context, round int) (*journal.Action, error) {
	g := r.graph()
	call, outcome := r.action()
	if outcome == "" && g.rehearsal != nil && !r.cancelled(call) {
		if err := r.rehearseWait(call, round, r.questionOf); err != nil {
			return nil, err
		}
		_, outcome = r.action()
	}
	switch {
	case outcome == journal.Done:
		return call, nil
	case r.cancelled(call):
		return nil, ErrCancelled
	case outcome != journal.Paused:
		if err := r.open(ctx, call); err != nil {
			return nil, r.from.fail(err)
		}
	}
	if r.racesFutures() {
		if err := r.awaitFutures(ctx, call); err != nil {
			return nil, err
		}
	}
	if g.peek(call).Outcome == journal.Done {
		return call, nil
	}
	return nil, r.from.callEnded(call, journal.Paused, nil)
}

func (r *racer) racesFutures() bool {
	return slices.ContainsFunc(r.arms, func(a arm) bool { return a.future != nil })
}

// questionOf returns what an arm asks, or nil.
func (r *racer) questionOf(arm int) json.RawMessage {
	if arm < 0 || arm >= len(r.arms) || r.arms[arm].question == nil {
		return nil
	}
	q, _ := r.arms[arm].question(r.graph().requesters) // opening it reports what is wrong with the rest
	return q.Value
}

// open settles the call with what has already happened, or else opens its wait.
func (r *racer) open(ctx context.Context, call *journal.Action) error {
	g := r.graph()
	now := g.clockNow()
	wait, err := r.describe(call, cmp.Or(r.began, now))
	if err != nil {
		return err
	}
	opened, contested, err := r.settleOrOpen(ctx, call, wait, now)
	switch _, until := wait.Timer(); {
	case err != nil || !opened:
		return err
	case contested:
		// A signal is there, but so are older waits for it. The store says whose it is.
		return cmp.Or(g.waitOpened(until), g.deliverNow(ctx))
	default:
		return g.waitOpened(until)
	}
}

func (r *racer) describe(call *journal.Action, began int64) (*journal.Wait, error) {
	m := r.graph().log.Machine
	wait := &journal.Wait{ID: m.ID(call), Arms: make([]journal.Arm, len(r.arms)), Began: began, Within: r.within}
	for i, arm := range r.arms {
		switch described := &wait.Arms[i]; {
		case arm.timer:
			described.Until = max(began+arm.delay.Microseconds(), 1)
		case arm.future != nil:
			described.Future = arm.future.call.Name
		case arm.question != nil:
			q, err := arm.question(r.graph().requesters)
			if err != nil {
				return nil, err
			}
			q.ID, q.Rejected = journal.Hash(fmt.Sprint(m.Address(call), "/", i)), r.rejected
			described.Question, described.Until = q, q.Deadline
		default:
			described.Topic = arm.topic
		}
	}
	return wait, nil
}

// settleOrOpen writes the call's first record. contested means that it opened though a signal is there.
func (r *racer) settleOrOpen(ctx context.Context, call *journal.Action, wait *journal.Wait, now int64) (opened, contested bool, err error) {
	g := r.graph()
	armOf := func(l *letter) int {
		return slices.IndexFunc(wait.Arms, func(arm journal.Arm) bool { return l.Kind == store.MailSignal && arm.Topic == l.Topic })
	}
	signalled := func(l *letter) bool { return armOf(l) >= 0 }
	reads := g.mail.reads.Load()
	g.mail.mu.Lock()
	defer g.mail.mu.Unlock()
	takesSignal := slices.ContainsFunc(wait.Arms, func(arm journal.Arm) bool { return arm.Topic != "" })
	if takesSignal && g.mail.box != nil && g.mail.first(signalled) == nil && g.mail.reads.Load() == reads {
		if err := g.readMail(ctx, false); err != nil {
			return false, false, err
		}
	}
	signal, paired := g.mail.first(signalled), false
	if signal != nil && g.mail.box != nil && r.racesFutures() {
		// A future that has finished wins here and now unless a signal came before it, so
		// the store must first say which signals the older waits leave.
		g.log.Look(func(w *journal.Waits) { paired = w.Awaits(signal.Topic) })
	}
	if paired {
		if err := g.refreshMail(ctx); err != nil {
			return false, false, err
		}
		signal = g.mail.first(func(l *letter) bool { return signalled(l) && l.Wait == "" })
	}
	timer, until := wait.Timer()
	if signal != nil && until != 0 && signal.Sent >= until {
		signal = nil
	}
	err = g.log.Locked(func(log journal.Locked) error {
		contested = signal != nil && !paired && log.Awaits(signal.Topic)
		future, ended := call.FirstFinished(wait)
		if g.log.Machine.Called() && wait.TakesMail() {
			future = -1 // only its caller knows whether mail came first
		}
		var record journal.Record
		switch {
		case future >= 0 && (signal == nil || contested || ended <= signal.Head):
			record = g.settleRecord(journal.OpenArm{Action: call, Wait: wait, Arm: future})
		case signal != nil && !contested:
			record = g.settleRecord(journal.OpenArm{Action: call, Wait: wait, Arm: armOf(signal)})
			record.Taken = []letter{g.mail.take(signal.Seq)}
		case signal == nil && until != 0 && until <= now && !g.log.Machine.Called():
			record = g.timerRecord(journal.OpenArm{Action: call, Wait: wait, Arm: timer})
		default:
			opened, record = true, journal.Record{Kind: journal.KindWait, Time: g.now(), Extra: journal.Extra{Wait: wait}}
		}
		return log.Write(call, &record)
	})
	return opened, contested, err
}

// awaitFutures blocks until the call is settled, or none of its futures is running.
func (r *racer) awaitFutures(ctx context.Context, call *journal.Action) error {
	g := r.graph()
	news := make(chan struct{}, 1)
	poke := func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	g.park(call, poke)
	defer g.unpark(call)
	for _, arm := range r.arms {
		if arm.future != nil {
			go func() { <-arm.future.done; poke() }()
		}
	}
	for g.peek(call).Outcome != journal.Done {
		running, finished, failure := r.futuresNow(call)
		if finished {
			if err := g.deliverNow(ctx); err != nil {
				return r.from.fail(err)
			}
		}
		switch {
		case g.peek(call).Outcome == journal.Done:
		case failure != nil:
			failure.awaited.Store(true)
			return failure.err
		case !running:
			return nil
		default:
			select {
			case <-news:
			case <-ctx.Done():
				return errStopped(ctx)
			}
		}
	}
	return nil
}

// futuresNow says how the race's futures stand.
func (r *racer) futuresNow(call *journal.Action) (running, finished bool, failure *future) {
	for _, arm := range r.arms {
		switch f := arm.future; {
		case f == nil:
		case !f.ended():
			running = true
		case f.err == nil:
			finished = true
		case r.rejected != "" && errors.Is(f.err, ErrLostRace):
			// It lost to a winner that did not decode, and only a new entry can start it.
			if wait := r.graph().peek(call).Wait; wait != nil {
				r.from.mustReenter(wait.Since)
			}
		case !isPause(f.err):
			failure = f
		}
	}
	return running, finished, failure
}

// takeResult hands over the result of the future that won.
func (r *racer) takeResult(won int) error {
	r.endFutures(won)
	f := r.arms[won].future
	value, err := f.wait()
	if err != nil {
		return err
	}
	if err := r.arms[won].decode(value); err != nil {
		return fmt.Errorf("%w: the recorded result of %q: %w", ErrIncompatible, f.name, err)
	}
	return nil
}

func (r *racer) endFutures(won int) {
	for _, arm := range r.arms {
		f := arm.future
		if f == nil {
			continue
		}
		f.raced.Store(true)
		f.awaited.Store(true)
		if f != r.arms[won].future {
			f.cancel(ErrLostRace)
		}
	}
}
