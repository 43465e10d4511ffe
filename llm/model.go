package llm

import (
	"context"
	"errors"

	"github.com/google/jsonschema-go/jsonschema"
)

// Model is a language model. It must be safe for concurrent use.
type Model interface {
	// Reply returns the next message of the conversation, and passes its
	// pieces to [Request.Send] as they arrive. A reply that was refused or ran
	// out of tokens is a message with a [Stop]; one that broke off is an error.
	//
	// In a graph, call [Generate] instead.
	Reply(ctx context.Context, req Request) (Message, error)
}

// ModelFunc is a function that serves as a [Model].
type ModelFunc func(ctx context.Context, req Request) (Message, error)

// Reply calls f.
func (f ModelFunc) Reply(ctx context.Context, req Request) (Message, error) { return f(ctx, req) }

// Request is what a model is asked. A model must not change its slices.
type Request struct {
	// System holds instructions that go before Messages.
	System   string
	Messages []Message
	// Tools are those that the model may call. A model never runs them.
	Tools []Tool
	// Output, if set, is the JSON Schema that the reply's text is to satisfy.
	Output *jsonschema.Schema

	// Name is who speaks: [Generate] puts it on the reply and its chunks.
	Name string
	// Quiet keeps the reply's chunks out of the run's stream.
	Quiet bool
	// OnChunk, if set, receives the reply piece by piece, one at a time.
	OnChunk func(Chunk)
}

// Send passes c to OnChunk, if there is one.
func (r Request) Send(c Chunk) {
	if r.OnChunk != nil {
		r.OnChunk(c)
	}
}

// Fallback returns a model that asks first, and then each of the others for as
// long as they fail. If all fail, its error wraps all of theirs.
func Fallback(first Model, others ...Model) Model {
	models := append([]Model{first}, others...)
	return ModelFunc(func(ctx context.Context, req Request) (Message, error) {
		var failures []error
		for _, m := range models {
			streamed := false
			attempt := req
			attempt.OnChunk = func(c Chunk) {
				streamed = !c.Discard
				req.Send(c)
			}
			reply, err := m.Reply(ctx, attempt)
			if err == nil || ctx.Err() != nil {
				return reply, err
			}
			if streamed {
				req.Send(Chunk{Discard: true})
			}
			failures = append(failures, err)
		}
		return Message{}, errors.Join(failures...)
	})
}
