// Package fakeapi is a local HTTP server that stands in for a provider in tests.
package fakeapi

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Server answers each request with the next of its handlers, and then goes on
// with the last.
type Server struct {
	URL string

	mu       sync.Mutex
	requests []Request
}

// Request is one that a Server received.
type Request struct {
	Path   string
	Header http.Header
	Body   string
}

// Start runs a Server until the test ends.
func Start(t testing.TB, handlers ...http.HandlerFunc) *Server {
	s := &Server{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			t.Errorf("reading the request: %v", err)
		}
		s.mu.Lock()
		handler := handlers[min(len(s.requests), len(handlers)-1)]
		s.requests = append(s.requests, Request{r.URL.Path, r.Header, string(body)})
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Requests returns what the server has received.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// JSON answers with a status and a body, and invites an immediate retry.
func JSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Events answers with server-sent events. One whose data has a type is named by it.
func Events(data ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, d := range data {
			var event struct{ Type string }
			if json.Unmarshal([]byte(d), &event) == nil && event.Type != "" {
				_, _ = io.WriteString(w, "event: "+event.Type+"\n")
			}
			_, _ = io.WriteString(w, "data: "+d+"\n\n")
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// Dropped runs h and then drops the connection.
func Dropped(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h(w, r)
		panic(http.ErrAbortHandler)
	}
}

// Stalled runs h and then waits for the client to leave.
func Stalled(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h(w, r)
		<-r.Context().Done()
	}
}

// SameJSON fails the test unless got and want are the same JSON value.
func SameJSON(t testing.TB, got, want string) {
	t.Helper()
	var g, w any
	if err := json.Unmarshal([]byte(got), &g); err != nil {
		t.Fatalf("got %s: %v", got, err)
	}
	if err := json.Unmarshal([]byte(want), &w); err != nil {
		t.Fatalf("want %s: %v", want, err)
	}
	if diff := cmp.Diff(w, g); diff != "" {
		t.Errorf("JSON differs (-want +got):\n%s", diff)
	}
}
