// Package llm talks to language models without naming a provider.
//
// A conversation is a list of [Message] values, kept in a graph's state as a
// [History]. A [Model] turns a [Request] into the next message; the packages
// llm/openai and llm/anthropic supply real ones, and llm/llmtest a scripted
// one. In a node, [Generate] calls a model so that the reply is streamed,
// traced and never paid for twice, and [Extract] does the same for a reply that
// is a Go value. [NewTool] describes a Go function to a model.
package llm
