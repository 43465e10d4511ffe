package schema

import (
	"encoding"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/engine/codec"
)

// For returns the schema of t's JSON. Where that cannot be inferred, as for a
// recursive type or one that encodes itself, the schema allows anything.
func For(t reflect.Type) json.RawMessage {
	known := ownForms{}
	known.collect(t)
	return encode(known.infer(t))
}

// Bounded is [For] with the bounds of 64-bit integers too. It is for a value that is
// accepted before it is decoded, when it is too late to refuse a number that does not fit.
func Bounded(t reflect.Type) json.RawMessage {
	known := ownForms{}
	known.collect(t)
	for part, form := range known {
		if form == nil {
			known[part] = wideInteger(part)
		}
	}
	inferred, err := known.infer(t)
	if err != nil {
		return For(t) // the library takes no schema of ours for an embedded integer
	}
	return encode(inferred, nil)
}

// wideInteger returns nil for all but the integers that the library leaves unbounded.
// A bound is a float64, which cannot hold the largest of them, so it is the number after.
func wideInteger(t reflect.Type) *jsonschema.Schema {
	switch t.Kind() {
	case reflect.Int, reflect.Int64:
		limit := math.Ldexp(1, t.Bits()-1)
		return &jsonschema.Schema{Type: "integer", ExclusiveMinimum: new(math.Nextafter(-limit, math.Inf(-1))), ExclusiveMaximum: &limit}
	case reflect.Uint, reflect.Uint64:
		return &jsonschema.Schema{Type: "integer", Minimum: new(0.0), ExclusiveMaximum: new(math.Ldexp(1, t.Bits()))}
	default:
		return nil
	}
}

func encode(inferred *jsonschema.Schema, err error) json.RawMessage {
	if err == nil {
		if data, err := json.Marshal(inferred); err == nil && string(data) != "true" {
			return data
		}
	}
	return json.RawMessage("{}")
}

// Fields is [For] for a model's benefit: it fails where it cannot infer, and goes by
// the fields of a struct that only decodes itself, as to set defaults.
func Fields(t reflect.Type) (*jsonschema.Schema, error) {
	known := ownForms{}
	known.collect(t)
	for part, form := range known {
		if form != nil && form.Type == "" && part.Kind() == reflect.Struct && (part == t || !codec.SelfEncoding(part)) &&
			slices.ContainsFunc(reflect.VisibleFields(part), reflect.StructField.IsExported) {
			known[part] = nil
		}
	}
	return known.infer(t)
}

// ownForms has the schemas of types whose JSON does not follow from their kind, and nil for others.
type ownForms map[reflect.Type]*jsonschema.Schema

func (known ownForms) collect(t reflect.Type) {
	if _, seen := known[t]; seen {
		return
	}
	known[t] = ownForm(t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		known.collect(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				known.collect(field.Type)
			}
		}
	}
}

func ownForm(t reflect.Type) *jsonschema.Schema {
	switch pointer := reflect.PointerTo(t); {
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[big.Int]():
		return &jsonschema.Schema{Type: "integer"}
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return &jsonschema.Schema{}
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	case codec.SelfEncoding(t):
		return &jsonschema.Schema{}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	}
	return nil
}

func (known ownForms) infer(t reflect.Type) (*jsonschema.Schema, error) {
	inferred, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: known})
	Walk(inferred, func(s *jsonschema.Schema) {
		// The library makes "anything, or null" of a pointer into "only null".
		if slices.Equal(s.Types, []string{"null"}) {
			s.Types = nil
		}
	})
	return inferred, err
}

// Walk calls visit for s and for the schemas of the values inside it.
func Walk(s *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if s == nil {
		return
	}
	visit(s)
	Walk(s.Items, visit)
	if extra := s.AdditionalProperties; extra != nil && extra.Not == nil {
		Walk(extra, visit)
	}
	for _, named := range []map[string]*jsonschema.Schema{s.Properties, s.Defs, s.Definitions} {
		for _, child := range named {
			Walk(child, visit)
		}
	}
	for _, listed := range [][]*jsonschema.Schema{s.AnyOf, s.AllOf, s.OneOf} {
		for _, child := range listed {
			Walk(child, visit)
		}
	}
}
