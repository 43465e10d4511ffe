package delegate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// conversationSchema is shorter than a message's own, since a model reads it and sends text.
var conversationSchema = json.RawMessage(`{"description":"What to tell the agent: one message as text, or a list of messages.",` +
	`"anyOf":[{"type":"string"},{"type":"array","items":{"type":"object","properties":{"role":{"type":"string"},"content":{"type":"string"}}}}]}`)

// InputSchema returns the JSON Schema of a job's input.
func InputSchema(graph *core.Graph) json.RawMessage {
	properties := wire.Object{}
	for _, field := range graph.Inputs() {
		if properties[field.Name] = field.Schema; core.IsHistory(field) {
			properties[field.Name] = conversationSchema
		} else if string(field.Schema) == "true" { // some clients refuse a schema that is no object
			properties[field.Name] = json.RawMessage("{}")
		}
	}
	return wire.Raw(map[string]any{"type": "object", "properties": properties, "additionalProperties": false})
}

// Describe says what a graph is for, or else what it takes.
func Describe(service *core.Service, graph *core.Graph) string {
	return cmp.Or(service.Config.Descriptions[graph.ID],
		fmt.Sprintf("Runs the graph %s, which takes %s. It may stop to ask a question.", graph.ID, FieldNames(graph)))
}

// FieldNames lists a graph's input fields in words.
func FieldNames(graph *core.Graph) string {
	var names []string
	for _, field := range graph.Inputs() {
		names = append(names, field.Name)
	}
	return cmp.Or(strings.Join(names, ", "), "no input")
}
