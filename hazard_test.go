package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// hookedStore calls a function before each append, which fails if that does.
type hookedStore struct {
	store.Store
	beforeAppend func(context.Context, store.Batch) error
}

func (s hookedStore) Unwrap() store.Store { return s.Store }

func (s hookedStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := s.beforeAppend(ctx, batch); err != nil {
		return err
	}
	return s.Store.Append(ctx, lease, batch)
}

func TestAnAppendThatHangsIsCutShortAndTriedAgain(t *testing.T) {
	for hangs, succeeds := range map[int64]bool{1: true, 100: false} {
		synctest.Test(t, func(t *testing.T) {
			var tries atomic.Int64
			s := hookedStore{memory.New(), func(ctx context.Context, _ store.Batch) error {
				if tries.Add(1) <= hangs {
					<-ctx.Done()
				}
				return ctx.Err()
			}}
			began := time.Now()
			_, err := workflow(t, "g", logs("g")).Thread(s, "t").With(fermata.Options{LeaseTTL: 30 * time.Second}).Run(t.Context(), nil)
			equal(t, err == nil, succeeds)
			if took := time.Since(began); took > 31*time.Second {
				t.Errorf("the verb took %v", took)
			}
			ok(workflow(t, "g", logs("g")).Thread(s.Store, "t").Run(t.Context(), nil))(t) // the lease has gone
		})
	}
}

// frozenStore holds up the renewals that start before thawed is closed, as a process
// that is stopped would, until ended is closed too.
type frozenStore struct {
	store.Store
	thawed, ended <-chan struct{}
}

func (s frozenStore) Renew(ctx context.Context, lease store.Lease) error {
	select {
	case <-s.thawed:
	default:
		<-s.ended
	}
	return s.Store.Renew(ctx, lease)
}

func TestAProcessThatThawsPastItsLeaseStartsNoEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counter
		s, thawed, tried := memory.New(), make(chan struct{}), make(chan struct{})
		graph := workflow(t, "g", func(ctx context.Context, _ *job) error {
			if c.hit("g") == 1 {
				<-thawed
				defer close(tried)
			}
			return errOf(fermata.Do(ctx, "charge", c.effect("charge")))
		})
		ended := make(chan error)
		go func() { ended <- errOf(graph.Thread(frozenStore{s, thawed, tried}, "t").Run(t.Context(), nil)) }()
		time.Sleep(time.Minute)
		ok(graph.Thread(s, "t").Continue(t.Context()))(t)
		close(thawed)
		wantIs(t, <-ended, fermata.ErrLeaseLost)
		c.want(t, map[string]int{"g": 2, "charge": 1})
	})
}

type panickyCache struct{ onGet bool }

func (c panickyCache) Get(context.Context, string) ([]byte, bool) {
	if c.onGet {
		panic("get")
	}
	return nil, false
}

func (panickyCache) Set(context.Context, string, []byte, time.Duration) { panic("set") }

type panickyError struct{}

func (panickyError) Error() string { return "panicky" }
func (panickyError) Unwrap() error { panic("unwrap") }

func TestAPanicInAnyOfTheUsersCodeIsAnError(t *testing.T) {
	inGo := func(ctx context.Context, _ *job) error {
		return errOf(fermata.Go(ctx, "x", func(context.Context, string) (int, error) { return 0, panickyError{} }).Wait())
	}
	for name, c := range map[string]struct {
		node   nodeFunc
		config fermata.NodeConfig[job]
	}{
		"a cache's Get":     {nothing, fermata.NodeConfig[job]{Cache: &fermata.Cache[job]{Store: panickyCache{onGet: true}}}},
		"a cache's Set":     {nothing, fermata.NodeConfig[job]{Cache: &fermata.Cache[job]{Store: panickyCache{}}}},
		"an error's method": {node: func(context.Context, *job) error { return panickyError{} }},
		"the same, in a Go": {node: inGo},
	} {
		t.Run(name, func(t *testing.T) {
			b := fermata.NewBuilder[job]("g")
			b.Node("a", c.node)
			b.Node("b", logs("b"))
			b.Configure("a", c.config)
			chain(b, "a")
			chain(b, "b")
			res, err := inMemory(compile(t, b)).Run(t.Context(), nil)
			wantText(t, wantAs[*fermata.PanicError](t, err), "panic: ")
			wantLog(t, res, "b")
		})
	}
	t.Run("a store, writing in the background", func(t *testing.T) {
		var appends atomic.Int64
		s := hookedStore{memory.New(), func(context.Context, store.Batch) error {
			if appends.Add(1) > 1 {
				panic("append")
			}
			return nil
		}}
		stalls := func(ctx context.Context, _ *job) error { <-ctx.Done(); return nil }
		_, err := line(t, "g", map[string]nodeFunc{"a": nothing, "b": stalls}, "a b").Thread(s, "t").Run(t.Context(), nil)
		wantText(t, err, "the store panicked: append")
	})
}

func TestADeadlinePastTheYear9999IsRefused(t *testing.T) {
	for deadline, valid := range map[time.Time]bool{
		time.Unix(1_798_185_879_866, 0):                  false,
		time.Unix(1<<55, 0):                              false,
		time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC): true,
	} {
		res, err := inMemory(workflow(t, "g", func(ctx context.Context, _ *job) error {
			return errOf(fermata.AskWith(ctx, "q", fermata.AskOptions[bool]{Deadline: deadline}))
		})).Run(t.Context(), nil)
		if valid {
			must(t, err)
			ok(only(t, res).Deadline.MarshalJSON())(t)
		} else {
			wantIs(t, err, fermata.ErrMisuse)
			wantText(t, err, "the deadline", "milliseconds")
		}
	}
}

func TestALoopOfCallsAndQuestionsStoresInProportionAndTracesItsReuse(t *testing.T) {
	size := func(rounds int) int {
		s := memory.New()
		thread := workflow(t, "g", func(ctx context.Context, _ *job) error {
			for i := range rounds {
				if _, err := fermata.Do(ctx, fmt.Sprint("step ", i), new(counter).effect("x")); err != nil {
					return err
				}
				if _, err := fermata.Ask[bool](ctx, "more?"); err != nil {
					return err
				}
			}
			return nil
		}).Thread(s, "t")
		res := ok(thread.Run(t.Context(), nil))(t)
		for res.Status == fermata.StatusPaused {
			res = ok(thread.Resume(t.Context(), answer(t, res, true)))(t)
		}
		reuses := map[string]int{}
		for _, action := range collect(t, thread.Trace(t.Context())) {
			if action.Outcome == fermata.OutcomeReused {
				reuses[action.Name]++
			}
		}
		for i := range rounds {
			equal(t, reuses[fmt.Sprint("step ", i)], rounds-i)
		}
		return len(stored(t, s, "t")) / rounds
	}
	if short, long := size(20), size(200); long > short*3/2 {
		t.Errorf("a round takes %d bytes in a short loop, and %d in a long one", short, long)
	}
}

func TestStateStraightAfterARunReadsNoRecords(t *testing.T) {
	s := &watchedStore{Store: memory.New()}
	thread := workflow(t, "g", logs("g")).Thread(s, "t")
	ok(thread.Run(t.Context(), nil))(t)
	wantLog(t, ok(thread.State(t.Context()))(t), "g")
	ok(thread.Run(t.Context(), nil))(t)
	equal(t, s.bytesRead.Load(), 0)

	ok(workflow(t, "g", logs("other")).Thread(s.Store, "t").Run(t.Context(), nil))(t)
	wantLog(t, ok(thread.State(t.Context()))(t), "g", "g", "other")
}

func TestARecordFromALaterReleaseIsNewerAndNotDamaged(t *testing.T) {
	for _, record := range []string{`{"v":1,"t":"teleport"}`, `{"v":1,"t":"teleport","ops":7}`, `{"v":99,"t":"end","at":{}}`, `{"v":99}`} {
		s, lease := memory.New(), store.Lease{Thread: "t", Token: "x", TTL: time.Minute}
		thread := workflow(t, "g", logs("g")).Thread(s, "t")
		ok(thread.Run(t.Context(), nil))(t)
		next := store.Record{Seq: ok(s.Acquire(t.Context(), lease))(t).Head + 1, Data: []byte(record)}
		must(t, s.Append(t.Context(), lease, store.Batch{Records: []store.Record{next}, Release: true}))
		for _, err := range []error{
			errOf(thread.State(t.Context())), errOf(thread.Run(t.Context(), nil)), fermata.Prune(t.Context(), s, "t", 1),
			errOf(fermata.Import(t.Context(), memory.New(), strings.NewReader(stored(t, s, "t")))),
		} {
			if !errors.Is(err, store.ErrNewerFormat) || errors.Is(err, store.ErrCorrupt) {
				t.Errorf("%s: %v", record, err)
			}
		}
	}
}
