//go:build unix

package trust

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// errand is the state of the graph on which faults meet the mailbox.
type errand struct {
	// Live has the thread cancelled while a node runs, and not while it is paused.
	Live bool                 `json:"live"`
	Log  fermata.List[string] `json:"log"`
}

var (
	parcels = fermata.NewTopic[string]("parcels")
	notes   = fermata.NewTopic[string]("notes")
	paid    = fermata.NewTopic[string]("paid")
	refund  = fermata.NewTopic[string]("refund") // loses its race, as it is sent too late
	never   = fermata.NewTopic[string]("never")
)

// letters are sent in this order, each as often as a driver likes, under its own key.
var letters = []struct {
	topic fermata.Topic[string]
	text  string
}{
	{parcels, "parcel 1"}, {notes, "note 1"}, {parcels, "parcel 2"}, {notes, "note 2"},
	{parcels, "parcel 3"}, {paid, "payment"}, {parcels, "parcel 4"},
}

// errands builds the graph. Whatever a wait gives leads to an effect of that name,
// so the witness sees a signal that is taken twice, or a timer that fires twice.
//
//	┬─ collect ×2 [Receive ×2, from one topic] ───────────────────────────┬─ file [Drain] ─ hold [park]
//	├─ dun [remind: Sleep ×2] ────────────────────────────────────────────┤
//	└─ settle [signal beats timer, timer beats signal, answer beats both] ┘
//
// It is cancelled in park, and undone by unpark and then release.
type errands struct {
	workload
	cancel func(context.Context) error
}

func (w errands) graph() *fermata.Graph[errand] {
	b := fermata.NewBuilder[errand]("errand")
	b.Topics(parcels, notes, paid, refund, never)
	fermata.NewWorker(b, "collect", func(ctx context.Context, s *errand, _ int) error {
		return w.acting(parcels.Receive, parcels.Receive)(ctx, s)
	}).FanOut(fermata.Start, func(*errand) []int { return []int{1, 2} })
	b.Subgraph("dun", w.dunning())
	b.Node("settle", w.acting(paymentOrTimeout, refundOrTimeout, approval))
	b.Node("file", w.acting(func(ctx context.Context) (string, error) {
		all, err := notes.Drain(ctx)
		return fmt.Sprint(all), err
	}))
	b.Subgraph("hold", w.holding())
	b.Node("release", w.acting(saying("release")))
	b.Edge(fermata.Start, "dun")
	b.Edge(fermata.Start, "settle")
	b.Join([]string{"collect", "dun", "settle"}, "file")
	b.Edge("file", "hold")
	b.OnCancel("release")
	return compile(b)
}

func (w errands) dunning() *fermata.Graph[errand] {
	after := func(text string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return text, fermata.Sleep(ctx, time.Hour) }
	}
	b := fermata.NewBuilder[errand]("dun")
	b.Node("remind", w.acting(after("reminder 1"), after("reminder 2")))
	b.Edge(fermata.Start, "remind")
	return compile(b)
}

func (w errands) holding() *fermata.Graph[errand] {
	b := fermata.NewBuilder[errand]("hold")
	b.Node("park", func(ctx context.Context, s *errand) error {
		if _, err := w.effect(ctx, "park"); err != nil {
			return err
		}
		if !s.Live {
			_, err := never.Receive(ctx)
			return err
		}
		if err := w.cancel(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Minute):
			return errors.New("the cancellation never reached the running node")
		}
	})
	b.Node("unpark", w.acting(saying("unpark")))
	b.Edge(fermata.Start, "park")
	b.OnCancel("unpark")
	return compile(b)
}

// acting returns a node that goes through the waits, with an effect after each.
func (w errands) acting(waits ...func(context.Context) (string, error)) func(context.Context, *errand) error {
	return watched(w.workload, func(ctx context.Context, s *errand) error {
		for _, wait := range waits {
			text, err := wait(ctx)
			if err == nil {
				_, err = w.effect(ctx, text)
			}
			if err != nil {
				return err
			}
			s.Log.Append(text)
		}
		return nil
	})
}

func saying(text string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return text, nil }
}

// ages is longer than a driver ever moves its clock.
const ages = 10_000 * time.Hour

func paymentOrTimeout(ctx context.Context) (string, error) {
	text := "no payment"
	_, err := fermata.First(ctx, paid.Into(&text), fermata.After(ages))
	return text, err
}

func refundOrTimeout(ctx context.Context) (string, error) {
	text := "no refund"
	_, err := fermata.First(ctx, refund.Into(&text), fermata.After(90*time.Minute))
	return text, err
}

func approval(ctx context.Context) (string, error) {
	text := "no approval"
	_, err := fermata.First(ctx, fermata.AskInto(&text, "approve?", fermata.AskOptions[string]{}), never.Into(&text), fermata.After(ages))
	return text, err
}

// courier is the application that takes an errand to its end. It runs a paused
// thread only when the store says that it is due, so a lost wake-up leaves it stuck.
type courier struct {
	thread *fermata.Thread[errand]
	store  store.Store
	clock  *fermatatest.Clock
	random *rand.Rand
	// sent counts the letters that this courier has seen accepted.
	sent int
}

func newCourier(s store.Store, thread string, options fermata.Options, tell func(event), seed uint64) *courier {
	c := &courier{store: s, clock: fermatatest.NewClock(time.Now()), random: rand.New(rand.NewPCG(seed, 0))}
	options.Wait, options.Clock = true, c.clock
	c.thread = errands{workload{tell: tell}, c.cancel}.graph().With(options).Thread(s, thread)
	return c
}

func (c *courier) cancel(ctx context.Context) error {
	if err := refund.Send(ctx, c.thread, "refund", fermata.SendOptions{Key: "refund"}); err != nil {
		return err
	}
	return c.thread.Cancel(ctx, "no longer wanted")
}

// advance does what the thread needs next, and meanwhile sends some of the letters.
func (c *courier) advance(ctx context.Context) (finished bool, err error) {
	allSent, upTo := c.sent == len(letters), min(c.sent+1+c.random.IntN(3), len(letters))
	var sending errgroup.Group
	sending.Go(func() error {
		for ; c.sent < upTo; c.sent++ {
			letter := letters[c.sent]
			if err := letter.topic.Send(ctx, c.thread, letter.text, fermata.SendOptions{Key: letter.text}); err != nil {
				return err
			}
		}
		return nil
	})
	finished, err = c.act(ctx, allSent)
	sendErr := sending.Wait()
	if errors.Is(sendErr, errInjected) {
		sendErr = errInjected // that a letter was refused says nothing of the verb beside it
	}
	return finished, errors.Join(err, sendErr)
}

func (c *courier) act(ctx context.Context, allSent bool) (finished bool, err error) {
	entry, err := c.store.Get(ctx, c.thread.ID())
	if errors.Is(err, store.ErrNotFound) || err == nil && entry.Head == 0 {
		_, err = c.thread.Run(ctx, func(s *errand) { s.Live = c.random.IntN(2) == 0 })
		return false, err
	} else if err != nil {
		return false, err
	}
	due, err := c.store.List(ctx, store.Filter{IDs: []string{entry.ID}, DueBy: c.clock.Now()})
	switch {
	case err != nil:
	case len(due.Threads) > 0 || entry.Status == fermata.StatusRunning:
		c.clock.Advance(20 * time.Minute) // it must catch up with that of a courier that has died
		_, err = c.thread.Wake(ctx)
	case entry.Status == fermata.StatusCancelled:
		return true, nil
	case entry.Status != fermata.StatusPaused:
		_, err = c.thread.Continue(ctx)
	case allSent:
		err = c.prod(ctx, entry.Due)
	}
	if errors.Is(err, fermata.ErrCancelled) {
		err = nil
	}
	return false, err
}

// prod gives a thread that has had all its letters what it waits for.
func (c *courier) prod(ctx context.Context, due time.Time) error {
	now, err := c.thread.State(ctx)
	switch wait := due.Sub(c.clock.Now()); {
	case err != nil:
		return err
	case !due.IsZero() && wait < ages/2:
		c.clock.Advance(max(wait, 0))
		return nil
	case len(now.Interrupts) > 0:
		return c.thread.Accept(ctx, fermata.Answers{now.Interrupts[0].ID: "approval"})
	case slices.Equal(now.Next, []string{"hold"}):
		return c.cancel(ctx)
	default:
		return fmt.Errorf("a signal or a wake-up was lost: %v wait for %+v, with %d signals unread", now.Next, now.Waits, len(now.Signals))
	}
}

// verifyErrand checks that each signal and timer counted once, that the right side
// won each race, and that both undo nodes ran, innermost first.
func verifyErrand(t testing.TB, s store.Store, thread string) {
	t.Helper()
	now, err := errands{}.graph().Thread(s, thread).State(t.Context())
	must(t, err)
	var effects []string
	for action, err := range fermata.Inspect(s, thread).Trace(t.Context()) {
		if must(t, err); action.Kind == fermata.KindDo && action.Outcome == fermata.OutcomeDone {
			effects = append(effects, string(action.Value))
		}
	}
	const parallel = 9
	slices.Sort(effects[:min(parallel, len(effects))])
	const want = `["did approval" "did no refund" "did parcel 1" "did parcel 2" "did parcel 3" "did parcel 4" "did payment" ` +
		`"did reminder 1" "did reminder 2" "did [note 1 note 2]" "did park" "did unpark" "did release"]`
	if got := fmt.Sprint(effects); got != want {
		t.Errorf("thread %q had the effects\n%s\nwant\n%s", thread, got, want)
	}
	if now.Status != fermata.StatusCancelled || len(now.Waits) > 0 || len(now.Signals) != 1 || now.Signals[0].Topic != "refund" {
		t.Errorf("thread %q is %s, with the waits %+v and the signals %+v; want it cancelled, with only the refund unread",
			thread, now.Status, now.Waits, now.Signals)
	}
}

func TestUndisturbedErrandIsRight(t *testing.T) {
	eachMode(t, func(t *testing.T, mode fermata.Durability) {
		for seed := range uint64(4) {
			s, w := memory.New(), newWitness(t, mode)
			must(t, finish(t.Context(), newCourier(s, "t", fermata.Options{Durability: mode}, w.see, seed)))
			verifyErrand(t, s, "t")
		}
	})
}
