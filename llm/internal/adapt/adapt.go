// Package adapt holds what the provider adapters have in common.
//
// A provider refuses a whole request for one fault, and a conversation is sent
// again with every turn, so one stored message that breaks a rule would block its
// thread for good. providers.go lists the rules. [Conversation], [Tool] and [Output]
// make a request fit them, on a copy: what is stored never changes.
package adapt

import (
	"context"
	"encoding/json"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
	"github.com/fermata/fermata/llm"
)

// Note tells the trace whom a call is going to.
func Note(ctx context.Context, provider, model string) {
	fermata.Note(ctx, genai.Provider, provider)
	fermata.Note(ctx, genai.RequestModel, model)
}

// Attach keeps a provider's data with its reply.
func Attach(reply *llm.Message, provider string, data any) error {
	encoded, err := json.Marshal(data)
	reply.Extra = map[string]json.RawMessage{provider: encoded}
	return err
}

// Attached returns what [Attach] kept. It is zero if an edit has made that unreadable.
func Attached[T any](reply llm.Message, provider string) (data T) {
	if json.Unmarshal(reply.Extra[provider], &data) != nil {
		return *new(T)
	}
	return data
}
