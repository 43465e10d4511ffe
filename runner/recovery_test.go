package runner_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/store"
)

func askName(ctx context.Context, s *job) (err error) {
	if s.Name, err = fermata.Ask[string](ctx, "name?"); err != nil {
		return err
	}
	return logName(ctx, s)
}

// oldAndNew returns a graph, and a later one whose paused threads the first cannot run.
func oldAndNew(change string) (old, changed *fermata.Graph[job]) {
	build := func(asker string, version int) *fermata.Graph[job] {
		b := fermata.NewBuilder[job]("job")
		b.Node(asker, askName)
		b.Edge(fermata.Start, asker)
		if version > 0 {
			b.Migrate(version, nil)
		}
		return compiled(b.Compile())
	}
	if change == "a migration" {
		return build("ask", 0), build("ask", 1)
	}
	return build("ask", 0), build("review", 0)
}

func TestAnswersReachAReplicaWhoseGraphFits(t *testing.T) {
	for _, change := range []string{"a migration", "a new node"} {
		t.Run(change, func(t *testing.T) {
			onSharedStores(t, func(t *testing.T, f stores.Fixture) {
				oldGraph, newGraph := oldAndNew(change)
				first := start(t, f, newGraph, quick)
				answers := make([]runner.Command, 8)
				for i := range answers {
					answers[i] = first.ask(strconv.Itoa(i), "yes")
				}
				first.abandon()

				old := start(t, f, oldGraph, quick)
				runs := []runner.Run{old.submit(runner.Request{Thread: "0", Command: answers[0]})}
				eventually(t, "the run says why it waits", func() bool { return strings.Contains(old.get(runs[0]).Reason, `graph "job"`) })
				current := start(t, f, newGraph, quick)
				for i := 1; i < len(answers); i++ {
					runs = append(runs, []replica{old, current}[i%2].submit(runner.Request{Thread: strconv.Itoa(i), Command: answers[i]}))
				}
				for _, run := range runs {
					equal(t, "reason", old.ends(run, runner.StatusSucceeded).Reason, "")
					equal(t, "log", current.log(run.Thread), "yes")
				}
			})
		})
	}
}

// away is a store whose leases cannot be taken for a while.
type away struct {
	store.Store
	failures atomic.Int32
}

func (s *away) Unwrap() store.Store { return s.Store }

func (s *away) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	if s.failures.Add(-1) >= 0 {
		return store.Thread{}, errors.New("connection refused")
	}
	return s.Store.Acquire(ctx, lease)
}

func TestNeitherHandoversNorAFailingStoreEndARun(t *testing.T) {
	t.Parallel()
	f, gate := stores.SQLite(t), newTurnstile()
	graph := graphOf(gate.node)
	run := open(t, f, graph, quick).submit(runner.Request{Thread: "t", Command: named("once")})
	for range 5 {
		r := start(t, f, graph, runner.Config{Options: fermata.Options{LeaseTTL: time.Hour}}) // so nothing is taken over for its silence
		<-gate.came
		r.abandon()
	}
	failing := &away{Store: f.Open(t)}
	failing.failures.Store(6)
	gate.pass <- struct{}{}
	r := start(t, f, graph, runner.Config{Store: failing, Options: quick.Options})
	if ended := r.ends(run, runner.StatusSucceeded); ended.Attempts < 12 {
		t.Errorf("it took %d attempts", ended.Attempts)
	}
	equal(t, "log", r.log("t"), "once")
}

func TestAnAnswerInTimeOutlastsAnOutagePastItsDeadline(t *testing.T) {
	t.Parallel()
	direct := stores.Postgres(t)
	f, proxy := behindProxy(t, direct)
	var deadline time.Time
	graph := graphOf(func(ctx context.Context, s *job) (err error) {
		s.Name, err = fermata.AskWith(ctx, "soon?", fermata.AskOptions[string]{Deadline: deadline, Default: "too late"})
		return err
	})
	r, reader := open(t, f, graph, quick), open(t, direct, graph, quick)
	deadline = time.Now().Add(6 * time.Second)
	asked, err := graph.Thread(reader.store, "t").Run(t.Context(), nil)
	must(t, err)
	run := r.submit(runner.Request{Thread: "t", Command: runner.Resume(fermata.Answers{asked.Interrupts[0].ID: "in time"}, nil), Delay: time.Until(deadline)})
	must(t, r.Start())
	proxy.Refuse(true)
	if err := r.Ready(t.Context()); !errors.Is(err, runner.ErrUnavailable) {
		t.Errorf("Ready gave %v", err)
	}
	time.Sleep(time.Until(deadline) + time.Second)
	proxy.Refuse(false)
	reader.ends(run, runner.StatusSucceeded)
	equal(t, "answer", reader.state("t").State.Name, "in time")
}

func TestConnectionsThatGoSilentAreGivenUp(t *testing.T) {
	t.Parallel()
	direct, gate := stores.Postgres(t), newTurnstile()
	f, proxy := behindProxy(t, direct)
	r, reader := start(t, f, graphOf(gate.node), quick), open(t, direct, graphOf(gate.node), quick)
	runs := make([]runner.Run, 6)
	for i := range runs {
		runs[i] = r.submit(runner.Request{Thread: strconv.Itoa(i), Command: named("once")})
		<-gate.came
	}
	proxy.Silence()
	close(gate.pass)
	for _, run := range append([]runner.Run{reader.submit(runner.Request{Thread: "new", Command: named("once")})}, runs...) {
		reader.ends(run, runner.StatusSucceeded)
		equal(t, "log", reader.log(run.Thread), "once")
	}
	eventually(t, "the runner is ready", func() bool { return r.Ready(t.Context()) == nil })
	proxy.Refuse(true) // or closing would wait on the connections that are still silent
}

func TestWorkMovesToTheNewPrimary(t *testing.T) {
	t.Parallel()
	direct := stores.Postgres(t)
	f, old := behindProxy(t, direct)
	_, next := behindProxy(t, direct)
	next.Refuse(true)
	f.URL = strings.Replace(f.URL, old.Addr, old.Addr+","+next.Addr, 1)
	r := start(t, f, graphOf(logName), quick)
	must(t, r.Ready(t.Context()))

	old.Demote()
	request := runner.Request{Thread: "t", Command: named("once"), Key: "k"}
	for range 3 { // the first may only find that its connection has gone
		_, err := r.try(request)
		if ready := r.Ready(t.Context()); !errors.Is(err, runner.ErrUnavailable) || ready == nil {
			t.Fatalf("with no primary, Submit gave %v and Ready %v", err, ready)
		}
	}
	next.Refuse(false)
	eventually(t, "the runner is ready", func() bool { return r.Ready(t.Context()) == nil })
	eventually(t, "the run is accepted", func() bool { _, err := r.try(request); return err == nil })
	r.ends(r.submit(request), runner.StatusSucceeded)
	equal(t, "log", r.log("t"), "once")
}

func TestAReadOnlyDatabaseIsNotReady(t *testing.T) {
	t.Parallel()
	f, proxy := behindProxy(t, stores.Postgres(t))
	r := open(t, f, graphOf(logName), quick)
	proxy.Demote()
	eventually(t, "reads work again", func() bool { _, err := r.Runs(t.Context(), "t", 1); return err == nil })
	eventually(t, "a write is refused", func() bool {
		err := r.Ready(t.Context())
		if err == nil {
			t.Fatal("the runner is ready")
		}
		return strings.Contains(err.Error(), "read-only")
	})
}

func TestJobsThatDieWithTheirWorkerAreReplacedAndTidied(t *testing.T) {
	t.Parallel()
	r := open(t, stores.Postgres(t), graphOf(logName), quick)
	taken, deleted := r.submit(runner.Request{Thread: "taken"}), r.submit(runner.Request{Thread: "deleted"})
	equal(t, "jobs that a worker took", count(t, r.store, `WITH j AS (
		UPDATE $schema.river_job SET state = 'running', attempted_at = now(), attempt = 1 WHERE args->>'thread' = 'taken' RETURNING 1
	) SELECT count(*) FROM j`), 1)
	equal(t, "jobs that were lost", count(t, r.store, `WITH j AS (
		DELETE FROM $schema.river_job WHERE args->>'thread' = 'deleted' RETURNING 1
	) SELECT count(*) FROM j`), 1)
	equal(t, "jobs of another River", count(t, r.store, `WITH j AS (
		INSERT INTO $schema.river_job (kind, args, max_attempts, state, finalized_at, attempted_at)
		VALUES ('theirs', '{}', 1, 'completed', now(), now()), ('theirs', '{}', 1, 'running', NULL, now()) RETURNING 1
	) SELECT count(*) FROM j`), 2)
	must(t, r.Start())
	r.ends(taken, runner.StatusSucceeded)
	r.ends(deleted, runner.StatusSucceeded)
	eventually(t, "our jobs are gone", func() bool {
		return count(t, r.store, "SELECT count(*) FROM $schema.river_job WHERE kind <> 'theirs'") == 0
	})
	equal(t, "states of the other's", count(t, r.store, "SELECT count(DISTINCT state) FROM $schema.river_job"), 2)
}

// dying is a store that takes nothing more once it has died.
type dying struct {
	store.Store
	dead atomic.Bool
}

func (s *dying) Renew(ctx context.Context, lease store.Lease) error {
	if s.dead.Load() {
		return store.ErrLeaseLost
	}
	return s.Store.Renew(ctx, lease)
}

func (s *dying) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if s.dead.Load() {
		return store.ErrLeaseLost
	}
	return s.Store.Append(ctx, lease, batch)
}

func TestAThreadThatDiedOutsideAnyRunIsCarriedOn(t *testing.T) {
	onEachStore(t, func(t *testing.T, f stores.Fixture) {
		doomed := &dying{Store: f.Open(t)}
		graph := graphOf(func(ctx context.Context, s *job) error {
			doomed.dead.Store(true)
			return logName(ctx, s)
		})
		if _, err := graph.Thread(doomed, "t").With(quick.Options).Run(t.Context(), func(s *job) { s.Name = "once" }); err == nil {
			t.Fatal("the run did not die")
		}
		r := start(t, f, graph, quick)
		eventually(t, "the thread is done", func() bool { return r.state("t").Status == fermata.StatusDone })
		equal(t, "log", r.log("t"), "once")
	})
}

// frozen is a store in a process that stops just before it takes its first lease.
type frozen struct {
	transparent
	stopped, thawed chan struct{}
	once            atomic.Bool
}

func (s *frozen) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	if !s.once.Swap(true) {
		close(s.stopped)
		<-s.thawed
	}
	return s.Store.Acquire(context.WithoutCancel(ctx), lease)
}

func TestAWorkerThatFrozeBeforeItBeganDoesNotRepeatTheInput(t *testing.T) {
	t.Parallel()
	f, graph := stores.SQLite(t), graphOf(logName)
	slow := &frozen{transparent: transparent{f.Open(t)}, stopped: make(chan struct{}), thawed: make(chan struct{})}
	sleeper := start(t, f, graph, runner.Config{Store: slow, Options: quick.Options, Limits: runner.Limits{Running: 1}})
	sleeper.submit(runner.Request{Thread: "t", Command: named("one")})
	<-slow.stopped
	r := start(t, f, graph, quick)
	r.ends(r.submit(runner.Request{Thread: "t", Command: named("two")}), runner.StatusSucceeded)
	close(slow.thawed)
	must(t, sleeper.Shutdown(patient(t)))
	equal(t, "log", r.log("t"), "one two")
}
