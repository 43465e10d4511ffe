package sqlite

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/fermata/fermata/store"
)

func openTemp(t *testing.T) *Store {
	t.Helper()
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "fermata.db"), Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// together holds the turn until all the calls have queued, so they form one group.
func together(w *writer, calls ...func() error) []error {
	w.turn <- struct{}{}
	var group sync.WaitGroup
	results := make([]error, len(calls))
	for i, call := range calls {
		group.Go(func() { results[i] = call() })
	}
	for queued := 0; queued < len(calls); runtime.Gosched() {
		w.mu.Lock()
		queued = len(w.queue)
		w.mu.Unlock()
	}
	<-w.turn
	group.Wait()
	return results
}

func TestQueuedWritesShareOneCommit(t *testing.T) {
	s := openTemp(t)
	calls := make([]func() error, 50)
	for i := range calls {
		calls[i] = func() error { return s.Annotate(t.Context(), fmt.Sprint(i), nil) }
	}
	if err := errors.Join(together(s.writer, calls...)...); err != nil {
		t.Fatal(err)
	}
	var pages int
	if err := s.DB().QueryRow("PRAGMA wal_checkpoint").Scan(new(int), &pages, new(int)); err != nil || pages >= len(calls) {
		t.Errorf("%d writes logged %d pages, so each had a commit: %v", len(calls), pages, err)
	}
}

func TestFailedWriteSparesItsGroup(t *testing.T) {
	s, broken := openTemp(t), errors.New("broken")
	results := together(s.writer,
		func() error { return s.Annotate(t.Context(), "a", nil) },
		func() error {
			return s.writer.do(t.Context(), durable, func(tx *statements) error {
				return errors.Join(tx.exec("INSERT INTO fermata_threads (id, created, updated) VALUES ('half', 1, 1)"), broken)
			})
		},
		func() error { return s.Annotate(t.Context(), "b", nil) },
	)
	page, err := s.List(t.Context(), store.Filter{})
	if errors.Join(results[0], results[2], err) != nil || !errors.Is(results[1], broken) || len(page.Threads) != 2 {
		t.Errorf("results %v, threads %+v, %v", results, page.Threads, err)
	}
}

func TestOnlyLeasesSkipTheSync(t *testing.T) {
	s := openTemp(t)
	const normal, full = 1, 2
	expect := func(durability durability, want int) func() error {
		return func() error {
			return s.writer.do(t.Context(), durability, func(tx *statements) error {
				var got int
				if err := tx.row("SELECT * FROM pragma_synchronous").Scan(&got); err != nil || got != want {
					return errors.Join(fmt.Errorf("synchronous is %d, want %d", got, want), err)
				}
				return nil
			})
		}
	}
	for _, group := range [][]func() error{
		{expect(durable, full)},
		{expect(volatile, normal)},
		{expect(volatile, full), expect(durable, full)},
	} {
		if err := errors.Join(together(s.writer, group...)...); err != nil {
			t.Error(err)
		}
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	s, ctx := openTemp(t), t.Context()
	lease := store.Lease{Thread: "t", Token: "token", TTL: 1}
	batch := store.Batch{Records: []store.Record{{Seq: 1, Data: make([]byte, 1<<20)}}}
	_, err := s.Acquire(ctx, lease)
	if err := errors.Join(err, s.writer.tx.exec("PRAGMA max_page_count = 50")); err != nil {
		t.Fatal(err)
	}
	if err := s.Append(ctx, lease, batch); err == nil || !strings.Contains(err.Error(), "full") {
		t.Errorf("got %v, want a full disk", err)
	}
	if _, err := s.Get(ctx, "t"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("part of the failed append was kept: %v", err)
	}
	if err := errors.Join(s.writer.tx.exec("PRAGMA max_page_count = 5000"), s.Append(ctx, lease, batch)); err != nil {
		t.Errorf("with room again: %v", err)
	}
}
