package runs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/pgproxy"
	"github.com/fermata/fermata/internal/test/testenv/stores"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scripted is a host whose runs do as a function says, and touch no thread.
type scripted struct {
	commandHost
	do func(context.Context, *Attempt) error
}

func (h scripted) Execute(ctx context.Context, a *Attempt) (Outcome, error) {
	return Outcome{}, h.do(ctx, a)
}

// open returns a queue, which is started if it has something to do.
func open(t *testing.T, f stores.Fixture, limits Limits, do func(context.Context, *Attempt) error) *Queue {
	t.Helper()
	graph, err := fermata.Workflow("g", func(context.Context, *struct{}) error { return nil })
	must(t, err)
	q, err := Open(t.Context(), Config{
		Store: f.Open(t), Graphs: []fermata.AnyGraph{graph}, Host: scripted{do: do}, Limits: limits,
		Options: fermata.Options{LeaseTTL: time.Hour}, Logger: slog.New(slog.DiscardHandler), Meter: noop.Meter{},
	})
	must(t, err)
	t.Cleanup(func() {
		_ = q.Shutdown(t.Context()) // it reports the runs that it stopped
		must(t, q.Close())
	})
	if do != nil {
		must(t, q.Start())
	}
	return q
}

func submit(t *testing.T, q *Queue, id string, delay time.Duration) {
	t.Helper()
	_, err := q.Submit(t.Context(), Submission{Spec: Spec{ID: id, Thread: id, Graph: "g", Request: []byte("{}"), Logged: true}, Delay: delay})
	must(t, err)
}

// read returns the data of a run's events, up to its end.
func read(t *testing.T, q *Queue, run string, after int64) (all []string, _ error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	f := q.Follow(run, after)
	defer f.Close()
	for {
		events, ended, err := f.Next(ctx, nil)
		for _, e := range events {
			all = append(all, string(e.Data))
		}
		if ended != nil || err != nil {
			return all, err
		}
	}
}

func TestEveryReaderGetsEveryEventOnceAcrossAttempts(t *testing.T) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		const each = 300
		padding := strings.Repeat(" ", 8<<10) // so that the run gets ahead of the table, and readers fall behind the run
		worker := open(t, f, Limits{}, func(_ context.Context, a *Attempt) error {
			for i := range each {
				a.Log.Add("e", fmt.Append(nil, (a.Run.Attempt-1)*each+i, padding))
			}
			if a.Run.Attempt == 1 {
				return &Later{Err: errors.New("again")}
			}
			return nil
		})
		other := worker
		if f.Name != "memory" {
			other = open(t, f, Limits{}, nil)
		}
		check := func(q *Queue, from int) {
			got, err := read(t, q, "r", int64(from-1))
			if len(got) != 2*each-from || err != nil {
				t.Errorf("from %d came %d events and %v", from, len(got), err)
			}
			for i, data := range got {
				if number := strings.TrimSpace(data); number != strconv.Itoa(from+i) {
					t.Errorf("event %d is %s", from+i, number)
					return
				}
			}
		}
		submit(t, worker, "r", 0)
		var readers sync.WaitGroup
		readers.Go(func() { check(worker, 0) })
		readers.Go(func() { check(other, 0) })
		readers.Wait()
		check(other, 123)
	})
}

func TestAFollowerIsToldOfEventsThatWereDropped(t *testing.T) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		q := open(t, f, Limits{LogBytes: 1 << 20}, func(_ context.Context, a *Attempt) error {
			for range 100 {
				a.Log.Add("e", make([]byte, 64<<10))
			}
			return nil
		})
		submit(t, q, "r", 0)
		_, err := q.Wait(t.Context(), "r")
		must(t, err)
		if _, err := read(t, q, "r", 3); !errors.Is(err, ErrEventsExpired) {
			t.Errorf("got %v", err)
		}
		if kept, err := read(t, q, "r", FromStart); len(kept) == 0 || len(kept) > 60 || err != nil {
			t.Errorf("%d events are kept (%v)", len(kept), err)
		}
	})
}

func TestAFollowerThatLearnsOfTheEndBeforeItsSignalMissesNoEvent(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		worker, other := open(t, f, Limits{}, nil), open(t, f, Limits{}, nil)
		submit(t, worker, "r", 0)
		a, follower := claimed(t, worker, "r"), other.Follow("r", FromStart)
		defer follower.Close()
		_, err := follower.read(t.Context())
		must(t, err)

		a.Log.Add("e", []byte("last"))
		worker.finish(a, verdict{Outcome: Outcome{Status: Succeeded}})
		other.hub.ended(reaches(t, worker, "r", Succeeded))
		if events, _, err := follower.Next(t.Context(), nil); len(events) != 1 || err != nil {
			t.Errorf("got the events %v and %v", events, err)
		}
	})
}

func TestStreamsShareTheirStatements(t *testing.T) {
	t.Parallel()
	f := stores.Postgres(t)
	proxy, err := pgproxy.Start(f.URL)
	must(t, err)
	t.Cleanup(func() { must(t, proxy.Close()) })
	f.URL = proxy.URL
	const streams, idle, tokens = 20, 200, 100
	began, talk := make(chan struct{}), make(chan struct{})
	worker := open(t, f, Limits{}, func(_ context.Context, a *Attempt) error {
		began <- struct{}{}
		<-talk
		for range tokens {
			a.Log.Add("token", nil)
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	other := open(t, f, Limits{}, nil)
	submit(t, worker, "idle", time.Hour)
	var readers, idlers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer idlers.Wait()
	defer stop()
	for range idle {
		idlers.Go(func() { _, _ = other.Wait(ctx, "idle") })
	}
	for i := range streams {
		submit(t, worker, strconv.Itoa(i), 0)
		<-began
		readers.Go(func() {
			if got, err := read(t, []*Queue{worker, other}[i%2], strconv.Itoa(i), FromStart); len(got) != tokens {
				t.Errorf("%d tokens came (%v)", len(got), err)
			}
		})
	}
	before, _ := proxy.Counts()
	start := time.Now()
	close(talk)
	readers.Wait()
	// A statement for each token, or for each idle stream each second, would be far more.
	if after, _ := proxy.Counts(); float64(after-before) > 200+170*time.Since(start).Seconds() {
		t.Errorf("%d statements in %v", after-before, time.Since(start))
	}
}

func TestACancellationReachesAnotherReplicaWithNoPoll(t *testing.T) {
	t.Parallel()
	f := stores.Postgres(t)
	holder, other := open(t, f, Limits{}, nil), open(t, f, Limits{}, nil) // neither is started, so neither polls
	for !holder.table.listening() {
		time.Sleep(10 * time.Millisecond)
	}
	submit(t, holder, "r", 0)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	a, j := &Attempt{q: holder, cancel: cancel}, job{Run: "r", Thread: "r", Graph: "g"}
	holder.workers.enter(j, a)
	_, err := holder.claim(a, j, nil)
	must(t, err)
	must(t, other.Cancel(t.Context(), "r", "r", Interrupt))
	select {
	case <-ctx.Done():
	case <-time.After(time.Minute):
		t.Error("the attempt was not stopped")
	}
}

func TestChunksKeepTheirEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var events []Event
		for id, n := int64(0), rapid.IntRange(0, 20).Draw(t, "count"); len(events) < n; id += rapid.Int64Range(1, 2).Draw(t, "step") {
			events = append(events, Event{id, rapid.String().Draw(t, "name"), []byte(rapid.String().Draw(t, "data"))})
		}
		var got []Event
		for _, c := range chunksOf("r", events) {
			data := c.encode()
			decoded, err := decodeChunk("r", c.last(), data)
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, decoded.events...)
			_, _ = decodeChunk("r", 0, data[:rapid.IntRange(0, len(data)).Draw(t, "cut")]) // damage must not panic
		}
		if fmt.Sprint(got) != fmt.Sprint(events) {
			t.Fatalf("got %v", got)
		}
	})
}
