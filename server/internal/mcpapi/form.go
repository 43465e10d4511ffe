package mcpapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// form is a question's schema as MCP can ask it: one flat object of strings, numbers,
// booleans and choices. Whatever is deeper is asked for as text that holds JSON.
type form struct {
	schema *jsonschema.Schema
	// inText holds the true schemas of the fields that are asked for as text.
	inText map[string]json.RawMessage
	// build makes the answer of the fields.
	build func(fields wire.Object) json.RawMessage
	// declined is the answer of a user who declines. With none the question stays open.
	declined json.RawMessage
}

// The fields of the forms that do not mirror an object.
const (
	fieldAnswer   = "answer"
	fieldDecision = "decision"
	fieldReason   = "reason"
	fieldArgs     = "args"
)

func formFor(q wire.Question) *form {
	f := &form{schema: &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}, inText: wire.Object{}}
	wanted := new(jsonschema.Schema)
	_ = json.Unmarshal(q.Schema, wanted) // with none, any answer will do
	_, gated := typed.Approval(q)
	switch decision := core.Deref(core.Deref(wanted.Properties["decisions"]).Items).Properties; {
	case gated && decision["type"] != nil:
		f.askDecision(decision["type"].Enum)
	case onlyType(wanted) == "object" && len(wanted.Properties) > 0:
		for name, property := range wanted.Properties {
			f.add(name, property)
		}
		f.schema.Required = wanted.Required
		f.build = func(fields wire.Object) json.RawMessage { return wire.Raw(fields) }
	default:
		f.add(fieldAnswer, wanted)
		f.schema.Required = []string{fieldAnswer}
		f.build = func(fields wire.Object) json.RawMessage { return fields[fieldAnswer] }
	}
	return f
}

// askDecision makes the form of a tool's approval.
func (f *form) askDecision(allowed []any) {
	f.add(fieldDecision, &jsonschema.Schema{Type: "string", Enum: allowed})
	f.add(fieldReason, &jsonschema.Schema{Type: "string", Description: "For reject: what the model is told."})
	if slices.Contains(allowed, "edit") {
		f.add(fieldArgs, &jsonschema.Schema{Type: "object", Description: "For edit: the arguments to use instead."})
	}
	f.schema.Required, f.schema.PropertyOrder = []string{fieldDecision}, []string{fieldDecision, fieldReason}
	f.declined = wire.Raw(agent.Reject("The user declined."))
	f.build = func(fields wire.Object) json.RawMessage {
		switch fields.Text(fieldDecision) {
		case "approve":
			return wire.Raw(agent.Approve())
		case "reject":
			return wire.Raw(agent.Reject(fields.Text(fieldReason)))
		case "edit":
			return wire.Raw(agent.Edit(fields[fieldArgs]))
		default:
			return nil
		}
	}
}

func (f *form) add(name string, wanted *jsonschema.Schema) {
	field := plainField(wanted)
	if field == nil {
		f.inText[name] = wire.Raw(wanted)
		hint := "Give " + typed.Expected(wire.Question{Schema: f.inText[name]}) + "."
		field = &jsonschema.Schema{Type: "string", Title: wanted.Title, Description: strings.TrimSpace(wanted.Description + " " + hint)}
	}
	f.schema.Properties[name] = field
}

// plainField keeps the keywords that a form allows, or returns nil if it cannot hold the
// value. The whole schema is checked when the answer is submitted.
func plainField(s *jsonschema.Schema) *jsonschema.Schema {
	field := &jsonschema.Schema{Type: onlyType(s), Title: s.Title, Description: s.Description}
	if !wire.IsNull(s.Default) {
		field.Default = s.Default
	}
	switch {
	case isChoice(s):
		field.Type, field.Enum = "string", s.Enum
	case field.Type == "string":
		field.MinLength, field.MaxLength = s.MinLength, s.MaxLength
		if slices.Contains([]string{"email", "uri", "date", "date-time"}, s.Format) {
			field.Format = s.Format
		}
	case field.Type == "number" || field.Type == "integer":
		field.Minimum, field.Maximum = s.Minimum, s.Maximum
	case field.Type == "array" && s.Items != nil && isChoice(s.Items):
		field.Items, field.MinItems, field.MaxItems = &jsonschema.Schema{Type: "string", Enum: s.Items.Enum}, s.MinItems, s.MaxItems
	case field.Type != "boolean":
		return nil
	}
	return field
}

func isChoice(s *jsonschema.Schema) bool {
	return len(s.Enum) > 0 && !slices.ContainsFunc(s.Enum, func(choice any) bool {
		_, isText := choice.(string)
		return !isText
	})
}

// onlyType returns the one type besides null that a schema allows, or "".
func onlyType(s *jsonschema.Schema) string {
	if types := slices.DeleteFunc(slices.Clone(s.Types), func(t string) bool { return t == "null" }); len(types) == 1 {
		return types[0]
	}
	return s.Type
}

// read returns the answer in a response, or nil if the user gave none.
func (f *form) read(response *mcp.ElicitResult) (json.RawMessage, error) {
	switch response.Action {
	case "accept":
	case "decline":
		return f.declined, nil
	default:
		return nil, nil
	}
	fields := wire.Object{}
	for name, value := range response.Content {
		text, isText := value.(string)
		var err error
		switch wanted := f.inText[name]; {
		case wanted == nil || !isText:
			fields[name] = wire.Raw(value)
		case text != "" || slices.Contains(f.schema.Required, name): // a box that was left empty says nothing
			fields[name], err = typed.Answer(wire.Question{Schema: wanted}, text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	answer := f.build(fields)
	if answer == nil {
		return nil, fmt.Errorf("%s is missing, or is none of the choices", f.schema.Required[0])
	}
	return answer, nil
}
