package codec

import (
	"bytes"
	"encoding/json"
	"math/bits"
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
func Scan(data []byte, into any) bool { return (*Scanner)(nil).Scan(data, into) }

// Scanner is for scanning many values that are alike, which then share their short
// strings, such as kinds and names. It is not safe for concurrent use.
type Scanner struct{ recent [64]string }

// share returns valid text as a string, and an earlier one if it can.
func (s *Scanner) share(text []byte) string {
	const short = 12
	if s == nil || len(text) == 0 || len(text) > short {
		return string(text)
	}
	slot := &s.recent[(len(text)+3*int(text[0])+7*int(text[len(text)-1]))%len(s.recent)]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}

// Scan is the function [Scan]. A nil Scanner shares nothing.
func (s *Scanner) Scan(data []byte, into any) bool {
	v := reflect.ValueOf(into).Elem()
	r := readerOf(v.Type())
	if r.method == delegated {
		return false
	}
	t := tokens{rest: data, scanner: s}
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
	members []member // of a struct
	// starting has, for the low bits of a letter, the set of members that could start with it.
	starting [32]uint64
	elem     func() *reader // of a pointer, slice or map; a function, as types can be recursive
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
			r.starting[name[0]%32] |= 1 << len(r.members)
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
	switch n, short := shortInt(digits); {
	case short && v.CanInt():
		v.SetInt(n)
		return v.Int() == n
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

// shortInt reads the commonest numbers: digits alone, and too few to overflow.
func shortInt(digits []byte) (n int64, ok bool) {
	const most = 18
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = 10*n + int64(c-'0')
	}
	return n, len(digits) > 0 && len(digits) <= most
}

func (r *reader) readStruct(t *tokens, v reflect.Value) bool {
	var seen uint64
	return t.list('{', '}', func() bool {
		if len(t.rest) < 2 {
			return false
		}
		for left := r.starting[t.rest[1]%32] &^ seen; left != 0; left &= left - 1 {
			if m := &r.members[bits.TrailingZeros64(left)]; t.skip(m.prefix) {
				seen |= left & -left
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
