package compat_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/sqlite"
)

const protocolsDir = "testdata/protocols"

func TestOfficialClientsApproveTheDeployGateAfterARestart(t *testing.T) {
	t.Parallel()
	python := installed(t, protocolsDir, ".venv/bin/python")
	for _, script := range []string{"with_mcp.py", "with_a2a.py"} {
		t.Run(script, func(t *testing.T) {
			dir := t.TempDir()
			var current atomic.Pointer[gate]
			current.Store(openGate(t, dir))
			first := current.Load()
			before, err := first.workspace.SampleRequest()
			must(t, err)
			mux := http.NewServeMux()
			mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) })
			mux.HandleFunc("POST /test/restart", func(http.ResponseWriter, *http.Request) {
				current.Load().close(t)
				current.Store(openGate(t, dir))
			})
			site := httptest.NewServer(mux)
			defer site.Close()
			defer func() { current.Load().close(t) }()

			run(t, protocolsDir, site.URL, python, script)
			if current.Load() == first {
				t.Error("the server was never restarted")
			}
			if after, err := first.workspace.SampleRequest(); err != nil || after == before {
				t.Errorf("the manifest has not changed: its next release is %q, %v", after, err)
			}
		})
	}
}

// gate is a server of the deploy gate that shares only files with the one before it.
type gate struct {
	*server.Server
	db        *sqlite.Store
	workspace *deploygate.Workspace
}

func openGate(t *testing.T, dir string) *gate {
	t.Helper()
	workspace, err := deploygate.Open(dir)
	must(t, err)
	graph, err := deploygate.New(workspace, deploygate.Scripted())
	must(t, err)
	db, err := sqlite.Open(t.Context(), filepath.Join(dir, "fermata.db"), sqlite.Config{})
	must(t, err)
	api, err := server.New(t.Context(), server.Config{
		Graphs: []fermata.AnyGraph{graph}, Store: db,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		Authenticate: func(r *http.Request) (server.Caller, error) {
			return server.Caller{ID: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}, nil
		},
	})
	must(t, err)
	return &gate{api, db, workspace}
}

func (g *gate) close(t *testing.T) {
	t.Helper()
	must(t, g.Shutdown(context.WithoutCancel(t.Context())))
	must(t, g.db.Close())
}
