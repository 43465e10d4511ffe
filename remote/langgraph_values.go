package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

var historySchema = sync.OnceValue(func() json.RawMessage { return schema.For(reflect.TypeFor[[]llm.Message]()) })

func isHistory(field fermata.Field) bool {
	return field.Kind == fermata.FieldKeyed && bytes.Equal(field.Schema, historySchema())
}

// toLangGraph leaves out nulls, which reducers do not expect, and turns messages into LangChain's.
func (g *graph) toLangGraph(values link.Values) fermata.Values {
	input := fermata.Values{}
	for _, field := range g.fields {
		switch value := values[field.Name]; {
		case wire.IsNull(value):
		case isHistory(field):
			input[field.Name] = chat.EncodeHistory(value)
		default:
			input[field.Name] = value
		}
	}
	return input
}

func fromLangGraph(fields []fermata.Field, values fermata.Values) (state link.Values, err error) {
	state = link.Values{}
	for _, field := range fields {
		value, ok := values[field.Name]
		if ok && isHistory(field) {
			if value, err = chat.DecodeHistory(value); err != nil {
				return nil, &fermata.StateError{Field: field.Name, Err: err}
			}
		}
		if ok {
			state[field.Name] = value
		}
	}
	return state, nil
}

// updateOf returns the values that do what the writes do, if the remote reducers
// are like the fields' kinds.
func (g *graph) updateOf(writes []delta.Op) (link.Values, error) {
	update := link.Values{}
	for _, field := range g.fields {
		var elements []json.RawMessage
		entries := wire.Object{}
		for _, op := range delta.Only(writes, []string{field.Name}) {
			switch {
			case op.Kind == delta.Upsert:
				elements = append(elements, op.Value)
			case op.Kind == delta.Remove && isHistory(field):
				elements = append(elements, wire.Raw(map[string]string{"$remove": op.Key}))
			case op.Kind == delta.Put:
				entries[op.Key] = op.Value
			case slices.Contains([]delta.Kind{delta.Set, delta.Append, delta.Add, delta.AddFloat}, op.Kind):
				update[field.Name] = op.Value
			default:
				err := fmt.Errorf("a thread on LangGraph's server takes no %q from the input of a remembered call", op.Kind)
				return nil, &fermata.StateError{Field: field.Name, Err: err}
			}
		}
		if len(elements) > 0 {
			update[field.Name] = wire.Raw(elements)
		} else if len(entries) > 0 {
			update[field.Name] = wire.Raw(entries)
		}
	}
	return update, nil
}

// forwardLangGraph emits custom values and the tokens of replies.
func forwardLangGraph(ctx context.Context, event Event) {
	switch event.Name {
	case wire.ModeCustom:
		if json.Valid(event.Data) {
			fermata.Emit(ctx, event.Data)
		}
	case wire.ModeMessages:
		for _, chunk := range event.Chunks() {
			fermata.Emit(ctx, chunk)
		}
	}
}

func chunksOf(m chat.Message) (chunks []llm.Chunk) {
	if m.Response.Fermata.Discard {
		return []llm.Chunk{{ID: m.ID, Name: m.Name, Discard: true}}
	}
	if text := textOf(m.Content); text != "" || m.Additional.Reasoning != "" {
		chunks = append(chunks, llm.Chunk{ID: m.ID, Name: m.Name, Text: text, Reasoning: m.Additional.Reasoning})
	}
	for _, call := range m.ToolCallChunks {
		piece := &llm.ToolCallChunk{Index: call.Index, ID: call.ID, Name: call.Name, Args: call.Args}
		chunks = append(chunks, llm.Chunk{ID: m.ID, Name: m.Name, ToolCall: piece})
	}
	return chunks
}

// textOf reads content that is a string or a list of blocks.
func textOf(content json.RawMessage) (text string) {
	var blocks []wire.Object
	if json.Unmarshal(content, &text) == nil || json.Unmarshal(content, &blocks) != nil {
		return text
	}
	var all strings.Builder
	for _, block := range blocks {
		if block.Text("type") == "text" {
			all.WriteString(block.Text("text"))
		}
	}
	return all.String()
}
