// Package typed turns what a person types in a shell into JSON. The schema of the
// value decides how text is read, so "no" is false to one question and a word to another.
package typed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fermata/fermata/internal/wire"
)

var errNotUTF8 = errors.New("the text is not UTF-8")

// JSON checks text that is meant as JSON, and compacts it.
func JSON(text string) (json.RawMessage, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return nil, fmt.Errorf("it is not JSON (%w); in a shell, put JSON in single quotes", err)
	}
	return compact.Bytes(), nil
}

// MaxFileBytes is the most that [Read] takes.
const MaxFileBytes = 64 << 20

// Read returns the text of a file, which may begin with a byte order mark and
// then be UTF-16, as Windows writes it.
func Read(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxFileBytes+1))
	if len(data) > MaxFileBytes {
		return "", fmt.Errorf("it is over %d MiB", MaxFileBytes>>20)
	}
	return string(data), err
}

// parseSchema returns one that allows anything in place of one that it cannot read.
func parseSchema(data json.RawMessage) *jsonschema.Schema {
	var schema jsonschema.Schema
	if json.Unmarshal(data, &schema) != nil {
		return new(jsonschema.Schema)
	}
	return &schema
}

// typesOf returns the types that a schema names, or none if it may allow any.
func typesOf(schema *jsonschema.Schema) []string {
	switch {
	case schema == nil:
		return nil
	case schema.Type != "":
		return []string{schema.Type}
	case schema.Types != nil:
		return schema.Types
	}
	var types []string
	for _, choice := range slices.Concat(schema.AnyOf, schema.OneOf) {
		more := typesOf(choice)
		if more == nil {
			return nil
		}
		types = append(types, more...)
	}
	return types
}

// value reads text as a schema wants it. Whether it meets the rest of the schema is
// for the graph to say.
func value(text string, schema *jsonschema.Schema) (json.RawMessage, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	if choice, ok := choose(text, schema); ok {
		return choice, nil
	}
	types, trimmed := typesOf(schema), strings.TrimSpace(text)
	exact, notJSON := JSON(text)
	allows := func(name string) bool { return slices.Contains(types, name) }
	structured := strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")
	switch {
	case types == nil && (notJSON == nil || structured):
		return exact, notJSON
	case notJSON == nil && exact[0] != '"' && allows(typeOf(exact)) && typeOf(exact) != "number":
		return exact, nil
	case allows("number") && decimal.MatchString(trimmed), allows("integer") && whole.MatchString(trimmed):
		return number(trimmed), nil
	case types == nil || allows("string"):
		return wire.Raw(text), nil
	case allows("boolean") && (yes(trimmed) || no(trimmed)):
		return wire.Raw(yes(trimmed)), nil
	case allows("null") && (trimmed == "" && !allows("array") || strings.EqualFold(trimmed, "null")):
		return wire.Raw(nil), nil
	case structured && notJSON != nil && (allows("object") || allows("array") && !slices.Contains(typesOf(schema.Items), "string")):
		return nil, notJSON
	case allows("array"):
		element, err := value(text, schema.Items)
		return wire.Raw([]json.RawMessage{element}), err
	default:
		return nil, fmt.Errorf("%q is not %s", text, describe(schema))
	}
}

func typeOf(value json.RawMessage) string {
	return cmp.Or(map[byte]string{'{': "object", '[': "array", '"': "string", 't': "boolean", 'f': "boolean", 'n': "null"}[value[0]], "number")
}

// choose finds the word of an enum that the text is, or else the only one that it is in another case.
func choose(text string, schema *jsonschema.Schema) (json.RawMessage, bool) {
	if schema == nil {
		return nil, false
	}
	var near []string
	for _, choice := range schema.Enum {
		if word, ok := choice.(string); ok && word == text {
			return wire.Raw(word), true
		} else if ok && strings.EqualFold(word, strings.TrimSpace(text)) {
			near = append(near, word)
		}
	}
	if len(near) != 1 {
		return nil, false
	}
	return wire.Raw(near[0]), true
}

// Neither takes a comma, and a whole number takes no point: "1,500" and "1.500"
// each mean two things.
var (
	whole   = regexp.MustCompile(`^[+-]?[0-9]+$`)
	decimal = regexp.MustCompile(`^[+-]?([0-9]+|[0-9]*\.[0-9]+)([eE][+-]?[0-9]+)?$`)
)

// number keeps every digit, which parsing would not.
func number(text string) json.RawMessage {
	digits := strings.TrimLeft(text, "+-0")
	if digits == "" || digits[0] < '1' || digits[0] > '9' {
		digits = "0" + digits
	}
	if text[0] == '-' && digits != "0" {
		digits = "-" + digits
	}
	return json.RawMessage(digits)
}

func yes(word string) bool {
	return slices.Contains([]string{"yes", "y", "true", "ok", "approve", "1"}, strings.ToLower(word))
}

func no(word string) bool {
	return slices.Contains([]string{"no", "n", "false", "deny", "reject", "0"}, strings.ToLower(word))
}

// describe says in a few words what a schema takes.
func describe(schema *jsonschema.Schema) string {
	var forms []string
	for _, choice := range schema.Enum {
		if word, ok := choice.(string); ok {
			forms = append(forms, word)
		} else {
			forms = append(forms, string(wire.Raw(choice)))
		}
	}
	if forms != nil {
		return "one of " + strings.Join(forms, ", ")
	}
	for _, name := range typesOf(schema) {
		forms = append(forms, map[string]string{
			"string": "text", "boolean": "yes or no", "integer": "a whole number, such as 1500", "number": "a number, such as 1500.5",
			"array": "a JSON array", "object": "a JSON object" + members(schema), "null": "null",
		}[name])
	}
	return cmp.Or(strings.Join(forms, ", or "), "text or JSON")
}

func members(schema *jsonschema.Schema) string {
	var names []string
	for name, member := range schema.Properties {
		if !slices.Contains(schema.Required, name) {
			name += "?"
		}
		names = append(names, name+": "+cmp.Or(strings.Join(typesOf(member), "|"), "any"))
	}
	if slices.Sort(names); names == nil {
		return ""
	}
	return " {" + strings.Join(names, ", ") + "}"
}
