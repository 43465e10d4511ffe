package ui_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
)

type middleware func(w http.ResponseWriter, r *http.Request, server http.Handler)

func (p *page) through(network middleware) { p.network.Store(&network) }

func (p *page) mendNetwork() { p.network.Store(nil) }

// cutReplies lets each POST take effect and breaks off its reply, while cuts says so.
func (p *page) cutReplies(cuts func(*http.Request) bool) {
	p.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPost || !cuts(r) {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		// Chromium itself repeats a request that got no byte back, which would hide the page's part.
		_, _ = w.Write([]byte("{"))
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
}

func always(*http.Request) bool { return true }

// firstTry picks the first request with each path and idempotency key.
func firstTry() func(*http.Request) bool {
	var seen sync.Map
	return func(r *http.Request) bool {
		_, again := seen.LoadOrStore(r.URL.Path+" "+r.Header.Get("Idempotency-Key"), true)
		return !again
	}
}

// Where a POST is held up.
const before, after = true, false

// holdPosts holds up each POST, before the server sees it or after, until release is called.
func (p *page) holdPosts(early bool) (release func()) {
	held := make(chan struct{})
	release = sync.OnceFunc(func() { close(held) })
	p.t.Cleanup(release)
	p.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost && early {
			<-held
		}
		server.ServeHTTP(w, r) // a short reply stays in its buffer until this function returns
		if r.Method == http.MethodPost {
			<-held
		}
	})
	return release
}

// countStreams returns the number of event streams that are opened from now on.
func (p *page) countStreams() *atomic.Int64 {
	var streams atomic.Int64
	p.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("Last-Event-ID") != "" {
			streams.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	return &streams
}

// record returns a function that gives all that the API has replied from now on.
func (p *page) record() (replies func() string) {
	var mu sync.Mutex
	var all strings.Builder
	p.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		if !strings.Contains(r.URL.Path, "/ui") {
			mu.Lock()
			all.Write(reply.Body.Bytes())
			mu.Unlock()
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return all.String()
	}
}
