package adapt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/llm"
)

const maxShortDescription = 1024

// Tool returns a tool's description and the schema of its arguments, in a form that
// fits the rules. What that form cannot say moves to a description, for the model to
// read. The arguments that it writes are still checked against the tool's own schema.
func Tool(tool llm.Tool, rules Rules) (description string, parameters map[string]any, err error) {
	if tool.Schema == nil {
		return "", nil, fmt.Errorf("tool %q: there is no schema", tool.Name)
	}
	s := tool.Schema.CloneSchemas()
	flattenRoot(s)
	walk(s, commonForm)
	if rules.Has(PlainPropertyNames) {
		describeOddProperties(s)
	}
	if rules.Has(OpenAPISchemas) {
		s = openAPI(s)
	}
	if parameters, err = Fields(s); err != nil {
		return "", nil, fmt.Errorf("tool %q: %w", tool.Name, err)
	}
	if rules.Has(OpenAPISchemas) && len(s.Properties) == 0 && s.Description == "" {
		parameters = nil // Gemini has refused an object with no properties, and takes a tool with no schema
	}
	if runes := []rune(tool.Description); rules.Has(ShortDescriptions) && len(runes) > maxShortDescription {
		return string(runes[:maxShortDescription]), parameters, nil
	}
	return tool.Description, parameters, nil
}

// Output returns the schema that the provider can hold a reply to. If there is
// none, it adds the schema to the request's instructions instead, and returns nil.
func Output(req *llm.Request, rules Rules) (*jsonschema.Schema, error) {
	if req.Output == nil {
		return nil, nil
	}
	s := req.Output.CloneSchemas()
	walk(s, commonForm)
	if rules.Has(NoOutputSchema) || rules.Has(ClosedOutput) && !closeObjects(s) {
		text, err := json.Marshal(req.Output)
		req.System = joinText(req.System, "Reply with one JSON object and nothing else. It must satisfy this JSON Schema:\n"+string(text))
		return nil, err
	}
	if rules.Has(OpenAPISchemas) {
		s = openAPI(s)
	}
	return s, nil
}

// Fields returns s as the SDKs take it. Its values stay encoded, which keeps
// properties in the order that the model should write them in.
func Fields(s *jsonschema.Schema) (map[string]any, error) {
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		return nil, errors.New("the schema is not an object")
	}
	schema := make(map[string]any, len(fields)+1)
	if s.Type == "object" {
		schema["properties"] = json.RawMessage("{}") // some servers insist on it
	}
	for name, value := range fields {
		schema[name] = value
	}
	return schema, nil
}

// walk calls visit for s, and then for the schemas of the values inside what visit left.
func walk(s *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if s == nil {
		return
	}
	visit(s)
	children := slices.Concat([]*jsonschema.Schema{s.Items}, s.PrefixItems, s.AnyOf, s.AllOf, s.OneOf)
	if isMap(s) && !allowsAll(s.AdditionalProperties) {
		children = append(children, s.AdditionalProperties)
	}
	for _, named := range []map[string]*jsonschema.Schema{s.Properties, s.PatternProperties, s.Defs, s.Definitions} {
		children = slices.AppendSeq(children, maps.Values(named))
	}
	for _, child := range children {
		walk(child, visit)
	}
}

// commonForm rewrites what one server or another refuses, and none needs.
func commonForm(s *jsonschema.Schema) {
	s.Schema = ""
	if s.ItemsArray != nil { // a tuple, as drafts before 2020-12 wrote it
		s.PrefixItems, s.Items, s.ItemsArray, s.AdditionalItems = s.ItemsArray, s.AdditionalItems, nil, nil
	}
	if hasType(s, "array") && (s.Items == nil || allowsNothing(s.Items)) {
		s.Items = &jsonschema.Schema{}
	}
	maps.DeleteFunc(s.Properties, func(_ string, p *jsonschema.Schema) bool { return allowsNothing(p) })
	if allowsAll(s) { // it would be written as true, where servers want an object
		s.Description = "Any JSON value."
	}
}

// flattenRoot makes a plain object of a root that offers choices, which OpenAI
// and Anthropic refuse. It gets the properties of all, and the choices in words.
func flattenRoot(root *jsonschema.Schema) {
	whole := root.CloneSchemas()
	var merge func(s *jsonschema.Schema, certain bool)
	merged := map[*jsonschema.Schema]bool{nil: true}
	merge = func(s *jsonschema.Schema, certain bool) {
		if merged[s] {
			return
		}
		merged[s] = true
		for name, property := range s.Properties {
			mergeProperty(root, name, property.CloneSchemas(), whole.Properties[name] != nil)
		}
		for _, name := range s.Required {
			if certain && !slices.Contains(root.Required, name) {
				root.Required = append(slices.Clip(root.Required), name)
			}
		}
		for _, part := range append(slices.Clip(s.AllOf), resolve(whole, s.Ref)) {
			merge(part, certain)
		}
		for _, choice := range slices.Concat(s.AnyOf, s.OneOf) {
			merge(choice, false)
		}
	}
	merge(whole, true)
	describeConstraints(root, &jsonschema.Schema{AnyOf: root.AnyOf, OneOf: root.OneOf, Not: root.Not, Enum: root.Enum})
	root.AnyOf, root.OneOf, root.AllOf, root.Not, root.Enum, root.Ref = nil, nil, nil, nil, nil, ""
}

func mergeProperty(root *jsonschema.Schema, name string, property *jsonschema.Schema, declaredByRoot bool) {
	if root.Properties == nil {
		root.Properties = map[string]*jsonschema.Schema{}
	}
	switch known := root.Properties[name]; {
	case known == nil:
		root.Properties[name] = property
	case !declaredByRoot && !reflect.DeepEqual(known, property):
		root.Properties[name] = &jsonschema.Schema{AnyOf: []*jsonschema.Schema{known, property}}
	}
}

var plainProperty = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// describeOddProperties moves a property such as "$filter" to the description. The model can still write it.
func describeOddProperties(root *jsonschema.Schema) {
	odd := &jsonschema.Schema{Properties: maps.Clone(root.Properties)}
	maps.DeleteFunc(odd.Properties, func(name string, _ *jsonschema.Schema) bool { return plainProperty.MatchString(name) })
	if len(odd.Properties) == 0 {
		return
	}
	maps.DeleteFunc(root.Properties, func(name string, _ *jsonschema.Schema) bool { return odd.Properties[name] != nil })
	root.AdditionalProperties = nil
	describeConstraints(root, odd)
}

// closeObjects makes s fit [ClosedOutput], and reports whether it then still allows all that it should.
func closeObjects(root *jsonschema.Schema) bool {
	closed := true
	walk(root, func(s *jsonschema.Schema) {
		s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf = nil, nil, nil, nil, nil
		s.MinLength, s.MaxLength, s.MinItems, s.MaxItems, s.MinProperties, s.MaxProperties = nil, nil, nil, nil, nil, nil
		s.UniqueItems, s.ContentEncoding, s.Not = false, "", nil
		s.AnyOf, s.OneOf = slices.Concat(s.AnyOf, s.OneOf), nil
		if !slices.Contains(outputFormats, s.Format) {
			s.Format = ""
		}
		untyped := s.Type == "" && s.Types == nil && s.AnyOf == nil && s.Enum == nil && s.Const == nil
		open := hasType(s, "object") && (isMap(s) || len(s.Properties) == 0 && s.AdditionalProperties == nil)
		// A reference has no type of its own, which also rules out recursion.
		closed = closed && !untyped && !open && s.PrefixItems == nil
		if hasType(s, "object") {
			s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
		}
	})
	return closed
}

var outputFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}

// describeConstraints adds to the description of s what a provider's schemas cannot say.
func describeConstraints(s, constraints *jsonschema.Schema) {
	if text, err := json.Marshal(constraints); err == nil && !allowsAll(constraints) {
		s.Description = joinText(s.Description, "It must also satisfy "+string(text))
	}
}

// resolve returns the schema that a reference names within root, or nil.
func resolve(root *jsonschema.Schema, ref string) *jsonschema.Schema {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	at, unescape := root, strings.NewReplacer("~1", "/", "~0", "~")
	for steps = steps[1:]; at != nil && len(steps) > 0; steps = steps[1:] {
		if steps[0] == "items" {
			at = at.Items
			continue
		}
		named := map[string]map[string]*jsonschema.Schema{"$defs": at.Defs, "definitions": at.Definitions, "properties": at.Properties}
		if len(steps) < 2 {
			return nil
		}
		at, steps = named[steps[0]][unescape.Replace(steps[1])], steps[1:]
	}
	return at
}

func hasType(s *jsonschema.Schema, name string) bool {
	return s.Type == name || slices.Contains(s.Types, name)
}

func isMap(s *jsonschema.Schema) bool {
	return s.AdditionalProperties != nil && !allowsNothing(s.AdditionalProperties)
}

func allowsAll(s *jsonschema.Schema) bool     { return s != nil && reflect.ValueOf(*s).IsZero() }
func allowsNothing(s *jsonschema.Schema) bool { return allowsAll(cmp.Or(s, &jsonschema.Schema{}).Not) }
