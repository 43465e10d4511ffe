package adapt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxInlined bounds the references that are written out in one schema, since a
// few definitions that refer to one another can stand for a very large tree.
const maxInlined = 200

// openAPI returns root in the part of OpenAPI 3.0 that Gemini takes.
func openAPI(root *jsonschema.Schema) *jsonschema.Schema {
	return (&openAPIWriter{root: root, open: map[*jsonschema.Schema]bool{root: true}}).write(root)
}

type openAPIWriter struct {
	root *jsonschema.Schema
	// open holds the definitions that are being written out, to stop at one that refers to itself.
	open    map[*jsonschema.Schema]bool
	inlined int
}

func (w *openAPIWriter) write(s *jsonschema.Schema) *jsonschema.Schema {
	var forms []*jsonschema.Schema
	types, nullable := typesOf(s)
	switch choices := slices.Concat(s.AnyOf, s.OneOf); {
	case s.Ref != "":
		forms = append(forms, w.inline(s.Ref))
	case len(types) > 0 && (len(choices) == 0 || len(s.Properties) > 0 || s.Items != nil):
		for _, name := range types {
			forms = append(forms, w.typed(s, name))
		}
	case len(choices) > 0:
		for _, choice := range choices {
			if choice.Type == "null" {
				nullable = true
			} else {
				forms = append(forms, w.write(choice))
			}
		}
	case len(s.AllOf) > 0:
		forms = append(forms, w.write(s.AllOf[0]))
		describeConstraints(forms[0], &jsonschema.Schema{AllOf: append([]*jsonschema.Schema(nil), s.AllOf[1:]...)})
	}
	if len(forms) == 0 { // any value
		forms = []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}, {Type: "object"}}
	}
	if len(forms) > 1 {
		// Nothing may stand beside anyOf, so the first choice carries the description.
		forms[0].Description = joinText(s.Description, forms[0].Description)
		return &jsonschema.Schema{AnyOf: forms}
	}
	out := forms[0]
	if out.AnyOf == nil {
		out.Description = joinText(s.Description, out.Description)
		if nullable {
			out.Extra = map[string]any{"nullable": true}
		}
	}
	return out
}

func (w *openAPIWriter) inline(ref string) *jsonschema.Schema {
	target := resolve(w.root, ref)
	if target == nil || w.open[target] || w.inlined == maxInlined {
		return &jsonschema.Schema{Type: "object", Description: "As defined at " + ref + "."}
	}
	w.open[target] = true
	defer delete(w.open, target)
	w.inlined++
	return w.write(target)
}

// typed returns the part of s that is about values of one type.
func (w *openAPIWriter) typed(s *jsonschema.Schema, name string) *jsonschema.Schema {
	out, rest := &jsonschema.Schema{Type: name}, &jsonschema.Schema{AnyOf: s.AnyOf, OneOf: s.OneOf, AllOf: s.AllOf, Not: s.Not}
	values := valuesOf(s)
	switch name {
	case "object":
		out.PropertyOrder, out.Properties = s.PropertyOrder, map[string]*jsonschema.Schema{}
		for _, property := range slices.Sorted(maps.Keys(s.Properties)) {
			out.Properties[property] = w.write(s.Properties[property])
		}
		out.Required = slices.DeleteFunc(slices.Clone(s.Required), func(name string) bool { return s.Properties[name] == nil })
		if isMap(s) {
			rest.AdditionalProperties = s.AdditionalProperties
		}
	case "array":
		out.Items, out.MinItems, out.MaxItems = w.write(cmp.Or(s.Items, &jsonschema.Schema{})), s.MinItems, s.MaxItems
		rest.PrefixItems, rest.UniqueItems = s.PrefixItems, s.UniqueItems
	case "string":
		out.MinLength, out.MaxLength, out.Pattern, rest.Format = s.MinLength, s.MaxLength, s.Pattern, s.Format
		if s.Format == "date-time" {
			out.Format, rest.Format = s.Format, ""
		}
		// Only strings can be listed, and the empty one cannot.
		if !slices.ContainsFunc(values, func(v any) bool { text, _ := v.(string); return text == "" }) {
			out.Enum, values = values, nil
		}
	case "number", "integer":
		out.Minimum, out.Maximum = s.Minimum, s.Maximum
		rest.ExclusiveMinimum, rest.ExclusiveMaximum, rest.MultipleOf = s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf
	}
	rest.Enum = values
	describeConstraints(out, rest)
	return out
}

// typesOf returns the types but null that s allows, going by its other keywords if it names none.
func typesOf(s *jsonschema.Schema) (types []string, nullable bool) {
	switch {
	case s.Type != "":
		types = []string{s.Type}
	case s.Types != nil:
		types = slices.Clone(s.Types)
	case s.Properties != nil:
		types = []string{"object"}
	case s.Items != nil:
		types = []string{"array"}
	default:
		for _, value := range valuesOf(s) {
			if name := typeOf(value); !slices.Contains(types, name) {
				types = append(types, name)
			}
		}
	}
	return slices.DeleteFunc(types, func(name string) bool { return name == "null" }), hasType(s, "null")
}

func typeOf(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case string:
		return "string"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "number"
}

func valuesOf(s *jsonschema.Schema) []any {
	if s.Const != nil {
		return []any{*s.Const}
	}
	return s.Enum
}
