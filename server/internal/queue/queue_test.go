package queue_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/pgqueue"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type execute func(context.Context, *queue.Run, *queue.Log) queue.Outcome

func (e execute) Execute(ctx context.Context, run *queue.Run, log *queue.Log) queue.Outcome {
	return e(ctx, run, log)
}
func (execute) Undo(context.Context, *queue.Run) error    { return nil }
func (execute) Announce(*queue.Run) []ledger.Write        { return nil }
func (execute) Cleanup(context.Context, *queue.Run) error { return nil }

var success = queue.Outcome{Status: wire.RunSuccess}

// faulty is a ledger whose commits can be cut off, or can lose their acknowledgement.
type faulty struct {
	ledger.Ledger
	cut      atomic.Bool
	loseAcks atomic.Int32
}

func (f *faulty) Commit(ctx context.Context, writes ...ledger.Write) error {
	if f.cut.Load() {
		return errors.New("cut off")
	}
	err := f.Ledger.Commit(ctx, writes...)
	if err == nil && f.loseAcks.Add(-1) >= 0 {
		return errors.New("acknowledgement lost")
	}
	return err
}

func start(t *testing.T, f stores.Fixture, silence time.Duration, e execute, adjust ...func(*queue.Config)) (*queue.Queue, *faulty) {
	t.Helper()
	config := queue.Config{
		Transport: queue.NewLocal(10), Executor: e, Logger: slog.New(slog.DiscardHandler), Worker: uuid.NewString(),
		Graphs: []string{"g"}, Silence: silence, EventTTL: time.Minute, MaxPending: 100, MaxPerThread: 100, MaxLogBytes: 1000,
	}
	records := &faulty{Ledger: ledger.NewMemory()}
	var err error
	switch s := f.Open(t).(type) {
	case *sqlite.Store:
		records.Ledger, err = ledger.OpenSQLite(t.Context(), s.DB())
	case *postgres.Store:
		var release func() error
		records.Ledger, release, err = ledger.OpenPostgres(t.Context(), s.Pool(), s.Schema())
		t.Cleanup(func() { must(t, release()) })
		config.Transport = pgqueue.New(pgqueue.Config{
			Pool: s.Pool(), Schema: s.Schema(), Logger: config.Logger, Worker: config.Worker, Graphs: config.Graphs, Workers: 10,
		})
	}
	must(t, err)
	config.Ledger = records
	for _, change := range adjust {
		change(&config)
	}
	q := queue.New(t.Context(), config)
	must(t, q.Start(t.Context()))
	t.Cleanup(func() { must(t, q.Shutdown(context.Background())) })
	return q, records
}

func spec(id string) queue.Spec { return queue.Spec{ID: id, Thread: "t", Graph: "g"} }

func submit(t *testing.T, q *queue.Queue, id string) *queue.Run {
	t.Helper()
	run, err := q.Submit(t.Context(), spec(id))
	must(t, err)
	return run
}

func follow(t *testing.T, q *queue.Queue, id string, after int64) (ids []int64, ended *queue.Run, err error) {
	follower := q.Follow(id, after)
	defer follower.Close()
	for ended == nil && err == nil {
		var events []ledger.Event
		events, ended, err = follower.Next(t.Context(), nil)
		for _, event := range events {
			ids = append(ids, event.ID)
		}
	}
	return ids, ended, err
}

func TestRunsOfAThreadGoOneAtATimeInOrder(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		var (
			turn  sync.Mutex
			order string
			gate  = make(chan struct{})
		)
		record := func(_ context.Context, run *queue.Run, _ *queue.Log) queue.Outcome {
			if !turn.TryLock() {
				t.Error("two runs at once")
				return success
			}
			defer turn.Unlock()
			<-gate
			order += run.ID
			return success
		}
		a, _ := start(t, f, time.Minute, record)
		b, _ := start(t, f, time.Minute, record)
		for i, id := range strings.Split("qwertyuiop", "") {
			submit(t, []*queue.Queue{a, b}[i%2], id)
		}
		close(gate)
		_, err := a.Wait(t.Context(), "p")
		must(t, err)
		turn.Lock()
		defer turn.Unlock()
		if order != "qwertyuiop" {
			t.Errorf("the order was %s", order)
		}
	})
}

func TestAWorkerThatIsCutOffLosesItsRun(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		started, stopped := make(chan struct{}), make(chan struct{})
		work := func(ctx context.Context, run *queue.Run, log *queue.Log) queue.Outcome {
			log.Add("custom", []byte("1"))
			log.Add("custom", []byte("2"))
			if run.Attempt > 1 {
				return success
			}
			close(started)
			<-ctx.Done()
			close(stopped)
			return queue.Outcome{Status: wire.RunError}
		}
		a, records := start(t, f, 500*time.Millisecond, work)
		submit(t, a, "r")
		<-started
		records.cut.Store(true)
		b, _ := start(t, f, 500*time.Millisecond, work)
		ids, ended, err := follow(t, b, "r", queue.FromStart)
		must(t, err)
		if len(ids) != 4 || !slices.IsSorted(ids) || len(slices.Compact(ids)) != 4 {
			t.Errorf("event IDs are %v, want four that rise", ids)
		}

		records.cut.Store(false)
		<-stopped
		must(t, a.Shutdown(t.Context()))
		if again, err := b.Get(t.Context(), "r"); err != nil || again.Version() != ended.Version() || again.Phase != wire.RunSuccess {
			t.Errorf("the first worker changed the run to %+v (%v)", again, err)
		}
	})
}

func TestALostAcknowledgementStrandsNoRun(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		var executed atomic.Int32
		q, records := start(t, f, time.Minute, func(context.Context, *queue.Run, *queue.Log) queue.Outcome {
			executed.Add(1)
			return success
		})
		records.loseAcks.Store(3) // the submission, a reclaim and the claim
		if _, err := q.Submit(t.Context(), spec("r")); err == nil {
			t.Fatal("the fault did not strike")
		}
		if run, err := q.Wait(t.Context(), "r"); err != nil || run.Phase != wire.RunSuccess || executed.Load() != 1 {
			t.Errorf("got %+v, %v after %d executions", run, err, executed.Load())
		}
	})
}

// lossy drops its first dispatch, and says nothing.
type lossy struct {
	queue.Transport
	dropped atomic.Bool
}

func (l *lossy) Dispatch(ctx context.Context, graph, run string) error {
	if !l.dropped.Swap(true) {
		return nil
	}
	return l.Transport.Dispatch(ctx, graph, run)
}

func TestALostDispatchStrandsNoRun(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		q, _ := start(t, f, 500*time.Millisecond, func(context.Context, *queue.Run, *queue.Log) queue.Outcome { return success },
			func(config *queue.Config) { config.Transport = &lossy{Transport: config.Transport} })
		submit(t, q, "r")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if run, err := q.Wait(ctx, "r"); err != nil || run.Phase != wire.RunSuccess {
			t.Errorf("got %+v, %v", run, err)
		}
	})
}

func TestAFollowerIsToldOfEventsThatWereDropped(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		next := make(chan struct{})
		q, _ := start(t, f, time.Minute, func(_ context.Context, _ *queue.Run, log *queue.Log) queue.Outcome {
			for range next {
				log.Add("custom", make([]byte, 400))
			}
			return success
		})
		submit(t, q, "r")
		prompt := q.Follow("r", queue.FromStart)
		defer prompt.Close()
		for range 5 {
			next <- struct{}{}
			_, _, err := prompt.Next(t.Context(), nil)
			must(t, err)
		}
		close(next)
		_, err := q.Wait(t.Context(), "r")
		must(t, err)
		if _, _, err := follow(t, q, "r", 0); !errors.Is(err, queue.ErrEventsExpired) {
			t.Errorf("after event 0: got %v, want that events expired", err)
		}
		if ids, _, err := follow(t, q, "r", 3); err != nil || !slices.Equal(ids, []int64{4}) {
			t.Errorf("after event 3: got %v, %v", ids, err)
		}
	})
}
