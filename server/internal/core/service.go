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
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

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

	backend  backend
	webhooks *webhook.Sender
	expiries ledger.Table[*expiry]
	shutdown func(context.Context) error

	// Dialects add to these before Start.
	modes    map[string]Mode
	onDelete []func(ctx context.Context, thread string) error
}

// Open makes a service that does no work until [Service.Start]. Runs see the values of ctx.
func Open(ctx context.Context, config Config) (_ *Service, err error) {
	s := &Service{Config: config, Store: config.Store, Graphs: map[string]*Graph{}, modes: map[string]Mode{}}
	for _, graph := range config.Graphs {
		s.Graphs[graph.Name()] = newServedGraph(graph.JSON().With(config.Options))
	}
	worker, graphs := uuid.NewString(), slices.Sorted(maps.Keys(s.Graphs))
	if s.backend, err = openBackend(ctx, config, worker, graphs); err != nil {
		return nil, err
	}
	s.Ledger = s.backend.ledger
	s.Assistants = ledger.Table[*Assistant]{Ledger: s.Ledger, Kind: "assistant"}
	s.Versions = ledger.Table[*AssistantVersion]{Ledger: s.Ledger, Kind: "assistant_version"}
	s.Crons = ledger.Table[*CronJob]{Ledger: s.Ledger, Kind: "cron"}
	s.expiries = ledger.Table[*expiry]{Ledger: s.Ledger, Kind: "expiry"}
	s.Receipts = ledger.Table[*Receipt]{Ledger: s.Ledger, Kind: "receipt"}
	s.Queue = queue.New(ctx, queue.Config{
		Ledger: s.Ledger, Transport: s.backend.transport, Executor: executor{s}, Logger: config.Logger,
		Worker: worker, Graphs: graphs, Silence: config.Options.LeaseTTL, EventTTL: config.StreamTTL,
		MaxPending: config.Limits.Pending, MaxPerThread: config.Limits.RunsPerThread, MaxLogBytes: config.Limits.StreamBytes,
	})
	s.webhooks = webhook.NewSender(webhook.Config{
		Ledger: s.Ledger, Allow: config.Webhooks, Secret: []byte(config.WebhookSecret), Logger: config.Logger, Tick: s.Queue.Tick(),
	})
	return s, nil
}

// Start begins the background work. If it fails, the service is closed.
func (s *Service) Start(ctx context.Context) error {
	err := s.seedAssistants(ctx)
	if err == nil {
		err = s.Queue.Start(ctx)
	}
	if err != nil {
		s.backend.close()
		return err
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
	_, threads := s.Store.Get(ctx, "ready")
	_, runs := s.Queue.Get(ctx, "ready")
	if threads != nil && !errors.Is(threads, store.ErrNotFound) || !errors.Is(runs, ledger.ErrNotFound) {
		return wire.Errorf(wire.CodeUnavailable, "the store does not answer")
	}
	return nil
}

// startChores starts the periodic work, and returns the function that stops everything.
func (s *Service) startChores(base context.Context) (shutdown func(context.Context) error) {
	var (
		chores, sending    sync.WaitGroup
		choreCtx, endChore = context.WithCancel(base)
		sendCtx, abortSend = context.WithCancel(base)
		stopSending        = make(chan struct{})
		once               sync.Once
		result             error
	)
	if len(s.Graphs) > 0 {
		chores.Go(func() { s.repeat(choreCtx, "fire crons", s.fireCrons) })
		chores.Go(func() { s.repeat(choreCtx, "apply deadlines", s.applyDeadlines) })
		chores.Go(func() { s.repeat(choreCtx, "expire threads", s.expireThreads) })
		chores.Go(func() { s.repeat(choreCtx, "expire idempotency keys", s.expireReceipts) })
		sending.Go(func() { s.webhooks.Run(sendCtx, stopSending) })
	}
	return func(ctx context.Context) error {
		once.Do(func() {
			defer abortSend()
			endChore()
			result = s.Queue.Shutdown(ctx)
			chores.Wait()
			defer context.AfterFunc(ctx, abortSend)()
			close(stopSending)
			sending.Wait()
			s.backend.close()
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
