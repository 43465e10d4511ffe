package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/sqlite"
)

func TestAwkwardPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"a b.db", "what?mode=ro", "100%41#1.db", "file:x.db", "новый/deep/🎵.db"} {
		must(t, open(t, path).Annotate(t.Context(), "t", nil))
		if _, err := os.Stat(path + "-wal"); err != nil {
			t.Errorf("%q has no write-ahead log beside it: %v", path, err)
		}
	}
}

func TestOpenRefusesAndChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string]string{"notes.txt": strings.Repeat("not a database\n", 100), "empty.db": ""}
	for name, content := range files {
		must(t, os.WriteFile(name, []byte(content), 0o600))
	}
	for _, c := range []struct {
		path      string
		mustExist bool
		want      error
	}{
		{"", false, store.ErrInvalid},
		{":memory:", false, store.ErrInvalid},
		{".", false, store.ErrInvalid},
		{"notes.txt", false, store.ErrCorrupt},
		{"empty.db", true, store.ErrNotFound},
		{"no/such.db", true, store.ErrNotFound},
	} {
		if _, err := sqlite.Open(t.Context(), c.path, sqlite.Config{MustExist: c.mustExist}); !errors.Is(err, c.want) {
			t.Errorf("Open(%q) = %v, want %v", c.path, err, c.want)
		}
	}
	names, _ := filepath.Glob("*")
	for _, name := range names {
		content, _ := os.ReadFile(name)
		if want, ok := files[name]; !ok || string(content) != want {
			t.Errorf("%s was created or changed", name)
		}
	}
}

func TestWritersWaitForTheLockAndReadersDoNot(t *testing.T) {
	path := tempPath(t)
	s := open(t, path)
	tx, err := s.DB().BeginTx(t.Context(), nil)
	must(t, err)
	defer tx.Rollback()

	patient := make(chan error, 1)
	go func() { patient <- s.Annotate(t.Context(), "patient", nil) }()
	hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.Annotate(hurried, "hurried", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	other := open(t, path)
	_, err = other.List(t.Context(), store.Filter{})
	must(t, err)

	must(t, tx.Commit())
	must(t, <-patient)
	if page, err := other.List(t.Context(), store.Filter{}); len(page.Threads) != 1 || page.Threads[0].ID != "patient" {
		t.Errorf("got %+v, %v, want only the patient thread", page.Threads, err)
	}
}

func TestCloseEndsWaitingWriters(t *testing.T) {
	path := tempPath(t)
	s := open(t, path)
	tx, err := open(t, path).DB().BeginTx(t.Context(), nil)
	must(t, err)
	defer tx.Rollback()

	var started, ended sync.WaitGroup
	for i := range 8 {
		started.Add(1)
		ended.Go(func() {
			started.Done()
			if err := s.Annotate(t.Context(), fmt.Sprint(i), nil); !errors.Is(err, store.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		})
	}
	started.Wait()
	must(t, s.Close())
	ended.Wait()
}

func TestTransactionsOfDBWaitForTheLock(t *testing.T) {
	db := open(t, tempPath(t)).DB()
	holder, err := db.BeginTx(t.Context(), nil)
	must(t, err)
	waiter, err := db.Conn(t.Context())
	must(t, err)
	defer waiter.Close()

	hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := waiter.BeginTx(hurried, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	must(t, holder.Commit())
	tx, err := db.BeginTx(t.Context(), nil)
	must(t, err)
	defer tx.Rollback()
	var timeout int
	if err := tx.QueryRow("PRAGMA busy_timeout").Scan(&timeout); timeout == 0 {
		t.Errorf("statements outside a transaction would no longer wait: %v", err)
	}
}

func TestALostLastRowIsMissedAfterASummaryWithNoRecords(t *testing.T) {
	ctx, lease := t.Context(), store.Lease{Thread: "t", Token: "token", TTL: time.Hour}
	s, err := sqlite.Open(ctx, filepath.Join(t.TempDir(), "db"), sqlite.Config{})
	must(t, err)
	defer s.Close()
	_, err = s.Acquire(ctx, lease)
	must(t, err)
	for _, batch := range []store.Batch{{Records: []store.Record{{Seq: 1}}}, {Records: []store.Record{{Seq: 2}}}, {Summary: &store.Summary{}, Release: true}} {
		must(t, s.Append(ctx, lease, batch))
	}
	_, err = s.DB().ExecContext(ctx, "DELETE FROM fermata_chunks WHERE last_seq = 2")
	must(t, err)
	if thread, err := s.Get(ctx, "t"); thread.Head != 2 {
		t.Errorf("the head is %d, want 2: %v", thread.Head, err)
	}
}
