package fermata_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// mailHook calls before ahead of each read of a mailbox.
type mailHook struct {
	*memory.Store
	before func()
}

func (s mailHook) Mail(ctx context.Context, thread string, query store.MailQuery) ([]store.Mail, error) {
	s.before()
	return s.Store.Mail(ctx, thread, query)
}

func TestADeadlineSetDuringADeliveryHidesNoEarlierOne(t *testing.T) {
	delivering, asked, applied := make(chan struct{}), make(chan struct{}, 3), make(chan struct{}, 3)
	askFor := func(d time.Duration) nodeFunc {
		return func(ctx context.Context, _ *job) error {
			_, err := fermata.AskWith(ctx, "q", fermata.AskOptions[string]{Deadline: epoch.Add(d), Default: "no"})
			if err != nil {
				asked <- struct{}{}
			} else {
				applied <- struct{}{}
			}
			return err
		}
	}
	finish := make(chan struct{})
	defer close(finish)
	h := timedOn(mailHook{memory.New(), sync.OnceFunc(func() {
		close(delivering)
		<-asked
	})}, abreast(t, map[string]nodeFunc{
		"first":  askFor(time.Hour),
		"second": askFor(2 * time.Hour),
		"late":   func(ctx context.Context, s *job) error { <-delivering; return askFor(100*time.Hour)(ctx, s) },
		"slow":   func(context.Context, *job) error { <-finish; return nil },
	}))
	ended := inBackground(t, h.Thread)
	within(t, asked)
	within(t, asked)
	for range 2 {
		h.clock.Advance(time.Hour)
		within(t, applied)
	}
	finish <- struct{}{}
	only(t, ended())
}
