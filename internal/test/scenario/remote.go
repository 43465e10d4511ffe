package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
)

// host serves a scenario's subgraphs on loopback, for one operation.
type host struct {
	graphs    map[string]fermata.AnyGraph
	listener  net.Listener
	transport http.Transport
	client    *remote.Client
	stop      func() error
}

func newHost(ctx context.Context) (h *host, err error) {
	h = &host{graphs: map[string]fermata.AnyGraph{}, transport: http.Transport{MaxIdleConnsPerHost: 64}}
	if h.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	h.stop = h.listener.Close
	h.client, err = remote.NewClient(remote.Config{URL: "http://" + h.listener.Addr().String(), HTTPClient: &http.Client{Transport: &h.transport}})
	return h, err
}

// add returns the remote graph that stands for a local one.
func (h *host) add(graph *fermata.Graph[State]) (*fermata.Graph[State], error) {
	h.graphs[graph.Name()] = graph
	return remote.NewGraph[State](h.client, remote.GraphConfig{Assistant: graph.Name(), Settings: func(ctx context.Context) remote.Settings {
		return remote.Settings{Context: map[string]any{"prefix": prefixOf(ctx)}}
	}})
}

// prefixOf returns the label of the task that called the running graph, and a slash.
func prefixOf(ctx context.Context) string {
	prefix, local := ctx.Value(prefixKey{}).(string)
	if run, served := server.CurrentRun(ctx); served && !local {
		_ = json.Unmarshal(run.Context["prefix"], &prefix) // add has put it there
	}
	return prefix
}

func (h *host) start(ctx context.Context, s store.Store) error {
	if len(h.graphs) == 0 {
		return nil
	}
	// With the store's type hidden the server queues its runs in memory, so it does
	// not take itself for a replica of the other players' on the same database.
	threads := struct{ store.Store }{s}
	handler, err := server.New(ctx, server.Config{Graphs: slices.Collect(maps.Values(h.graphs)), Store: threads, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	web := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	served := make(chan error, 1)
	go func() { served <- web.Serve(h.listener) }()
	h.stop = func() error {
		err := errors.Join(handler.Shutdown(ctx), web.Close())
		h.transport.CloseIdleConnections()
		<-served
		return err
	}
	return nil
}

// failedRemotely reports whether a remote run failed in a way that a scenario can ask for.
func failedRemotely(err error) bool {
	failure, ok := errors.AsType[*remote.Error](err)
	return ok && (strings.Contains(failure.Message, errScripted.Error()) || failure.Code == "stuck_join")
}
