package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxFaults bounds the size of a refusal, whatever the size of the value.
const maxFaults = 20

// Fault is one thing that is wrong with a value, in words for whoever filled in a form.
type Fault struct {
	// Path leads to the field, by member names and indexes. It is empty for the whole value.
	Path []string
	// Message completes a sentence that starts with the field's name: "must be at most 50".
	Message string
}

// Error is a value that does not meet its schema.
type Error struct {
	// Faults may be empty, as when the value fits none of several alternatives.
	Faults []Fault
	text   string
}

func (e *Error) Error() string { return e.text }

// faultsIn finds the fields that are at fault in a value. The validator stops at the
// first and does not say where in the value it is, so each field is checked by itself.
func faultsIn(root *jsonschema.Schema, value any) (faults []Fault) {
	alone := map[*jsonschema.Schema]*jsonschema.Resolved{}
	for at := range places(root, value) {
		if _, known := alone[at.schema]; !known {
			alone[at.schema], _ = ownRules(at.schema).Resolve(nil) // part of a schema that did resolve
		}
		if err := alone[at.schema].Validate(at.value); err != nil {
			faults = append(faults, Fault{slices.Clone(at.path), demand(at.schema, err)})
		}
		faults = append(faults, memberFaults(at)...)
		if len(faults) >= maxFaults {
			return faults[:maxFaults]
		}
	}
	return faults
}

// ownRules keeps the keywords that need no other schema.
func ownRules(s *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{
		Type: s.Type, Types: s.Types, Enum: s.Enum, Const: s.Const, MultipleOf: s.MultipleOf,
		Minimum: s.Minimum, Maximum: s.Maximum, ExclusiveMinimum: s.ExclusiveMinimum, ExclusiveMaximum: s.ExclusiveMaximum,
		MinLength: s.MinLength, MaxLength: s.MaxLength, Pattern: s.Pattern,
		MinItems: s.MinItems, MaxItems: s.MaxItems, UniqueItems: s.UniqueItems,
	}
}

// memberFaults finds the members that an object lacks, and those that it must not have.
func memberFaults(at place) (faults []Fault) {
	object, isObject := at.value.(map[string]any)
	if !isObject {
		return nil
	}
	add := func(name, message string) {
		faults = append(faults, Fault{append(slices.Clone(at.path), name), message})
	}
	for _, name := range at.schema.Required {
		if _, present := object[name]; !present {
			add(name, "is required")
		}
	}
	for _, name := range sortedKeys(object) {
		if s := memberSchema(at.schema, name); s != nil && s.Not != nil && isEmpty(s.Not) {
			add(name, "is not allowed here")
		}
	}
	return faults
}

func isEmpty(s *jsonschema.Schema) bool { return jsonText(s) == "true" }

var typeNames = map[string]string{
	"string": "text", "integer": "a whole number", "number": "a number", "boolean": "yes or no",
	"array": "a list", "object": "an object", "null": "blank",
}

// demand says what the keyword that the validator's error names asks for.
func demand(s *jsonschema.Schema, err error) string {
	keyword, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "validating root: "), ":")
	switch keyword {
	case "type":
		var names []string
		for _, name := range append([]string{s.Type}, s.Types...) {
			if typeNames[name] != "" {
				names = append(names, typeNames[name])
			}
		}
		return "must be " + strings.Join(names, " or ")
	case "enum":
		return "must be one of " + jsonText(s.Enum)
	case "const":
		return "must be " + jsonText(*s.Const)
	case "multipleOf":
		return "must be a multiple of " + decimal(*s.MultipleOf)
	case "minimum":
		return "must be at least " + decimal(*s.Minimum)
	case "maximum":
		return "must be at most " + decimal(*s.Maximum)
	case "exclusiveMinimum":
		if *s.ExclusiveMinimum <= math.MinInt64 {
			return "is too small"
		}
		return "must be more than " + decimal(*s.ExclusiveMinimum)
	case "exclusiveMaximum":
		if *s.ExclusiveMaximum >= math.MaxInt64 { // a type's own bound, whose digits would help nobody
			return "is too large"
		}
		return "must be less than " + decimal(*s.ExclusiveMaximum)
	case "minLength":
		return "must have at least " + count(*s.MinLength, "character")
	case "maxLength":
		return "must have at most " + count(*s.MaxLength, "character")
	case "minItems":
		return "must have at least " + count(*s.MinItems, "item")
	case "maxItems":
		return "must have at most " + count(*s.MaxItems, "item")
	case "pattern":
		return "must match the pattern " + s.Pattern
	case "uniqueItems":
		return "must not have the same item twice"
	default:
		return "is not valid"
	}
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func jsonText(value any) string {
	data, _ := json.Marshal(value) //nolint:errchkjson // it was decoded from JSON
	return string(data)
}
