package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
)

const (
	// maxDecoded is the memory that the entries of a body's lists and maps may take
	// once decoded. It is many times what the largest page or batch needs.
	maxDecoded = 4 << 20
	// fewValues is how many values a body can have with no chance of passing that.
	fewValues = 2000
)

// overfills reports whether decoding a body into a type would pass [maxDecoded].
// What the type keeps as raw JSON, such as a state's fields, costs nothing here.
func overfills(body []byte, into reflect.Type) bool {
	b := budget{decoder: json.NewDecoder(bytes.NewReader(body)), left: maxDecoded}
	b.decoder.UseNumber()
	return errors.Is(b.walk(into), errOverBudget) // any other error is the decoding's to report
}

var errOverBudget = errors.New("over budget")

type budget struct {
	decoder *json.Decoder
	left    int
}

// walk reads one value, and charges for each entry that it has. A nil type is not decoded.
func (b *budget) walk(t reflect.Type) error {
	if t == nil || t == reflect.TypeFor[json.RawMessage]() {
		return b.decoder.Decode(new(ignored))
	}
	if t.Kind() == reflect.Pointer {
		return b.walk(t.Elem())
	}
	open, err := b.decoder.Token()
	if _, container := open.(json.Delim); !container {
		return err
	}
	for b.decoder.More() {
		var key json.Token
		if open == json.Delim('{') {
			if key, err = b.decoder.Token(); err != nil {
				return err
			}
		}
		entry, size := entryOf(t, key)
		if b.left -= size; b.left < 0 {
			return errOverBudget
		}
		if err := b.walk(entry); err != nil {
			return err
		}
	}
	_, err = b.decoder.Token()
	return err
}

// entryOf returns the type of a member, or of an element if key is nil, and the memory that it takes.
func entryOf(t reflect.Type, key json.Token) (reflect.Type, int) {
	const overhead = 32 // a key or a header
	name, isMember := key.(string)
	switch {
	case t.Kind() == reflect.Slice && isMember: // a wire.List takes a lone value too
		return entryOf(t.Elem(), key)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map && isMember:
		return t.Elem(), overhead + int(t.Elem().Size())
	case t.Kind() == reflect.Map: // a wire.Update takes a list of pairs too
		return reflect.TypeFor[[]json.RawMessage](), overhead
	case t.Kind() == reflect.Struct:
		return memberOf(t, name), overhead
	}
	return nil, overhead
}

func memberOf(t reflect.Type, name string) reflect.Type {
	for field := range t.Fields() {
		if field.Anonymous && field.Type.Kind() == reflect.Struct {
			if member := memberOf(field.Type, name); member != nil {
				return member
			}
		} else if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); strings.EqualFold(tag, name) {
			return field.Type
		}
	}
	return nil
}

// ignored takes any JSON value, and keeps nothing.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }
