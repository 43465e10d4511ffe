// Package telemetry reports runs as OpenTelemetry spans and metrics, and as
// [log/slog] records. [Traces], [Metrics] and [Logs] each return an interceptor
// for [fermata.Options].
//
// Model and tool calls follow OpenTelemetry's conventions for generative AI.
// State, questions and answers are never reported, and messages only on request.
//
// The package uses only OpenTelemetry's API. Bring the SDK and exporters that you
// want, or take package prom for metrics in Prometheus form.
package telemetry
