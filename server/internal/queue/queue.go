// Package queue sees every run through to its end, whichever processes die.
//
// The ledger is the truth. Each thread has a lane, which orders its runs and
// lets one go at a time. A run that may go is ready, and has a holder: first
// the worker that made it ready, then the one that claimed it. Workers write a
// heartbeat, and when one falls silent the others make its runs ready again.
// A [Transport] only carries hints, so one that is repeated does no harm.
package queue

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// Executor does the work of runs.
type Executor interface {
	// Execute runs the graph. It is called again after a takeover.
	Execute(ctx context.Context, run *Run, log *Log) Outcome
	// Undo takes back what a run has written to its thread, if anything.
	Undo(ctx context.Context, run *Run) error
	// Announce returns writes to commit together with the end of a run.
	Announce(run *Run) []ledger.Write
	// Cleanup is called at least once after a run has ended.
	Cleanup(ctx context.Context, run *Run) error
}

// Transport carries hints between workers.
type Transport interface {
	// Start begins to call work for runs that are dispatched, again later if it
	// fails, and heard for what other workers publish.
	Start(ctx context.Context, work func(run string) error, heard func(signal string)) error
	// Dispatch has some worker that serves the graph look at a run.
	Dispatch(ctx context.Context, graph, run string) error
	// Recover frees the dispatches that a dead worker had taken.
	Recover(ctx context.Context, worker string) error
	// Publish passes a signal to the other workers, if it can.
	Publish(signal string)
	// Listening reports whether signals from other workers arrive.
	Listening() bool
	// Drain stops calling work, and waits for the calls in progress.
	Drain()
	// Close frees what Start took.
	Close()
}

// Config configures a [Queue]. Every field is required.
type Config struct {
	Ledger    ledger.Ledger
	Transport Transport
	Executor  Executor
	Logger    *slog.Logger
	// Worker is this process's unique name.
	Worker string
	// Graphs are those that this worker can run. With none it only reads.
	Graphs []string
	// Silence is how long a worker may miss its heartbeat before it counts as dead.
	Silence time.Duration
	// EventTTL is how long a run's events outlive it.
	EventTTL time.Duration

	MaxPending, MaxPerThread, MaxLogBytes int
}

// ErrStopped means that this worker is shutting down.
var ErrStopped = wire.Errorf(wire.CodeUnavailable, "the server is shutting down; try again")

// Queue is one worker's view of the runs.
type Queue struct {
	Config
	runs    ledger.Table[*Run]
	lanes   ledger.Table[*lane]
	workers ledger.Table[*worker]

	// life ends when the queue has stopped.
	life  context.Context
	end   context.CancelFunc
	loops sync.WaitGroup

	hub       hub
	laneLocks [256]sync.Mutex
	laneSeed  maphash.Seed
	// pending estimates the runs that have yet to start.
	pending atomic.Int64
	// doubt is set when a write may have succeeded unseen, or a dispatch failed.
	doubt    atomic.Bool
	draining atomic.Bool
	clock    atomic.Int64

	mu        sync.Mutex
	executing map[string]*execution
}

// New returns a queue that does no work until [Queue.Start]. Runs see the values of ctx.
func New(ctx context.Context, config Config) *Queue {
	q := &Queue{
		Config:    config,
		runs:      ledger.Table[*Run]{Ledger: config.Ledger, Kind: "run"},
		lanes:     ledger.Table[*lane]{Ledger: config.Ledger, Kind: "lane"},
		workers:   ledger.Table[*worker]{Ledger: config.Ledger, Kind: "worker"},
		laneSeed:  maphash.MakeSeed(),
		executing: map[string]*execution{},
	}
	q.life, q.end = context.WithCancel(context.WithoutCancel(ctx))
	return q
}

// Start joins the workers. The context bounds only the start.
func (q *Queue) Start(ctx context.Context) error {
	if len(q.Graphs) == 0 {
		return nil
	}
	if err := q.beat(ctx, false); err != nil {
		return fmt.Errorf("register worker: %w", err)
	}
	if err := q.Transport.Start(ctx, q.work, q.heard); err != nil {
		return fmt.Errorf("start queue: %w", err)
	}
	q.loops.Go(q.heartbeat)
	q.loops.Go(q.sweep)
	return nil
}

// Tick is how often periodic work is looked for.
func (q *Queue) Tick() time.Duration { return min(time.Second, q.Silence/5) }

// Draining reports whether [Queue.Shutdown] has been called.
func (q *Queue) Draining() bool { return q.draining.Load() }

// handoffGrace is how long cancelled runs get to record what they have finished.
const handoffGrace = 5 * time.Second

// Shutdown takes no more runs and waits for those in progress. If ctx ends
// first it stops them, leaves them to other workers, and returns ctx's error.
func (q *Queue) Shutdown(ctx context.Context) error {
	defer q.end()
	if q.draining.Swap(true) || len(q.Graphs) == 0 {
		return nil
	}
	drained := make(chan struct{})
	go func() {
		q.Transport.Drain()
		close(drained)
	}()
	var err error
	select {
	case <-drained:
	case <-ctx.Done():
		err = q.handOff(ctx, drained)
	}
	q.end()
	q.loops.Wait()
	q.Transport.Close()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoffGrace)
	defer cancel()
	return errors.Join(err, q.beat(ctx, true))
}

func (q *Queue) handOff(ctx context.Context, drained <-chan struct{}) error {
	unfinished := q.executions()
	for _, e := range unfinished {
		e.cancel(ErrStopped)
	}
	select {
	case <-drained:
	case <-time.After(handoffGrace):
	}
	if len(unfinished) == 0 {
		return nil
	}
	return fmt.Errorf("%d runs were stopped before their end: %w", len(unfinished), ctx.Err())
}

// now never repeats, so that runs made one after another list in that order.
func (q *Queue) now() time.Time {
	for {
		last := q.clock.Load()
		if next := max(last+1, time.Now().UnixMicro()); q.clock.CompareAndSwap(last, next) {
			return time.UnixMicro(next).UTC()
		}
	}
}

// persist repeats a write until it succeeds or the queue stops.
func (q *Queue) persist(what string, write func(context.Context) error) error {
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		err := write(q.life)
		if err == nil || q.life.Err() != nil {
			return err
		}
		q.Logger.Warn("could not "+what+"; trying again", "error", err)
		if !sleep(q.life, delay) {
			return err
		}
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
