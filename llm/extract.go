package llm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/schema"
)

// OutputError is a reply that [Extract] could not turn into a value.
type OutputError struct {
	// Reply is the model's last attempt. Its Stop tells a refusal or a cut-off.
	Reply Message
	Err   error
}

// Error describes the failure.
func (e *OutputError) Error() string { return "llm: unusable reply: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *OutputError) Unwrap() error { return e.Err }

// Extract asks a model for a value of the struct type T, and records it as
// [Generate] does. The schema is req.Output, or is inferred from T as for
// [NewTool]. A reply that does not fit is sent back once with the reason; a
// second is an [*OutputError]. The usage is that of both. No chunks are emitted.
func Extract[T any](ctx context.Context, model Model, req Request) (value T, usage Usage, err error) {
	if req.Output == nil {
		if req.Output, err = schema.Fields(reflect.TypeFor[T]()); err != nil {
			return value, usage, fmt.Errorf("llm: %w", err)
		}
	}
	if req.Output.Type != "object" {
		return value, usage, fmt.Errorf("llm: models give structured output only as an object; put the %T in a struct", value)
	}
	req.Quiet = true
	// The outer record keeps a node that starts again from repeating a first
	// attempt that failed, since failures are not recorded.
	reply, err := record(ctx, "extract", req.Input(), func(ctx context.Context) (Message, error) {
		reply, err := fitting[T](ctx, model, req, &usage)
		if unfit, ok := errors.AsType[*OutputError](err); ok && unfit.Reply.Stop == "" {
			again := User("That is not valid: " + unfit.Err.Error() + "\nReply with the corrected JSON only.")
			req.Messages = append(slices.Clip(req.Messages), Assistant(unfit.Reply.Text), again)
			return fitting[T](ctx, model, req, &usage)
		}
		return reply, err
	})
	if err != nil {
		return value, usage, err
	}
	err = decode(reply.Text, &value)
	return value, reply.Usage, err
}

// fitting asks once, and returns the JSON of a reply that is a valid T with all that was spent.
func fitting[T any](ctx context.Context, model Model, req Request, spent *Usage) (Message, error) {
	return record(ctx, "model", req.Input(), func(ctx context.Context) (Message, error) {
		reply, err := observed(model).Reply(ctx, req)
		if err != nil {
			return Message{}, err
		}
		*spent = spent.Add(reply.Usage)
		text := unfence(reply.Text)
		if reply.Stop != "" {
			err = fmt.Errorf("it ended early (%s)", reply.Stop)
		} else if err = conforms(req.Output, nil, text); err == nil {
			err = decode(text, new(T))
		}
		if err != nil {
			return Message{}, &OutputError{Reply: reply, Err: err}
		}
		return Message{Role: RoleAssistant, Text: text, Usage: *spent}, nil
	})
}

// unfence removes the Markdown fence that some models put around JSON, and the
// thinking that a server with no parser for it leaves in front.
func unfence(text string) string {
	text = strings.TrimSpace(text)
	if _, answer, ok := strings.Cut(text, "</think>"); ok && !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "```") {
		text = strings.TrimSpace(answer)
	}
	if inner, ok := strings.CutPrefix(text, "```"); ok {
		return strings.TrimSuffix(strings.TrimLeft(inner, "jsonJSON"), "```")
	}
	return text
}
