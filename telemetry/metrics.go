package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
)

// MetricConfig configures [Metrics]. The zero value is ready to use.
type MetricConfig struct {
	// Provider defaults to [otel.GetMeterProvider].
	Provider metric.MeterProvider
}

// Metrics returns an interceptor that measures runs, steps, tasks and calls, and
// the tokens and cost of models. No attribute holds a thread's ID or a call's name,
// so the number of series does not grow with use.
func Metrics(config MetricConfig) (fermata.Interceptor, error) {
	provider := config.Provider
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	m, err := newInstruments(provider.Meter(scope))
	if err != nil {
		return nil, fmt.Errorf("telemetry: make instruments: %w", err)
	}
	return m.intercept, nil
}

type instruments struct {
	durations  map[fermata.Kind]metric.Float64Histogram
	activeRuns metric.Int64UpDownCounter
	operations metric.Float64Histogram
	tokens     metric.Int64Histogram
	cost       metric.Float64Counter
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	var problems []error
	seconds := func(name, description string) metric.Float64Histogram {
		histogram, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800))
		problems = append(problems, err)
		return histogram
	}
	calls := seconds("fermata.call.duration", "Duration of an attempt at a call inside a task.")
	m := &instruments{
		durations: map[fermata.Kind]metric.Float64Histogram{
			fermata.KindRun:  seconds("fermata.run.duration", "Duration of a verb, until it ends or pauses."),
			fermata.KindStep: seconds("fermata.step.duration", "Duration of a step."),
			fermata.KindTask: seconds("fermata.task.duration", "Duration of an attempt at a task."),
			fermata.KindDo:   calls,
			fermata.KindCall: calls,
		},
		operations: seconds("gen_ai.client.operation.duration", "Duration of a call of a model or a tool."),
	}
	var badActive, badTokens, badCost error
	m.activeRuns, badActive = meter.Int64UpDownCounter("fermata.run.active", metric.WithUnit("{run}"),
		metric.WithDescription("Verbs at work in this process."))
	m.tokens, badTokens = meter.Int64Histogram("gen_ai.client.token.usage", metric.WithUnit("{token}"),
		metric.WithDescription("Tokens of a call of a model."),
		metric.WithExplicitBucketBoundaries(1, 4, 16, 64, 256, 1<<10, 1<<12, 1<<14, 1<<16, 1<<18, 1<<20))
	m.cost, badCost = meter.Float64Counter("fermata.model.cost",
		metric.WithDescription("Cost of calls of models, in the currency of their prices."))
	return m, errors.Join(append(problems, badActive, badTokens, badCost)...)
}

func (m *instruments) intercept(ctx context.Context, work *fermata.Span, next func(context.Context) error) error {
	labels := []attribute.KeyValue{keyGraph.String(work.Graph)}
	switch work.Kind {
	case fermata.KindRun:
		graph := metric.WithAttributes(labels...)
		m.activeRuns.Add(ctx, 1, graph)
		defer m.activeRuns.Add(ctx, -1, graph)
		labels = append(labels, keyVerb.String(work.Name))
	case fermata.KindTask:
		labels = append(labels, keyNode.String(work.Node))
	case fermata.KindDo, fermata.KindCall:
		labels = append(labels, keyNode.String(work.Node), keyKind.String(string(work.Kind)))
	}
	began := time.Now()
	err := next(ctx)
	took, ended := time.Since(began).Seconds(), ending(work, err)
	if histogram, known := m.durations[work.Kind]; known {
		histogram.Record(ctx, took, metric.WithAttributes(append(labels, ended...)...))
	}
	if work.Notes[genai.Operation] != nil {
		m.recordOperation(ctx, work, took, ended)
	}
	return err
}

func (m *instruments) recordOperation(ctx context.Context, work *fermata.Span, took float64, ended []attribute.KeyValue) {
	labels := []attribute.KeyValue{keyGraph.String(work.Graph)}
	for _, key := range []string{genai.Operation, genai.Provider, genai.RequestModel, genai.ResponseModel, genai.ToolName} {
		if value := note[string](work, key); value != "" {
			labels = append(labels, attribute.String(key, value))
		}
	}
	with := func(more ...attribute.KeyValue) metric.MeasurementOption {
		return metric.WithAttributes(slices.Concat(labels, more)...)
	}
	m.operations.Record(ctx, took, with(ended...))
	if tokens := note[int64](work, genai.InputTokens); tokens > 0 {
		m.tokens.Record(ctx, tokens, with(keyTokenType.String("input")))
	}
	if tokens := note[int64](work, genai.OutputTokens); tokens > 0 {
		m.tokens.Record(ctx, tokens, with(keyTokenType.String("output")))
	}
	if cost := note[float64](work, genai.Cost); cost > 0 {
		m.cost.Add(ctx, cost, with())
	}
}
