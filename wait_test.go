package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

var (
	paid  = fermata.NewTopic[string]("paid")
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// timed is a thread with a clock of its own.
type timed struct {
	*fermata.Thread[job]
	clock *fermatatest.Clock
	store store.Store
}

func timedOn(s store.Store, g *fermata.Graph[job]) timed {
	clock := fermatatest.NewClock(epoch)
	return timed{g.Thread(s, "t").With(fermata.Options{Clock: clock}), clock, s}
}

func (h timed) send(t *testing.T, values ...string) {
	t.Helper()
	for _, value := range values {
		must(t, paid.Send(t.Context(), h, value, fermata.SendOptions{}))
	}
}

func (h timed) wantDue(t *testing.T, due bool) {
	t.Helper()
	equal(t, len(listed(t, h.store, store.Filter{DueBy: h.clock.Now()})) > 0, due)
}

// wake wakes a thread that must be due, and must not be afterwards.
func (h timed) wake(t *testing.T) snapshot {
	t.Helper()
	h.wantDue(t, true)
	res := ok(h.Wake(t.Context()))(t)
	h.wantDue(t, false)
	return res
}

func unread(s snapshot) []string {
	return each(s.Signals, func(signal fermata.Signal) string { return strings.Trim(string(signal.Value), `"`) })
}

func receives(ctx context.Context, s *job) error {
	value, err := paid.Receive(ctx)
	s.Log.Append(value)
	return err
}

// races waits for an answer, a signal or an hour.
func races(ctx context.Context, s *job) error {
	value := "timeout"
	_, err := fermata.First(ctx, fermata.AskInto(&value, "q", fermata.AskOptions[string]{Name: "q"}), paid.Into(&value), fermata.After(time.Hour))
	s.Log.Append(value)
	return err
}

func TestASleepKeepsItsEndAndIsNoQuestion(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		h := timedOn(open(), workflow(t, "g", func(ctx context.Context, _ *job) error {
			c.hit("g")
			return fermata.Sleep(ctx, 72*time.Hour)
		}))
		res := ok(h.Run(t.Context(), nil))(t)
		equal(t, res.Status, fermata.StatusPaused)
		equal(t, len(res.Interrupts)+len(listed(t, h.store, store.Filter{Asking: true})), 0)
		equal(t, each(res.Waits, func(w fermata.Wait) time.Time { return w.Until }), []time.Time{epoch.Add(72 * time.Hour)})

		h.clock.Advance(72*time.Hour - time.Microsecond)
		h.wantDue(t, false)
		equal(t, ok(h.Continue(t.Context()))(t).Status, fermata.StatusPaused)
		h.clock.Advance(time.Microsecond)
		equal(t, h.wake(t).Status, fermata.StatusDone)
		c.want(t, map[string]int{"g": 2})
	})
}

func TestASignalIsKeptUntilItIsTakenAndItsKeyForGood(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		h := timedOn(open(), workflow(t, "g", receives))
		keyed := fermata.SendOptions{Key: "evt_1"}
		must(t, paid.Send(t.Context(), h, "early", keyed))
		equal(t, unread(ok(h.State(t.Context()))(t)), []string{"early"})
		h.wantDue(t, false)
		wantLog(t, ok(h.Run(t.Context(), nil))(t), "early")

		must(t, paid.Send(t.Context(), h, "twin", keyed))
		equal(t, ok(h.Run(t.Context(), nil))(t).Waits[0].Topics, []string{"paid"})
		h.send(t, "one", "two")
		res := h.wake(t)
		wantLog(t, res, "early", "one")
		equal(t, unread(res), []string{"two"})
	})
}

func TestEachSignalGoesToTheCallThatHasWaitedLongest(t *testing.T) {
	late := func(ctx context.Context, s *job) error {
		if err := fermata.Sleep(ctx, time.Hour); err != nil {
			return err
		}
		s.Log.Append("a")
		return receives(ctx, s)
	}
	h := timedOn(memory.New(), abreast(t, map[string]nodeFunc{"a": late, "b": receives}))
	ok(h.Run(t.Context(), nil))(t)
	h.clock.Advance(time.Hour)
	h.wake(t)
	h.send(t, "one", "two")
	wantLog(t, h.wake(t), "a", "two", "one")
}

func TestWhatHappenedFirstWinsHoweverLateTheThreadWakes(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		h := timedOn(open(), workflow(t, "g", races))
		begin := func() fermata.Answers { return answer(t, ok(h.Run(t.Context(), nil))(t), "yes") }

		answers := begin()
		h.send(t, "in time")
		wantIs(t, h.Accept(t.Context(), answers), fermata.ErrNotOpen, fermata.ErrRefused)
		wantIs(t, errOf(h.Resume(t.Context(), answers)), fermata.ErrNotOpen, fermata.ErrRefused)
		h.clock.Advance(7 * 24 * time.Hour)
		wantLog(t, h.wake(t), "in time")

		answers = begin()
		must(t, h.Accept(t.Context(), answers))
		h.clock.Advance(2 * time.Hour)
		wantLog(t, h.wake(t), "in time", "yes")

		answers = begin()
		h.clock.Advance(time.Hour)
		h.send(t, "late")
		wantIs(t, h.Accept(t.Context(), answers), fermata.ErrExpired)
		wantIs(t, errOf(h.Resume(t.Context(), answers)), fermata.ErrExpired)
		res := h.wake(t)
		wantLog(t, res, "in time", "yes", "timeout")
		equal(t, unread(res), []string{"late"})
	})
}

func TestAFutureThatLosesIsCancelledAndNeverRunsAgain(t *testing.T) {
	var c counter
	started := make(chan struct{})
	h := timedOn(memory.New(), workflow(t, "g", func(ctx context.Context, s *job) error {
		quote := fermata.Go(ctx, "quote", func(ctx context.Context, _ string) (string, error) {
			c.hit("quote")
			close(started)
			<-ctx.Done()
			return "", context.Cause(ctx)
		})
		won, err := fermata.First(ctx, quote.Into(nil), paid.Into(nil))
		if err != nil {
			return err
		}
		s.Log.Append(fmt.Sprint(won, errors.Is(errOf(quote.Wait()), fermata.ErrLostRace)))
		return errOf(fermata.Ask[bool](ctx, "go on?"))
	}))
	ended := inBackground(t, h.Thread)
	<-started
	h.send(t, "x")
	wantLog(t, ok(h.Resume(t.Context(), answer(t, ended(), true)))(t), "1 true")
	c.want(t, map[string]int{"quote": 1})
}

func TestAFutureThatWinsClosesTheQuestionThatItRaced(t *testing.T) {
	finish := make(chan struct{})
	h := timedOn(memory.New(), workflow(t, "g", func(ctx context.Context, s *job) error {
		var value string
		auto := fermata.Go(ctx, "auto", func(context.Context, string) (string, error) { <-finish; return "auto", nil })
		_, err := fermata.First(ctx, fermata.AskInto(&value, "q", fermata.AskOptions[string]{}), auto.Into(&value), fermata.After(time.Hour))
		s.Log.Append(value)
		return err
	}))
	ended := inBackground(t, h.Thread)
	question := awaitQuestion(t, h.store)
	close(finish)
	wantLog(t, ended(), "auto")
	wantIs(t, h.Accept(t.Context(), fermata.Answers{question.ID: "late"}), fermata.ErrNotOpen)
}

func TestATimeoutOnAFutureNeedsNoStore(t *testing.T) {
	final := ok(workflow(t, "g", func(ctx context.Context, s *job) (err error) {
		slow := fermata.Go(ctx, "slow", func(ctx context.Context, _ string) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
		s.Level, err = fermata.First(ctx, slow.Into(nil), fermata.After(time.Millisecond))
		return err
	}).Invoke(t.Context(), nil))(t)
	equal(t, final.Level, 1)
}

func TestASignalThatDoesNotDecodeIsSetAsideAndBlocksNothing(t *testing.T) {
	h := timedOn(memory.New(), workflow(t, "g", races))
	ok(h.Run(t.Context(), nil))(t)
	h.clock.Advance(time.Minute)
	must(t, fermata.NewTopic[int]("paid").Send(t.Context(), h, 7, fermata.SendOptions{}))
	res := h.wake(t)
	equal(t, unread(res), []string{"7"})
	wantText(t, errors.New(res.Signals[0].Rejected), "string")
	equal(t, res.Waits[0].Until, epoch.Add(time.Hour))
	h.send(t, "good")
	wantLog(t, h.wake(t), "good")
}

func TestADrainIsRecorded(t *testing.T) {
	h := timedOn(memory.New(), workflow(t, "g", func(ctx context.Context, s *job) error {
		values, err := paid.Drain(ctx)
		s.Log.Append(values...)
		return errors.Join(err, errOf(fermata.Ask[bool](ctx, "q")))
	}))
	h.send(t, "one", "two")
	res := ok(h.Run(t.Context(), nil))(t)
	h.send(t, "three")
	res = ok(h.Resume(t.Context(), answer(t, res, true)))(t)
	wantLog(t, res, "one", "two")
	equal(t, unread(res), []string{"three"})
}

func TestADurableRetryKeepsItsDelayAndItsCountAcrossProcesses(t *testing.T) {
	retry := fermata.Retry{Attempts: 3, Delay: time.Hour, Durable: true}
	for name, build := range map[string]func(*counter) *fermata.Graph[job]{
		"node": func(c *counter) *fermata.Graph[job] {
			b := fermata.NewBuilder[job]("g")
			b.Node("a", func(context.Context, *job) error { c.hit("try"); return errBoom })
			b.Configure("a", fermata.NodeConfig[job]{Retry: retry})
			chain(b, "a")
			return compile(t, b)
		},
		"call": func(c *counter) *fermata.Graph[job] {
			return workflow(t, "g", func(ctx context.Context, _ *job) error {
				fails := func(context.Context, string) (int, error) { c.hit("try"); return 0, errBoom }
				return errOf(fermata.DoWith(ctx, "x", fails, fermata.DoOptions{Retry: retry}))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			var c counter
			h := timedOn(memory.New(), build(&c))
			restarted := func() *fermata.Thread[job] {
				return build(&c).Thread(h.store, "t").With(fermata.Options{Clock: h.clock})
			}
			equal(t, ok(h.Run(t.Context(), nil))(t).Waits[0].Error, "boom")
			equal(t, ok(restarted().Continue(t.Context()))(t).Status, fermata.StatusPaused)
			c.want(t, map[string]int{"try": 1})
			h.clock.Advance(time.Hour)
			equal(t, ok(restarted().Wake(t.Context()))(t).Status, fermata.StatusPaused)
			h.clock.Advance(time.Hour)
			wantIs(t, errOf(restarted().Wake(t.Context())), errBoom)
			c.want(t, map[string]int{"try": 3})
			h.wantDue(t, false)
		})
	}
}

func TestARetryTakesItsDelayFromTheError(t *testing.T) {
	h := timedOn(memory.New(), workflow(t, "g", func(ctx context.Context, _ *job) error {
		retry := fermata.Retry{Attempts: 2, Durable: true, After: func(error) time.Duration { return 90 * time.Minute }}
		return errOf(fermata.DoWith(ctx, "x", func(context.Context, string) (int, error) { return 0, errBoom }, fermata.DoOptions{Retry: retry}))
	}))
	equal(t, ok(h.Run(t.Context(), nil))(t).Waits[0].Until, epoch.Add(90*time.Minute))
}

func TestAWakeRetriesNoFailureAndPassesNoBreakpoint(t *testing.T) {
	var c counter
	b := fermata.NewBuilder[job]("g")
	b.Subgraph("inner", abreast(t, map[string]nodeFunc{"pay": receives, "fails": func(context.Context, *job) error { c.hit("fails"); return errBoom }}))
	b.Subgraph("held", line(t, "held", map[string]nodeFunc{"x": c.logs("x")}, "x"))
	chain(b, "inner")
	chain(b, "held")
	h := timedOn(memory.New(), compile(t, b).With(fermata.Options{BreakBefore: []string{"held/x"}}))
	wantIs(t, errOf(h.Run(t.Context(), nil)), errBoom)
	h.send(t, "x")
	res, err := h.Wake(t.Context())
	wantText(t, err, "boom")
	equal(t, len(res.Waits)+len(res.Signals), 0)
	c.want(t, map[string]int{"fails": 1})
}

func TestASignalStartsTheNextTurnOfAGraphThatListens(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		b := fermata.NewBuilder[job]("g")
		b.Node("a", func(ctx context.Context, s *job) error {
			values, err := paid.Drain(ctx)
			s.Log.Append(fmt.Sprint(values))
			return err
		})
		chain(b, "a")
		b.StartOn(paid)
		h := timedOn(open(), compile(t, b))
		ok(h.Run(t.Context(), nil))(t)
		h.wantDue(t, false)
		must(t, h.Signal(t.Context(), "paid", "one", fermata.SendOptions{}))
		wantLog(t, h.wake(t), "[]", "[one]")
		wantIs(t, h.Signal(t.Context(), "paid", 7, fermata.SendOptions{}), fermata.ErrInvalidSignal, fermata.ErrRefused)
		wantIs(t, h.Signal(t.Context(), "other", "x", fermata.SendOptions{}), fermata.ErrInvalidSignal)
	})
}

func TestAStoreWithNoMailboxKeepsTimersAndRefusesMail(t *testing.T) {
	h := timedOn(&watchedStore{Store: memory.New()}, line(t, "g", map[string]nodeFunc{
		"nap": func(ctx context.Context, _ *job) error { return fermata.Sleep(ctx, time.Hour) }, "pay": receives,
	}, "nap pay"))
	ok(h.Run(t.Context(), nil))(t)
	wantIs(t, paid.Send(t.Context(), h, "x", fermata.SendOptions{}), fermata.ErrNoMailbox, fermata.ErrRefused)
	h.clock.Advance(time.Hour)
	h.wantDue(t, true)
	wantIs(t, errOf(h.Wake(t.Context())), fermata.ErrNoMailbox)
}

func TestASignalPastTheLimitsIsRefused(t *testing.T) {
	h := timedOn(memory.New(), workflow(t, "g", asks("q")))
	res := ok(h.Run(t.Context(), nil))(t)
	wantIs(t, paid.Send(t.Context(), h, strings.Repeat("x", store.MaxSignalBytes), fermata.SendOptions{}), store.ErrInvalid, fermata.ErrRefused)
	h.send(t, make([]string, store.MaxSignals)...)
	wantIs(t, paid.Send(t.Context(), h, "x", fermata.SendOptions{}), store.ErrMailboxFull, fermata.ErrRefused)
	must(t, h.Accept(t.Context(), answer(t, res, "still")))
}
