//go:build unix

package trust

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

func TestPostgresRestartsInMidRun(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s, r := stores.Fixture{URL: server.URL}.Open(t), random(t)
	restarts := size(2, 30)
	var failures atomic.Int64
	for restart := range restarts {
		// One task waits for the server to stop, so that it does stop in mid-run. The
		// other tasks and threads carry on into the crash.
		var countdown atomic.Int64
		countdown.Store(int64(1 + r.IntN(undisturbed().events)))
		reached, stopped, started := make(chan struct{}), make(chan struct{}), make(chan struct{})
		var drivers sync.WaitGroup
		var threads []string
		for _, mode := range modes {
			// With the short lease a verb gives up; with the long one it can outlast the restart.
			for _, ttl := range []time.Duration{shortLease, 3 * time.Second} {
				thread, w := fmt.Sprint(restart, " ", mode, " ", ttl), newWitness(t, mode)
				d := newDriver(s, thread, fermata.Options{Durability: mode, LeaseTTL: ttl}, func(e event) {
					if w.see(e); countdown.Add(-1) == 0 {
						close(reached)
						<-stopped
					}
				}, r.Uint64())
				threads = append(threads, thread)
				drivers.Go(func() { failures.Add(outlast(t, d, started)) })
			}
		}
		<-reached
		server.Stop(t)
		close(stopped)
		server.Start(t)
		close(started)
		drivers.Wait()
		for _, thread := range threads {
			verify(t, s, thread)
		}
	}
	t.Logf("%d restarts under %d runs each; %d verbs failed and were carried on", restarts, 2*len(modes), failures.Load())
}

// outlast drives a thread to its end, and returns how many verbs failed.
func outlast(t *testing.T, d driver, started <-chan struct{}) (failures int64) {
	// Each pooled connection can fail once before it is replaced.
	const maxFailures = 50
	for {
		err := d.finish(t.Context())
		if err == nil {
			return failures
		}
		if failures++; failures > maxFailures || errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrConflict) {
			t.Errorf("after %d failures: %v", failures, err)
			return failures
		}
		<-started
	}
}
