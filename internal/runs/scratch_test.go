package runs

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// flakyStore counts appends, and fails them while it is down.
type flakyStore struct {
	store.Store
	appends atomic.Int64
	down    atomic.Bool
}

func (s *flakyStore) Unwrap() store.Store { return s.Store }

func (s *flakyStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if s.appends.Add(1); s.down.Load() {
		return errors.New("down")
	}
	return s.Store.Append(ctx, lease, batch)
}

// runOneOff runs a node on a thread that nobody keeps, and checks that it succeeds and leaves none.
func runOneOff(t *testing.T, command string, node func(context.Context, *flakyStore) error) (appends int64) {
	t.Helper()
	s := &flakyStore{Store: memory.New()}
	graph, err := fermata.Workflow("g", func(ctx context.Context, _ *struct{}) error { return node(ctx, s) })
	must(t, err)
	q, err := Open(t.Context(), Config{Store: s, Graphs: []fermata.AnyGraph{graph}, Logger: slog.New(slog.DiscardHandler), Meter: noop.Meter{}})
	must(t, err)
	must(t, q.Start())
	_, err = q.Submit(t.Context(), Submission{Spec: Spec{ID: "r", Thread: "t", Graph: "g", Temporary: true, Request: []byte(command)}})
	must(t, err)
	if run, err := q.Wait(t.Context(), "r"); err != nil || run.State != Succeeded {
		t.Errorf("the run is %+v: %v", run, err)
	}
	must(t, errors.Join(q.Shutdown(t.Context()), q.Close()))
	if _, err := s.Get(t.Context(), "t"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the thread is left: %v", err)
	}
	return s.appends.Load()
}

func TestQuickRunWithNoThreadToKeepMakesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if appends := runOneOff(t, `{"verb":"run"}`, func(context.Context, *flakyStore) error { return nil }); appends != 0 {
			t.Errorf("the store saw %d appends", appends)
		}
	})
}

func TestSlowRunWithNoThreadToKeepHoldsALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runOneOff(t, `{"verb":"run"}`, func(ctx context.Context, s *flakyStore) error {
			time.Sleep(2 * scratchTime)
			if thread, err := s.Get(ctx, "t"); !thread.Leased || thread.Head == 0 {
				t.Errorf("the thread is %+v: %v", thread, err)
			}
			return nil
		})
	})
}

func TestSyncRunWithNoThreadToKeepRecordsEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runOneOff(t, `{"verb":"run","durability":"sync"}`, func(ctx context.Context, s *flakyStore) error {
			_, err := fermata.Do(ctx, "charge", func(context.Context, string) (int, error) { return 1, nil })
			if thread, _ := s.Get(ctx, "t"); thread.Head == 0 {
				t.Error("the call's result is not in the store")
			}
			return err
		})
	})
}

func TestAttemptThatLeftNoTraceIsRepeatedWithItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		runOneOff(t, `{"verb":"run","durability":"sync"}`, func(ctx context.Context, s *flakyStore) error {
			_, err := fermata.DoWith(ctx, "look", func(_ context.Context, key string) (int, error) {
				if keys = append(keys, key); len(keys) == 1 {
					s.down.Store(true)
					time.AfterFunc(time.Minute, func() { s.down.Store(false) })
					time.Sleep(2 * scratchTime)
				}
				return 1, nil
			}, fermata.DoOptions{Repeatable: true})
			return err
		})
		if len(keys) != 2 || keys[0] != keys[1] {
			t.Errorf("the keys were %q", keys)
		}
	})
}

func TestQuickRunThatLeavesWorkUnfinishedMakesItsThread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		graph, err := fermata.Workflow("g", func(context.Context, *struct{}) error { return errors.New("broke") })
		must(t, err)
		s := memory.New()
		if _, err := graph.Thread(&scratchStore{Store: s}, "t").Run(t.Context(), nil); err == nil {
			t.Error("the run did not fail")
		}
		if thread, err := s.Get(t.Context(), "t"); thread.Status != fermata.StatusFailed {
			t.Errorf("the thread is %+v: %v", thread, err)
		}
	})
}

// idleOneOff returns a queue that is not started, in which the run "r" of a node is Ready.
func idleOneOff(t *testing.T, s store.Store, node func(context.Context) error) *Queue {
	t.Helper()
	graph, err := fermata.Workflow("g", func(ctx context.Context, _ *struct{}) error { return node(ctx) })
	must(t, err)
	q, err := Open(t.Context(), Config{Store: s, Graphs: []fermata.AnyGraph{graph}, Logger: slog.New(slog.DiscardHandler), Meter: noop.Meter{}})
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	_, err = q.Submit(t.Context(), Submission{Spec: Spec{ID: "r", Thread: "r", Graph: "g", Temporary: true, Request: []byte(`{"verb":"run"}`)}})
	must(t, err)
	return q
}

func TestWorkerThatFrozeAfterItsClaimDoesNotRepeatAQuickRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		entries := 0
		q := idleOneOff(t, memory.New(), func(context.Context) error { entries++; return nil })
		late := claimed(t, q, "r")
		time.Sleep(2 * q.ttl())
		must(t, q.takeOver(t.Context()))
		reaches(t, q, "r", Ready)
		for _, a := range []*Attempt{claimed(t, q, "r"), late} {
			q.finish(a, q.execute(t.Context(), a))
		}
		if reaches(t, q, "r", Succeeded); entries != 1 {
			t.Errorf("the node ran %d times", entries)
		}
	})
}

func TestEffectOfAQuickRunStartsOnlyOnceItsThreadIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runOneOff(t, `{"verb":"run"}`, func(ctx context.Context, s *flakyStore) error {
			_, err := fermata.Do(ctx, "charge", func(ctx context.Context, _ string) (int, error) {
				if thread, err := s.Get(ctx, "t"); !thread.Leased || thread.Head == 0 {
					t.Errorf("the thread is %+v: %v", thread, err)
				}
				return 1, nil
			})
			return err
		})
	})
}

func TestRunWithNoThreadToKeepSurvivesTheLossOfItsClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		charges := 0
		q := idleOneOff(t, memory.New(), func(ctx context.Context) error {
			_, err := fermata.Do(ctx, "charge", func(context.Context, string) (int, error) { charges++; return 1, nil })
			return err
		})
		first := claimed(t, q, "r")
		must(t, q.changeEach(t.Context(), []*Run{first.Run}, func(l *lane, run *Run) { // as a crash of the database does
			run.Attempt, run.Claim = 0, 0
			l.set(run, Ready, time.Time{})
		}))
		q.finish(first, q.execute(t.Context(), first))
		time.Sleep(time.Second)
		if v := q.execute(t.Context(), claimed(t, q, "r")); v.Status != Succeeded || charges != 1 {
			t.Errorf("after %d charges the verdict is %+v", charges, v)
		}
	})
}

func TestRunWhoseNewThreadIsAnothersIsPutOff(t *testing.T) {
	for _, written := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := memory.New()
			q := idleOneOff(t, s, func(context.Context) error { time.Sleep(2 * scratchTime); return nil })
			_, err := s.Acquire(t.Context(), store.Lease{Thread: "r", Token: "other", TTL: time.Minute})
			if must(t, err); written {
				_, err = q.graphs["g"].Thread(s, "r").With(fermata.Options{Wait: true}).Run(t.Context(), nil)
				must(t, err)
			}
			if v := q.execute(t.Context(), claimed(t, q, "r")); v.again != reasonStore {
				t.Errorf("written %v: the verdict is %+v", written, v)
			}
		})
	}
}
