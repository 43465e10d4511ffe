package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/store/postgres"
)

var modes = []fermata.Durability{fermata.Sync, fermata.Async, fermata.Exit}

// watchedStore counts commits and bytes read, and can cut off renewals.
type watchedStore struct {
	store.Store
	commits, bytesRead atomic.Int64
	unreachable        atomic.Bool
}

func (s *watchedStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	s.commits.Add(1)
	return s.Store.Append(ctx, lease, batch)
}

func (s *watchedStore) Read(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	records, err := s.Store.Read(ctx, thread, from, to)
	for _, record := range records {
		s.bytesRead.Add(int64(len(record.Data)))
	}
	return records, err
}

func (s *watchedStore) Renew(ctx context.Context, lease store.Lease) error {
	if s.unreachable.Load() {
		return errBoom
	}
	return s.Store.Renew(ctx, lease)
}

func TestTheModeChangesWhenRecordsAreWrittenAndNotWhich(t *testing.T) {
	varying := regexp.MustCompile(`"(id|nonce)":"\w+"`)
	var journals []string
	for mode, commits := range map[fermata.Durability]int64{fermata.Sync: 11, fermata.Async: 2, fermata.Exit: 2} {
		synctest.Test(t, func(t *testing.T) {
			s := &watchedStore{Store: memory.New()}
			ok(loop(t, 10, nothing).Thread(s, "t").With(fermata.Options{Durability: mode}).Run(t.Context(), nil))(t)
			equal(t, s.commits.Load(), commits) // the input, and then one a step or one in all
			journals = append(journals, varying.ReplaceAllString(stored(t, s, "t"), ""))
		})
	}
	equal(t, journals[1:], []string{journals[0], journals[0]})
}

func TestWhatACrashLosesInEachMode(t *testing.T) {
	for mode, want := range map[fermata.Durability]int{fermata.Sync: 4, fermata.Async: 2, fermata.Exit: 0} {
		synctest.Test(t, func(t *testing.T) {
			h := fermatatest.New(loop(t, 10, func(_ context.Context, s *job) error {
				if s.Level == 3 {
					time.Sleep(time.Second)
				}
				return nil
			}).With(fermata.Options{Durability: mode}))
			h.CrashAt(fermatatest.Point{Name: "tick", Skip: 4})
			wantIs(t, errOf(h.Run(t.Context(), note("input"))), fermatatest.ErrCrashed)
			res := ok(h.State(t.Context()))(t)
			equal(t, res.State.Level, want)
			wantLog(t, res, "input")
		})
	}
}

func TestDoIsDurableOnBothSidesInEveryMode(t *testing.T) {
	for _, mode := range modes {
		var c counter
		h := fermatatest.New(line(t, "g", map[string]nodeFunc{"a": logs("a"), "b": func(ctx context.Context, _ *job) error {
			return errOf(fermata.Do(ctx, "effect", c.effect("effect")))
		}}, "a b").With(fermata.Options{Durability: mode}))
		h.CrashAt(fermatatest.Point{Name: "b.effect"})
		h.CrashAt(fermatatest.Point{Name: "b", After: true})
		wantIs(t, errOf(h.Run(t.Context(), nil)), fermatatest.ErrCrashed)
		wantIs(t, errOf(h.Continue(t.Context())), fermatatest.ErrCrashed)
		ok(h.Continue(t.Context()))(t)
		equal(t, h.Entries("a"), 1)
		c.want(t, map[string]int{"effect": 1})
	}
}

func TestOpeningCostsTheStateAndNotThePast(t *testing.T) {
	s := &watchedStore{Store: memory.New()}
	ok(loop(t, 5000, nothing).Thread(s, "t").Run(t.Context(), nil))(t)
	equal(t, ok(fermata.Inspect(s, "t").State(t.Context()))(t).Checkpoint.Step, 5001)
	if read, all := s.bytesRead.Load(), len(stored(t, s, "t")); read > 70<<10 {
		t.Errorf("opening read %d bytes of %d", read, all)
	}
}

func TestAGraphNoticesWhenAnotherHasWrittenToItsThread(t *testing.T) {
	s := memory.New()
	one, other := workflow(t, "g", logs("one")).Thread(s, "t"), workflow(t, "g", logs("other")).Thread(s, "t")
	ok(one.Run(t.Context(), nil))(t)
	must(t, fermata.Delete(t.Context(), s, "t"))
	ok(other.Run(t.Context(), nil))(t) // the same head as before, and another history
	wantLog(t, ok(one.Run(t.Context(), nil))(t), "other", "one")
}

func TestALeaseIsRenewedAndLosingItCancelsTheTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &watchedStore{Store: memory.New()}
		var c counter
		thread := workflow(t, "g", func(ctx context.Context, s *job) error {
			if c.hit("g") == 1 {
				<-ctx.Done()
			}
			s.Total.Add(1)
			return nil
		}).Thread(s, "t")
		stalled := make(chan error)
		go func() { stalled <- errOf(thread.Run(t.Context(), nil)) }()
		time.Sleep(time.Hour)
		equal(t, ok(thread.State(t.Context()))(t).Status, fermata.StatusRunning)
		wantIs(t, errOf(thread.Continue(t.Context())), fermata.ErrBusy, fermata.ErrRefused)

		s.unreachable.Store(true)
		res := ok(thread.With(fermata.Options{Wait: true}).Continue(t.Context()))(t)
		wantIs(t, <-stalled, fermata.ErrLeaseLost)
		equal(t, []int{res.State.Total.Value(), ok(thread.State(t.Context()))(t).State.Total.Value()}, []int{1, 1})
	})
}

func TestSchemasStayApartThroughAPooler(t *testing.T) {
	url := testenv.PgBouncer(t, testenv.Database(t))
	var wg sync.WaitGroup
	for _, schema := range []string{"north", "south"} {
		s := ok(postgres.Open(t.Context(), url, postgres.Config{Schema: schema}))(t)
		defer s.Close()
		for i := range 8 {
			thread := workflow(t, "g", asks("q")).Thread(s, fmt.Sprint("t", i)).With(fermata.Options{Durability: fermata.Sync})
			wg.Go(func() {
				res, err := thread.Run(t.Context(), note(schema))
				if err == nil {
					res, err = thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: "a"})
				}
				if got := res.State.Log.String(); err != nil || got != "["+schema+" q=a]" {
					t.Errorf("%s: %s, %v", schema, got, err)
				}
			})
		}
	}
	wg.Wait()
}

const childVariable = "FERMATA_TEST_CHILD"

// runChildIfAsked makes the test binary one of the processes that share a store.
// It prints how many of its runs succeeded.
func runChildIfAsked() {
	args := strings.SplitN(os.Getenv(childVariable), " ", 3)
	if len(args) < 3 {
		return
	}
	ctx := context.Background()
	s, err := storeurl.Open(ctx, args[2], storeurl.Config{})
	if err != nil {
		panic(err)
	}
	var succeeded atomic.Int64
	var wg sync.WaitGroup
	for i := range 25 {
		id, steps := fmt.Sprint(args[1], i), 20
		if args[0] == "contend" {
			id, steps = "shared", 1
		}
		wg.Go(func() {
			graph := loop(new(testing.T), steps, func(context.Context, *job) error { time.Sleep(time.Millisecond); return nil })
			switch _, err := graph.Thread(s, id).With(fermata.Options{Durability: fermata.Sync, Wait: i%5 == 0}).Run(ctx, nil); {
			case err == nil:
				succeeded.Add(1)
			case !errors.Is(err, fermata.ErrBusy):
				panic(err)
			}
		})
	}
	wg.Wait()
	fmt.Print(succeeded.Load())
	os.Exit(0)
}

// runTwoChildren returns how many runs succeeded, and calls meanwhile until then.
func runTwoChildren(t *testing.T, task, url string, meanwhile func()) int {
	t.Helper()
	counts := make(chan int)
	for _, name := range []string{"a", "b"} {
		go func() {
			child := exec.CommandContext(t.Context(), os.Args[0])
			child.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %s", childVariable, task, name, url))
			out, err := child.CombinedOutput()
			var count int
			if _, scanErr := fmt.Sscan(string(out), &count); err != nil || scanErr != nil {
				t.Errorf("process %s: %v\n%s", name, err, out)
			}
			counts <- count
		}()
	}
	total := 0
	for ended := 0; ended < 2; {
		select {
		case count := <-counts:
			total, ended = total+count, ended+1
		case <-time.After(20 * time.Millisecond):
			meanwhile()
		}
	}
	return total
}

func TestProcessesShareSQLiteWithNoLockErrors(t *testing.T) {
	f := stores.SQLite(t)
	s := f.Open(t)
	lengths := func() (steps []int) {
		for _, id := range listed(t, s, store.Filter{}) {
			steps = append(steps, len(collect(t, fermata.Inspect(s, id).History(t.Context(), fermata.HistoryOptions{})))-1)
		}
		return steps
	}
	equal(t, runTwoChildren(t, "spread", f.URL, func() { lengths() }), 50)
	equal(t, fmt.Sprint(lengths()), "["+strings.TrimSpace(strings.Repeat("20 ", 50))+"]")
}

func TestRunsOnOneThreadNeverInterleave(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		succeeded := runTwoChildren(t, "contend", f.URL, func() {})
		if succeeded < 10 || succeeded == 50 {
			t.Errorf("%d runs succeeded; 10 of the 50 wait their turn, and the rest should not all find it free", succeeded)
		}
		thread := loop(t, 1, nothing).Thread(f.Open(t), "shared")
		equal(t, ok(thread.State(t.Context()))(t).State.Level, succeeded)
		all := history(t, thread, fermata.HistoryOptions{AllBranches: true})
		equal(t, each(all, func(c fermata.Checkpoint) fermata.CheckpointID { return c.Parent }), append(each(all[1:], idOf), 0))
	})
}

// forgetfulStore loses the acknowledgement of every append, the first time.
type forgetfulStore struct {
	store.Store
	appends int
}

func (s *forgetfulStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	err := s.Store.Append(ctx, lease, batch)
	if s.appends++; s.appends%2 == 1 {
		return errBoom
	}
	return err
}

func TestALostAcknowledgementHarmsNothing(t *testing.T) {
	thread := loop(t, 2, logs("tick")).Thread(&forgetfulStore{Store: memory.New()}, "t").With(fermata.Options{Durability: fermata.Sync})
	// A stream has flushed every record by the time that it releases the thread.
	collect(t, thread.Stream().Run(t.Context(), nil))
	wantLog(t, ok(thread.Run(t.Context(), nil))(t), "tick", "tick", "tick", "tick")
}

func TestInSyncModeNoMoreIsAtRiskThanRunsAtOnce(t *testing.T) {
	s := memory.New()
	ok(fanOut(t, 40, func(ctx context.Context, j *job, item int) error {
		j.Total.Add(1)
		state, err := fermata.Inspect(s, "t").State(ctx)
		if durable, _ := strconv.Atoi(string(state.State["total"])); item-durable > 3 {
			t.Errorf("task %d started with %d durable", item, durable)
		}
		return err
	}).Thread(slowStore{s}, "t").With(fermata.Options{Durability: fermata.Sync, Concurrency: 3}).Run(t.Context(), nil))(t)
}

type slowStore struct{ store.Store }

func (s slowStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	time.Sleep(time.Millisecond)
	return s.Store.Append(ctx, lease, batch)
}
