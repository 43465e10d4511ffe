package runner_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/pgproxy"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(workerStore); url != "" {
		fmt.Fprintln(os.Stderr, beWorker(url))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

type job struct {
	Name string               `json:"name"`
	Log  fermata.List[string] `json:"log"`
}

type node = func(context.Context, *job) error

func graphOf(work node) *fermata.Graph[job] { return compiled(fermata.Workflow("job", work)) }

func compiled[S any](graph *fermata.Graph[S], err error) *fermata.Graph[S] {
	if err != nil {
		panic(err)
	}
	return graph
}

func logName(_ context.Context, s *job) error {
	s.Log.Append(s.Name)
	return nil
}

// turnstile is a node that says who has come, and lets one through for each value in pass.
type turnstile struct {
	came chan string
	pass chan struct{}
}

func newTurnstile() turnstile { return turnstile{make(chan string, 1000), make(chan struct{}, 1000)} }

func (g turnstile) node(ctx context.Context, s *job) error {
	g.came <- s.Name
	select {
	case <-g.pass:
		return logName(ctx, s)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// replica is a runner of one graph.
type replica struct {
	*runner.Runner
	t     *testing.T
	graph *fermata.Graph[job]
	store store.Store
}

// open makes a runner that is stopped, with its runs, when the test ends.
func open(t *testing.T, f stores.Fixture, graph *fermata.Graph[job], config runner.Config) replica {
	t.Helper()
	config.Graphs, config.Logger = []fermata.AnyGraph{graph}, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Store == nil {
		config.Store = f.Open(t)
	}
	r, err := runner.New(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { _ = r.Shutdown(t.Context()) }) // it reports the runs that it stopped
	return replica{r, t, graph, config.Store}
}

func start(t *testing.T, f stores.Fixture, graph *fermata.Graph[job], config runner.Config) replica {
	t.Helper()
	r := open(t, f, graph, config)
	must(t, r.Start())
	return r
}

// quick makes the poll come round five times a second.
var quick = runner.Config{Options: fermata.Options{LeaseTTL: time.Second}}

// patient is a context for waiting on something that must happen.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func named(name string) runner.Command { return runner.Input(map[string]string{"name": name}) }

func (r replica) try(request runner.Request) (runner.Run, error) {
	request.Graph = r.graph.Name()
	return r.Submit(patient(r.t), request)
}

func (r replica) submit(request runner.Request) runner.Run {
	r.t.Helper()
	run, err := r.try(request)
	must(r.t, err)
	return run
}

func (r replica) ends(run runner.Run, want runner.Status) runner.Run {
	r.t.Helper()
	ended, err := r.Wait(patient(r.t), run.ID)
	must(r.t, err)
	if ended.Status != want {
		r.t.Fatalf("the run ended as %+v, want %s", ended, want)
	}
	return ended
}

func (r replica) get(run runner.Run) runner.Run {
	r.t.Helper()
	found, err := r.Get(r.t.Context(), run.ID)
	must(r.t, err)
	return found
}

func (r replica) state(thread string) fermata.Snapshot[job] {
	r.t.Helper()
	snapshot, err := r.graph.Thread(r.store, thread).State(r.t.Context())
	must(r.t, err)
	return snapshot
}

func (r replica) log(thread string) string {
	r.t.Helper()
	var entries []string
	for _, entry := range r.state(thread).State.Log.All() {
		entries = append(entries, entry)
	}
	return strings.Join(entries, " ")
}

// ask runs a thread up to its question, and returns the command that answers it.
func (r replica) ask(thread, answer string) runner.Command {
	r.t.Helper()
	r.ends(r.submit(runner.Request{Thread: thread}), runner.StatusSucceeded)
	return runner.Resume(fermata.Answers{r.state(thread).Interrupts[0].ID: answer}, nil)
}

// abandon stops the runner at once, which leaves its runs to the next.
func (r replica) abandon() {
	ended, cancel := context.WithCancel(r.t.Context())
	cancel()
	_ = r.Shutdown(ended) // it reports the runs that it stopped
}

// behindProxy returns a store whose connections go through a proxy.
func behindProxy(t *testing.T, f stores.Fixture) (stores.Fixture, *pgproxy.Proxy) {
	t.Helper()
	proxy, err := pgproxy.Start(f.URL)
	must(t, err)
	t.Cleanup(func() { must(t, proxy.Close()) })
	f.URL = proxy.URL
	return f, proxy
}

// count runs a query, in which $schema names the store's, that gives one number.
func count(t *testing.T, s store.Store, query string) (n int) {
	t.Helper()
	pg := s.(*postgres.Store)
	must(t, pg.Pool().QueryRow(t.Context(), strings.ReplaceAll(query, "$schema", pgx.Identifier{pg.Schema()}.Sanitize())).Scan(&n))
	return n
}

// eventually is for what a runner does by its own clock, with no event to wait on.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func onEachStore(t *testing.T, test func(*testing.T, stores.Fixture)) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		test(t, f)
	})
}

func onSharedStores(t *testing.T, test func(*testing.T, stores.Fixture)) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		test(t, f)
	})
}
