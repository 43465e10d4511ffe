package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"unicode/utf8"
)

// walker looks for the parts of a value that JSON would drop, alter or choke on.
type walker struct {
	depth int
	// size is the least that the JSON so far can take. A value whose parts are
	// shared can be small in memory and still too large to walk, let alone encode.
	size *int
	// textOnly looks for invalid text alone, even inside types that encode themselves.
	textOnly bool
}

// Storable reports whether v passes the checks that come before encoding it.
func Storable(v any) bool { return walker{}.value(reflect.ValueOf(v)) == nil }

func (w walker) value(v reflect.Value) error {
	w.size = new(int)
	if err := w.visit(v); err != nil {
		return err
	}
	return nil
}

func (w walker) visit(v reflect.Value) *Error {
	if !v.IsValid() {
		return nil
	}
	s := shapeOf(v.Type())
	if *w.size += leastBytes(v, s); *w.size > MaxBytes {
		return &Error{Err: errTooLarge}
	}
	if s.selfEncoding && !w.textOnly {
		return nil
	}
	// Pointers and interfaces are steps here but not in JSON, hence the slack.
	if w.depth++; w.depth > 3*MaxDepth {
		return &Error{Err: errTooDeep}
	}
	if s.unstorable != nil && !w.textOnly {
		return &Error{Err: s.unstorable}
	}
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return &Error{Err: errNotUTF8}
		}
	case reflect.Float32, reflect.Float64:
		if f := v.Float(); !w.textOnly && (math.IsNaN(f) || math.IsInf(f, 0)) {
			return &Error{Err: fmt.Errorf("JSON cannot hold the number %v", f)}
		}
	case reflect.Pointer, reflect.Interface:
		return w.visit(v.Elem())
	case reflect.Slice, reflect.Array:
		return w.elements(v)
	case reflect.Map:
		return w.entries(v)
	case reflect.Struct:
		return w.fields(v, s.fields)
	}
	return nil
}

// leastBytes is what a value adds to its JSON, apart from the values inside it.
func leastBytes(v reflect.Value, s *shape) int {
	switch kind := v.Kind(); {
	case s.selfEncoding && v.Type() != reflect.TypeFor[json.RawMessage]():
		return 0
	case kind == reflect.String, kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return v.Len()
	case kind == reflect.Slice, kind == reflect.Map:
		return v.Len() * len("0,")
	case kind == reflect.Pointer && !v.IsNil():
		return 1
	default:
		return 0
	}
}

func (w walker) elements(v reflect.Value) *Error {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return nil
	}
	for i := range v.Len() {
		if err := w.visit(v.Index(i)); err != nil {
			return w.under("["+strconv.Itoa(i)+"]", err)
		}
	}
	return nil
}

func (w walker) entries(v reflect.Value) *Error {
	for entry := v.MapRange(); entry.Next(); {
		if err := w.visit(entry.Key()); err != nil {
			return err
		}
		if err := w.visit(entry.Value()); err != nil {
			return w.under(fmt.Sprint(".", entry.Key()), err)
		}
	}
	return nil
}

func (w walker) fields(v reflect.Value, fields []structField) *Error {
	for _, field := range fields {
		if field.hidden && w.textOnly {
			continue
		}
		if field.hidden {
			return &Error{"." + field.name, ErrUnexported}
		}
		if err := w.visit(v.Field(field.index)); err != nil {
			return w.under("."+field.name, err)
		}
	}
	return nil
}

// under prefixes the error's path. A value that contains itself has an endless
// path, so only the outermost steps are named.
func (w walker) under(step string, err *Error) *Error {
	const namedDepth = 16
	if w.depth <= namedDepth && !errors.Is(err.Err, errTooLarge) {
		err.Path = step + err.Path
	}
	return err
}
