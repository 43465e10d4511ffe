package llm

import (
	"context"
	"slices"
	"strings"

	"github.com/fermata/fermata"
)

// Generate asks a model for the next message, as an [Observed] call inside
// [fermata.Do]. When the node starts again, after a pause, a failure or a crash,
// it gets the recorded reply and the model is not paid twice. Outside a graph it
// just calls the model. To make calls side by side, put each in [fermata.Go].
func Generate(ctx context.Context, model Model, req Request) (Message, error) {
	return record(ctx, "model", req.Input(), func(ctx context.Context) (Message, error) { return observed(model).Reply(ctx, req) })
}

// record is [fermata.Do] in a graph, and a plain call outside one.
func record[T any](ctx context.Context, name string, input any, call func(context.Context) (T, error)) (T, error) {
	if _, inNode := fermata.Info(ctx); !inNode {
		return call(ctx)
	}
	return fermata.DoWith(ctx, name, func(ctx context.Context, _ string) (T, error) { return call(ctx) }, fermata.DoOptions{Input: input})
}

// Observed returns a model that is m, but emits each [Chunk] to whoever streams
// the run, and notes the model and its usage in the trace. Its replies have an
// ID, as do their tool calls.
//
// Unlike [Generate] it records only the request, as a [fermata.Effect].
// That suits a node which does no more than
// append one reply to a [History]: the node's update is then the only copy.
func Observed(m Model) Model {
	return ModelFunc(func(ctx context.Context, req Request) (Message, error) {
		if err := fermata.Effect(ctx, "model", req.Input()); err != nil {
			return Message{}, err
		}
		return observed(m).Reply(ctx, req)
	})
}

func observed(m Model) Model {
	return ModelFunc(func(ctx context.Context, req Request) (Message, error) {
		noteRequest(ctx, req)
		id, streamed, caller := newID(), false, req
		req.OnChunk = func(c Chunk) {
			c.ID, c.Name = id, req.Name
			if streamed = !c.Discard; c.Discard {
				id = newID()
			}
			if !req.Quiet {
				fermata.Emit(ctx, c)
			}
			caller.Send(c)
		}
		reply, err := m.Reply(ctx, req)
		if err != nil {
			if streamed {
				req.Send(Chunk{Discard: true})
			}
			return Message{}, err
		}
		reply.ID, reply.Role, reply.Name = id, RoleAssistant, req.Name
		reply.Text = storable(reply.Text)
		reply.ToolCalls = answerable(reply.ToolCalls)
		reply.Usage.Calls = max(reply.Usage.Calls, 1)
		noteReply(ctx, reply)
		return reply, nil
	})
}

// answerable gives each call an ID of its own, which not every server does.
func answerable(calls []ToolCall) []ToolCall {
	calls = slices.Clone(calls)
	seen := map[string]bool{"": true}
	for i := range calls {
		c := &calls[i]
		if seen[c.ID] {
			c.ID = "call_" + newID()
		}
		seen[c.ID] = true
		c.Name, c.Args = storable(c.Name), storable(c.Args)
	}
	return calls
}

// storable mends text that was cut in the middle of a character.
func storable(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
