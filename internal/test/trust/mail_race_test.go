//go:build unix

package trust

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

// The clocks of these races stand still: the sender's just before the deadline,
// and the holder's on it. So both are within their rights, and the store must decide.
var deadline = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func clockAt(offset time.Duration) fermata.Options {
	return fermata.Options{Clock: fermatatest.NewClock(deadline.Add(offset))}
}

// newTill takes a payment as a signal or, if asking, as an answer with a deadline.
func newTill(asking bool) *fermata.Graph[gate] {
	b := fermata.NewBuilder[gate]("till")
	b.Topics(paid)
	b.Node("till", func(ctx context.Context, s *gate) (err error) {
		if asking {
			s.By, err = fermata.AskWith(ctx, "who pays?", fermata.AskOptions[string]{Deadline: deadline, Default: "nobody"})
		} else {
			s.By, err = paid.Receive(ctx)
		}
		return err
	})
	b.Edge(fermata.Start, "till")
	return compile(b)
}

// sender posts an answer, or a signal if there is no question, for each heat on its input.
func sender(ctx context.Context, o orders) error {
	s, err := storeurl.Open(ctx, o.Store, storeurl.Config{})
	if err != nil {
		return err
	}
	graph, in, out := newTill(false).With(clockAt(-time.Microsecond)), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var h heat
		if err := in.Decode(&h); errors.Is(err, io.EOF) {
			return s.Close()
		} else if err != nil {
			return err
		}
		thread := graph.Thread(s, h.Thread)
		time.Sleep(time.Until(h.Start))
		r := result{Began: time.Now()}
		if h.Question == "" {
			err = paid.Send(ctx, thread, h.Answer, fermata.SendOptions{})
		} else {
			err = thread.Accept(ctx, fermata.Answers{h.Question: h.Answer})
		}
		if r.End = time.Now(); err != nil {
			r.Error, r.Refused = err.Error(), errors.Is(err, fermata.ErrNotOpen) || errors.Is(err, fermata.ErrExpired)
		}
		if err := out.Encode(r); err != nil {
			return err
		}
	}
}

// handicap is how long after the holder the sender starts. It moves towards
// whichever lost, which keeps the races close on any machine.
type handicap struct {
	delay time.Duration
	// early and late count the races by how the sender did, and overlaps those in
	// which its call and the holder's overlapped.
	early, late, overlaps int
}

func (c *handicap) senderWon(won bool) {
	const stride, most = 100 * time.Microsecond, 20 * time.Millisecond
	if won {
		c.early, c.delay = c.early+1, min(c.delay+stride, most)
	} else {
		c.late, c.delay = c.late+1, max(c.delay-stride, -most)
	}
}

// race runs the holder's verb against the other process's post.
func (c *handicap) race(t *testing.T, other rival, h heat, verb func() error) (posted result) {
	t.Helper()
	start := time.Now().Add(time.Millisecond + max(-c.delay, 0))
	h.Answer, h.Start = other.name, start.Add(c.delay)
	must(t, other.heats.Encode(h))
	time.Sleep(time.Until(start))
	began := time.Now()
	must(t, verb())
	end := time.Now()
	must(t, other.results.Decode(&posted))
	if posted.Began.Before(end) && began.Before(posted.End) {
		c.overlaps++
	}
	return posted
}

// eachMailRace runs the heats on each SQL store, going through the modes.
func eachMailRace(t *testing.T, run func(t *testing.T, s store.Store, other rival, c *handicap, thread string, mode fermata.Durability)) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		s, other, c := f.Open(t), startRival(t, "sender", "north", f.URL), new(handicap)
		heats := size(40, 10_000)
		for i := range heats {
			run(t, s, other, c, fmt.Sprint("heat ", i), modes[i%len(modes)])
		}
		if full && min(c.early, c.late) < heats/10 {
			t.Error("one side won nearly always, so these were hardly races")
		}
		t.Logf("%d races, the calls overlapping in %d; the sender was early in %d and late in %d", heats, c.overlaps, c.early, c.late)
	})
}

// wakeIfDue does what a runner would, and returns who paid.
func wakeIfDue(t *testing.T, s store.Store, thread *fermata.Thread[gate]) string {
	t.Helper()
	due, err := s.List(t.Context(), store.Filter{IDs: []string{thread.ID()}, DueBy: deadline})
	if must(t, err); len(due.Threads) > 0 {
		_, err = thread.Wake(t.Context())
		must(t, err)
	}
	final, err := thread.State(t.Context())
	if must(t, err); final.Status != fermata.StatusDone || len(final.Signals) > 0 {
		t.Fatalf("a wake-up was lost: %q is %s, with %d signals unread", thread.ID(), final.Status, len(final.Signals))
	}
	return final.State.By
}

func TestASignalRacesTheHolderLettingGo(t *testing.T) {
	graph := newTill(false).With(clockAt(0))
	eachMailRace(t, func(t *testing.T, s store.Store, other rival, c *handicap, id string, mode fermata.Durability) {
		thread := graph.Thread(s, id).With(fermata.Options{Durability: mode})
		var left fermata.Snapshot[gate]
		posted := c.race(t, other, heat{Thread: id}, func() (err error) {
			left, err = thread.Run(t.Context(), nil)
			return err
		})
		if by := wakeIfDue(t, s, thread); posted.Error != "" || by != other.name {
			t.Fatalf("%q was paid by %q, after %+v", id, by, posted)
		}
		c.senderWon(left.Status == fermata.StatusDone)
	})
}

func TestAnAnswerRacesItsDeadline(t *testing.T) {
	graph := newTill(true)
	eachMailRace(t, func(t *testing.T, s store.Store, other rival, c *handicap, id string, mode fermata.Durability) {
		thread := graph.Thread(s, id).With(fermata.Options{Durability: mode})
		paused, err := thread.With(clockAt(-time.Hour)).Run(t.Context(), nil)
		must(t, err)
		thread = thread.With(clockAt(0))
		posted := c.race(t, other, heat{Thread: id, Question: paused.Interrupts[0].ID}, func() error {
			_, err := thread.Wake(t.Context())
			return err
		})
		accepted, by := posted.Error == "", wakeIfDue(t, s, thread)
		if accepted && by != other.name || !accepted && (!posted.Refused || by != "nobody") {
			t.Fatalf("%q was paid by %q, after %+v", id, by, posted)
		}
		c.senderWon(accepted)
	})
}
