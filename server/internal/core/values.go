package core

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

// Shapes says, by graph name and field, whether a field is a conversation.
// Those travel as LangChain messages. For a graph that it lacks, it guesses.
type Shapes struct {
	fields map[string]map[string]bool
	// empty holds each graph's state before any input.
	empty map[string]fermata.Values
	// ignored are the names that input may have though the state does not.
	ignored []string
}

var messagesSchema = sync.OnceValue(func() json.RawMessage { return schema.For(reflect.TypeFor[[]llm.Message]()) })

// IsHistory reports whether a field is a conversation.
func IsHistory(field fermata.Field) bool {
	return field.Kind == fermata.FieldKeyed && bytes.Equal(field.Schema, messagesSchema())
}

var emptyValues = map[fermata.FieldKind]string{fermata.FieldList: "[]", fermata.FieldKeyed: "[]", fermata.FieldMap: "{}", fermata.FieldSum: "0"}

func (s Shapes) learn(t fermata.Topology) {
	if s.fields[t.Name] == nil {
		s.fields[t.Name], s.empty[t.Name] = map[string]bool{}, fermata.Values{}
		for _, field := range t.Fields {
			s.fields[t.Name][field.Name] = IsHistory(field)
			if value, gathers := emptyValues[field.Kind]; gathers {
				s.empty[t.Name][field.Name] = json.RawMessage(value)
			}
		}
	}
	for _, node := range t.Nodes {
		for _, child := range node.Subgraphs {
			s.learn(child)
		}
	}
}

// HoldsMessages reports whether a value of a graph's field is a conversation.
func (s Shapes) HoldsMessages(graph, field string, value json.RawMessage) bool {
	if history, known := s.fields[graph][field]; known {
		return history
	}
	return chat.LooksLikeHistory(value)
}

// ignores reports whether a field is dropped from a graph's input.
func (s Shapes) ignores(graph, field string) bool {
	_, exists := s.fields[graph][field]
	return !exists && s.fields[graph] != nil && slices.Contains(s.ignored, field)
}

// Empty returns a graph's state before any input. As in LangGraph, it has only the fields that gather writes.
func (s Shapes) Empty(graph string) fermata.Values { return maps.Clone(s.empty[graph]) }

// Show returns a state, or an update to one, as clients see it.
func (s Shapes) Show(graph string, values fermata.Values) wire.Object {
	shown := make(wire.Object, len(values))
	for field, value := range values {
		if shown[field] = value; s.HoldsMessages(graph, field, value) {
			shown[field] = chat.EncodeHistory(value)
		}
	}
	return shown
}

// accept returns what a client writes as the graph takes it.
func (s Shapes) accept(graph string, input wire.Object) (fermata.Values, error) {
	if err := new(MessageCount).Add(s, graph, input); err != nil {
		return nil, err
	}
	fields, known := s.fields[graph]
	values := make(fermata.Values, len(input))
	for _, field := range slices.Sorted(maps.Keys(input)) {
		history, exists := fields[field]
		if s.ignores(graph, field) {
			continue
		}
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

// The most that one request may write to conversations. A part is an object or an
// array in a message, such as a block of content or a tool call.
const (
	maxMessages     = 20_000
	maxMessageParts = 200_000
)

// MessageCount adds up the messages that a request writes, before they are decoded.
type MessageCount struct{ messages, parts int }

// Add counts one input to a graph, and refuses it once the request has too many.
func (n *MessageCount) Add(shapes Shapes, graph string, input wire.Object) error {
	for field, value := range input {
		if !shapes.fields[graph][field] {
			continue
		}
		extent := wire.Measure(value)
		listed := extent.OuterCommas
		if bytes.HasPrefix(value, []byte("{")) { // one message, or {"$set": messages}
			listed = wire.Measure(wire.Object{field: value}.Child(field)["$set"]).OuterCommas
		}
		n.messages, n.parts = n.messages+listed+1, n.parts+extent.Containers
		if n.messages > maxMessages || n.parts > maxMessageParts {
			refusal := wire.Errorf(wire.CodeTooLarge, "field %q: a request may write up to %d messages, with %d objects and arrays in them; "+
				"send them in several requests", field, maxMessages, maxMessageParts)
			refusal.Field = field
			return refusal
		}
	}
	return nil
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
