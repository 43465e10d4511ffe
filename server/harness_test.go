package server_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

// api is a client of one server. It checks every reply against the OpenAPI document.
type api struct {
	t      *testing.T
	url    string
	header http.Header
	server *server.Server
	// open counts the requests that the server is still serving.
	open *atomic.Int32
	*world
}

// onEachStore runs a test against a server of the test graphs on each store.
func onEachStore(t *testing.T, config server.Config, test func(*testing.T, api)) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		test(t, serve(t, f, newWorld(), config))
	})
}

// inMemory is for what no store has a part in.
func inMemory(t *testing.T, config server.Config) api {
	return serve(t, stores.Memory(t), newWorld(), config)
}

func serve(t *testing.T, f stores.Fixture, w *world, config server.Config) api {
	t.Helper()
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Store == nil {
		config.Store = f.Open(t)
	}
	if config.Graphs == nil {
		config.Graphs = w.graphs()
	}
	s, err := server.New(t.Context(), config)
	must(t, err)
	open := new(atomic.Int32)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Add(-1)
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		_ = s.Shutdown(t.Context()) // which has ended, so runs that are still going are stopped
		web.Close()
	})
	return api{t: t, url: web.URL, header: http.Header{}, server: s, open: open, world: w}
}

func (a api) with(name, value string) api {
	a.header = a.header.Clone()
	a.header.Set(name, value)
	return a
}

// patient fails the test that waits for an event which never comes, where the run would hang.
var patient = &http.Client{Timeout: 2 * time.Minute}

// send takes a request as "METHOD /path" and a body as a format, in which ' stands for ".
func (a api) send(ctx context.Context, request, body string, args ...any) (*http.Response, error) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(ctx, method, a.url+path, strings.NewReader(fmt.Sprintf(quoted(body), args...)))
	if err != nil {
		return nil, err
	}
	r.Header, r.Host = a.header.Clone(), a.header.Get("Host")
	return patient.Do(r)
}

func quoted(text string) string { return strings.ReplaceAll(text, "'", `"`) }

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

func (a api) try(request, body string, args ...any) reply {
	a.t.Helper()
	response, err := a.send(a.t.Context(), request, body, args...)
	must(a.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(a.t, err)
	checkAgainstOpenAPI(a.t, response, data)
	return reply{a.t, response.StatusCode, response.Header, data}
}

// do is try for a request that must succeed.
func (a api) do(request, body string, args ...any) reply {
	a.t.Helper()
	r := a.try(request, body, args...)
	if r.status/100 != 2 {
		a.t.Fatalf("%s: %d %s", request, r.status, r.body)
	}
	return r
}

func (r reply) refused(status int, code wire.Code) reply {
	r.t.Helper()
	if r.status != status || r.text("error") != string(code) || r.text("message") == "" {
		r.t.Fatalf("got %d %s, want %d and the code %s", r.status, r.body, status, code)
	}
	return r
}

// at returns the value at a dotted path, in which * maps over an array.
func (r reply) at(path string) any {
	r.t.Helper()
	return dig(decode(r.t, r.body), strings.FieldsFunc(path, func(c rune) bool { return c == '.' }))
}

func (r reply) text(path string) string {
	r.t.Helper()
	text, _ := r.at(path).(string)
	return text
}

// has checks the value at a path against JSON, written as for send.
func (r reply) has(path, want string, args ...any) reply {
	r.t.Helper()
	if diff := gocmp.Diff(decode(r.t, fmt.Appendf(nil, quoted(want), args...)), r.at(path)); diff != "" {
		r.t.Fatalf("at %q (-want +got):\n%s\nin %.2000s", path, diff, r.body)
	}
	return r
}

func decode(t *testing.T, data []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	return value
}

func dig(value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		return dig(value[path[0]], path[1:])
	case []any:
		all := []any{}
		for i, element := range value {
			if path[0] == fmt.Sprint(i) {
				return dig(element, path[1:])
			}
			all = append(all, dig(element, path[1:]))
		}
		if path[0] == "*" {
			return all
		}
	}
	return nil
}

// thread makes a thread and returns its path.
func (a api) thread() string {
	a.t.Helper()
	return "/threads/" + a.do("POST /threads", "").text("thread_id")
}

// start makes a run in the background and returns its path.
func (a api) start(thread, body string, args ...any) string {
	a.t.Helper()
	return a.do("POST "+thread+"/runs", body, args...).header.Get("Content-Location")
}

// eventually is for what a server does by its own clock, with no event to wait on.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type sseEvent struct {
	name, id string
	reply
}

type sseStream struct {
	t        *testing.T
	response *http.Response
	lines    *bufio.Reader
}

func (a api) stream(request, body string, args ...any) *sseStream {
	a.t.Helper()
	response, err := a.send(a.t.Context(), request, body, args...) //nolint:bodyclose // the stream's cleanup does
	must(a.t, err)
	s := &sseStream{a.t, response, bufio.NewReader(response.Body)}
	a.t.Cleanup(s.close)
	if response.Header.Get("Content-Type") != "text/event-stream" {
		data, _ := io.ReadAll(response.Body)
		a.t.Fatalf("%s: %d %s", request, response.StatusCode, data)
	}
	return s
}

func (s *sseStream) close() { _ = s.response.Body.Close() }

func (s *sseStream) next() (event sseEvent, err error) {
	event.t = s.t
	for {
		line, err := s.lines.ReadString('\n')
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		switch {
		case err != nil || line == "\n" && event.name != "":
			return event, err
		case field == "event":
			event.name = value
		case field == "id":
			event.id = value
		case field == "data":
			event.body = []byte(value)
		}
	}
}

// until reads up to and including the first event with the name.
func (s *sseStream) until(name string) (events sseEvents) {
	s.t.Helper()
	for {
		event, err := s.next()
		if err != nil {
			s.t.Fatalf("after %s, and before %s: %v", events.names(), name, err)
		}
		if events = append(events, event); event.name == name {
			return events
		}
	}
}

type sseEvents []sseEvent

func (events sseEvents) names() string {
	var names []string
	for _, event := range events {
		name, ns, nested := strings.Cut(event.name, "|")
		if node, _, _ := strings.Cut(ns, ":"); nested {
			name += "|" + node
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

// named returns the data of the events with a name, as one array.
func (events sseEvents) named(name string) reply {
	var all []json.RawMessage
	for i, event := range events {
		if events[i:i+1].names() == name {
			all = append(all, event.body)
		}
	}
	return reply{t: events[0].t, body: wire.Raw(wire.List[json.RawMessage](all))}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
