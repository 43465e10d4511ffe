package server_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/server"
)

func benchServer(b *testing.B, f stores.Fixture, graph fermata.AnyGraph) *httptest.Server {
	s, err := server.New(b.Context(), server.Config{Store: f.Open(b), Graphs: []fermata.AnyGraph{graph}})
	must(b, err)
	web := httptest.NewServer(s)
	b.Cleanup(func() {
		must(b, s.Shutdown(context.Background()))
		web.Close()
	})
	return web
}

// BenchmarkWait is runs of three steps through /runs/wait, from 50 clients in the same process.
func BenchmarkWait(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		web := benchServer(b, f, newWorld().line("steps", "middle", nil))
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 50}}
		defer client.CloseIdleConnections()
		var (
			clients sync.WaitGroup
			sent    atomic.Int64
		)
		b.ReportAllocs()
		b.ResetTimer()
		for range 50 {
			clients.Go(func() {
				for sent.Add(1) <= int64(b.N) {
					response, err := client.Post(web.URL+"/runs/wait", "", strings.NewReader(`{"assistant_id":"steps","input":{"n":1}}`))
					if err != nil {
						b.Error(err)
						return
					}
					body, _ := io.ReadAll(response.Body)
					if _ = response.Body.Close(); !strings.Contains(string(body), `"last"`) {
						b.Errorf("got %s", body)
						return
					}
				}
			})
		}
		clients.Wait()
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
	})
}
