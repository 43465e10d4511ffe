//go:build unix

package trust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// partition holds back an Append and every call after it. Once it heals they all
// arrive, as delayed packets would, whether or not their sender still wants that.
type partition struct {
	appends     int // how many get through
	cut, healed chan struct{}
	mu          sync.Mutex
}

func (p *partition) tap(ctx context.Context, method string, call func(context.Context) error) error {
	p.mu.Lock()
	if method == "Append" {
		if p.appends--; p.appends == -1 {
			close(p.cut)
		}
	}
	held := p.appends < 0
	p.mu.Unlock()
	if held {
		<-p.healed
	}
	return call(context.WithoutCancel(ctx))
}

func TestWriterThatLostItsLeaseChangesNothing(t *testing.T) {
	t.Parallel()
	eachDurableMode(t, func(t *testing.T, f stores.Fixture, mode fermata.Durability) {
		r, stale, s := random(t), f.Open(t), f.Open(t)
		takeovers := size(2, 50)
		for i := range takeovers {
			thread, w := fmt.Sprint(mode, i), newWitness(t, mode)
			p := &partition{appends: r.IntN(20), cut: make(chan struct{}), healed: make(chan struct{})}
			heal := sync.OnceFunc(func() { close(p.healed) })
			t.Cleanup(heal)
			lost := make(chan error, 1)
			go func() {
				d := newDriver(tapped{stale, p.tap}, thread, fermata.Options{Durability: mode, LeaseTTL: shortLease}, ignore, 0)
				for {
					if finished, err := d.advance(t.Context()); finished || closed(p.healed) {
						lost <- err
						return
					}
				}
			}()
			select {
			case <-p.cut:
			case err := <-lost:
				t.Fatalf("the writer ended before it was cut off: %v", err)
			}

			successor := newDriver(s, thread, fermata.Options{Durability: mode}, w.see, r.Uint64())
			successor.pause(t, 1+r.IntN(3))
			before := everythingOf(t, s, thread)
			heal()
			if err := <-lost; !errors.Is(err, fermata.ErrLeaseLost) {
				t.Errorf("the old writer got %v, want ErrLeaseLost", err)
			}
			if everythingOf(t, s, thread) != before {
				t.Errorf("the old writer changed thread %q", thread)
			}
			must(t, successor.finish(t.Context()))
			verify(t, s, thread)
		}
		t.Logf("%d takeovers", takeovers)
	})
}

// The last commit of a verb also ends its lease. If the reply is lost, neither the
// repeat nor a renewal in between may take that for the loss of the lease.
func TestLostReplyToTheLastCommitIsNoLostLease(t *testing.T) {
	t.Parallel()
	for _, mode := range modes { // in Sync, a streamed run's last commit has no records
		synctest.Test(t, func(t *testing.T) {
			var struck atomic.Bool
			s := memory.New()
			tap := func(ctx context.Context, method string, call func(context.Context) error) error {
				err := call(ctx)
				if entry, _ := s.Get(ctx, "t"); method != "Append" || entry.Leased || struck.Swap(true) {
					return err
				}
				time.Sleep(shortLease / 2)
				return errInjected
			}
			thread := newGate(func() {}).Thread(tapped{s, tap}, "t").With(fermata.Options{Durability: mode, LeaseTTL: shortLease})
			for _, err := range thread.Stream().Run(t.Context(), nil) {
				must(t, err)
			}
			if !struck.Load() {
				t.Error("no commit ended the lease")
			}
		})
	}
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// everythingOf returns all that a store has of a thread.
func everythingOf(t testing.TB, s store.Store, thread string) string {
	t.Helper()
	entry, err := s.Get(t.Context(), thread)
	must(t, err)
	var all bytes.Buffer
	must(t, fermata.Export(t.Context(), s, thread, &all))
	return fmt.Sprintf("%+v\n%s", entry, &all)
}
