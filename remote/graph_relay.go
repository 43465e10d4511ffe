package remote

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
)

// relay keeps a remote run's questions and waits in step with the caller's while the run
// is at work, so that none has to wait for a slow sibling. It only saves time: whatever
// it misses, the exit and the next entry bring.
type relay struct {
	*entry
	news chan struct{}
	// sent holds what the run has been given.
	sent link.Settlements
}

// relayLag spares a run that is about to pause the requests.
const relayLag = 10 * time.Millisecond

// startRelay returns the function to call when either side has news, and one that ends
// the relay and waits for it.
func (e *entry) startRelay(ctx context.Context, sent link.Settlements) (notify, stop func()) {
	r := &relay{entry: e, news: make(chan struct{}, 1), sent: link.Settlements{}}
	maps.Copy(r.sent, sent)
	ctx, cancel := context.WithCancel(ctx)
	var working sync.WaitGroup
	working.Go(func() { r.run(ctx) })
	return r.notify, func() {
		cancel()
		working.Wait()
	}
}

func (r *relay) notify() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

func (r *relay) run(ctx context.Context) {
	if !r.awaitNews(ctx) {
		return
	}
	defer r.caller.OnSettled(r.notify)()
	for more := true; more; more = r.awaitNews(ctx) {
		_ = r.exchange(ctx) // a failure that lasts comes again at the exit
	}
}

// awaitNews returns false if the run ends first, or soon after.
func (r *relay) awaitNews(ctx context.Context) bool {
	select {
	case <-r.news:
	case <-ctx.Done():
		return false
	}
	select {
	case <-time.After(relayLag):
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *relay) exchange(ctx context.Context) error {
	exit, err := r.readExit(ctx)
	if err != nil {
		return err
	}
	open := openOf(exit)
	if err := r.caller.Drop(open); err != nil {
		return err
	}
	settled, err := r.caller.Mirror(context.WithoutCancel(ctx), open)
	if err != nil || !hasNews(settled, r.sent) {
		return err
	}
	// A signal must be taken for good before the remote graph can act on it.
	if err := r.caller.Flush(); err != nil {
		return err
	}
	if err := r.client.do(ctx, post(wire.Relayed{Settled: settled}, "fermata", "threads", r.thread, "settlements")); err != nil {
		return err
	}
	maps.Copy(r.sent, settled)
	return nil
}

// hasNews reports whether any of the settlements is not among those sent.
func hasNews(settled, sent link.Settlements) bool {
	for id := range settled {
		if _, old := sent[id]; !old {
			return true
		}
	}
	return false
}
