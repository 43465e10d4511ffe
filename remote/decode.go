package remote

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

// Decode returns the values of a [Result], [State] or [Thread] as a state type, which
// needs only the fields that the caller uses. A server sends messages in LangChain's
// form, and Decode turns them back for a field that is an [llm.History].
func Decode[S any](values fermata.Values) (state S, err error) {
	shape, err := fermata.Workflow("remote.Decode", func(context.Context, *S) error { return nil })
	if err != nil {
		return state, err
	}
	native, err := fromLangGraph(shape.Topology().Fields, values)
	if err != nil {
		return state, err
	}
	data, err := json.Marshal(native)
	if err != nil {
		return state, err
	}
	err = codec.Unmarshal(data, &state)
	return state, err
}

// Chunks returns the pieces of a model's reply that an event of
// [ModeTokens] holds. Any other event has none.
func (e Event) Chunks() []llm.Chunk {
	var pair [1]chat.Message // the metadata after it is not needed
	if e.Name != wire.ModeMessages || json.Unmarshal(e.Data, &pair) != nil || !strings.HasPrefix(strings.ToLower(pair[0].Type), "ai") {
		return nil
	}
	return chunksOf(pair[0])
}
