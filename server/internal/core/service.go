// Package core is what every dialect of the server shares: the served graphs,
// who may reach what, and the submitting, executing and following of runs. It
// knows nothing of HTTP, and imports no dialect.
//
// Start with [Service.Submit], by which every run begins, and [View], by which
// a thread is read.
package core

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/webhook"
	"github.com/fermata/fermata/store"
)

// Service holds a set of graphs with their store, and is the worker that runs them.
type Service struct {
	Config Config
	Store  store.Store
	Graphs map[string]*Graph

	Queue      *queue.Queue
	Ledger     ledger.Ledger
	Assistants ledger.Table[*Assistant]
	Versions   ledger.Table[*AssistantVersion]
	Crons      ledger.Table[*CronJob]
	Receipts   ledger.Table[*Receipt]

	// runnable adds to Graphs those that only run as spawned children.
	runnable map[string]*Graph
	// closeLedger frees what the ledger holds of the queue's connections.
	closeLedger func() error
	webhooks    *webhook.Sender
	expiries    ledger.Table[*expiry]
	shutdown    func(context.Context) error

	// Dialects add to these before Start.
	modes    map[string]Mode
	onDelete []func(ctx context.Context, thread string) error
}

// Open makes a service that does no work until [Service.Start]. Runs see the values of ctx.
func Open(ctx context.Context, config Config) (_ *Service, err error) {
	s := &Service{Config: config, Graphs: map[string]*Graph{}, modes: map[string]Mode{}, closeLedger: func() error { return nil }}
	s.Queue = &queue.Queue{Graphs: map[string]string{}}
	for _, graph := range config.Graphs {
		served := newServedGraph(graph.JSON().With(config.Options), config.IgnoredInput)
		s.Graphs[graph.Name()], s.Queue.Graphs[graph.Name()] = served, served.AssistantID
	}
	if err := s.guardGraphs(); err != nil {
		return nil, err
	}
	s.runnable = maps.Clone(s.Graphs)
	for _, child := range runs.Children(config.Graphs) {
		s.runnable[child.Name()] = newServedGraph(child.JSON().With(config.Options), nil)
	}
	s.webhooks = webhook.NewSender(config.Webhooks, config.WebhookSecret, config.Logger)
	limits := config.Limits
	s.Queue.Queue, err = runs.Open(ctx, runs.Config{
		Store: config.Store, Graphs: config.Graphs, Options: config.Options, Host: host{s}, Dialect: queue.Dialect,
		Logger: config.Logger, Meter: config.Meter, EventTTL: config.StreamTTL,
		Limits: runs.Limits{
			Running: limits.Running, RunningPerOwner: limits.RunningPerCaller,
			Pending: limits.Pending, PerThread: limits.RunsPerThread, LogBytes: limits.StreamBytes,
		},
	})
	if err != nil {
		return nil, err
	}
	s.Store = s.Queue.Store
	if err := s.openLedger(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.Assistants = ledger.Table[*Assistant]{Ledger: s.Ledger, Kind: "assistant"}
	s.Versions = ledger.Table[*AssistantVersion]{Ledger: s.Ledger, Kind: "assistant_version"}
	s.Crons = ledger.Table[*CronJob]{Ledger: s.Ledger, Kind: "cron"}
	s.expiries = ledger.Table[*expiry]{Ledger: s.Ledger, Kind: "expiry"}
	s.Receipts = ledger.Table[*Receipt]{Ledger: s.Ledger, Kind: "receipt"}
	return s, nil
}

// openLedger keeps the server's own records where the queue keeps its runs.
func (s *Service) openLedger(ctx context.Context) error {
	var records *ledger.SQL
	var err error
	switch q := s.Queue; {
	case q.Pool != nil:
		records, err = ledger.OpenPostgres(ctx, q.Pool, q.Schema, seal.Of(s.Store), q.Patience())
	case q.DB != nil:
		records, err = ledger.OpenSQLite(ctx, q.DB, seal.Of(s.Store))
	default:
		s.Ledger = ledger.NewMemory()
		return nil
	}
	if err != nil {
		return err
	}
	s.Ledger, s.closeLedger = records, records.Close
	return s.Queue.Upgrade(ctx, records)
}

func (s *Service) close() error {
	defer s.webhooks.Close()
	return errors.Join(s.closeLedger(), s.Queue.Close())
}

// Start begins the background work. If it fails, the service is closed.
func (s *Service) Start(ctx context.Context) error {
	err := s.seedAssistants(ctx)
	if err == nil {
		err = s.Queue.Start()
	}
	if err != nil {
		return errors.Join(err, s.close())
	}
	s.shutdown = s.startChores(context.WithoutCancel(ctx))
	return nil
}

// Shutdown refuses new runs, and waits for those in progress until ctx ends.
func (s *Service) Shutdown(ctx context.Context) error { return s.shutdown(ctx) }

// Ready returns an error unless the service can take runs.
func (s *Service) Ready(ctx context.Context) error {
	if s.Queue.Draining() {
		return queue.ErrStopped
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := s.Queue.Ready(ctx); err != nil {
		s.Config.Logger.WarnContext(ctx, "the server is not ready", "error", err)
		return wire.Errorf(wire.CodeUnavailable, "the store does not answer, or takes no writes")
	}
	return nil
}

// startChores starts the periodic work, and returns the function that stops everything.
func (s *Service) startChores(base context.Context) (shutdown func(context.Context) error) {
	var (
		chores             sync.WaitGroup
		choreCtx, endChore = context.WithCancel(base)
		once               sync.Once
		result             error
	)
	if len(s.Graphs) > 0 {
		chores.Go(func() { s.repeat(choreCtx, "fire crons", s.fireCrons) })
		chores.Go(func() { s.repeat(choreCtx, "expire threads", s.expireThreads) })
		chores.Go(func() { s.repeat(choreCtx, "expire idempotency keys", s.expireReceipts) })
	}
	return func(ctx context.Context) error {
		once.Do(func() {
			endChore()
			result = s.Queue.Shutdown(ctx)
			chores.Wait()
			result = errors.Join(result, s.close())
		})
		return result
	}
}

func (s *Service) repeat(ctx context.Context, what string, chore func(context.Context) error) {
	ticker := time.NewTicker(s.Queue.Tick())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			s.Config.Logger.Warn("could not "+what, "error", err)
		}
	}
}
