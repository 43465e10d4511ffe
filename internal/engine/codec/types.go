package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// shape is what walking a value needs to know about its type.
type shape struct {
	selfEncoding bool
	// unstorable judges the type itself, and not the types inside it.
	unstorable error
	// fields are those of a struct that are not left out on purpose.
	fields []structField
	// opaque is set for a struct with fields that reflection cannot set.
	opaque bool

	flat   func() bool
	loose  func() bool // it may hold an interface
	check  func() error
	reader func() *reader
}

type structField struct {
	index  int
	name   string
	hidden bool
}

// shapes memoises shapeOf, as reflection on types is slow.
var shapes sync.Map

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{
		selfEncoding: selfEncoding(t),
		unstorable:   unstorable(t),
		flat:         sync.OnceValue(func() bool { return flat(t) }),
		loose:        sync.OnceValue(func() bool { return loose(t) }),
		check:        sync.OnceValue(func() error { return CheckEach(t, nil) }),
		reader:       sync.OnceValue(func() *reader { return newReader(t) }),
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			hidden := !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct)
			s.opaque = s.opaque || hidden
			if name, _ := JSONName(field); name != "" {
				s.fields = append(s.fields, structField{field.Index[0], name, hidden})
			}
		}
	}
	shapes.Store(t, s)
	return s
}

// SelfEncoding reports whether t brings its own JSON form.
func SelfEncoding(t reflect.Type) bool { return shapeOf(t).selfEncoding }

// Flat reports whether a value of type t is copied whole by assignment and
// comes back from JSON just as it was.
func Flat(t reflect.Type) bool { return shapeOf(t).flat() }

// CheckType reports, with an [*Error], a part of t that can never be stored.
func CheckType(t reflect.Type) error { return shapeOf(t).check() }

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

func selfEncoding(t reflect.Type) bool {
	if t.Kind() == reflect.Interface || t.Kind() == reflect.Pointer {
		return false
	}
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func selfDecoding(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func flat(t reflect.Type) bool {
	switch s := shapeOf(t); {
	case s.selfEncoding || selfDecoding(t):
		return false
	case t.Kind() == reflect.Array:
		return Flat(t.Elem())
	case t.Kind() == reflect.Struct:
		for _, field := range s.fields {
			if !Flat(t.Field(field.index).Type) {
				return false
			}
		}
		return len(s.fields) == t.NumField()
	default:
		kind := t.Kind()
		return kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map && kind != reflect.Interface
	}
}

var errLoose = errors.New("an interface")

// loose errs towards true: it also holds for a type that cannot be stored.
func loose(t reflect.Type) bool {
	return CheckEach(t, func(part reflect.Type) error {
		if part.Kind() == reflect.Interface || SelfEncoding(part) && !selfDecoding(part) {
			return errLoose
		}
		return nil
	}) != nil
}

// CheckEach is [CheckType] that also asks refuse, if not nil, about every type
// that it meets.
func CheckEach(t reflect.Type, refuse func(reflect.Type) error) error {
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
	s := shapeOf(t)
	switch kind := t.Kind(); {
	case s.selfEncoding:
		return nil
	case s.unstorable != nil:
		return &Error{path, s.unstorable}
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		return c.check(t.Elem(), path)
	}
	for _, field := range s.fields {
		if field.hidden {
			return &Error{path + "." + field.name, ErrUnexported}
		}
		if err := c.check(t.Field(field.index).Type, path+"."+field.name); err != nil {
			return err
		}
	}
	return nil
}

// ErrUnexported is a struct field that JSON would drop in silence.
var ErrUnexported = errors.New("an unexported field cannot be stored; export it")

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
		if key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !selfEncoding(t.Key()) {
			return fmt.Errorf("a map with keys of type %s cannot be stored", t.Key())
		}
	}
	return nil
}
