//go:build unix

package trust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

// tapped passes every call of a store through a function.
type tapped struct {
	inner store.Store
	tap   func(ctx context.Context, method string, call func(context.Context) error) error
}

func tapValue[T any](ctx context.Context, s tapped, method string, call func(context.Context) (T, error)) (value T, err error) {
	err = s.tap(ctx, method, func(ctx context.Context) (err error) {
		value, err = call(ctx)
		return err
	})
	if err != nil {
		return *new(T), err
	}
	return value, nil
}

func (s tapped) Acquire(ctx context.Context, l store.Lease) (store.Thread, error) {
	return tapValue(ctx, s, "Acquire", func(ctx context.Context) (store.Thread, error) { return s.inner.Acquire(ctx, l) })
}

func (s tapped) Renew(ctx context.Context, l store.Lease) error {
	return s.tap(ctx, "Renew", func(ctx context.Context) error { return s.inner.Renew(ctx, l) })
}

func (s tapped) Release(ctx context.Context, l store.Lease) error {
	return s.tap(ctx, "Release", func(ctx context.Context) error { return s.inner.Release(ctx, l) })
}

func (s tapped) Append(ctx context.Context, l store.Lease, b store.Batch) error {
	return s.tap(ctx, "Append", func(ctx context.Context) error { return s.inner.Append(ctx, l, b) })
}

func (s tapped) Read(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	return tapValue(ctx, s, "Read", func(ctx context.Context) ([]store.Record, error) { return s.inner.Read(ctx, thread, from, to) })
}

func (s tapped) Get(ctx context.Context, thread string) (store.Thread, error) {
	return tapValue(ctx, s, "Get", func(ctx context.Context) (store.Thread, error) { return s.inner.Get(ctx, thread) })
}

func (s tapped) List(ctx context.Context, f store.Filter) (store.Page, error) {
	return tapValue(ctx, s, "List", func(ctx context.Context) (store.Page, error) { return s.inner.List(ctx, f) })
}

func (s tapped) Annotate(ctx context.Context, thread string, patch store.Metadata) error {
	return s.tap(ctx, "Annotate", func(ctx context.Context) error { return s.inner.Annotate(ctx, thread, patch) })
}

func (s tapped) Compact(ctx context.Context, l store.Lease, c store.Compaction) error {
	return s.tap(ctx, "Compact", func(ctx context.Context) error { return s.inner.Compact(ctx, l, c) })
}

func (s tapped) Delete(ctx context.Context, l store.Lease) error {
	return s.tap(ctx, "Delete", func(ctx context.Context) error { return s.inner.Delete(ctx, l) })
}

// tappedMailbox is [tapped] with a mailbox, whose calls it taps too.
type tappedMailbox struct {
	tapped
	store.Mailbox
}

func (s tappedMailbox) Post(ctx context.Context, thread string, entries ...store.Mail) error {
	return s.tap(ctx, "Post", func(ctx context.Context) error { return s.Mailbox.Post(ctx, thread, entries...) })
}

func (s tappedMailbox) Mail(ctx context.Context, thread string, query store.MailQuery) ([]store.Mail, error) {
	return tapValue(ctx, s.tapped, "Mail", func(ctx context.Context) ([]store.Mail, error) { return s.Mailbox.Mail(ctx, thread, query) })
}

func (s tappedMailbox) Waits(ctx context.Context, thread string, ids ...string) ([]store.Wait, error) {
	return tapValue(ctx, s.tapped, "Waits", func(ctx context.Context) ([]store.Wait, error) { return s.Mailbox.Waits(ctx, thread, ids...) })
}

// expirable lets a test end the leases that were taken, without waiting for that.
type expirable struct {
	store.Store
	leases []store.Lease
}

func (s *expirable) Acquire(ctx context.Context, l store.Lease) (store.Thread, error) {
	s.leases = append(s.leases, l)
	return s.Store.Acquire(ctx, l)
}

func (s *expirable) expire(t testing.TB) {
	t.Helper()
	if n := len(s.leases); n > 0 {
		must(t, s.Release(t.Context(), s.leases[n-1]))
	}
}

var errInjected = errors.New("injected fault")

// fault is one way for a call of a store to fail.
type fault struct {
	// after lets the call take effect first, so that only its reply is lost.
	after bool
	// lasting fails every later call too, until the verb has returned.
	lasting bool
}

var faults = map[string]fault{
	"before":          {},
	"after":           {after: true},
	"before, lasting": {lasting: true},
	"after, lasting":  {after: true, lasting: true},
}

// saboteur fails one call, counting from 1.
type saboteur struct {
	fault
	at int

	mu     sync.Mutex
	calls  int
	down   bool
	struck string // the method
}

func (s *saboteur) tap(ctx context.Context, method string, call func(context.Context) error) error {
	s.mu.Lock()
	s.calls++
	strike, down := s.calls == s.at, s.down
	if strike {
		s.struck, s.down = method, s.lasting
	}
	s.mu.Unlock()
	if !strike && !down {
		return call(ctx)
	}
	if strike && s.after {
		_ = call(ctx) // the reply is what gets lost
	}
	if s.lasting {
		return errors.Join(errInjected, store.ErrClosed) // which spares the wait for retries to run out
	}
	return errInjected
}

func (s *saboteur) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = false
}

func headOf(t testing.TB, s store.Store, thread string) int64 {
	t.Helper()
	entry, err := s.Get(t.Context(), thread)
	if !errors.Is(err, store.ErrNotFound) {
		must(t, err)
	}
	return entry.Head
}

func TestEveryStoreCallOfARunFails(t *testing.T) {
	t.Parallel()
	eachTrial(t, failEveryStoreCall)
}

func failEveryStoreCall(t *testing.T, _ string, trial trial) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		s := f.Open(t)
		eachMode(t, func(t *testing.T, mode fermata.Durability) {
			r, struck := random(t), map[string]int{}
			stride := size(100, 1)
			for name, kind := range faults {
				for at := 1 + r.IntN(stride); !t.Failed(); at += stride {
					method := runWithFault(t, trial, s, fmt.Sprint(mode, " ", name, " ", at), mode, &saboteur{fault: kind, at: at})
					if method == "" {
						break
					}
					struck[method]++
				}
			}
			t.Logf("calls failed: %v", struck)
		})
	})
}

// runWithFault returns the method that failed, or "" if the run had too few calls.
func runWithFault(t *testing.T, trial trial, s store.Store, thread string, mode fermata.Durability, enemy *saboteur) string {
	t.Helper()
	w, leases := newWitness(t, mode), &expirable{Store: s}
	var faulty store.Store = tapped{leases, enemy.tap}
	if mailbox, _ := store.As[store.Mailbox](s); trial.mailbox {
		faulty = tappedMailbox{tapped{leases, enemy.tap}, mailbox}
	}
	app := trial.start(faulty, thread, fermata.Options{Durability: mode}, w.see, uint64(enemy.at))
	for verbs, finished := 0, false; !finished; verbs++ {
		if verbs > 200 {
			t.Fatalf("thread %q never finishes", thread)
		}
		var err error
		head := headOf(t, s, thread)
		finished, err = app.advance(t.Context())
		switch {
		case err != nil && !errors.Is(err, errInjected):
			t.Fatalf("the error does not give its cause: %v (%s failed, in %q)", err, enemy.struck, thread)
		case err != nil && enemy.struck == "Append" && !enemy.lasting:
			t.Fatalf("a passing failure of Append was not retried: %v", err)
		case errors.Is(err, fermata.ErrRefused) && headOf(t, s, thread) != head:
			t.Fatalf("a refused verb changed the thread: %v", err)
		case err != nil:
			w.survey(t, s, thread)
		}
		if enemy.mend(); enemy.struck != "" {
			leases.expire(t)
		}
	}
	trial.verify(t, s, thread)
	return enemy.struck
}

// upkeep is the work on a thread other than running it. Each is given a paused
// thread, and may also write to the one whose ID has "+" added.
var upkeep = map[string]func(ctx context.Context, s store.Store, thread string) error{
	"prune":  func(ctx context.Context, s store.Store, id string) error { return fermata.Prune(ctx, s, id, 1) },
	"copy":   func(ctx context.Context, s store.Store, id string) error { return fermata.Copy(ctx, s, id, id+"+") },
	"delete": fermata.Delete,
	"export and import": func(ctx context.Context, s store.Store, id string) error {
		var file bytes.Buffer
		if err := fermata.Export(ctx, s, id, &file); err != nil {
			return err
		}
		_, err := fermata.Import(ctx, s, bytes.NewReader(bytes.Replace(file.Bytes(), []byte(id), []byte(id+"+"), 1)))
		return err
	},
	"edit": func(ctx context.Context, s store.Store, id string) error {
		_, err := workload{tell: ignore}.graph().Thread(s, id).Edit(ctx, func(s *order) { s.Total.Add(1) })
		return err
	},
	"roll back": func(ctx context.Context, s store.Store, id string) error {
		_, err := workload{tell: ignore}.graph().Thread(s, id).Rollback(ctx, "second")
		return err
	},
}

func TestEveryStoreCallOfUpkeepFails(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		if t.Parallel(); !full && f.Name != "memory" {
			t.Skip("runs at full size")
		}
		s, made := f.Open(t), 0
		original := workload{tell: ignore}.graph().Thread(s, "original")
		paused, err := original.Run(t.Context(), nil)
		must(t, err)
		_, err = original.With(fermata.Options{RunID: "second"}).Resume(t.Context(), fermata.Answers{paused.Interrupts[0].ID: "yes"})
		must(t, err)
		fresh := func() string {
			made++
			must(t, fermata.Copy(t.Context(), s, "original", fmt.Sprint("copy ", made)))
			return fmt.Sprint("copy ", made)
		}
		failed := 0
		for name, work := range upkeep {
			thread := fresh()
			before := shapeOf(t, s, thread)
			must(t, work(t.Context(), s, thread))
			after := shapeOf(t, s, thread)
			for how, kind := range faults {
				for at := 1; ; at++ {
					thread, enemy := fresh(), &saboteur{fault: kind, at: at}
					err := work(t.Context(), tapped{s, enemy.tap}, thread)
					if enemy.struck == "" {
						break
					}
					failed++
					got := shapeOf(t, s, thread)
					if got != after && (got != before || !errors.Is(err, errInjected)) {
						t.Errorf("%s, with %s failing %s: error %v and\n%s\nwant an error and\n%s\nor else\n%s", name, enemy.struck, how, err, got, before, after)
					}
				}
			}
		}
		t.Logf("%d calls failed", failed)
	})
}

// shapeOf sums up a thread and its "+".
func shapeOf(t testing.TB, s store.Store, thread string) (shape string) {
	t.Helper()
	for _, id := range []string{thread, thread + "+"} {
		o, err := outcomeOf(t.Context(), s, id)
		if !errors.Is(err, fermata.ErrNotFound) {
			must(t, err)
		}
		shape += fmt.Sprintf("%+v\n", o)
	}
	return shape
}
