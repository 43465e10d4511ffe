// Package state is the typed side of a graph's state: it makes drafts, finds
// what was written to them, merges them, and converts to and from the stored
// form in package delta.
//
// States are passed as pointers to the user's struct. One that has been
// published is never changed again, so it can be shared freely.
package state

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/codec"
)

// Schema describes a state type.
type Schema struct {
	Fields []Field

	byName    map[string]int
	asReducer func(pointer any) Reducer
	// copyOf returns a shallow copy of a state, or a zero state for nil.
	copyOf func(state any) any
}

// Field is one field of a state, perhaps promoted from an embedded struct.
type Field struct {
	Name string // in JSON
	Kind Kind
	// JSONType is a type that has the same JSON as the field.
	JSONType reflect.Type
	Tag      reflect.StructTag

	goType reflect.Type
	index  []int
	exact  bool
	place
}

// Error is a problem with one field.
type Error struct {
	// Field is the field's JSON name, followed by a path inside it if one is known.
	Field string
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("field %s: %v", e.Field, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func fieldError(name string, err error) error {
	if inner, ok := errors.AsType[*codec.Error](err); ok {
		return &Error{name + inner.Path, inner.Err}
	}
	return &Error{name, err}
}

func under(step string, err error) error {
	if inner, ok := errors.AsType[*codec.Error](err); ok {
		return &codec.Error{Path: step + inner.Path, Err: inner.Err}
	}
	return err
}

// NewSchema describes S, and lists every field that cannot be stored. Given a
// pointer to a field, asReducer returns its core, or nil for a plain field.
func NewSchema[S any](asReducer func(pointer any) Reducer) (*Schema, []error) {
	s := &Schema{
		byName:    map[string]int{},
		asReducer: asReducer,
		copyOf: func(state any) any {
			if state == nil {
				return new(S)
			}
			return new(*state.(*S))
		},
	}
	t := reflect.TypeFor[S]()
	if t.Kind() != reflect.Struct {
		return s, []error{fmt.Errorf("the state must be a struct, not %s", t)}
	}
	return s, s.addFields(t, nil)
}

func (s *Schema) addFields(t reflect.Type, prefix []int) (problems []error) {
	for f := range t.Fields() {
		name, tagged := codec.JSONName(f)
		index := slices.Concat(prefix, f.Index)
		switch {
		case f.Name == "_":
		case name == "":
			problems = append(problems, &Error{f.Name,
				errors.New(`every field of a state is stored, so it cannot be tagged "-"; pass it by closure or context`)})
		case f.Anonymous && !tagged && f.Type.Kind() == reflect.Struct && !codec.SelfEncoding(f.Type):
			problems = append(problems, s.addFields(f.Type, index)...)
		case f.Anonymous && !tagged && f.Type.Kind() == reflect.Pointer:
			problems = append(problems, &Error{f.Name, errors.New("an embedded pointer has no name in JSON; embed the struct itself, or give it a json tag")})
		case slices.Contains(strings.Split(f.Tag.Get("json"), ",")[1:], "string"):
			problems = append(problems, &Error{f.Name, errors.New(`a field of the state itself cannot have the "string" option; numbers keep every digit without it`)})
		case !f.IsExported():
			problems = append(problems, &Error{f.Name, codec.ErrUnexported})
		default:
			if err := s.addField(Field{Name: name, Tag: f.Tag, goType: f.Type, index: index}); err != nil {
				problems = append(problems, fieldError(name, err))
			}
		}
	}
	return problems
}

func (s *Schema) addField(f Field) error {
	if _, taken := s.byName[f.Name]; taken {
		return errors.New("two fields have this JSON name")
	}
	sample, refuse := s.Zero(), s.refuseReducer
	f.place = placeOf(sample, f.in(sample), s.asReducer(f.in(sample).Addr().Interface()))
	if f.core != nil {
		f.Kind, f.JSONType = f.core.describe()
		f.exact, refuse = f.core.exact(), nil
	} else {
		f.Kind, f.JSONType, f.exact = KindPlain, f.goType, codec.Flat(f.goType)
	}
	s.byName[f.Name] = len(s.Fields)
	s.Fields = append(s.Fields, f)
	return codec.CheckEach(f.JSONType, refuse)
}

func (s *Schema) refuseReducer(t reflect.Type) error {
	if s.asReducer(reflect.New(t).Interface()) != nil {
		return fmt.Errorf("a %s merges only as a field of the state itself, not inside another field", t)
	}
	return nil
}

// Field returns the field with a JSON name, or nil.
func (s *Schema) Field(name string) *Field {
	const few = 8 // below this a scan beats a map
	if len(s.Fields) < few {
		for i := range s.Fields {
			if s.Fields[i].Name == name {
				return &s.Fields[i]
			}
		}
		return nil
	}
	if i, ok := s.byName[name]; ok {
		return &s.Fields[i]
	}
	return nil
}

// Zero returns an empty state.
func (s *Schema) Zero() any { return s.copyOf(nil) }

// Copy returns a copy of a state that its receiver may change.
func (s *Schema) Copy(state any) any {
	clone := s.copyOf(state)
	for i := range s.Fields {
		if f := &s.Fields[i]; f.Kind == KindPlain && !f.exact {
			codec.Detach(f.in(clone))
		}
	}
	return clone
}
