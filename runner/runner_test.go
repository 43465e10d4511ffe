package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/store/postgres"
)

func TestRunsOfAThreadGoInOrderWhereverTheyAreSubmitted(t *testing.T) {
	onSharedStores(t, func(t *testing.T, f stores.Fixture) {
		graph := graphOf(logName)
		replicas := []replica{start(t, f, graph, runner.Config{}), start(t, f, graph, runner.Config{}), open(t, f, graph, runner.Config{})}
		var want []string
		var last runner.Run
		for i := range 12 {
			want = append(want, strconv.Itoa(i))
			last = replicas[i%3].submit(runner.Request{Thread: "t", Command: named(want[i])})
		}
		replicas[2].ends(last, runner.StatusSucceeded)
		equal(t, "log", replicas[0].log("t"), strings.Join(want, " "))
	})
}

func TestARepeatedKeyGetsTheFirstRun(t *testing.T) {
	onEachStore(t, func(t *testing.T, f stores.Fixture) {
		r := start(t, f, graphOf(logName), runner.Config{})
		request := runner.Request{Thread: "t", Command: named("once"), Key: "k"}
		runs := make([]runner.Run, 8)
		var all sync.WaitGroup
		for i := range runs {
			all.Go(func() { runs[i], _ = r.try(request) })
		}
		all.Wait()
		for _, run := range append([]runner.Run{r.submit(request)}, runs...) {
			equal(t, "ID", r.ends(run, runner.StatusSucceeded).ID, runs[0].ID)
		}
		equal(t, "log", r.log("t"), "once")
		request.Command = named("other")
		if _, err := r.try(request); !errors.Is(err, runner.ErrKeyReused) {
			t.Errorf("another request with the key gave %v", err)
		}
	})
}

func TestCommandsAreTheThreadsVerbs(t *testing.T) {
	t.Parallel()
	fails := true
	r := start(t, stores.Memory(t), graphOf(func(ctx context.Context, s *job) error {
		if s.Name == "fragile" && fails {
			fails = false
			return errors.New("broke")
		}
		return logName(ctx, s)
	}), runner.Config{})
	do := func(command runner.Command, want runner.Status) runner.Run {
		t.Helper()
		return r.ends(r.submit(runner.Request{Thread: "t", Command: command}), want)
	}
	if failed := do(named("fragile"), runner.StatusFailed); !strings.Contains(failed.Error, "broke") {
		t.Errorf("the error is %q", failed.Error)
	}
	do(named("refused"), runner.StatusFailed)
	do(runner.Continue(), runner.StatusSucceeded)
	held := do(named("held").With(fermata.Options{BreakBefore: []string{"*"}}), runner.StatusSucceeded)
	equal(t, "paused", held.Paused, true)
	do(runner.Fork(held.Checkpoint, map[string]string{"name": "forked"}), runner.StatusSucceeded)
	equal(t, "log", r.log("t"), "fragile forked")
	runs, err := r.Runs(t.Context(), "t", 2)
	must(t, err)
	equal(t, "the run before the last", runs[len(runs)-1].ID, held.ID)

	for what, request := range map[string]runner.Request{
		"no thread":              {},
		"input that is a number": {Thread: "t", Command: runner.Input(7)},
		"no answers":             {Thread: "t", Command: runner.Resume(nil, nil)},
		"a limit with no size":   {Thread: "t", KeyLimit: runner.KeyLimit{Key: "k"}},
		"an unknown strategy":    {Thread: "t", WhenBusy: "shove"},
	} {
		if _, err := r.try(request); !errors.Is(err, fermata.ErrMisuse) {
			t.Errorf("%s gave %v", what, err)
		}
	}
}

func TestARunIsCancelledFromAnotherProcess(t *testing.T) {
	onSharedStores(t, func(t *testing.T, f stores.Fixture) {
		gate := newTurnstile()
		worker, other := start(t, f, graphOf(gate.node), runner.Config{}), open(t, f, graphOf(gate.node), runner.Config{})
		run := worker.submit(runner.Request{Thread: "t"})
		<-gate.came
		if _, err := other.try(runner.Request{Thread: "t", WhenBusy: runner.Reject}); !errors.Is(err, fermata.ErrBusy) {
			t.Errorf("Reject gave %v", err)
		}
		must(t, other.CancelRun(t.Context(), run.ID))
		other.ends(run, runner.StatusCancelled)
	})
}

// peak tracks the most that have been inside at once.
type peak struct {
	mu        sync.Mutex
	now, most map[string]int
}

func (p *peak) add(name string, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now[name] += n
	p.most[name] = max(p.most[name], p.now[name])
}

func TestLimitsHoldAcrossReplicas(t *testing.T) {
	onSharedStores(t, func(t *testing.T, f stores.Fixture) {
		gate, inside := newTurnstile(), &peak{now: map[string]int{}, most: map[string]int{}}
		graph := graphOf(func(ctx context.Context, s *job) error {
			inside.add(s.Name, 1)
			defer inside.add(s.Name, -1)
			return gate.node(ctx, s)
		})
		config := runner.Config{Limits: runner.Limits{RunningPerCaller: 3}}
		replicas := []replica{start(t, f, graph, config), start(t, f, graph, config)}
		runs := make([]runner.Run, 20)
		var all sync.WaitGroup
		for i := range runs {
			request := runner.Request{Thread: strconv.Itoa(i), Command: named("caller"), Caller: "ada"}
			if i%4 > 1 {
				request.Command, request.Caller, request.KeyLimit = named("key"), request.Thread, runner.KeyLimit{Key: "printer", Running: 2}
			}
			all.Go(func() { runs[i], _ = replicas[i%2].try(request) })
		}
		all.Wait()
		for range 5 {
			<-gate.came
		}
		for range runs {
			gate.pass <- struct{}{}
		}
		for _, run := range runs {
			replicas[0].ends(run, runner.StatusSucceeded)
		}
		equal(t, "the most at once", inside.most, map[string]int{"caller": 3, "key": 2})
	})
}

func TestOneCallersBacklogDoesNotHoldUpAnother(t *testing.T) {
	onEachStore(t, func(t *testing.T, f stores.Fixture) {
		gate := newTurnstile()
		r := start(t, f, graphOf(gate.node), runner.Config{Limits: runner.Limits{Running: 1}})
		const backlog = 12
		for i := range backlog {
			r.submit(runner.Request{Thread: strconv.Itoa(i), Command: named("greedy"), Caller: "greedy"})
		}
		r.submit(runner.Request{Thread: "t", Command: named("modest"), Caller: "modest"})
		var order []string
		for range backlog + 1 {
			order = append(order, <-gate.came)
			gate.pass <- struct{}{}
		}
		if place := slices.Index(order, "modest"); place > 2 {
			t.Errorf("the other caller's run came after %d of the backlog", place)
		}
	})
}

func TestAFullQueueRefusesOnlyNewWorkOfThoseWhoFilledIt(t *testing.T) {
	t.Parallel()
	f := stores.SQLite(t)
	graph := graphOf(func(ctx context.Context, s *job) (err error) {
		s.Name, err = fermata.Ask[string](ctx, "?")
		return err
	})
	worker := start(t, f, graph, runner.Config{})
	answer := worker.ask("asking", "yes")
	worker.abandon()

	r := open(t, f, graph, runner.Config{Limits: runner.Limits{Pending: 3}})
	for i := range 10 {
		r.submit(runner.Request{Thread: fmt.Sprint("later", i), Caller: "greedy", Delay: 365 * 24 * time.Hour})
	}
	for i := range 3 {
		r.submit(runner.Request{Thread: fmt.Sprint("now", i), Caller: "greedy"})
	}
	if _, err := r.try(runner.Request{Thread: "more", Caller: "greedy"}); !errors.Is(err, runner.ErrFull) {
		t.Errorf("a run past the limit gave %v", err)
	}
	r.submit(runner.Request{Thread: "asking", Caller: "greedy", Command: answer})
	r.submit(runner.Request{Thread: "other", Caller: "modest"})
}

type opaque struct{ store.Store }

type transparent struct{ store.Store }

func (s transparent) Unwrap() store.Store { return s.Store }

func TestRunsAreAsDurableThroughAWrapper(t *testing.T) {
	onSharedStores(t, func(t *testing.T, f stores.Fixture) {
		var logged bytes.Buffer
		logger, graph := slog.New(slog.NewTextHandler(&logged, nil)), graphOf(logName)
		first := open(t, f, graph, runner.Config{Store: transparent{f.Open(t)}, Logger: logger})
		run := first.submit(runner.Request{Thread: "t", Command: named("kept")})
		first.abandon()
		equal(t, "what was logged", logged.String(), "")
		start(t, f, graph, runner.Config{}).ends(run, runner.StatusSucceeded)

		open(t, f, graph, runner.Config{Store: opaque{f.Open(t)}, Logger: logger})
		if !strings.Contains(logged.String(), "Unwrap") {
			t.Errorf("a store that hides its database got the warning %q", &logged)
		}
	})
}

func TestDeletingAThreadDeletesItsRuns(t *testing.T) {
	onEachStore(t, func(t *testing.T, f stores.Fixture) {
		r := start(t, f, graphOf(logName), quick)
		gone := r.ends(r.submit(runner.Request{Thread: "gone", Command: named("secret")}), runner.StatusSucceeded)
		kept := r.ends(r.submit(runner.Request{Thread: "kept"}), runner.StatusSucceeded)
		must(t, fermata.Delete(t.Context(), r.store, "gone"))
		isGone := func() bool {
			_, err := r.Get(t.Context(), gone.ID)
			return errors.Is(err, fermata.ErrNotFound)
		}
		if f.Name == "memory" {
			eventually(t, "the run is gone", isGone)
		}
		equal(t, "the run is gone", isGone(), true)
		r.get(kept)
	})
}

func TestASchemaThatRiverRefusesGetsNoTables(t *testing.T) {
	t.Parallel()
	threads, err := postgres.Open(t.Context(), testenv.Database(t), postgres.Config{Schema: "my-agents"})
	must(t, err)
	defer threads.Close()
	const tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'my-agents'"
	before := count(t, threads, tables)
	_, err = runner.New(t.Context(), runner.Config{Store: threads, Graphs: []fermata.AnyGraph{graphOf(logName)}})
	if err == nil || !strings.Contains(err.Error(), `"my-agents"`) {
		t.Errorf("got %v", err)
	}
	equal(t, "tables", count(t, threads, tables), before)
}

func TestTheQueueIsMeasured(t *testing.T) {
	t.Parallel()
	reader, gate := metric.NewManualReader(), newTurnstile()
	config := quick
	config.MeterProvider, config.Limits.Running = metric.NewMeterProvider(metric.WithReader(reader)), 1
	r := start(t, stores.Memory(t), graphOf(func(ctx context.Context, s *job) error {
		if _, err := fermata.AskWith(ctx, "?", fermata.AskOptions[int]{Deadline: time.Now().Add(50 * time.Millisecond)}); err != nil {
			return err
		}
		return gate.node(ctx, s)
	}), config)
	r.submit(runner.Request{Thread: "t"})
	<-gate.came
	r.submit(runner.Request{Thread: "t"})
	r.submit(runner.Request{Thread: "t"})
	measured := func() (found []string) {
		var data metricdata.ResourceMetrics
		must(t, reader.Collect(t.Context(), &data))
		for _, scope := range data.ScopeMetrics {
			for _, m := range scope.Metrics {
				switch points := m.Data.(type) {
				case metricdata.Gauge[int64]:
					for _, p := range points.DataPoints {
						state, _ := p.Attributes.Value("fermata.run.state")
						found = append(found, fmt.Sprint(m.Name, " ", state.AsString(), " ", p.Value))
					}
				case metricdata.Sum[int64]:
					reason, _ := points.DataPoints[0].Attributes.Value("fermata.retry.reason")
					found = append(found, m.Name+" "+reason.AsString())
				default:
					found = append(found, m.Name)
				}
			}
		}
		return slices.Sorted(slices.Values(found))
	}
	want := []string{"fermata.queue.depth running 1", "fermata.queue.depth waiting 2", "fermata.queue.oldest", "fermata.timer.lateness"}
	eventually(t, "the runs are counted", func() bool { return slices.Equal(measured(), want) })
	r.abandon()
	equal(t, "after a shutdown", measured(), []string{"fermata.queue.retries shutdown", "fermata.timer.lateness"})
}

func TestWakeQueuesARunForAThreadThatIsDue(t *testing.T) {
	names := fermata.NewTopic[string]("names")
	graph := graphOf(func(ctx context.Context, s *job) (err error) {
		s.Name, err = names.Receive(ctx)
		return err
	})
	r := open(t, stores.Fixture{}, graph, runner.Config{Store: memory.New()}) // not started, so no poll finds the thread
	thread := graph.Thread(r.store, "t")
	_, err := thread.Run(t.Context(), nil)
	must(t, err)
	wake := func(want int) []runner.Run {
		t.Helper()
		must(t, r.Wake(t.Context(), "t"))
		found, err := r.Runs(t.Context(), "t", 0)
		if must(t, err); len(found) != want {
			t.Fatalf("the thread has the runs %+v, want %d", found, want)
		}
		return found
	}
	wake(0)
	must(t, names.Send(t.Context(), thread, "Ada", fermata.SendOptions{}))
	wake(1)
	run := wake(1)[0]
	must(t, r.Start())
	r.ends(run, runner.StatusSucceeded)
	if name := r.state("t").State.Name; name != "Ada" {
		t.Errorf("the thread received %q", name)
	}
}
