package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/telemetry"
)

func Example() {
	graph, err := fermata.Workflow("order", func(ctx context.Context, _ *struct{}) error {
		_, err := fermata.Do(ctx, "charge", func(context.Context, string) (int, error) { return 42, nil })
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	logger := slog.New(slog.DiscardHandler)

	metrics, err := telemetry.Metrics(telemetry.MetricConfig{})
	if err != nil {
		log.Fatal(err)
	}
	graph = graph.With(fermata.Options{Interceptors: []fermata.Interceptor{
		telemetry.Traces(telemetry.TraceConfig{Provider: provider}),
		metrics,
		telemetry.Logs(logger),
	}})

	if _, err := graph.Invoke(context.Background(), nil); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// run order
	// step order
	// task order
	// do charge
}
