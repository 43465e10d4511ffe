package server_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/telemetry/prom"
)

func TestRequestsAreMeasuredByRoute(t *testing.T) {
	t.Parallel()
	provider, metrics, err := prom.NewProvider(prom.Config{})
	must(t, err)
	a := inMemory(t, server.Config{MeterProvider: provider})
	shows := func(series string) {
		t.Helper()
		eventually(t, "the metrics have "+series, func() bool {
			page := httptest.NewRecorder()
			metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			return strings.Contains(page.Body.String(), series+"\n")
		})
	}
	a.try("GET /threads/one", "")
	a.try("GET /threads/two", "")
	a.try("BREW /anything", "")
	shows(`http_server_request_duration_seconds_count{http_request_method="GET",http_response_status_code="404",http_route="/threads/{thread_id}"} 2`)
	shows(`http_server_request_duration_seconds_count{http_request_method="_OTHER",http_response_status_code="404",http_route="/"} 1`)

	stream := a.stream("POST /runs/stream", `{'assistant_id':'slow'}`)
	stream.until("values")
	shows(`http_server_active_requests{http_request_method="POST"} 1`)
	a.proceed <- struct{}{}
	shows(`http_server_active_requests{http_request_method="POST"} 0`)
}
