package store_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"
	"modernc.org/sqlite"

	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

func TestMain(m *testing.M) {
	// A trigger calls this to hold a child in the middle of a migration.
	sqlite.MustRegisterScalarFunction("stall", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		if os.Getenv("CHILD_JOB") == "stall" {
			fmt.Println("stalled")
			time.Sleep(time.Hour)
		}
		return int64(0), nil
	})
	goleak.VerifyTestMain(m)
}

const childThreads, childSteps = 25, 20

// TestChild is what the processes started by spawn run.
func TestChild(t *testing.T) {
	url := os.Getenv("CHILD_STORE")
	if url == "" {
		t.Skip("runs only as a child of the other tests")
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	s := stores.Fixture{URL: url}.Open(t)
	if os.Getenv("CHILD_JOB") != "run" {
		acquire(t, s, rand.Text()).steps(1, store.Batch{Release: true})
		return
	}
	inParallel(childThreads, childThreads, func(int) {
		w := acquire(t, s, rand.Text())
		for step := range childSteps {
			w.steps(1, store.Batch{Release: step == childSteps-1})
		}
	})
}

type child struct {
	*exec.Cmd
	gate   io.Closer
	output *bufio.Reader
}

// spawn starts processes, and lets them all open the store at the same moment.
func spawn(t *testing.T, count int, url, job string) []child {
	t.Helper()
	children := make([]child, count)
	for i := range children {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")
		cmd.Env, cmd.Stderr = append(os.Environ(), "CHILD_STORE="+url, "CHILD_JOB="+job, "GORACE=atexit_sleep_ms=0"), os.Stderr
		gate, err := cmd.StdinPipe()
		must(t, err)
		output, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		children[i] = child{cmd, gate, bufio.NewReader(output)}
	}
	for _, c := range children {
		c.expect(t, "ready")
	}
	for _, c := range children {
		must(t, c.gate.Close())
	}
	return children
}

func (c child) expect(t *testing.T, want string) {
	t.Helper()
	if line, err := c.output.ReadString('\n'); line != want+"\n" {
		t.Fatalf("child said %q (%v), want %q", line, err, want)
	}
}

func (c child) kill() { _, _ = c.Process.Kill(), c.Wait() }

func join(t *testing.T, children []child) {
	for _, c := range children {
		output, _ := io.ReadAll(c.output)
		if err := c.Wait(); err != nil {
			t.Errorf("child: %v\n%s", err, output)
		}
	}
}

func raceToOpen(t *testing.T, f stores.Fixture) {
	t.Helper()
	join(t, spawn(t, 8, f.URL, "open"))
	// A step applied twice would have failed a child, as none says IF NOT EXISTS.
	page, err := f.Open(t).List(t.Context(), store.Filter{})
	if must(t, err); len(page.Threads) != 8 {
		t.Errorf("%d processes wrote their thread, want 8", len(page.Threads))
	}
}

func TestRacingMigrationsAllSucceed(t *testing.T) {
	stores.EachDurable(t, raceToOpen)
	t.Run("pgbouncer", func(t *testing.T) {
		raceToOpen(t, stores.Fixture{URL: testenv.PgBouncer(t, testenv.Postgres(t)) + "&schema=" + testenv.Schema(t)})
	})
}

func TestSQLiteSurvivesAKillWhileMigrating(t *testing.T) {
	f := stores.SQLite(t)
	db, err := sql.Open("sqlite", strings.TrimPrefix(f.URL, "sqlite:"))
	must(t, err)
	_, err = db.Exec(`
		CREATE TABLE fermata_migrations (version integer PRIMARY KEY);
		CREATE TRIGGER midway AFTER INSERT ON fermata_migrations WHEN new.version = 2 BEGIN SELECT stall(); END`)
	must(t, err)
	must(t, db.Close())

	victim := spawn(t, 1, f.URL, "stall")[0]
	victim.expect(t, "stalled")
	victim.kill()
	raceToOpen(t, f)
}

func TestPostgresSurvivesAKillWhileMigrating(t *testing.T) {
	f, ctx := stores.Postgres(t), t.Context()
	_, schema, _ := strings.Cut(f.URL, "schema=")
	conn, err := pgx.Connect(ctx, testenv.Postgres(t))
	must(t, err)
	defer conn.Close(ctx)
	// The second migration will wait to see whether this table is committed.
	for _, statement := range []string{"CREATE SCHEMA " + schema, "BEGIN", "CREATE TABLE " + schema + ".fermata_items ()"} {
		_, err = conn.Exec(ctx, statement)
		must(t, err)
	}

	victim := spawn(t, 1, f.URL, "open")[0]
	patience, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for blocked := false; !blocked; time.Sleep(5 * time.Millisecond) {
		must(t, conn.QueryRow(patience, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))").Scan(&blocked))
	}
	victim.kill()
	_, err = conn.Exec(ctx, "ROLLBACK")
	must(t, err)
	raceToOpen(t, f)
}

func TestProcessesShareSQLiteWithNoLockErrors(t *testing.T) {
	f := stores.SQLite(t)
	children, done := spawn(t, 2, f.URL, "run"), make(chan struct{})
	s := f.Open(t)
	go func() {
		defer close(done)
		join(t, children)
	}()
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
		}
		if finished := countFinished(t, s); !running && finished != 2*childThreads {
			t.Errorf("%d threads have every step, want %d", finished, 2*childThreads)
		}
	}
}

func countFinished(t *testing.T, s store.Store) (finished int) {
	page, err := s.List(t.Context(), store.Filter{})
	if err != nil {
		t.Error(err)
	}
	for _, thread := range page.Threads {
		records, err := s.Read(t.Context(), thread.ID, 1, math.MaxInt64)
		if err != nil || int64(len(records)) < thread.Head {
			t.Errorf("read %d of %d records: %v", len(records), thread.Head, err)
		}
		if len(records) == 2*childSteps && bytes.Equal(records[len(records)-1].Data, payload) && !thread.Leased {
			finished++
		}
	}
	return finished
}
