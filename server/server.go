// Package server serves graphs over the HTTP API that LangGraph's clients speak.
//
// A run outlives the request that made it and the process that began it. On
// SQLite one process does all the work; on PostgreSQL any number of replicas
// share it, and any of them can stream or cancel any run.
//
// A server with no authentication answers only on loopback, and no web page may
// call it unless [Config.Origins] says so.
package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/webhook"
	"github.com/fermata/fermata/store"
)

// Server is an [http.Handler] for a set of graphs, and the worker that runs them.
type Server struct {
	config  Config
	store   store.Store
	graphs  map[string]*servedGraph
	handler http.Handler

	backend    backend
	queue      *queue.Queue
	webhooks   *webhook.Sender
	assistants ledger.Table[*assistant]
	versions   ledger.Table[*assistantVersion]
	crons      ledger.Table[*cronJob]
	expiries   ledger.Table[*expiry]
	receipts   ledger.Table[*receipt]

	shutdown func(context.Context) error
}

// New makes a server and starts its background work, which lasts until
// [Server.Shutdown]. Runs see the values of ctx, but do not end with it.
func New(ctx context.Context, config Config) (*Server, error) {
	s, err := build(ctx, config.withDefaults())
	if err != nil {
		return nil, fmt.Errorf("start server: %w", err)
	}
	return s, nil
}

func build(ctx context.Context, config Config) (*Server, error) {
	allowed, err := webhook.ParseAllowList(config.Webhooks)
	if err = errors.Join(config.validate(), err); err != nil {
		return nil, err
	}
	s := &Server{config: config, store: config.Store, graphs: map[string]*servedGraph{}}
	for _, graph := range config.Graphs {
		s.graphs[graph.Name()] = newServedGraph(graph.JSON().With(config.Options))
	}
	worker, graphs := uuid.NewString(), slices.Sorted(maps.Keys(s.graphs))
	if s.backend, err = openBackend(ctx, config, worker, graphs); err != nil {
		return nil, err
	}
	records := s.backend.ledger
	s.assistants = ledger.Table[*assistant]{Ledger: records, Kind: "assistant"}
	s.versions = ledger.Table[*assistantVersion]{Ledger: records, Kind: "assistant_version"}
	s.crons = ledger.Table[*cronJob]{Ledger: records, Kind: "cron"}
	s.expiries = ledger.Table[*expiry]{Ledger: records, Kind: "expiry"}
	s.receipts = ledger.Table[*receipt]{Ledger: records, Kind: "receipt"}
	s.queue = queue.New(ctx, queue.Config{
		Ledger: records, Transport: s.backend.transport, Executor: executor{s}, Logger: config.Logger,
		Worker: worker, Graphs: graphs, Silence: config.Options.LeaseTTL, EventTTL: config.StreamTTL,
		MaxPending: config.Limits.Pending, MaxPerThread: config.Limits.RunsPerThread, MaxLogBytes: config.Limits.StreamBytes,
	})
	s.webhooks = webhook.NewSender(webhook.Config{
		Ledger: records, Allow: allowed, Secret: []byte(config.WebhookSecret), Logger: config.Logger, Tick: s.queue.Tick(),
	})
	s.handler = s.newHandler()
	if err = s.seedAssistants(ctx); err == nil {
		err = s.queue.Start(ctx)
	}
	if err != nil {
		s.backend.close()
		return nil, err
	}
	s.shutdown = s.startChores(context.WithoutCancel(ctx))
	return s, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Shutdown refuses new runs, and waits for those in progress here. If ctx ends
// first, it stops them and returns an error; on SQLite and PostgreSQL another
// replica or the next start carries them on, as it does the runs still queued.
//
// Call it before shutting down the [http.Server] and closing the store.
// Later calls wait for the first and return its result.
func (s *Server) Shutdown(ctx context.Context) error { return s.shutdown(ctx) }

// startChores starts the periodic work, and returns the function that stops everything.
func (s *Server) startChores(base context.Context) (shutdown func(context.Context) error) {
	var (
		chores, sending    sync.WaitGroup
		choreCtx, endChore = context.WithCancel(base)
		sendCtx, abortSend = context.WithCancel(base)
		stopSending        = make(chan struct{})
		once               sync.Once
		result             error
	)
	if len(s.graphs) > 0 {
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
			result = s.queue.Shutdown(ctx)
			chores.Wait()
			defer context.AfterFunc(ctx, abortSend)()
			close(stopSending)
			sending.Wait()
			s.backend.close()
		})
		return result
	}
}

func (s *Server) repeat(ctx context.Context, what string, chore func(context.Context) error) {
	ticker := time.NewTicker(s.queue.Tick())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			s.config.Logger.Warn("could not "+what, "error", err)
		}
	}
}
