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
	"net/http"
	"slices"

	"github.com/fermata/fermata/server/internal/a2aapi"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/langgraph"
	"github.com/fermata/fermata/server/internal/mcpapi"
	"github.com/fermata/fermata/server/internal/nativeapi"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/server/internal/webhook"
)

// Server is an [http.Handler] for a set of graphs, and the worker that runs them.
type Server struct {
	config  Config
	service *core.Service
	handler http.Handler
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
	service, err := core.Open(ctx, config.core(allowed))
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, service: service}
	s.handler = s.newHandler()
	if err := service.Start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// newHandler joins the dialects, each of which is a list of routes over the same service.
func (s *Server) newHandler() http.Handler {
	origins, limits := newCORS(s.config.Origins), s.config.Limits
	mux := web.NewMux(web.Config{
		Service: s.service,
		Limits:  web.Limits{BodyBytes: limits.BodyBytes, Depth: limits.Depth, Stall: limits.Stall},
		Admit: func(r *http.Request) (core.Caller, error) {
			if err := s.guard(r, origins); err != nil {
				return core.Caller{}, err
			}
			caller, err := s.authenticate(r)
			return core.Caller(caller), err
		},
	}, slices.Concat(
		langgraph.Routes(s.service),
		nativeapi.Routes(s.service),
		mcpapi.Routes(s.service),
		a2aapi.Routes(s.service, s.config.authenticates()),
	))
	mountInspector(mux)
	handler := web.Measure(s.service.Config.Meter, mux)
	if origins == nil {
		return handler
	}
	return origins.Handler(handler)
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Shutdown refuses new runs, and waits for those in progress here. If ctx ends
// first, it stops them and returns an error; on SQLite and PostgreSQL another
// replica or the next start carries them on, as it does the runs still queued.
//
// Call it before shutting down the [http.Server] and closing the store.
// Later calls wait for the first and return its result.
func (s *Server) Shutdown(ctx context.Context) error { return s.service.Shutdown(ctx) }
