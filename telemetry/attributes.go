package telemetry

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire/genai"
)

const scope = "github.com/fermata/fermata/telemetry"

const (
	keyKind    = attribute.Key("fermata.kind")
	keyGraph   = attribute.Key("fermata.graph")
	keyVerb    = attribute.Key("fermata.verb")
	keyThread  = attribute.Key("fermata.thread.id")
	keyRun     = attribute.Key("fermata.run.id")
	keyStep    = attribute.Key("fermata.step")
	keyNode    = attribute.Key("fermata.node")
	keyPath    = attribute.Key("fermata.path")
	keyAttempt = attribute.Key("fermata.attempt")
	keyKey     = attribute.Key("fermata.idempotency_key")
	keyOutcome = attribute.Key("fermata.outcome")

	keyConversation = attribute.Key("gen_ai.conversation.id")
	keyTokenType    = attribute.Key("gen_ai.token.type")
	keyErrorType    = attribute.Key(genai.ErrorType)
)

// note returns the zero value for a note that is missing or is not a T.
func note[T any](span *fermata.Span, key string) (value T) {
	if data, ok := span.Notes[key]; !ok || json.Unmarshal(data, &value) != nil {
		return *new(T)
	}
	return value
}

// valueOf gives JSON the attribute type that holds it exactly, or else leaves it as text.
func valueOf(data json.RawMessage) attribute.Value {
	var (
		text  string
		texts []string
	)
	switch literal := string(data); {
	case literal == "true" || literal == "false":
		return attribute.BoolValue(literal == "true")
	case literal == "null":
		return attribute.StringValue(literal)
	case json.Unmarshal(data, &text) == nil:
		return attribute.StringValue(text)
	case json.Unmarshal(data, &texts) == nil:
		return attribute.StringSliceValue(texts)
	default:
		return numberOrText(literal)
	}
}

func numberOrText(literal string) attribute.Value {
	whole, err := strconv.ParseInt(literal, 10, 64)
	if err == nil {
		return attribute.Int64Value(whole)
	}
	if errors.Is(err, strconv.ErrSyntax) {
		if fraction, err := strconv.ParseFloat(literal, 64); err == nil {
			return attribute.Float64Value(fraction)
		}
	}
	return attribute.StringValue(literal)
}

// isFailure leaves out the error by which a runner that takes a run over learns that the
// thread has its input already. The verb that carries the run on follows.
func isFailure(err error) bool { return err != nil && !errors.Is(err, link.ErrRepeated) }

// errorType is one of a few fixed words, so that it can label a metric. It is
// empty for work that did not fail. A tool that reported a failure to its model has.
func errorType(span *fermata.Span, err error) string {
	noted := note[string](span, genai.ErrorType)
	switch {
	case !isFailure(err):
		return noted
	case span.Outcome == fermata.OutcomeCancelled:
		return "cancelled"
	case errors.Is(err, fermata.ErrTimeout):
		return "timeout"
	case errors.Is(err, fermata.ErrStepLimit):
		return "step_limit"
	case is[*fermata.PanicError](err):
		return "panic"
	case is[*fermata.ConflictError](err):
		return "write_conflict"
	case is[*fermata.StuckJoinError](err):
		return "stuck_join"
	case is[*fermata.StateError](err):
		return "invalid_state"
	case is[*fermata.AnswerError](err):
		return "invalid_answer"
	case errors.Is(err, fermata.ErrUnfinished):
		return "unfinished"
	default:
		return cmp.Or(noted, "_OTHER")
	}
}

func is[E error](err error) bool {
	var target E
	return errors.As(err, &target)
}

// outcomeOf also covers work that an inner interceptor failed, or kept from starting.
func outcomeOf(span *fermata.Span, err error) string {
	if errors.Is(err, link.ErrRepeated) {
		return string(fermata.OutcomeReused)
	}
	if span.Outcome == "" || err != nil && span.Outcome == fermata.OutcomeDone {
		return string(fermata.OutcomeFailed)
	}
	return string(span.Outcome)
}

func ending(span *fermata.Span, err error) []attribute.KeyValue {
	attributes := []attribute.KeyValue{keyOutcome.String(outcomeOf(span, err))}
	if kind := errorType(span, err); kind != "" {
		attributes = append(attributes, keyErrorType.String(kind))
	}
	return attributes
}
