// Package genai is how model and tool calls describe themselves to telemetry,
// in the terms of OpenTelemetry's conventions for generative AI.
//
// Small facts travel as notes, which are stored in the trace. Message content is
// already in the state, so it goes only to a sink that asked for it.
package genai

import "context"

// The keys of notes.
const (
	Operation        = "gen_ai.operation.name"
	Provider         = "gen_ai.provider.name"
	RequestModel     = "gen_ai.request.model"
	ResponseModel    = "gen_ai.response.model"
	FinishReasons    = "gen_ai.response.finish_reasons"
	InputTokens      = "gen_ai.usage.input_tokens"
	OutputTokens     = "gen_ai.usage.output_tokens"
	CacheReadTokens  = "gen_ai.usage.cache_read.input_tokens"
	CacheWriteTokens = "gen_ai.usage.cache_creation.input_tokens"
	Cost             = "gen_ai.usage.cost" // the conventions have no name for it
	ToolName         = "gen_ai.tool.name"
	ToolCallID       = "gen_ai.tool.call.id"
	ErrorType        = "error.type"
)

// The values of [Operation].
const (
	Chat        = "chat"
	ExecuteTool = "execute_tool"
)

// Rejection starts the result of a tool call that a gate turned down. The model is
// told of it as an error, but it is somebody's decision, and nothing has failed.
const Rejection = "This call was rejected, and did not run."

// The keys of content.
const (
	Instructions   = "gen_ai.system_instructions"
	InputMessages  = "gen_ai.input.messages"
	OutputMessages = "gen_ai.output.messages"
	ToolArguments  = "gen_ai.tool.call.arguments"
	ToolResult     = "gen_ai.tool.call.result"
)

// Sink receives content as the text of a span attribute. Its context is that of
// the task or call that the content belongs to.
type Sink func(ctx context.Context, key, value string)

type sinkKey struct{}

// Capture returns a context under which model and tool calls give their content to sink.
func Capture(ctx context.Context, sink Sink) context.Context {
	return context.WithValue(ctx, sinkKey{}, sink)
}

// Content offers content to the sink. Without one, value is not called.
func Content(ctx context.Context, key string, value func() string) {
	if sink, ok := ctx.Value(sinkKey{}).(Sink); ok {
		sink(ctx, key, value())
	}
}
