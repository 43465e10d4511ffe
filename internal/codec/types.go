package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// SelfEncoding reports whether t brings its own JSON form.
func SelfEncoding(t reflect.Type) bool {
	if t.Kind() == reflect.Interface || t.Kind() == reflect.Pointer {
		return false
	}
	p := reflect.PointerTo(t)
	return p.NumMethod() > 0 &&
		(p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()))
}

// JSONName returns a field's name in JSON and whether its tag gave it. The name
// is empty for a field that is left out on purpose.
func JSONName(field reflect.StructField) (name string, tagged bool) {
	tag := field.Tag.Get("json")
	if tag == "-" || field.Name == "_" {
		return "", false
	}
	if name, _, _ = strings.Cut(tag, ","); name != "" {
		return name, true
	}
	return field.Name, false
}

// Flat reports whether a value of type t is copied whole by assignment and
// comes back from JSON just as it was.
func Flat(t reflect.Type) bool {
	if SelfEncoding(t) {
		return false
	}
	switch t.Kind() {
	case reflect.Array:
		return Flat(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if name, _ := JSONName(field); name == "" || !Flat(field.Type) {
				return false
			}
		}
		return true
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return false
	default:
		return true
	}
}

// CheckType reports, with an [*Error], a part of t that can never be stored.
// It also asks refuse, if not nil, about every type that it meets.
func CheckType(t reflect.Type, refuse func(reflect.Type) error) error {
	checker := typeChecker{seen: map[reflect.Type]bool{}, refuse: refuse}
	return checker.check(t, "")
}

type typeChecker struct {
	seen   map[reflect.Type]bool
	refuse func(reflect.Type) error
}

func (c typeChecker) check(t reflect.Type, path string) error {
	if c.seen[t] {
		return nil
	}
	c.seen[t] = true
	if c.refuse != nil {
		if err := c.refuse(t); err != nil {
			return &Error{path, err}
		}
	}
	if SelfEncoding(t) {
		return nil
	}
	if err := unstorable(t); err != nil {
		return &Error{path, err}
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return c.check(t.Elem(), path)
	case reflect.Struct:
		for field := range t.Fields() {
			name, _ := JSONName(field)
			if name == "" {
				continue
			}
			if hidden(field) {
				return &Error{path + "." + name, ErrUnexported}
			}
			if err := c.check(field.Type, path+"."+name); err != nil {
				return err
			}
		}
	}
	return nil
}

// ErrUnexported is a struct field that JSON would drop in silence.
var ErrUnexported = errors.New("an unexported field cannot be stored; export it")

func hidden(field reflect.StructField) bool {
	return !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct)
}

// unstorable judges t itself, and not the types inside it.
func unstorable(t reflect.Type) error {
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("a value of type %s cannot be stored", t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Errorf("the interface %s cannot be read back; use a concrete type", t)
		}
	case reflect.Map:
		key := reflect.Zero(t.Key())
		if key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !SelfEncoding(t.Key()) {
			return fmt.Errorf("a map with keys of type %s cannot be stored", t.Key())
		}
	}
	return nil
}
