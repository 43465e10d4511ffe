package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Measure wraps a mux to record its requests, under OpenTelemetry's names for HTTP
// servers. A request is labelled with its route and never its path, so the number
// of series does not grow with use.
func Measure(meter metric.Meter, mux *http.ServeMux) http.Handler {
	durations, badDurations := meter.Float64Histogram("http.server.request.duration", metric.WithUnit("s"),
		metric.WithDescription("Duration of a request, or of a stream until it ends."),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 300))
	active, badActive := meter.Int64UpDownCounter("http.server.active_requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests being served, open streams included."))
	if err := errors.Join(badDurations, badActive); err != nil {
		otel.Handle(err) // the instruments can be used all the same
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, began, reply := r.Context(), time.Now(), &statusWriter{ResponseWriter: w}
		method := attribute.String("http.request.method", knownMethod(r.Method))
		active.Add(ctx, 1, metric.WithAttributes(method))
		defer func() { // also when a reply is broken off, which is a panic
			active.Add(ctx, -1, metric.WithAttributes(method))
			durations.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(method,
				attribute.String("http.route", r.Pattern[strings.Index(r.Pattern, " ")+1:]),
				attribute.Int("http.response.status_code", cmp.Or(reply.status, http.StatusOK))))
		}()
		mux.ServeHTTP(reply, r)
	})
}

func knownMethod(method string) string {
	if slices.Contains(Methods, method) || method == http.MethodHead || method == http.MethodOptions {
		return method
	}
	return "_OTHER"
}

// statusWriter notes the status of a reply.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets [http.ResponseController] reach the connection.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Flush is for handlers that look for an [http.Flusher]. The others get FlushError.
func (w *statusWriter) Flush() { _ = w.FlushError() }

func (w *statusWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}
