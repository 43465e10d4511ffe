// Package prom serves Fermata's metrics in Prometheus form. It is a package of its
// own so that other users of package telemetry do not link the Prometheus client.
package prom

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/telemetry"
)

// Config configures [New]. The zero value is ready to use.
type Config struct {
	// Registry, if set, gets Fermata's metrics beside your own. Nil means a new
	// one, which also has the figures of the Go runtime and the process.
	Registry *prometheus.Registry
}

// New returns a [telemetry.Metrics] interceptor, and a handler that shows the
// registry that it measures into. They need no shutting down.
//
// The handler does not authenticate.
func New(config Config) (fermata.Interceptor, http.Handler, error) {
	provider, handler, err := NewProvider(config)
	if err != nil {
		return nil, nil, err
	}
	interceptor, err := telemetry.Metrics(telemetry.MetricConfig{Provider: provider})
	if err != nil {
		return nil, nil, err
	}
	return interceptor, handler, nil
}

// NewProvider is like [New], but returns the provider itself. Give it to both
// [telemetry.Metrics] and a server's Config, and the handler also shows the
// server's requests and queue.
func NewProvider(config Config) (metric.MeterProvider, http.Handler, error) {
	registry := config.Registry
	if registry == nil {
		registry = prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, nil, fmt.Errorf("prom: %w", err)
	}
	return sdk.NewMeterProvider(sdk.WithReader(reader)), promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
