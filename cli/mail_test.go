package cli_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

// newOrder returns a graph that waits for two notes, and has an undo.
func newOrder(t *testing.T) []fermata.AnyGraph {
	notes := fermata.NewTopic[string]("notes/v1")
	b := fermata.NewBuilder[rollout]("order")
	b.Topics(notes)
	for _, name := range []string{"first", "second"} {
		b.Node(name, func(ctx context.Context, s *rollout) error {
			note, err := notes.Receive(ctx)
			s.Notes.Append(note)
			return err
		})
	}
	b.Node("undo", func(_ context.Context, s *rollout) error {
		s.Notes.Append("undone")
		return nil
	})
	b.Edge(fermata.Start, "first")
	b.Edge("first", "second")
	b.OnCancel("undo")
	return []fermata.AnyGraph{must(b.Compile())(t)}
}

func TestSignalAndCancelWithUndo(t *testing.T) {
	onStore := onSQLite(t)
	onStore.config.Graphs = newOrder(t)
	s := must(server.New(t.Context(), server.Config{Graphs: newOrder(t), Store: memory.New(), Logger: slog.New(slog.DiscardHandler)}))(t)
	web := httptest.NewServer(s)
	defer web.Close()
	defer func() { must(0, s.Shutdown(t.Context()))(t) }()

	for _, sh := range []shell{onStore, {t: t, config: cli.Config{Name: "app"}, target: []string{"--server", web.URL}}} {
		sh.run(4, "signal", "o", "notes/v1", `"early"`)
		for range 2 {
			sh.run(0, "signal", "o", "notes/v1", `"early"`, "--graph", "order", "--key", "k")
		}
		sh.run(2, "signal", "o", "notes/v1", "early").prints(`JSON`)
		sh.run(2, "cancel", "o", "--reason", "why")
		sh.run(0, "state", "o").prints(`It has 1 unread signal\.`)
		sh.run(3, "run", "order", "-t", "o").prints(`done +first\n`, `second waits for a signal on notes/v1\n`)
		sh.run(0, "cancel", "o", "--undo", "--reason", "withdrawn")
		p := sh.start("continue", "o")
		for <-p.ended; strings.Contains(p.all(), "wait for it"); <-p.ended { // a server begins the undo by itself
			p = sh.start("continue", "o")
		}
		p.prints(`is cancelled`).prints(`Cancelled .*: withdrawn`).wait(3)
		equal(t, "notes", sh.field("o", "notes"), `["early","undone"]`)
	}
}
