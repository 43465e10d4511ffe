package server

import (
	"context"
	"encoding/json"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

func (s *Server) systemRoutes() []route {
	document := sync.OnceValue(func() json.RawMessage { return openAPI(s.routes()) })
	return []route{
		jsonRoute("GET /ok", "Say that the process is alive", func(*call, none) (wire.Health, error) {
			return wire.Health{OK: true}, nil
		}).unguarded(),
		jsonRoute("GET /ready", "Say whether the server can take runs", s.ready).unguarded(),
		jsonRoute("GET /info", "Describe the server", s.info),
		jsonRoute("GET /openapi.json", "Describe the API", func(*call, none) (json.RawMessage, error) { return document(), nil }),
	}
}

func (s *Server) ready(c *call, _ none) (wire.Health, error) {
	if s.queue.Draining() {
		return wire.Health{}, queue.ErrStopped
	}
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	_, threads := s.store.Get(ctx, "ready")
	_, runs := s.queue.Get(ctx, "ready")
	if threads != nil && !errors.Is(threads, store.ErrNotFound) || !errors.Is(runs, ledger.ErrNotFound) {
		return wire.Health{}, wire.Errorf(wire.CodeUnavailable, "the store does not answer")
	}
	return wire.Health{OK: true}, nil
}

func (s *Server) info(*call, none) (wire.Info, error) {
	runs := len(s.graphs) > 0
	return wire.Info{Server: "fermata", Version: version(), Flags: map[string]bool{"assistants": runs, "crons": runs}}, nil
}

var version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/fermata/fermata" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})
