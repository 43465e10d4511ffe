package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Scan is a short cut for decoding what this module has stored, and is several
// times faster than encoding/json. It takes compact JSON that fits the type
// exactly. into must point to a zero value. For any other data Scan returns false
// and leaves the value zero, so that encoding/json decides what the data means
// and words every error.
func Scan(data []byte, into any) bool {
	v := reflect.ValueOf(into).Elem()
	r := readerOf(v.Type())
	if r.method == delegated {
		return false
	}
	t := tokens{rest: data}
	if r.read(&t, v) && len(t.rest) == 0 {
		return true
	}
	v.SetZero()
	return false
}

// A method is the way in which values of a type are read.
type method int

const (
	declined  method = iota // encoding/json treats the type differently inside a value than alone
	delegated               // encoding/json reads this part
	byKind
	verbatim // json.RawMessage
	unmarshaler
)

// reader reads values of one type.
type reader struct {
	method  method
	members []member       // of a struct
	elem    func() *reader // of a pointer, slice or map; a function, as types can be recursive
}

// member is a field of a struct, or of a struct that it embeds.
type member struct {
	prefix string // `"name":`
	index  []int
	reader func() *reader
}

func readerOf(t reflect.Type) *reader { return shapeOf(t).reader() }

func newReader(t reflect.Type) *reader {
	r := &reader{method: byKind}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]():
		r.method = verbatim
	case kind == reflect.Pointer && t.Name() != "", selfDecoding(t) && t.Name() == "":
		r.method = declined
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		r.method = unmarshaler
	case selfDecoding(t), t == reflect.TypeFor[json.Number](), kind == reflect.Interface, kind == reflect.Array,
		kind == reflect.Slice && (t.Elem().Kind() == reflect.Uint8 || t.Elem().Kind() == reflect.Interface),
		kind == reflect.Map && (t.Key() != reflect.TypeFor[string]() || t.Elem().Kind() == reflect.Interface):
		r.method = delegated
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
		r.elem = shapeOf(t.Elem()).reader
	case kind == reflect.Struct:
		if simple := r.addMembers(t, nil); !simple || len(r.members) > maxMembers {
			r.method = delegated
		}
	}
	return r
}

// maxMembers is how many members fit in the bit set that finds repeated ones.
const maxMembers = 64

// addMembers returns false for a struct that needs any of encoding/json's finer
// rules: names that clash or need escaping, embedded pointers, or quoted numbers.
func (r *reader) addMembers(t reflect.Type, above []int) bool {
	const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	for field := range t.Fields() {
		name, tagged := JSONName(field)
		m := member{`"` + name + `":`, slices.Concat(above, field.Index), shapeOf(field.Type).reader}
		switch {
		case name == "" || !field.IsExported() && !field.Anonymous:
		case field.Anonymous:
			if tagged || field.Type.Kind() != reflect.Struct || !r.addMembers(field.Type, m.index) {
				return false
			}
		case strings.Trim(name, nameBytes) != "", strings.Contains(field.Tag.Get("json"), ",string"),
			slices.ContainsFunc(r.members, func(other member) bool { return other.prefix == m.prefix }):
			return false
		default:
			r.members = append(r.members, m)
		}
	}
	return true
}

// read reads the next value into v, which is zero and addressable.
func (r *reader) read(t *tokens, v reflect.Value) bool {
	switch r.method {
	case declined:
		return false
	case byKind:
		return t.skip("null") || r.readByKind(t, v)
	}
	data, ok := t.value()
	switch {
	case !ok:
		return false
	case r.method == verbatim:
		v.SetBytes(bytes.Clone(data)) // a state must not pin a store's buffers
		return true
	case r.method == unmarshaler:
		return v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(data) == nil
	default:
		return unmarshal(data, v.Addr().Interface()) == nil
	}
}

func (r *reader) readByKind(t *tokens, v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String:
		text, ok := t.text()
		v.SetString(text)
		return ok
	case reflect.Bool:
		v.SetBool(t.skip("true"))
		return v.Bool() || t.skip("false")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return t.nested(func() bool { return r.elem().read(t, v.Elem()) })
	case reflect.Struct:
		return r.readStruct(t, v)
	case reflect.Slice:
		return r.readSlice(t, v)
	case reflect.Map:
		return r.readMap(t, v)
	default:
		return setNumber(v, t.number())
	}
}

func setNumber(v reflect.Value, digits []byte) bool {
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(string(digits), 10, v.Type().Bits())
		v.SetInt(n)
		return err == nil
	case v.CanUint():
		n, err := strconv.ParseUint(string(digits), 10, v.Type().Bits())
		v.SetUint(n)
		return err == nil
	case v.CanFloat():
		n, err := strconv.ParseFloat(string(digits), v.Type().Bits())
		v.SetFloat(n)
		return err == nil
	default:
		return false
	}
}

func (r *reader) readStruct(t *tokens, v reflect.Value) bool {
	var seen uint64
	next := 0 // members mostly come in order, so the search starts after the last
	return t.list('{', '}', func() bool {
		for range r.members {
			if next == len(r.members) {
				next = 0
			}
			m, bit := &r.members[next], uint64(1)<<next
			next++
			if seen&bit == 0 && t.endsNameAt(len(m.prefix)) && t.skip(m.prefix) {
				seen |= bit
				return m.reader().read(t, v.FieldByIndex(m.index))
			}
		}
		return false
	})
}

func (r *reader) readSlice(t *tokens, v reflect.Value) bool {
	if t.skip("[]") {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return true
	}
	elem := r.elem()
	return t.list('[', ']', func() bool {
		n := v.Len()
		if n == v.Cap() {
			v.Grow(max(n, 1))
		}
		v.SetLen(n + 1)
		return elem.read(t, v.Index(n))
	})
}

func (r *reader) readMap(t *tokens, v reflect.Value) bool {
	v.Set(reflect.MakeMap(v.Type()))
	elem, value := r.elem(), reflect.New(v.Type().Elem()).Elem()
	return t.list('{', '}', func() bool {
		value.SetZero()
		key, ok := t.text()
		if !ok || !t.skipByte(':') || !elem.read(t, value) {
			return false
		}
		v.SetMapIndex(reflect.ValueOf(key), value)
		return true
	})
}
