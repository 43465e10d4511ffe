// Package runner sees work through with no HTTP. It executes submitted runs in each
// thread's order, wakes the threads whose timers, signals or children are due, takes
// over from processes that have died, and drains.
//
// A run that [Runner.Submit] has accepted ends only by its own outcome or by being
// cancelled. A store that fails, a shutdown or a graph that is too old leaves it
// queued. On PostgreSQL any number of processes share the work, which River hands out.
//
// Package server is built on the same queue, and the two can share a store.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/store"
)

// Errors that a [Runner] wraps, beside those of package fermata.
var (
	// ErrStopped means that [Runner.Shutdown] has been called.
	ErrStopped = runs.ErrStopped
	// ErrUnavailable means that the store did not answer. The call may yet have taken
	// effect, so repeat it with the same [Request.Key].
	ErrUnavailable = runs.ErrUnavailable
	// ErrFull means that one of the [Limits] on waiting runs has been reached.
	ErrFull = runs.ErrFull
	// ErrKeyReused means that one [Request.Key] came with two different requests.
	ErrKeyReused = runs.ErrKeyReused
)

// Config configures a [Runner]. Store and Graphs are required.
type Config struct {
	// Store keeps the threads. On SQLite and PostgreSQL it also keeps the runs, through
	// any wrapper with the method Unwrap() store.Store. Otherwise they are kept in memory.
	Store store.Store
	// Graphs are those that this process runs, under their names.
	Graphs []fermata.AnyGraph
	// Options are the defaults of every run. LeaseTTL is also how long it takes for
	// others to take over the runs of a process that has died.
	Options fermata.Options
	Limits  Limits
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// MeterProvider measures the queue. It defaults to [otel.GetMeterProvider].
	MeterProvider metric.MeterProvider
}

// Limits bound the work. Zero means the default.
type Limits struct {
	// Running is how many runs of each graph this process executes at once. The
	// default, and on PostgreSQL the most, is 10,000.
	Running int
	// RunningPerCaller is how many runs of one [Request.Caller] execute at once, in all
	// processes together. The default is no limit.
	RunningPerCaller int
	// Pending is about how many runs may wait to start. The default is 100,000.
	Pending int
	// RunsPerThread is how many unfinished runs a thread may have. The default is 100.
	RunsPerThread int
}

func (c *Config) validate() error {
	l := c.Limits
	problems := runs.CheckGraphs(c.Graphs)
	if c.Store == nil {
		problems = append(problems, errors.New("there is no Store; memory.New makes one that needs no set-up"))
	}
	if len(c.Graphs) == 0 {
		problems = append(problems, errors.New("there are no Graphs"))
	}
	if min(l.Running, l.RunningPerCaller, l.Pending, l.RunsPerThread) < 0 || c.Options.LeaseTTL < 0 {
		problems = append(problems, errors.New("a limit or a time is negative"))
	}
	return errors.Join(problems...)
}

// Runner takes runs and executes them. Its methods are safe for concurrent use.
type Runner struct {
	queue  *runs.Queue
	graphs map[string]bool

	shutdown sync.Once
	result   error
}

// New returns a runner, and brings its tables up to date. It can submit runs for other
// processes at once, and executes them itself after [Runner.Start]. Runs see the values
// of ctx, but do not end with it. Call [Runner.Shutdown] in either case.
func New(ctx context.Context, config Config) (*Runner, error) {
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("make runner: %w", err)
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	l := config.Limits
	queue, err := runs.Open(ctx, runs.Config{
		Store: config.Store, Graphs: config.Graphs, Options: config.Options, Logger: config.Logger,
		Meter:  config.MeterProvider.Meter("github.com/fermata/fermata/runner"),
		Limits: runs.Limits{Running: l.Running, RunningPerOwner: l.RunningPerCaller, Pending: l.Pending, PerThread: l.RunsPerThread},
	})
	if err != nil {
		return nil, fmt.Errorf("make runner: %w", err)
	}
	r := &Runner{queue: queue, graphs: map[string]bool{}}
	for _, graph := range config.Graphs {
		r.graphs[graph.Name()] = true
	}
	return r, nil
}

// Start begins the background work, which lasts until [Runner.Shutdown].
func (r *Runner) Start() error { return r.queue.Start() }

// Ready returns an error unless the runner can take runs, which it tests with a write.
func (r *Runner) Ready(ctx context.Context) error { return r.queue.Ready(ctx) }

// Wake looks at a thread now. Call it after sending the thread a signal, an answer or a
// cancellation, which is otherwise noticed within a second.
func (r *Runner) Wake(ctx context.Context, thread string) error { return r.queue.Wake(ctx, thread) }

// Shutdown refuses new runs, and waits for those in progress here. If ctx ends first, it
// stops them and returns an error; on SQLite and PostgreSQL another process or the next
// start carries them on, as it does the runs still queued.
//
// Call it before closing the store. Later calls wait for the first and return its result.
func (r *Runner) Shutdown(ctx context.Context) error {
	r.shutdown.Do(func() {
		drained := r.queue.Shutdown(ctx)
		r.result = errors.Join(drained, r.queue.Close())
	})
	return r.result
}
