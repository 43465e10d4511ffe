package cli_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func TestAKeyLeavesAProxyItsPassword(t *testing.T) {
	graph := must(fermata.Workflow("idle", func(context.Context, *rollout) error { return nil }))(t)
	srv := must(server.New(t.Context(), server.Config{
		Store: memory.New(), Graphs: []fermata.AnyGraph{graph}, APIKeys: []string{"sesame"}, Logger: slog.New(slog.DiscardHandler),
	}))(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		srv.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		_ = srv.Shutdown(t.Context())
		proxy.Close()
	})
	address := strings.Replace(proxy.URL, "://", "://ann:secret@", 1)
	sh := shell{t: t, config: cli.Config{Name: "app"}, target: []string{"--server", address, "--api-key", "sesame"}}
	sh.run(0, "run", "idle", "-t", "t", "version=1")
}
