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

func TestTheCommandShowsWhoDidWhat(t *testing.T) {
	sh := onSQLite(t)
	sh.run(3, "run", "gate", "-t", "t", "version=1", "--by", "ann")
	sh.run(0, "resume", "t", "yes", "--by", "bob")
	sh.run(0, "history", "t").prints(`BY`, `input .* ann`, `bob`)
	sh.run(0, "trace", "t").prints(`BY`, `ask .*done .*bob`)
	sh.run(0, "prune", "t", "--keep", "1")
	sh.run(0, "decisions", "t").prints(`Z +ann +verb run`, `Z +bob +answer +true to Ship 1\?`)
}

func TestAnApproverAnswersAThreadThatItCannotRead(t *testing.T) {
	b := fermata.NewBuilder[rollout]("gate")
	b.Node("ask", func(ctx context.Context, _ *rollout) error {
		_, err := fermata.AskWith(ctx, "Ship?", fermata.AskOptions[bool]{Audience: []string{"ops"}})
		return err
	})
	b.Edge(fermata.Start, "ask")
	srv := must(server.New(t.Context(), server.Config{
		Store: memory.New(), Graphs: []fermata.AnyGraph{must(b.Compile())(t)}, Guarded: map[string][]string{"gate": {"version"}},
		Logger: slog.New(slog.DiscardHandler),
		Authenticate: func(r *http.Request) (server.Caller, error) {
			name := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
			return server.Caller{ID: name, Roles: []string{name}}, nil
		},
	}))(t)
	web := httptest.NewServer(srv)
	t.Cleanup(func() {
		_ = srv.Shutdown(t.Context())
		web.Close()
	})
	as := func(name string) shell {
		return shell{t: t, config: cli.Config{Name: "app"}, target: []string{"--server", web.URL, "--api-key", name}}
	}
	as("ann").run(3, "run", "gate", "-t", "t", "version=1")
	as("bob").run(4, "resume", "t", "yes")
	as("ops").run(4, "state", "t")
	as("ops").run(0, "inbox").prints(`t .*Ship\?`)
	as("ops").run(0, "resume", "t", "yes").prints(`Accepted`)
	as("ops").run(0, "inbox").prints(`No open questions`)
}
