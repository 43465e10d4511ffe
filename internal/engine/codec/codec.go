// Package codec turns Go values into JSON and back, refusing whatever would
// not come back as it went in.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Limits on one value.
const (
	MaxBytes = 64 << 20
	MaxDepth = 500
)

// Error is a value that cannot be stored or read.
type Error struct {
	// Path leads to the offending part, as in ".hook" or "[2].name".
	Path string
	Err  error
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("at %s: %v", e.Path, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

var (
	errTooLarge = fmt.Errorf("value is over %d MiB as JSON; keep it elsewhere and store a reference", MaxBytes>>20)
	errTooDeep  = fmt.Errorf("value contains itself or is nested over %d deep", MaxDepth)
	errNotUTF8  = errors.New("text is not valid UTF-8; use []byte for binary data")
)

// Marshal encodes v, or fails with an [*Error].
func Marshal(v any) (json.RawMessage, error) { return MarshalValue(reflect.ValueOf(v)) }

// MarshalValue is [Marshal] for a reflected value.
func MarshalValue(v reflect.Value) (json.RawMessage, error) {
	if data, ok := appendSimple(nil, v); ok {
		return data, nil
	}
	if err := (walker{}).value(v); err != nil {
		return nil, err
	}
	if v.CanAddr() {
		v = v.Addr() // lets methods with pointer receivers apply
	}
	data, err := Encode(nil, v.Interface())
	if err != nil {
		return nil, &Error{Err: err}
	}
	// encoding/json writes this escape in place of invalid bytes, which a
	// type that encodes itself may have handed to it.
	if bytes.Contains(data, []byte(`\ufffd`)) {
		if err := (walker{textOnly: true}).value(v); err != nil {
			return nil, err
		}
	}
	if err := checkLimits(data); err != nil {
		return nil, err
	}
	return data, nil
}

// MarshalElement returns the JSON array that holds v alone.
func MarshalElement(v reflect.Value) (json.RawMessage, error) {
	data, ok := appendSimple(append(make([]byte, 0, 16), '['), v)
	if !ok {
		element, err := MarshalValue(v)
		if err != nil {
			return nil, err
		}
		data = append(data, element...)
	}
	return append(data, ']'), nil
}

// Encode appends v to dst as encoding/json would, with no checks and without
// escaping HTML.
func Encode(dst []byte, v any) (_ []byte, err error) {
	defer catch(&err)
	buf := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return dst, err
	}
	return buf.Bytes()[:buf.Len()-1], nil // less the newline
}

// Unmarshal decodes stored data. Numbers inside interfaces become json.Number.
func Unmarshal(data []byte, into any) (err error) {
	defer catch(&err)
	if v := reflect.ValueOf(into); v.Kind() == reflect.Pointer && !v.IsNil() && v.Elem().IsZero() && Scan(data, into) {
		return nil
	}
	return unmarshal(data, into)
}

func unmarshal(data []byte, into any) error {
	if t := reflect.TypeOf(into); t == nil || shapeOf(t).loose() {
		return decode(data, into, false)
	}
	if err := json.Unmarshal(data, into); err != nil { // it needs no buffer
		return &Error{Err: err}
	}
	return nil
}

// UnmarshalInput decodes data from outside, refusing unknown members and data
// that is past the limits.
func UnmarshalInput(data []byte, into any) (err error) {
	defer catch(&err)
	if err := checkLimits(data); err != nil {
		return err
	}
	return decode(data, into, true)
}

// catch keeps a panic in a type's own JSON methods from taking the process down.
func catch(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("a JSON method panicked: %v", value)
	}
}

func decode(data []byte, into any, strict bool) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(into); err != nil {
		return &Error{Err: err}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return &Error{Err: errors.New("data follows the JSON value")}
	}
	return nil
}

func checkLimits(data []byte) error {
	switch {
	case len(data) > MaxBytes:
		return &Error{Err: errTooLarge}
	case !utf8.Valid(data):
		return &Error{Err: errNotUTF8}
	case len(data) > MaxDepth && tooDeep(data):
		return &Error{Err: errTooDeep}
	}
	return nil
}

func tooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > MaxDepth {
				return true
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return false
}

// appendSimple encodes the commonest values without encoding/json's overhead.
func appendSimple(dst []byte, v reflect.Value) ([]byte, bool) {
	if !v.IsValid() {
		return append(dst, "null"...), true
	}
	switch v.Type() {
	case reflect.TypeFor[int](), reflect.TypeFor[int64]():
		return strconv.AppendInt(dst, v.Int(), 10), true
	case reflect.TypeFor[bool]():
		return strconv.AppendBool(dst, v.Bool()), true
	case reflect.TypeFor[string]():
		if text := v.String(); len(text) < MaxBytes/8 && utf8.ValidString(text) {
			return AppendString(slices.Grow(dst, len(text)+len(`""]`)), text), true
		}
	}
	return dst, false
}

// AppendString appends valid UTF-8 text to dst as a JSON string.
func AppendString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, text[start:i]...)
		start = i + 1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, '\\', 'n')
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(append(dst, text[start:]...), '"')
}
