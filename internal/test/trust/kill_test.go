//go:build unix

package trust

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
)

// victim drives threads, printing each event, until SIGKILL ends it. It sends the
// signal itself, from a timer, so that a slow parent cannot miss the moment.
func victim(ctx context.Context, o orders) error {
	var mu sync.Mutex
	events := 0
	count := func() {
		if events == o.Events {
			time.AfterFunc(time.Duration(o.Fuse)*time.Microsecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
		}
		events++
	}
	count()
	out := json.NewEncoder(os.Stdout) // one write for each line, which a pipe keeps whole
	tell := func(e event) {
		mu.Lock()
		defer mu.Unlock()
		if err := out.Encode(e); err != nil {
			panic(err)
		}
		count()
	}
	s, err := storeurl.Open(ctx, o.Store, storeurl.Config{})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for i, thread := range o.Threads {
		app := trials[o.Trial].start(s, thread, fermata.Options{Durability: o.Mode, LeaseTTL: shortLease}, tell, o.Seed+uint64(i))
		group.Go(func() error { return finish(ctx, app) })
	}
	return errors.Join(group.Wait(), s.Close())
}

func TestKilledAtRandomMoments(t *testing.T) {
	t.Parallel()
	eachTrial(t, killAtRandom)
}

func killAtRandom(t *testing.T, name string, trial trial) {
	eachDurableMode(t, func(t *testing.T, f stores.Fixture, mode fermata.Durability) {
		r, w := random(t), newWitness(t, mode)
		kills, wanted, threads := 0, size(4, 200), 0
		for ; kills < wanted && !t.Failed(); threads += 2 {
			o := orders{Store: f.URL, Trial: name, Mode: mode, Threads: []string{fmt.Sprint(mode, threads), fmt.Sprint(mode, threads+1)}}
			for {
				if o.aim(r); kills >= wanted {
					o.Events = -1
				}
				killed := runVictim(t, o, w)
				// The store is not held open, so on SQLite recovery starts from the files alone.
				s, err := storeurl.Open(t.Context(), f.URL, storeurl.Config{})
				must(t, err)
				for _, thread := range o.Threads {
					if w.survey(t, s, thread); !killed {
						trial.verify(t, s, thread)
					}
				}
				if must(t, s.Close()); !killed {
					break
				}
				kills++
			}
		}
		t.Logf("%d kills over %d threads; %d effects were in flight and happened again, each with its key", kills, threads, w.repeats)
	})
}

// aim picks the moment: mostly within a few commits of some event, and sometimes
// while the process opens the store or takes the threads over.
func (o *orders) aim(r *rand.Rand) {
	o.Seed, o.Events, o.Fuse = r.Uint64(), 1+r.IntN(trials[o.Trial].events()/2), r.IntN(1<<r.IntN(13))
	if r.IntN(10) == 0 {
		o.Events, o.Fuse = 0, r.IntN(30_000)
	}
}

func runVictim(t *testing.T, o orders, w *witness) (killed bool) {
	t.Helper()
	cmd := cast(t, "victim", o)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		killed = exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	}
	if err != nil && !killed {
		t.Fatalf("%+v: %v\n%s", o, err, cmd.Stderr)
	}
	for line := range bytes.Lines(output) {
		var e event
		must(t, json.Unmarshal(line, &e))
		w.see(e)
	}
	return killed
}
