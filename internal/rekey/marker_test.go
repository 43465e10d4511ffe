package rekey_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/rekey"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
)

const (
	marker    = "Zq7-private-Zq7"
	thread    = "22222222-2222-4222-8222-222222222222"
	assistant = "11111111-1111-4111-8111-111111111111"
)

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// keys returns a list of keys, each of whose secrets follows from its one-letter ID.
func keys(ids ...string) string {
	for i, id := range ids {
		ids[i] = id + ":" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte(id), 32))
	}
	return strings.Join(ids, ",")
}

func open(t *testing.T, url, keys string) storeurl.Store {
	t.Helper()
	s, err := storeurl.Open(t.Context(), url, storeurl.Config{Keys: keys})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

type order struct {
	Text string `json:"text"`
}

// serve runs a server until stop is called. Each call must succeed.
func serve(t *testing.T, s store.Store, webhook string) (call func(method, path, body string) string, stop func()) {
	t.Helper()
	graph, err := fermata.Workflow("ask", func(ctx context.Context, o *order) (err error) {
		if _, err := fermata.Do(ctx, "effect", func(context.Context, string) (string, error) { return o.Text, nil }); err != nil {
			return err
		}
		o.Text, err = fermata.Ask[string](ctx, o.Text)
		return err
	})
	must(t, err)
	served, err := server.New(t.Context(), server.Config{Store: s, Graphs: []fermata.AnyGraph{graph}, Webhooks: []string{webhook}})
	must(t, err)
	return func(method, path, body string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		body = strings.NewReplacer("MARKER", marker, "ASSISTANT", assistant, "THREAD", thread, "WEBHOOK", webhook).Replace(body)
		request := httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
		request.RemoteAddr = "127.0.0.1:1"
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Last-Event-ID", "0")
		reply := httptest.NewRecorder()
		if served.ServeHTTP(reply, request); reply.Code >= http.StatusMultipleChoices {
			t.Fatalf("%s %s: %d %s", method, path, reply.Code, reply.Body)
		}
		return reply.Body.String()
	}, func() { must(t, served.Shutdown(t.Context())) }
}

// populate puts the marker in every kind of data, and returns where to replay a run's events.
func populate(t *testing.T, s storeurl.Store) (events string) {
	t.Helper()
	tried := make(chan struct{}, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		tried <- struct{}{}
	}))
	t.Cleanup(receiver.Close)
	call, stop := serve(t, s, receiver.URL)
	defer stop()
	call("POST", "/assistants", `{"assistant_id":"ASSISTANT","graph_id":"ask","name":"MARKER","config":{"configurable":{"prompt":"MARKER"}}}`)
	call("PUT", "/store/items", `{"namespace":["users"],"key":"likes","value":{"drink":"MARKER"}}`)
	call("POST", "/runs/crons", `{"assistant_id":"ask","schedule":"0 0 29 2 *","input":{"text":"MARKER"}}`)
	call("POST", "/threads", `{"thread_id":"THREAD"}`)
	stream := call("POST", "/threads/"+thread+"/runs/stream",
		`{"assistant_id":"ASSISTANT","input":{"text":"MARKER"},"stream_mode":["values","updates"],"stream_resumable":true,"webhook":"WEBHOOK/MARKER"}`)
	_, run, _ := strings.Cut(stream, `"run_id":"`)
	run, _, _ = strings.Cut(run, `"`)
	<-tried
	call("POST", "/runs", `{"assistant_id":"ask","input":{"text":"MARKER"},"after_seconds":3600}`)

	data := []byte(`"` + marker + `"`)
	for id, batch := range map[string]store.Batch{
		"summary": {Summary: &store.Summary{Interrupts: data}},
		"mailbox": {Mail: &store.MailChange{Open: []store.Wait{{ID: "q", Question: data}}, Put: []store.Mail{{Kind: store.MailSignal, Topic: "s", Data: data}}}},
	} {
		lease := store.Lease{Thread: id, Token: id, TTL: time.Hour}
		_, err := s.Acquire(t.Context(), lease)
		must(t, errors.Join(err, s.Append(t.Context(), lease, batch)))
	}
	return "/threads/" + thread + "/runs/" + run + "/stream"
}

// readsBack checks that what populate wrote is all there.
func readsBack(t *testing.T, s storeurl.Store, events string) {
	t.Helper()
	call, stop := serve(t, s, "http://127.0.0.1:1")
	defer stop()
	got := map[string]string{
		"assistant": call("GET", "/assistants/"+assistant, ""),
		"item":      call("GET", "/store/items?namespace=users&key=likes", ""),
		"search":    call("POST", "/store/items/search", `{"namespace_prefix":["users"],"filter":{"drink":"MARKER"}}`),
		"cron":      call("POST", "/runs/crons/search", "{}"),
		"state":     call("GET", "/threads/"+thread+"/state", ""),
		"runs":      call("GET", "/threads/"+thread+"/runs", ""),
		"events":    call("GET", events, ""),
	}
	for _, id := range []string{"summary", "mailbox"} {
		found, err := s.Get(t.Context(), id)
		must(t, err)
		got[id] = string(found.Interrupts)
	}
	mail, err := s.Mail(t.Context(), "mailbox", store.MailQuery{})
	must(t, err)
	got["mail"] = string(mail[0].Data)
	for what, text := range got {
		if !strings.Contains(text, marker) {
			t.Errorf("the %s did not read back: %s", what, text)
		}
	}
}

// exposed returns the SQLite files, or the tables in PostgreSQL's dump, in which the marker can be read.
func exposed(t *testing.T, f stores.Fixture) (found []string) {
	t.Helper()
	if f.Name == "postgres" {
		for _, table := range f.TablesInDump(t, marker) {
			found = append(found, strings.TrimPrefix(table, "fermata_"))
		}
		return found
	}
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(strings.TrimPrefix(f.URL, "sqlite:") + suffix)
		if must(t, err); bytes.Contains(data, []byte(marker)) {
			found = append(found, "db"+suffix)
		}
	}
	return found
}

func TestWithKeysNothingIsStoredInTheClear(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s := open(t, f.URL, keys("a"))
		readsBack(t, s, populate(t, s))
		if found := exposed(t, f); found != nil {
			t.Errorf("the marker is in %v", found)
		}
	})
}

func TestPlainStoreIsEncryptedAndThenRotated(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		plain := open(t, f.URL, "")
		events := populate(t, plain)
		everywhere := []string{"chunks", "items", "mail", "run_events", "runs", "server_records", "threads", "waits"}
		if found := exposed(t, f); found == nil || f.Name == "postgres" && !slices.Equal(found, everywhere) {
			t.Fatalf("with no keys the marker is only in %v", found)
		}
		for _, ids := range [][]string{{"a"}, {"b", "a"}} {
			result, err := rekey.Run(t.Context(), open(t, f.URL, keys(slices.Clone(ids)...)), func(rekey.Progress) {})
			if must(t, err); result.Rewritten == 0 || result.Key != ids[0] || !slices.Equal(result.Retired, ids[1:]) {
				t.Errorf("with keys %v: %+v", ids, result)
			}
			if found := exposed(t, f); found != nil {
				t.Errorf("with keys %v the marker is still in %v", ids, found)
			}
		}
		readsBack(t, open(t, f.URL, keys("b")), events)
	})
}
