package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
)

// Values is a state as JSON, by field name.
type Values = map[string]json.RawMessage

// ErrUnknownField is input for a field that the state does not have.
var ErrUnknownField = errors.New("the state has no such field")

// decode builds a state, field by field.
func (s *Schema) decode(fill func(f *Field, state any) error) (any, error) {
	state := s.Zero()
	for i := range s.Fields {
		if err := fill(&s.Fields[i], state); err != nil {
			return nil, err
		}
	}
	return state, nil
}

func (s *Schema) decodeField(f *Field, state any, data json.RawMessage) (err error) {
	switch {
	case data == nil:
	case f.Kind == KindPlain:
		err = f.assign(state, data, codec.Unmarshal)
	default:
		r := f.reducer(state)
		err = r.UnmarshalJSON(data)
		publish(r)
	}
	if err != nil {
		return fieldError(f.Name, err)
	}
	return nil
}

// DecodeDoc builds a state from its stored form, which must be able to take
// every field's operations.
func (s *Schema) DecodeDoc(doc delta.Doc) (any, error) {
	return s.decode(func(f *Field, state any) error {
		if f.Kind != KindKeyed {
			return s.decodeField(f, state, doc.Get(f.Name))
		}
		elements, err := doc.Elements(f.Name)
		if err != nil {
			return &Error{f.Name, errors.New("it was not stored as a keyed list")}
		}
		if err := f.reducer(state).(keyedReducer).load(elements); err != nil {
			return fieldError(f.Name, err)
		}
		return nil
	})
}

// DecodeValues builds a state from values, ignoring fields that it lacks.
func (s *Schema) DecodeValues(values Values) (any, error) {
	return s.decode(func(f *Field, state any) error { return s.decodeField(f, state, values[f.Name]) })
}

// Inherit builds a state from doc, which holds fields of a parent's state.
// Where the types agree it shares the parent's value and so decodes nothing.
func (s *Schema) Inherit(doc delta.Doc, parent *Schema, parentState any, fields []string) (any, error) {
	state := s.Zero()
	for _, name := range fields {
		f, theirs := s.Field(name), parent.Field(name)
		if f.goType == theirs.goType {
			f.in(state).Set(theirs.in(parentState))
		} else if err := s.decodeField(f, state, doc.Get(name)); err != nil {
			return nil, err
		}
	}
	return state, nil
}

// Encode returns every field of a state as JSON.
func (s *Schema) Encode(state any) (Values, error) {
	values := make(Values, len(s.Fields))
	for i := range s.Fields {
		f := &s.Fields[i]
		data, err := codec.MarshalValue(f.in(state))
		if err != nil {
			return nil, fieldError(f.Name, err)
		}
		values[f.Name] = data
	}
	return values, nil
}

// Whole returns operations that replace every field with its value in state.
func (s *Schema) Whole(state any) ([]delta.Op, error) {
	d := &Draft{State: s.copyOf(state), schema: s, base: state}
	for i := range s.Fields {
		d.forced = append(d.forced, i)
	}
	return d.Writes() // unmarked reducer fields count as reset
}

// Input writes JSON to the draft, each field as its kind takes writes. The
// value {"$set": v} replaces a field of any kind.
func (d *Draft) Input(values Values) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		f := d.schema.Field(name)
		if f == nil {
			return &Error{name, ErrUnknownField}
		}
		if err := d.input(f, bytes.TrimSpace(values[name])); err != nil {
			return fieldError(name, err)
		}
	}
	return nil
}

func (d *Draft) input(f *Field, data json.RawMessage) error {
	whole, replace := directive(data, "$set")
	if replace {
		data = whole
	}
	if f.Kind == KindPlain {
		d.Force(f.Name)
		return f.assign(d.State, data, codec.UnmarshalInput)
	}
	r := f.reducer(d.State)
	if !replace {
		return r.input(data)
	}
	if err := codec.UnmarshalInput(data, reflect.New(f.JSONType).Interface()); err != nil {
		return err
	}
	if err := r.UnmarshalJSON(data); err != nil {
		return err
	}
	return checkKept(f, r, data)
}

// directive returns v if data is the object {name: v}.
func directive(data json.RawMessage, name string) (json.RawMessage, bool) {
	var members Values
	if !bytes.Contains(data, []byte(`"`+name+`"`)) || json.Unmarshal(data, &members) != nil || len(members) != 1 {
		return nil, false
	}
	v, ok := members[name]
	return v, ok
}

// Become writes to the draft the least that makes it equal to target.
func (d *Draft) Become(target any) {
	for i := range d.schema.Fields {
		if f := &d.schema.Fields[i]; f.Kind == KindPlain {
			f.in(d.State).Set(f.in(target))
		} else {
			f.reducer(d.State).become(f.reducer(target))
		}
	}
}
