package release

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/internal/storeurl"
)

var (
	keptTopic = fermata.NewTopic[string]("paid")
	keptEpoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// waitingThread is of a graph that uses what format 2 added. Like kept, it must not change.
func waitingThread(s storeurl.Store, id string, clock fermata.Clock) *fermata.Thread[kept] {
	b := fermata.NewBuilder[kept]("waiting")
	b.Node("wait", func(ctx context.Context, s *kept) error {
		_, err := fermata.DoWith(ctx, "reserve", func(ctx context.Context, _ string) (bool, error) {
			if s.Title == "retrying" && fermata.Now(ctx).Equal(keptEpoch) {
				return false, errors.New("not yet")
			}
			return true, nil
		}, fermata.DoOptions{Input: s.Title, Retry: fermata.Retry{Attempts: 2, Delay: time.Hour, Durable: true}})
		if err != nil {
			return err
		}
		value, from := "timeout", fermata.Origin{}
		asked := fermata.AskInto(&value, "Ship?", fermata.AskOptions[string]{Audience: []string{"finance"}, From: &from})
		_, err = fermata.First(ctx, asked, keptTopic.IntoFrom(&value, &from), fermata.After(72*time.Hour))
		s.Log.Append(value + " by " + from.By)
		return err
	})
	b.Node("undo", func(ctx context.Context, s *kept) error {
		s.Log.Append("undone")
		return fermata.Sleep(ctx, time.Hour)
	})
	b.Edge(fermata.Start, "wait")
	b.OnCancel("undo")
	return must(b.Compile()).Thread(s, id).With(fermata.Options{Clock: clock, By: "ada"})
}

func populateWaits(ctx context.Context, s storeurl.Store) {
	clock := fermatatest.NewClock(keptEpoch)
	start := func(id string) *fermata.Thread[kept] {
		thread := waitingThread(s, id, clock)
		must(thread.Run(ctx, func(s *kept) { s.Title = id }))
		return thread
	}
	start("sleeping")
	start("retrying")
	answered := start("answered")
	must(0, answered.Accept(ctx, fermata.Answers{must(answered.State(ctx)).Interrupts[0].ID: "yes"}))
	signalled := start("signalled")
	for _, key := range []string{"first", "second"} {
		must(0, keptTopic.Send(ctx, signalled, key, fermata.SendOptions{Key: key}))
	}
	undoing := start("undoing")
	must(0, undoing.Cancel(ctx, "no"))
	must(undoing.Wake(ctx))
	must(0, fermata.Prune(ctx, s, "undoing", 1))
}

func checkWaits(t *testing.T, s storeurl.Store, file string) {
	t.Helper()
	ctx, clock := t.Context(), fermatatest.NewClock(keptEpoch.Add(100*time.Hour))
	must(0, keptTopic.Send(ctx, waitingThread(s, "signalled", clock), "repeated", fermata.SendOptions{Key: "first"}))
	for id, want := range map[string]string{
		"sleeping": "done [timeout by ] 0", "retrying": "paused [] 0", "answered": "done [yes by ada] 0",
		"signalled": "done [first by ada] 1", "undoing": "cancelled [undone] 0",
	} {
		res := must(waitingThread(s, id, clock).Wake(ctx))
		if got := fmt.Sprint(res.Status, " ", res.State.Log, " ", len(res.Signals)); got != want || id == "retrying" && len(res.Interrupts) != 1 {
			t.Errorf("%s: thread %q wakes as %q, want %q", file, id, got, want)
		}
	}
}
