package watch_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata/store/internal/watch"
)

func TestOnePollServesAllLongWatchesAndNoShortOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls, lastMail, notices atomic.Int64
		hub := watch.Hub{Poll: func(_ context.Context, threads []string) (map[string]int64, error) {
			if polls.Add(1) == 1 || len(threads) != 2 {
				return nil, errors.New("the store is away")
			}
			return map[string]int64{"a": lastMail.Load()}, nil
		}}
		expect := func(what string, wantPolls, wantNotices int64) {
			t.Helper()
			if synctest.Wait(); polls.Load() != wantPolls || notices.Load() != wantNotices {
				t.Errorf("%s: %d polls and %d notices, want %d and %d", what, polls.Load(), notices.Load(), wantPolls, wantNotices)
			}
		}
		notify := func() { notices.Add(1) }

		stop := hub.Watch("a", 0, notify)
		for range 100 {
			time.Sleep(10 * time.Millisecond)
			previous := stop
			stop = hub.Watch("a", 0, notify)
			previous()
		}
		stop()
		expect("short watches, end to end", 0, 0)

		stopA, stopB := hub.Watch("a", 0, notify), hub.Watch("b", 0, notify)
		time.Sleep(time.Second)
		expect("two long watches", 20, 0)
		lastMail.Store(1)
		time.Sleep(50 * time.Millisecond)
		expect("mail from another process", 21, 1)
		hub.Posted("a", 1)
		hub.Posted("b", 1)
		expect("mail from this one", 21, 2)
		stopA()
		stopB()
		time.Sleep(time.Hour)
		expect("no watch", 21, 2)
	})
}
