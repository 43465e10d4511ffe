package runs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// Config configures a [Queue]. Store and Meter are required.
type Config struct {
	Store store.Store
	// Graphs are those that this process can run, and Options their defaults.
	Graphs  []fermata.AnyGraph
	Options fermata.Options
	// Host executes the runs of its Dialect, and tasks. With none, only commands run here.
	Host    Host
	Dialect string
	Logger  *slog.Logger
	Meter   metric.Meter
	Limits  Limits
	// EventTTL is how long a run's events outlive it.
	EventTTL time.Duration
}

// Limits bound the work. Packages runner and server document them.
type Limits struct {
	Running, RunningPerOwner, Pending, PerThread, LogBytes int
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Options.LeaseTTL = cmp.Or(c.Options.LeaseTTL, journal.DefaultLeaseTTL)
	c.EventTTL = cmp.Or(c.EventTTL, 10*time.Minute)
	c.Limits.Running = cmp.Or(c.Limits.Running, 10_000)
	c.Limits.Pending = cmp.Or(c.Limits.Pending, 100_000)
	c.Limits.PerThread = cmp.Or(c.Limits.PerThread, 100)
	c.Limits.LogBytes = cmp.Or(c.Limits.LogBytes, 64<<20)
	if c.Host == nil {
		c.Host = commandHost{}
	}
	return c
}

// CheckGraphs returns what is wrong with a Config.Graphs.
func CheckGraphs(graphs []fermata.AnyGraph) (problems []error) {
	named := map[string]bool{}
	for i, graph := range graphs {
		switch {
		case graph == nil || reflect.ValueOf(graph).IsZero():
			problems = append(problems, fmt.Errorf("graph %d of Config.Graphs is not a compiled graph", i+1))
		case named[graph.Name()]:
			problems = append(problems, fmt.Errorf("two graphs are called %q; rename one", graph.Name()))
		default:
			named[graph.Name()] = true
		}
	}
	return problems
}

// Children returns the other graphs that these may spawn, as far as they declare them.
// A name that stands for two different ones is left out.
func Children(graphs []fermata.AnyGraph) (children []fermata.AnyGraph) {
	shapes, ambiguous := map[string]fermata.Topology{}, map[string]bool{}
	for _, graph := range graphs {
		ambiguous[graph.Name()] = true // it is no other graph
		for _, child := range graph.JSON().Calls() {
			shape := child.JSON().Topology()
			if known, seen := shapes[child.Name()]; !seen {
				shapes[child.Name()], children = shape, append(children, child)
			} else if !reflect.DeepEqual(known, shape) {
				ambiguous[child.Name()] = true
			}
		}
	}
	return slices.DeleteFunc(children, func(child fermata.AnyGraph) bool { return ambiguous[child.Name()] })
}

// Queue is one process's view of the runs.
type Queue struct {
	config Config
	backend
	// Store is the configured one, with a deadline on every call.
	Store  store.Store
	graphs map[string]*fermata.Graph[fermata.Values]
	// build is a digest of the graphs' shapes. Replicas with the same one can run the same threads.
	build   string
	metrics *metrics

	// life ends when the queue has stopped.
	life     context.Context
	end      context.CancelFunc
	tasks    goroutines
	started  atomic.Bool
	draining atomic.Bool
	clock    atomic.Int64

	changes batcher[*change]
	// spent holds the threads of Temporary runs that have ended.
	spent   batcher[string]
	backlog backlog
	gates   gateKeeper
	workers workers
	events  eventWriter
	hub     hub
	// nudged has the poll look for due threads before its time.
	nudged chan struct{}
}

// Open returns a queue that takes runs, and executes none until [Queue.Start].
// Runs see the values of ctx.
func Open(ctx context.Context, config Config) (_ *Queue, err error) {
	config = config.withDefaults()
	q := &Queue{config: config, graphs: map[string]*fermata.Graph[fermata.Values]{}, nudged: make(chan struct{}, 1)}
	q.Store = withDeadlines(config.Store, q.Patience())
	shapes := map[string]fermata.Topology{}
	for _, graph := range slices.Concat(config.Graphs, Children(config.Graphs)) {
		served := graph.JSON().With(config.Options)
		q.graphs[graph.Name()], shapes[graph.Name()] = served, served.Topology()
	}
	encoded, err := json.Marshal(shapes)
	if err != nil {
		return nil, err
	}
	q.build = digest(config.Dialect + string(encoded))
	q.changes = batcher[*change]{limit: changesPerCommit, tasks: &q.tasks, handle: q.commit}
	q.spent = batcher[string]{limit: changesPerCommit, tasks: &q.tasks, handle: q.deleteSpent}
	q.hub = hub{watchers: map[string][]*watcher{}, logs: map[string]*Log{}, early: map[string]*watcher{}}
	q.hub.looks = batcher[*look]{limit: page, tasks: &q.tasks, handle: q.lookAt}
	q.events.urgent = make(chan struct{}, 1)
	q.workers.open(q.queues())
	if q.metrics, err = newMetrics(config.Meter, &q.backlog); err != nil {
		return nil, err
	}
	q.life, q.end = context.WithCancel(context.WithoutCancel(ctx))
	if q.backend, err = q.openBackend(ctx); err != nil {
		q.end()
		return nil, errors.Join(err, q.metrics.close())
	}
	q.changes.costly = q.Pool != nil
	if !q.private {
		q.tasks.start(q.watchOthers)
	}
	return q, nil
}

// queues gives the work that this process can do, and how much of each at once: its
// graphs, and "" for its host's tasks.
func (q *Queue) queues() map[string]int {
	sizes := map[string]int{}
	for name := range q.graphs {
		sizes[name] = q.sizeOf(name)
	}
	if len(sizes) > 0 && q.config.Dialect != "" {
		sizes[""] = q.sizeOf("")
	}
	return sizes
}

func (q *Queue) sizeOf(graph string) int {
	const tasksAtOnce = 1024
	if graph == "" {
		return tasksAtOnce
	}
	return q.config.Limits.Running
}

// Start begins to execute runs. A queue with no graphs only ever reads and cancels.
func (q *Queue) Start() error {
	if q.Draining() {
		return ErrStopped
	}
	if len(q.graphs) == 0 || q.started.Swap(true) {
		return nil
	}
	if err := q.dispatcher.start(q.life, q.work); err != nil {
		return fmt.Errorf("start taking jobs: %w", err)
	}
	q.tasks.start(q.pollRuns)
	if !q.guest {
		q.tasks.start(q.pollThreads)
	}
	return nil
}

// Tick is how often periodic work is looked for.
func (q *Queue) Tick() time.Duration { return min(time.Second, q.ttl()/5) }

func (q *Queue) ttl() time.Duration { return q.config.Options.LeaseTTL }

// Patience is how long one call to the store may take.
func (q *Queue) Patience() time.Duration { return min(max(q.ttl(), 5*time.Second), time.Minute) }

// Draining reports whether [Queue.Shutdown] has been called.
func (q *Queue) Draining() bool { return q.draining.Load() }

// Ready returns an error unless runs can be taken, which it tests with a write.
func (q *Queue) Ready(ctx context.Context) error {
	if q.Draining() {
		return ErrStopped
	}
	_, err := q.Store.Get(ctx, "ready")
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return errors.Join(err, q.table.probe(ctx))
}

// handoffGrace is how long stopped runs get to record what they have finished.
const handoffGrace = 5 * time.Second

// Shutdown takes no more runs and waits for those in progress. If ctx ends first it
// stops them, leaves them to other processes, and returns an error. Call it once,
// and [Queue.Close] after it.
func (q *Queue) Shutdown(ctx context.Context) error {
	q.draining.Store(true)
	if !q.started.Load() {
		return nil
	}
	q.workers.drain()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		q.dispatcher.drain()
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	stopped := q.workers.stopAll()
	select {
	case <-drained:
	case <-time.After(handoffGrace):
	}
	if stopped == 0 {
		return nil
	}
	return fmt.Errorf("%d runs were stopped before their end: %w", stopped, ctx.Err())
}

// Close ends all background work, and frees the queue's connections.
func (q *Queue) Close() error {
	q.draining.Store(true)
	q.end()
	q.tasks.wait()
	q.table.close()
	return q.metrics.close()
}

// now never repeats, so that runs made one after another list in that order.
func (q *Queue) now() time.Time {
	for {
		last := q.clock.Load()
		next := max(last+1, time.Now().UnixMicro())
		if q.clock.CompareAndSwap(last, next) {
			return time.UnixMicro(next).UTC()
		}
	}
}

// persist repeats a write until it succeeds or the queue stops.
func (q *Queue) persist(ctx context.Context, what string, write func(context.Context) error) error {
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		err := write(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		q.config.Logger.Warn("could not "+what+"; trying again", "error", err)
		if !sleep(ctx, delay) {
			return err
		}
	}
}

// warn logs the failure of work that the poll will repeat.
func (q *Queue) warn(what string, err error) {
	if err != nil && q.life.Err() == nil {
		q.config.Logger.Warn("could not "+what, "error", err)
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// goroutines is a wait group that may be added to while it is waited for.
type goroutines struct {
	mu     sync.Mutex
	group  sync.WaitGroup
	closed bool
}

// start runs work in a goroutine. After wait has begun, nobody waits for that.
func (g *goroutines) start(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		go work()
		return
	}
	g.group.Go(work)
}

func (g *goroutines) wait() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.group.Wait()
}
