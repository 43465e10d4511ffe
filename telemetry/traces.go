package telemetry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
)

// TraceConfig configures [Traces]. The zero value is ready to use.
type TraceConfig struct {
	// Provider defaults to [otel.GetTracerProvider].
	Provider trace.TracerProvider
	// Content adds prompts, replies, and the arguments and results of tools to
	// their spans. They can be large, and often hold personal data.
	Content bool
}

// Traces returns an interceptor that makes a span of every run, step, task and
// call. A run's span is a child of the one in its context, and links to the span
// of the thread's previous run, even if that was in another process. Spans that a
// node starts from its context are children of its task's.
//
// A pause is no error. What was given to [fermata.Note] becomes attributes.
func Traces(config TraceConfig) fermata.Interceptor {
	provider := config.Provider
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	tracer := provider.Tracer(scope)
	return func(ctx context.Context, work *fermata.Span, next func(context.Context) error) error {
		ctx, span := tracer.Start(ctx, spanName(work), trace.WithAttributes(identity(work)...), trace.WithLinks(links(work)...))
		defer span.End()
		if work.Kind == fermata.KindRun {
			work.Link = cmp.Or(traceparent(ctx), work.Link)
			if config.Content && span.IsRecording() {
				ctx = genai.Capture(ctx, attach)
			}
		}
		err := next(ctx)
		if span.IsRecording() {
			finish(span, work, err)
		}
		return err
	}
}

func spanName(work *fermata.Span) string {
	if work.Kind == fermata.KindRun {
		return work.Name + " " + work.Graph
	}
	return string(work.Kind) + " " + work.Name
}

func identity(work *fermata.Span) []attribute.KeyValue {
	attributes := append(make([]attribute.KeyValue, 0, 9),
		keyKind.String(string(work.Kind)), keyGraph.String(work.Graph), keyRun.String(work.RunID))
	if work.Thread != "" {
		attributes = append(attributes, keyThread.String(work.Thread))
	}
	if len(work.Path) > 0 {
		attributes = append(attributes, keyPath.String(work.Path.String()))
	}
	switch work.Kind {
	case fermata.KindRun:
		return append(attributes, keyVerb.String(work.Name))
	case fermata.KindStep:
		return append(attributes, keyStep.Int(work.Step))
	default:
		return append(attributes, keyStep.Int(work.Step), keyNode.String(work.Node), keyAttempt.Int(work.Attempt), keyKey.String(work.Key))
	}
}

func attach(ctx context.Context, key, value string) {
	trace.SpanFromContext(ctx).SetAttributes(attribute.String(key, strings.ToValidUTF8(value, "\uFFFD")))
}

func finish(span trace.Span, work *fermata.Span, err error) {
	for _, key := range slices.Sorted(maps.Keys(work.Notes)) {
		name := key
		if !strings.HasPrefix(key, "gen_ai.") {
			name = "fermata.note." + key
		}
		if key != genai.ErrorType {
			span.SetAttributes(attribute.KeyValue{Key: attribute.Key(name), Value: valueOf(work.Notes[key])})
		}
	}
	span.SetAttributes(ending(work, err)...)

	// Only now is it known that the work was a model's or a tool's.
	if operation := note[string](work, genai.Operation); operation != "" {
		subject := cmp.Or(note[string](work, genai.ToolName), note[string](work, genai.RequestModel), note[string](work, genai.ResponseModel))
		span.SetName(strings.TrimSpace(operation + " " + subject))
		if work.Thread != "" {
			span.SetAttributes(keyConversation.String(work.Thread))
		}
	}
	if isFailure(err) {
		// An exporter drops a whole batch over one string that is not UTF-8.
		span.SetStatus(codes.Error, strings.ToValidUTF8(err.Error(), "\uFFFD"))
	} else if kind := errorType(work, nil); kind != "" {
		span.SetStatus(codes.Error, kind)
	}
}

const traceparentHeader = "traceparent"

func traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentHeader]
}

func links(work *fermata.Span) []trace.Link {
	if work.PreviousLink == "" {
		return nil
	}
	previous := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparentHeader: work.PreviousLink})
	if link := trace.LinkFromContext(previous); link.SpanContext.IsValid() {
		return []trace.Link{link}
	}
	return nil
}
