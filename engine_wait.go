package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/store"
)

// This file has the calls that wait: Ask, the races, and Drain.

func ask[T any](ctx context.Context, question any, options *AskOptions[T]) (answer T, err error) {
	c, err := beginCall(ctx, journal.CallAsk, options.Name)
	if err != nil {
		return answer, err
	}
	defer c.release()
	g := c.graph()
	asked := journal.Question{}
	if asked.Value, err = codec.Marshal(question); err != nil {
		// A question that could not be asked must not pass for one that was answered.
		return answer, c.from.fail(misuse("the question: %w", err))
	}
	if binds(options) {
		c.key.Variant += g.log.Binding(c.from.action, c.key, asked.Value)
	}
	// A call that failed runs again on the next entry, and if it then succeeds the
	// node may come here with another question, which must not get this one's answer.
	asked.Failures = c.from.failureCount()
	call, _ := c.action()
	if first := g.peek(call).Question; first != nil && first.Failures != asked.Failures && !bytes.Equal(first.Value, asked.Value) {
		c.key.Variant += fmt.Sprint("!", asked.Failures)
	}
	// A schema cannot rule out all that T's decoding does. An answer that got past
	// it would fail the node for ever, so the question is asked anew.
	for variant, round := c.key.Variant, 1; ; round++ {
		call, outcome := c.action()
		if outcome != "" && g.rehearsal.isCheck() {
			c.checkQuestion(call, asked.Value, reflect.TypeFor[T]())
		}
		if outcome == "" && g.rehearsal != nil && !c.cancelled(call) {
			if err := c.rehearseWait(call, round, func(int) json.RawMessage { return asked.Value }); err != nil {
				return answer, c.haltOnPause(err)
			}
			_, outcome = c.action()
		}
		switch {
		case c.cancelled(call):
			return answer, ErrCancelled
		case outcome == journal.Paused:
			return answer, c.haltOnPause(c.from.callEnded(call, journal.Paused, nil))
		case outcome != journal.Done:
			if err := describeAnswer(&asked, options, g.requesters); err != nil {
				return answer, c.from.fail(err)
			}
			return answer, c.haltOnPause(c.from.openQuestion(call, asked))
		}
		if err = decodeInto(&answer)(call.Value); err == nil {
			setOrigin(options.From, call.Settled)
			return answer, nil
		}
		asked.Rejected, c.key.Variant = errorText(err), fmt.Sprint(variant, "~", round)
	}
}

// binds reports whether an answer counts only for the very question that was shown.
func binds[T any](o *AskOptions[T]) bool {
	return o.Bind || o.ExcludeRequester || len(o.Audience)+len(o.Exclude) > 0
}

// requesters returns who gave the thread its last input, and then the others who have
// signalled it since. A signal can ask for a refund as well as an input can.
func (r *run) requesters() []string {
	requester := r.log.Machine.Requester
	return append([]string{requester}, slices.DeleteFunc(r.senders(), func(name string) bool { return name == requester })...)
}

// senders takes the log's lock, since another task may be taking a signal.
func (r *run) senders() (senders []string) {
	r.log.Look(func(*journal.Waits) { senders = slices.Clone(r.log.Machine.Senders) })
	return senders
}

// setOrigin tells the user who ended a wait, and when. A snapshot of the first release
// does not say, and gives a nil settlement.
func setOrigin(origin *Origin, settled *journal.Settlement) {
	switch {
	case origin == nil:
	case settled == nil:
		*origin = Origin{}
	default:
		*origin = Origin{settled.By, journal.Time(settled.At)}
	}
}

// describeAnswer adds to a question what its answer must look like, from whom and by when.
func describeAnswer[T any](q *journal.Question, o *AskOptions[T], requesters func() []string) (err error) {
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		return misuse("the answer: %w", err)
	}
	if o.Schema == nil {
		q.Schema = schema.Bounded(reflect.TypeFor[T]())
	} else if err := schema.Check(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	} else if q.Schema, err = codec.Marshal(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	}
	q.Formats = schema.MayHaveFormats(o.Schema)
	if i := slices.IndexFunc(o.Audience, func(name string) bool { return store.ValidateID(name) != nil }); i >= 0 {
		return misuse("the name %.255q in the audience must be 1 to %d bytes of UTF-8", o.Audience[i], store.MaxIDBytes)
	}
	q.Audience, q.Excluded = slices.Clone(o.Audience), slices.Clone(o.Exclude)
	if o.ExcludeRequester {
		q.Excluded = append(q.Excluded, requesters()...)
	}
	if o.Deadline.IsZero() {
		return nil
	}
	if q.Deadline, err = journal.Micros(o.Deadline); err != nil {
		return misuse("the deadline: %w", err)
	}
	if q.Default, err = codec.Marshal(&o.Default); err != nil {
		return misuse("the default answer: %w", err)
	}
	return nil
}

// openQuestion opens a question unless it has been, and pauses the attempt on it.
func (a *attempt) openQuestion(call *journal.Action, question journal.Question) error {
	if err := a.writeQuestion(call, question); err != nil {
		return err
	}
	return a.callEnded(call, journal.Paused, nil)
}

// writeQuestion opens a question unless it has been. The attempt fails if that does.
func (a *attempt) writeQuestion(call *journal.Action, question journal.Question) error {
	g := a.task.graph
	if g.peek(call).Outcome != "" {
		return nil
	}
	question.ID = g.log.Machine.ID(call)
	record := journal.Record{Kind: journal.KindAsk, Time: g.now(), Extra: journal.Extra{Question: &question}}
	if err := cmp.Or(g.log.Write(call, &record), g.waitOpened(question.Deadline)); err != nil {
		return a.fail(err)
	}
	return nil
}

// questionArm is a question in a race.
func questionArm[T any](answer *T, question any, options AskOptions[T]) arm {
	value, err := codec.Marshal(question)
	if err != nil {
		return arm{invalid: misuse("the question: %w", err)}
	}
	a := arm{decode: decodeInto(answer), origin: options.From, name: options.Name}
	if binds(&options) {
		a.bound = value
	}
	a.question = func(requesters func() []string) (*journal.Question, error) {
		q := &journal.Question{Value: value, Name: options.Name}
		return q, describeAnswer(q, &options, requesters)
	}
	return a
}

// Sleep, Receive and First are all races, the first two with one arm.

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

// setAside records a signal that did not decode, unless an earlier entry of the node has.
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

// drain takes the signals that are on a topic, and calls decoded after each that decodes.
func drain(ctx context.Context, topic arm, recordNone bool, decoded func()) error {
	if topic.invalid != nil {
		return topic.invalid
	}
	c, err := beginCall(ctx, journal.CallDrain, topic.topic)
	if err != nil {
		return err
	}
	defer c.release()
	g := c.graph()
	call, outcome := c.action()
	if outcome == "" && g.rehearsal != nil && !c.cancelled(call) {
		if err := c.rehearseWait(call, 1, func(int) json.RawMessage { return nil }); err != nil {
			return err
		}
		_, outcome = c.action()
	}
	var taken []letter
	switch {
	case outcome == journal.Done:
	case c.cancelled(call):
		return ErrCancelled
	case !g.mail.available():
		return ErrNoMailbox
	case g.log.Machine.Called() && !recordNone:
		return nil // asking the caller would cost a run each time, and one of the first release could not answer
	case g.log.Machine.Called():
		if outcome != journal.Paused {
			if err := g.openDrain(call, topic.topic); err != nil {
				return c.from.fail(err)
			}
		}
		return c.haltOnPause(c.from.callEnded(call, journal.Paused, nil))
	default:
		if taken, err = g.takeAll(ctx, call, topic.topic, recordNone); err != nil {
			return c.from.fail(err)
		}
		if taken == nil {
			return nil
		}
	}
	var values []json.RawMessage
	if err := json.Unmarshal(call.Value, &values); err != nil {
		return c.from.fail(fmt.Errorf("%w: the signals of %q: %w", store.ErrCorrupt, topic.topic, err))
	}
	for i, value := range values {
		err := topic.decode(value)
		if err == nil {
			decoded()
		} else if taken != nil {
			aside := journal.Aside{Topic: topic.topic, Value: value, By: taken[i].By, Sent: taken[i].Sent, Error: errorText(err)}
			if err := g.log.Write(nil, &journal.Record{Kind: journal.KindAside, Time: g.now(), Extra: journal.Extra{Aside: &aside}}); err != nil {
				return c.from.fail(err)
			}
		}
	}
	return nil
}

// takeAll records that a call has taken the signals on a topic that no wait has won.
func (r *run) takeAll(ctx context.Context, call *journal.Action, topic string, recordNone bool) (taken []letter, err error) {
	r.mail.mu.Lock()
	defer r.mail.mu.Unlock()
	var contested bool
	r.log.Look(func(w *journal.Waits) { contested = w.Awaits(topic) })
	if contested {
		err = r.refreshMail(ctx)
	} else {
		err = r.readMail(ctx, false)
	}
	if err != nil {
		return nil, err
	}
	r.mail.unread = slices.DeleteFunc(r.mail.unread, func(l letter) bool {
		free := l.Kind == store.MailSignal && l.Topic == topic && (l.Wait == "" || !contested)
		if free {
			taken, r.mail.tookSignal = append(taken, l), true
		}
		return free
	})
	if taken == nil && !recordNone {
		return nil, nil
	}
	record := journal.Record{Kind: journal.KindSettle, Time: r.now(), Extra: journal.Extra{Taken: taken}}
	if taken == nil {
		// So a thread that is never sent a signal stays in the first format.
		record.Kind, record.Outcome, record.Value = journal.KindEnd, journal.Done, json.RawMessage("[]")
	}
	return taken, r.log.Write(call, &record)
}
