package compat_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/sqlite"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	apiKey        = "key-of-the-tests"
	webhookSecret = "whsec_dGhlIHNlY3JldCBvZiB0aGUgdGVzdHMh"
)

// serve starts a server on SQLite with the test graphs, and returns its URL.
// Beside the API it has routes by which a client's test steers it:
//
//	POST /test/release/{thread}  lets the thread's held node or reply go on
//	POST /test/cut/{thread}      breaks the thread's open streams
//	POST /test/webhook           takes a webhook, which GET then waits for and returns
func serve(t *testing.T, config server.Config) string {
	t.Helper()
	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "fermata.db"), sqlite.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	holds, cuts := new(holds), new(holds)
	config.Graphs, config.Store, config.APIKeys = graphs(t, holds), db, []string{apiKey}
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	mux := http.NewServeMux()
	site := httptest.NewUnstartedServer(mux)
	config.Webhooks, config.WebhookSecret = []string{"http://" + site.Listener.Addr().String() + "/test/webhook"}, webhookSecret
	api, err := server.New(t.Context(), config)
	must(t, err)

	mux.Handle("/", api)
	mux.Handle("/threads/{thread}/{rest...}", cuttable(api, cuts))
	mux.Handle("/threads/{thread}", api)
	mux.HandleFunc("POST /test/release/{thread}", func(_ http.ResponseWriter, r *http.Request) { holds.release(r.PathValue("thread")) })
	mux.HandleFunc("POST /test/cut/{thread}", func(_ http.ResponseWriter, r *http.Request) { cuts.renew(r.PathValue("thread")) })
	mux.Handle("/test/webhook", relayWebhook())
	site.Start()
	t.Cleanup(func() {
		_ = api.Shutdown(t.Context()) // which has ended, so a run that a failed test left held is stopped
		site.Close()
	})
	return site.URL
}

func relayWebhook() http.HandlerFunc {
	deliveries := make(chan map[string]any, 10)
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			select {
			case delivery := <-deliveries:
				_ = json.NewEncoder(w).Encode(delivery)
			case <-r.Context().Done():
			}
			return
		}
		body, _ := io.ReadAll(r.Body)
		headers := map[string]string{}
		for name := range r.Header {
			headers[name] = r.Header.Get(name)
		}
		deliveries <- map[string]any{"body": string(body), "headers": headers}
	}
}

// cuttable breaks a stream as a proxy or a network would.
func cuttable(api http.Handler, cuts *holds) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.PathValue("rest"), "stream") {
			api.ServeHTTP(w, r)
			return
		}
		cut := cuts.latch(r.PathValue("thread"))
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(cut.Context, cancel)()
		if api.ServeHTTP(w, r.WithContext(ctx)); cut.Err() != nil {
			panic(http.ErrAbortHandler)
		}
	}
}

// holds has a latch for each thread.
type holds struct{ latches sync.Map }

type latch struct {
	context.Context
	open context.CancelFunc
}

func (h *holds) latch(thread string) latch {
	ctx, open := context.WithCancel(context.Background())
	l, _ := h.latches.LoadOrStore(thread, latch{ctx, open})
	return l.(latch)
}

func (h *holds) release(thread string) { h.latch(thread).open() }

// renew releases those who wait now, and not those who come later.
func (h *holds) renew(thread string) {
	old := h.latch(thread)
	h.latches.Delete(thread)
	old.open()
}

// wait holds a task until its thread is released.
func (h *holds) wait(ctx context.Context) error {
	task, _ := fermata.Info(ctx)
	select {
	case <-h.latch(task.Thread).Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
