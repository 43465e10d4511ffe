package fermata_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

func TestAKeyIsTheSameOnEveryAttemptAndNowhereElse(t *testing.T) {
	var keys []string
	graph := workflow(t, "pay", func(ctx context.Context, _ *job) error {
		for range 2 {
			_, err := fermata.DoWith(ctx, "charge", func(_ context.Context, key string) (bool, error) {
				if keys = append(keys, key); len(keys) <= 2 {
					return false, errBoom
				}
				return true, nil
			}, fermata.DoOptions{Retry: fermata.Retry{Attempts: 2, Delay: time.Microsecond}})
			if err != nil {
				return err
			}
		}
		return nil
	})
	s := memory.New()
	thread := graph.Thread(s, "t")
	wantIs(t, errOf(thread.Run(t.Context(), nil)), errBoom)
	must(t, fermata.Copy(t.Context(), s, "t", "copy"))
	ok(thread.Edit(t.Context(), note("an edit changes no address")))(t)
	ok(thread.Continue(t.Context()))(t)
	equal(t, keys[:3], []string{keys[0], keys[0], keys[0]})

	ok(graph.Thread(s, "copy").Continue(t.Context()))(t)
	ok(thread.Replay(t.Context(), before(t, thread, "pay")))(t)
	ok(thread.Run(t.Context(), nil))(t)
	distinct := map[string]bool{}
	for _, key := range keys {
		distinct[key] = true
	}
	equal(t, len(distinct), 8) // two calls each: first run, copy, replay, second run
}

func TestAmbiguousAddressesAreErrors(t *testing.T) {
	var c counter
	for name, test := range map[string]struct {
		run  func(ctx context.Context)
		want error
		hint string
	}{
		"one name from two goroutines": {func(ctx context.Context) {
			for range 2 { // even when they happen not to overlap
				var wg sync.WaitGroup
				wg.Go(func() { _, _ = fermata.Do(ctx, "fetch", c.effect("fetch")) })
				wg.Wait()
			}
		}, fermata.ErrAmbiguous, "its own name"},
		"the outer context inside Do": {func(ctx context.Context) {
			_, _ = fermata.Do(ctx, "outer", func(context.Context, string) (string, error) { return fermata.Ask[string](ctx, "?") })
		}, fermata.ErrMisuse, "the one that the function is given"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := inMemory(workflow(t, "g", func(ctx context.Context, _ *job) error { test.run(ctx); return nil })).Run(t.Context(), nil)
			wantIs(t, err, test.want)
			wantText(t, err, test.hint)
		})
	}
}

func TestRecordedFunctionsCannotWriteOrSteer(t *testing.T) {
	do := func(ctx context.Context, f func(context.Context)) {
		_, _ = fermata.Do(ctx, "x", func(ctx context.Context, _ string) (bool, error) { f(ctx); return true, nil })
	}
	for field, run := range map[string]func(context.Context, *job){
		"name": func(ctx context.Context, s *job) { do(ctx, func(context.Context) { s.Name = "lost" }) },
		"log":  func(ctx context.Context, s *job) { do(ctx, func(context.Context) { s.Log.Append("lost") }) },
		"total": func(ctx context.Context, s *job) {
			fermata.Go(ctx, "x", func(context.Context, string) (bool, error) { s.Total.Add(1); return true, nil })
			s.Log.Append("the node itself may write meanwhile")
		},
	} {
		_, err := workflow(t, "g", func(ctx context.Context, s *job) error { run(ctx, s); return nil }).Invoke(t.Context(), nil)
		equal(t, wantAs[*fermata.StateError](t, err).Field, field)
		wantText(t, err, "return the value")
	}
	_, err := workflow(t, "g", func(ctx context.Context, _ *job) error {
		return errOf(fermata.Do(ctx, "x", func(ctx context.Context, _ string) (bool, error) { return true, fermata.Goto(ctx, fermata.End) }))
	}).Invoke(t.Context(), nil)
	wantIs(t, err, fermata.ErrMisuse)
}

func TestAResultThatCannotBeKeptIsRefusedBeforeTheEffect(t *testing.T) {
	var c counter
	_, err := workflow(t, "g", func(ctx context.Context, _ *job) error {
		return errOf(fermata.Do(ctx, "x", func(context.Context, string) (chan int, error) { c.hit("x"); return make(chan int), nil }))
	}).Invoke(t.Context(), nil)
	wantIs(t, err, fermata.ErrMisuse)
	c.want(t, nil)
}

func TestAFailureBesideAPauseIsNotHidden(t *testing.T) {
	var c counter
	thread := inMemory(workflow(t, "g", func(ctx context.Context, _ *job) error {
		asking := fermata.Go(ctx, "ask", func(ctx context.Context, _ string) (string, error) {
			c.hit("ask")
			return fermata.Ask[string](ctx, "?")
		})
		fermata.Go(ctx, "flaky", func(context.Context, string) (bool, error) {
			if c.hit("flaky") == 1 {
				panic("flaky")
			}
			return true, nil
		})
		return errOf(asking.Wait())
	}))
	res, err := thread.Run(t.Context(), nil)
	_ = wantAs[*fermata.PanicError](t, err)
	equal(t, res.Status, fermata.StatusFailed)
	equal(t, only(t, ok(thread.Continue(t.Context()))(t)), only(t, res))
	c.want(t, map[string]int{"ask": 1, "flaky": 2})
}

func TestACallCanTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := workflow(t, "g", func(ctx context.Context, _ *job) error {
			return errOf(fermata.DoWith(ctx, "slow", func(ctx context.Context, _ string) (bool, error) {
				<-ctx.Done()
				return false, ctx.Err()
			}, fermata.DoOptions{Timeout: time.Minute}))
		}).Invoke(t.Context(), nil)
		wantIs(t, err, fermata.ErrTimeout)
	})
}

func TestTraceShowsEveryAttempt(t *testing.T) {
	var key string
	thread := inMemory(workflow(t, "pay", func(ctx context.Context, s *job) error {
		ok(fermata.Do(ctx, "charge", func(ctx context.Context, k string) (int, error) {
			fermata.Note(ctx, "cents", 250)
			key = k
			return 1, nil
		}))(t)
		return asks("ship")(ctx, s)
	}))
	res := ok(thread.With(fermata.Options{RunID: "first"}).Run(t.Context(), nil))(t)
	ok(thread.With(fermata.Options{RunID: "second"}).Resume(t.Context(), answer(t, res, "yes")))(t)

	trace := collect(t, thread.Trace(t.Context()))
	equal(t, each(trace, func(a fermata.Action) string {
		return fmt.Sprintf("%s %s %s %d %s", a.RunID, a.Kind, a.Name, a.Attempt, a.Outcome)
	}), []string{
		"first do charge 1 done", "first ask  1 paused", "first task pay 1 paused",
		"second ask  1 done", "second do charge 1 reused", "second task pay 2 done",
	})
	charge := trace[0]
	equal(t, []string{charge.Key, charge.Parent, trace[4].Address, string(charge.Notes["cents"])},
		[]string{key, trace[2].Address, charge.Address, "250"})
	if charge.Start.IsZero() || charge.End.Before(charge.Start) {
		t.Errorf("the call ran from %v to %v", charge.Start, charge.End)
	}
}

func TestACallThatWaitsForAPausedOneIsPausedToo(t *testing.T) {
	var c counter
	thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) (err error) {
		c.hit("node")
		first := fermata.Go(ctx, "first", func(ctx context.Context, _ string) (string, error) { return fermata.Ask[string](ctx, "?") })
		s.Name, err = fermata.Go(ctx, "second", func(ctx context.Context, _ string) (string, error) {
			return fermata.Do(ctx, "inner", func(ctx context.Context, _ string) (string, error) {
				reply, _ := first.Wait()
				sent, _ := fermata.Do(ctx, "send", c.effect("send"))
				return sent + " " + reply, nil
			})
		}).Wait()
		return err
	}))
	ok(thread.Run(t.Context(), nil))(t)
	res := ok(thread.Continue(t.Context()))(t)
	c.want(t, map[string]int{"node": 1})
	equal(t, ok(thread.Resume(t.Context(), answer(t, res, "yes")))(t).State.Name, "send yes")
}

func TestRollingBackAnEditChangesNoKey(t *testing.T) {
	var keys []string
	thread := inMemory(workflow(t, "g", func(ctx context.Context, _ *job) error {
		return errOf(fermata.Do(ctx, "charge", func(_ context.Context, key string) (bool, error) {
			keys = append(keys, key)
			return false, errBoom
		}))
	}))
	wantIs(t, errOf(thread.Run(t.Context(), nil)), errBoom)
	ok(thread.Rollback(t.Context(), ok(thread.Edit(t.Context(), note("oops")))(t).RunID))(t)
	wantIs(t, errOf(thread.Continue(t.Context())), errBoom)
	equal(t, keys[1], keys[0])
}

func TestDoCanWriteToACopyOfAField(t *testing.T) {
	final := ok(workflow(t, "g", func(ctx context.Context, s *job) (err error) {
		s.Name, err = fermata.Do(ctx, "prompt", func(context.Context, string) (string, error) {
			own := s.Log
			own.Append("more")
			return own.String(), nil
		})
		return err
	}).Invoke(t.Context(), note("some")))(t)
	equal(t, []string{final.Name, final.Log.String()}, []string{"[some more]", "[some]"})
}

func TestDoCannotPutACopyOfAFieldBack(t *testing.T) {
	wantText(t, errOf(workflow(t, "g", func(ctx context.Context, s *job) error {
		return errOf(fermata.Do(ctx, "write", func(context.Context, string) (bool, error) {
			own := s.Log
			own.Append("more")
			s.Log = own
			return true, nil
		}))
	}).Invoke(t.Context(), nil)), "written inside Do")
}
