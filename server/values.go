package server

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

// shapes says, by graph name and field, whether a field is a conversation.
// Those travel as LangChain messages. For a graph that it lacks, it guesses.
type shapes map[string]map[string]bool

var messagesSchema = sync.OnceValue(func() json.RawMessage { return schema.For(reflect.TypeFor[[]llm.Message]()) })

// historySchema describes a conversation as it travels.
var historySchema = json.RawMessage(`{"type":"array","langgraph_type":"messages","items":{"type":"object","properties":` +
	`{"id":{"type":"string"},"type":{"enum":["human","ai","system","tool"]},"content":{"type":["string","array"]}}}}`)

func isHistory(field fermata.Field) bool {
	return field.Kind == fermata.FieldKeyed && bytes.Equal(field.Schema, messagesSchema())
}

func (s shapes) learn(t fermata.Topology) {
	if s[t.Name] == nil {
		s[t.Name] = map[string]bool{}
		for _, field := range t.Fields {
			s[t.Name][field.Name] = isHistory(field)
		}
	}
	for _, node := range t.Nodes {
		for _, child := range node.Subgraphs {
			s.learn(child)
		}
	}
}

func (s shapes) holdsMessages(graph, field string, value json.RawMessage) bool {
	if history, known := s[graph][field]; known {
		return history
	}
	return chat.LooksLikeHistory(value)
}

// show returns a state, or an update to one, as clients see it.
func (s shapes) show(graph string, values fermata.Values) wire.Object {
	shown := make(wire.Object, len(values))
	for field, value := range values {
		if shown[field] = value; s.holdsMessages(graph, field, value) {
			shown[field] = chat.EncodeHistory(value)
		}
	}
	return shown
}

// accept returns what a client writes as the graph takes it.
func (s shapes) accept(graph string, input wire.Object) (fermata.Values, error) {
	fields, known := s[graph]
	values := make(fermata.Values, len(input))
	for _, field := range slices.Sorted(maps.Keys(input)) {
		history, exists := fields[field]
		if known && !exists {
			return nil, badField(field, "the state has no such field, only "+strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if values[field] = input[field]; history {
			var err error
			if values[field], err = chat.DecodeHistory(input[field]); err != nil {
				return nil, badField(field, err.Error())
			}
		}
	}
	return values, nil
}

func badField(field, problem string) error {
	refusal := wire.Errorf(wire.CodeInvalidState, "field %q: %s", field, problem)
	refusal.Field = field
	return refusal
}

// writing returns the edit that writes values, or nil if there are none.
func writing(values fermata.Values) func(*fermata.Values) {
	if len(values) == 0 {
		return nil
	}
	return func(draft *fermata.Values) { maps.Copy(*draft, values) }
}

// updateOf returns a task's writes as the input that would make them.
func updateOf(writes []fermata.Write) fermata.Values {
	byField := map[string][]delta.Op{}
	for _, w := range writes {
		byField[w.Field] = append(byField[w.Field], delta.Op{Field: w.Field, Kind: delta.Kind(w.Op), Key: w.Key, Value: w.Value})
	}
	update := make(fermata.Values, len(byField))
	for field, ops := range byField {
		update[field] = inputOf(ops)
	}
	return update
}

func inputOf(ops []delta.Op) json.RawMessage {
	switch first := ops[0]; first.Kind {
	case delta.Reset:
		return wire.Raw(wire.Object{"$set": sumOf(ops)})
	case delta.Put, delta.Delete:
		members := wire.Object{}
		for _, op := range ops {
			members[op.Key] = op.Value
		}
		return wire.Raw(members)
	case delta.Upsert, delta.Remove, delta.Merge:
		if first.Kind == delta.Merge && len(ops) == 1 {
			return first.Value
		}
		elements := make([]json.RawMessage, len(ops))
		for i, op := range ops {
			if elements[i] = op.Value; op.Kind == delta.Remove {
				elements[i] = wire.Raw(map[string]string{"$remove": op.Key})
			}
		}
		return wire.Raw(elements)
	default:
		return sumOf(ops)
	}
}

// sumOf returns what the operations on one field make of an empty one.
func sumOf(ops []delta.Op) json.RawMessage {
	if len(ops) == 1 {
		return ops[0].Value
	}
	doc, _ := delta.Doc{}.Apply(ops) // they were applied when they were recorded
	return doc.Get(ops[0].Field)
}
