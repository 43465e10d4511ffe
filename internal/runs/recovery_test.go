package runs

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store/memory"
)

// Most of these queues are never started, so that no poll makes up for the mechanism under test.

// reaches waits for a run to be in a state.
func reaches(t *testing.T, q *Queue, id string, want State) *Run {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		run, err := q.Get(t.Context(), id)
		if must(t, err); run.State == want {
			return run
		}
		if time.Now().After(deadline) {
			t.Fatalf("run %s is %v, want %v", id, run.State, want)
		}
	}
}

func claimed(t *testing.T, q *Queue, id string) *Attempt {
	t.Helper()
	a := &Attempt{q: q}
	_, err := q.claim(a, job{Run: id, Thread: id, Graph: "g"}, nil)
	if must(t, err); a.Run == nil {
		t.Fatalf("run %s was not claimed", id)
	}
	a.Log = q.newLog(a.Run)
	return a
}

// oneAtATime returns a queue with the run "second" waiting at a gate for "first".
func oneAtATime(t *testing.T, f stores.Fixture) *Queue {
	t.Helper()
	q := open(t, f, Limits{RunningPerOwner: 1}, nil)
	submit(t, q, "first", 0)
	submit(t, q, "second", 0)
	reaches(t, q, "second", Queued)
	return q
}

func TestARunThatEndsLetsTheNextThroughItsGate(t *testing.T) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		q := oneAtATime(t, f)
		q.finish(claimed(t, q, "first"), verdict{Outcome: Outcome{Status: Succeeded}})
		reaches(t, q, "second", Ready)
	})
}

func TestRoomAtAGateThatNobodyAnnouncedIsFound(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		claimed(t, oneAtATime(t, f), "first").Log.detach()
		raised := open(t, f, Limits{RunningPerOwner: 2}, func(context.Context, *Attempt) error { return nil })
		reaches(t, raised, "second", Succeeded)
	})
}

// deafTable loses the reply to one transaction, which has been committed.
type deafTable struct {
	table
	deaf atomic.Bool
}

func (d *deafTable) transact(ctx context.Context, load load, body func(tx, []*Run) error) error {
	err := d.table.transact(ctx, load, body)
	if err == nil && d.deaf.Swap(false) {
		return ErrUnavailable
	}
	return err
}

func TestAClaimWhoseReplyIsLostStands(t *testing.T) {
	q := open(t, stores.Memory(t), Limits{}, nil)
	table := &deafTable{table: q.table}
	q.table = table
	submit(t, q, "r", 0)
	table.deaf.Store(true)
	if attempt := claimed(t, q, "r").Run.Attempt; attempt != 1 {
		t.Errorf("it is attempt %d", attempt)
	}
}

func TestAWorkerThatWasTakenForDeadCannotEndTheRun(t *testing.T) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		q := open(t, f, Limits{}, nil)
		submit(t, q, "r", 0)
		late := claimed(t, q, "r")
		must(t, q.adopt(t.Context(), late.Run))
		reaches(t, q, "r", Ready)
		successor := claimed(t, q, "r")
		q.finish(late, verdict{Outcome: Outcome{Status: Failed}})
		q.finish(successor, verdict{Outcome: Outcome{Status: Succeeded}})
		reaches(t, q, "r", Succeeded)
	})
}

func TestAnAnswerWhoseRequestDiedHalfWayIsDelivered(t *testing.T) {
	for _, leased := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			type state struct{ Name string }
			graph, err := fermata.Workflow("g", func(ctx context.Context, s *state) (err error) {
				s.Name, err = fermata.Ask[string](ctx, "name?")
				return err
			})
			must(t, err)
			s := memory.New()
			asked, err := graph.Thread(s, "t").Run(t.Context(), nil)
			must(t, err)
			q, err := Open(t.Context(), Config{Store: s, Graphs: []fermata.AnyGraph{graph}, Logger: slog.New(slog.DiscardHandler), Meter: noop.Meter{}})
			must(t, err)
			defer func() { must(t, errors.Join(q.Shutdown(t.Context()), q.Close())) }()

			answers := map[string]json.RawMessage{asked.Interrupts[0].ID: []byte(`"Ada"`)}
			request, err := json.Marshal(Command{Verb: VerbResume, Answers: answers})
			must(t, err)
			_, _, err = q.add(t.Context(), Submission{Spec: Spec{ID: "r", Thread: "t", Graph: "g", Request: request}, Answers: AsAnswers(answers), Leased: leased})
			must(t, errors.Join(err, q.Start()))
			reaches(t, q, "r", Succeeded)
			if last, err := graph.Thread(s, "t").State(t.Context()); last.State.Name != "Ada" {
				t.Errorf("leased %v: the thread is %s with %+v: %v", leased, last.Status, last.State, err)
			}
		})
	}
}

func TestAReadOnlyConnectionTakesTheOthersWithIt(t *testing.T) {
	ctx := t.Context()
	threads, err := pgxpool.New(ctx, testenv.Postgres(t))
	must(t, err)
	defer threads.Close()
	c, err := connect(ctx, threads, time.Minute)
	must(t, err)
	defer c.close()

	pools := map[string]*pgxpool.Pool{"queue": c.pool, "River": c.river, "store": threads}
	for _, pool := range pools { // each has one connection, which now acts as if to a former primary
		_, err := pool.Exec(ctx, "SET default_transaction_read_only = on")
		must(t, err)
	}
	const write = "CREATE TEMPORARY TABLE written ()"
	if _, err := c.pool.Exec(ctx, write); err == nil {
		t.Fatal("the write was not refused")
	}
	for name, pool := range pools {
		if _, err := pool.Exec(ctx, write); err != nil {
			t.Errorf("the pool of the %s: %v", name, err)
		}
	}
}

func TestARunThatWasSeenToSucceedStaysSoAfterACrashOfTheDatabase(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testenv.StartPostgres(t)
	f := stores.Fixture{Name: "postgres", URL: server.URL}
	q := open(t, f, Limits{}, nil)
	for _, statement := range []string{"ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()"} {
		_, err := q.Pool.Exec(ctx, statement) // so that only a commit that waits for the disk reaches it
		must(t, err)
	}
	submit(t, q, "r", 0)
	a := claimed(t, q, "r")
	thread := q.graphs["g"].Thread(q.Store, "r").With(a.Run.options())
	_, err := thread.Run(ctx, nil)
	must(t, err)
	q.finish(a, verdict{Outcome: Outcome{Status: Succeeded}})
	reaches(t, q, "r", Succeeded)

	server.Restart(t)
	q = open(t, f, Limits{}, nil)
	_, err = q.Submit(ctx, Submission{Spec: Spec{ID: "next", Thread: "r", Graph: "g", Request: []byte("{}")}, Strategy: Rollback})
	must(t, err)
	run, err := q.Get(ctx, "r")
	if must(t, err); run.State != Succeeded {
		t.Errorf("the run is %s, with the cancellation %q", run.State, run.Cancel)
	}
}
