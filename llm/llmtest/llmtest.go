// Package llmtest provides a scripted model, for tests and for demos that must
// run without a key. No language model is behind it, and every reply says so:
// its [llm.Message.Model] is [Name].
package llmtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/llm"
)

// Name is the model name on every scripted reply.
const Name = "scripted"

// Model is an [llm.Model] whose replies are decided by the request alone, so
// it behaves the same when a thread is resumed in another process. It streams
// text word by word, and estimates usage unless the reply states it.
type Model struct {
	reply func(llm.Request) (llm.Message, error)

	mu       sync.Mutex
	requests []llm.Request
}

// maxRequests bounds the memory of a model that serves a long-running demo.
const maxRequests = 1000

// Func returns a model that replies with what fn returns.
func Func(fn func(llm.Request) (llm.Message, error)) *Model { return &Model{reply: fn} }

// Script returns a model that gives the replies in order. Its place in the
// script is the number of assistant messages in the request; past the end it
// fails. For a conversation that is trimmed or shared among agents, use [Func].
func Script(replies ...llm.Message) *Model {
	return Func(func(req llm.Request) (llm.Message, error) {
		given := 0
		for _, m := range req.Messages {
			if m.Role == llm.RoleAssistant {
				given++
			}
		}
		if given >= len(replies) {
			return llm.Message{}, fmt.Errorf("llmtest: reply %d was asked of a script of %d", given+1, len(replies))
		}
		return replies[given], nil
	})
}

// Call returns a call of the named tool with args as JSON, or with none if args
// is nil. It panics if args cannot be marshalled.
func Call(name string, args any) llm.ToolCall {
	if args == nil {
		return llm.ToolCall{Name: name, Args: "{}"}
	}
	text, err := json.Marshal(args)
	if err != nil {
		panic(fmt.Sprintf("llmtest: arguments of %s: %v", name, err))
	}
	return llm.ToolCall{Name: name, Args: string(text)}
}

// Requests returns the first thousand requests that the model has received.
func (m *Model) Requests() []llm.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Reply implements [llm.Model].
func (m *Model) Reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	if err := ctx.Err(); err != nil {
		return llm.Message{}, err
	}
	m.record(req)
	reply, err := m.reply(req)
	if err != nil {
		return llm.Message{}, err
	}
	reply.Role, reply.Model = llm.RoleAssistant, Name
	reply.ToolCalls = slices.Clone(reply.ToolCalls)
	for i := range reply.ToolCalls {
		if call := &reply.ToolCalls[i]; call.ID == "" {
			call.ID = "call_" + rand.Text()[:12]
		}
	}
	if reply.Usage == (llm.Usage{}) {
		reply.Usage.Input = llm.EstimateTokens(llm.System(req.System)) + llm.EstimateTokens(req.Messages...)
		reply.Usage.Output = llm.EstimateTokens(reply)
	}
	reply.Usage.Calls = 1
	stream(req, reply)
	return reply, nil
}

func (m *Model) record(req llm.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.requests) < maxRequests {
		req.OnChunk = nil
		m.requests = append(m.requests, req)
	}
}

func stream(req llm.Request, reply llm.Message) {
	for _, r := range reply.Reasoning {
		req.Send(llm.Chunk{Reasoning: r.Text})
	}
	for word := range strings.SplitAfterSeq(reply.Text, " ") {
		if word != "" {
			req.Send(llm.Chunk{Text: word})
		}
	}
	for i, call := range reply.ToolCalls {
		req.Send(llm.Chunk{ToolCall: &llm.ToolCallChunk{Index: i, ID: call.ID, Name: call.Name, Args: call.Args}})
	}
}
