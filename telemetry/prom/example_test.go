package prom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/telemetry/prom"
)

func ExampleNew() {
	graph, err := fermata.Workflow("order", func(context.Context, *struct{}) error { return nil })
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()

	measure, handler, err := prom.New(prom.Config{})
	if err != nil {
		log.Fatal(err)
	}
	graph = graph.With(fermata.Options{Interceptors: []fermata.Interceptor{measure}})
	mux.Handle("GET /metrics", handler)

	if _, err := graph.Invoke(context.Background(), nil); err != nil {
		log.Fatal(err)
	}
	scrape := httptest.NewRecorder()
	mux.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "fermata_run_duration_seconds_count") {
			fmt.Print(line)
		}
	}
	// Output:
	// fermata_run_duration_seconds_count{fermata_graph="order",fermata_outcome="done",fermata_verb="run"} 1
}
