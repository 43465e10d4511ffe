package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata/fermata"
)

// Logs returns an interceptor that logs each piece of a run as it ends, to
// [slog.Default] if logger is nil. A run is logged at Info, or at Error if it
// failed; a failed attempt at a task or a call at Warn; and all else at Debug.
//
// Placed after [Traces], it adds the IDs of the trace and the span.
func Logs(logger *slog.Logger) fermata.Interceptor {
	return func(ctx context.Context, work *fermata.Span, next func(context.Context) error) error {
		began := time.Now()
		err := next(ctx)
		logger, outcome := cmp.Or(logger, slog.Default()), outcomeOf(work, err)
		if level := levelOf(work.Kind, outcome); logger.Enabled(ctx, level) {
			fields := append(fieldsOf(ctx, work), slog.Duration("took", time.Since(began)))
			if isFailure(err) {
				fields = append(fields, slog.String("error", err.Error()))
			}
			logger.LogAttrs(ctx, level, string(work.Kind)+" "+outcome, fields...)
		}
		return err
	}
}

func levelOf(kind fermata.Kind, outcome string) slog.Level {
	switch failed := outcome == string(fermata.OutcomeFailed); {
	case kind == fermata.KindRun && failed:
		return slog.LevelError
	case kind == fermata.KindRun:
		return slog.LevelInfo
	case kind != fermata.KindStep && failed:
		return slog.LevelWarn
	default:
		return slog.LevelDebug
	}
}

func fieldsOf(ctx context.Context, work *fermata.Span) []slog.Attr {
	fields := []slog.Attr{slog.String("graph", work.Graph), slog.String("thread", work.Thread), slog.String("run", work.RunID)}
	switch work.Kind {
	case fermata.KindRun:
		fields = append(fields, slog.String("verb", work.Name))
	case fermata.KindStep:
		fields = append(fields, slog.Int("step", work.Step))
	default:
		fields = append(fields, slog.Int("step", work.Step), slog.String("path", work.Path.String()), slog.Int("attempt", work.Attempt))
		if work.Kind != fermata.KindTask {
			fields = append(fields, slog.String("call", work.Name))
		}
	}
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		fields = append(fields, slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	return fields
}
