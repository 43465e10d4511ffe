package schema

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// place is a part of a value, with one of the schemas that it must meet.
type place struct {
	// path is only good until the next place.
	path   []string
	value  any
	schema *jsonschema.Schema
	// base is the schema that references start from.
	base *jsonschema.Schema
}

// places goes through a value beside its schema. It leaves out the schemas that may
// or may not apply: conditions, and alternatives other than "this, or null".
func places(root *jsonschema.Schema, value any) iter.Seq[place] {
	return func(yield func(place) bool) { place{value: value, schema: root, base: root}.visit(nil, yield) }
}

// visit takes the schemas that have been applied to this very value, as references may go round.
func (at place) visit(applied map[*jsonschema.Schema]bool, yield func(place) bool) bool {
	if at.schema == nil || applied[at.schema] {
		return true
	}
	if at.schema.ID != "" {
		at.base = at.schema
	}
	if !yield(at) {
		return false
	}
	for _, also := range at.companions() {
		if applied == nil {
			applied = map[*jsonschema.Schema]bool{}
		}
		applied[at.schema] = true
		if !(place{at.path, at.value, also, at.base}).visit(applied, yield) {
			return false
		}
	}
	inside := func(name string, value any, s *jsonschema.Schema) bool {
		return place{append(at.path, name), value, s, at.base}.visit(nil, yield)
	}
	switch value := at.value.(type) {
	case []any:
		for i, item := range value {
			if !inside(strconv.Itoa(i), item, itemSchema(at.schema, i)) {
				return false
			}
		}
	case map[string]any:
		for _, name := range sortedKeys(value) {
			if !inside(name, value[name], memberSchema(at.schema, name)) {
				return false
			}
		}
	}
	return true
}

// companions returns the other schemas that the same value is sure to have to meet.
func (at place) companions() []*jsonschema.Schema {
	also := slices.Clone(at.schema.AllOf)
	if target := follow(at.base, at.schema.Ref); target != nil {
		also = append(also, target)
	}
	for _, choices := range [][]*jsonschema.Schema{at.schema.AnyOf, at.schema.OneOf} {
		left := slices.DeleteFunc(slices.Clone(choices), func(s *jsonschema.Schema) bool { return s.Type == "null" })
		if len(left) == 1 && at.value != nil {
			also = append(also, left[0])
		}
	}
	return also
}

// follow returns nil for any reference but one to the base or to one of its definitions.
func follow(base *jsonschema.Schema, reference string) *jsonschema.Schema {
	if reference == "#" {
		return base
	}
	if name, ok := strings.CutPrefix(reference, "#/$defs/"); ok {
		return base.Defs[name]
	}
	if name, ok := strings.CutPrefix(reference, "#/definitions/"); ok {
		return base.Definitions[name]
	}
	return nil
}

func itemSchema(s *jsonschema.Schema, i int) *jsonschema.Schema {
	if i < len(s.PrefixItems) {
		return s.PrefixItems[i]
	}
	return s.Items
}

func memberSchema(s *jsonschema.Schema, name string) *jsonschema.Schema {
	if own, named := s.Properties[name]; named || len(s.PatternProperties) > 0 {
		return own
	}
	return s.AdditionalProperties
}

func sortedKeys(object map[string]any) []string { return slices.Sorted(maps.Keys(object)) }
