// Package jsonval compares JSON values exactly, so that every store gives a
// filter the same meaning whatever its database makes of JSON.
package jsonval

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Decode parses valid JSON, keeping every digit of its numbers.
func Decode(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// Key returns a text that two results of [Decode] share exactly when they are
// equal. Stores keep digests of it, so its form must never change.
func Key(value any) string {
	return string(appendKey(nil, value))
}

func appendKey(key []byte, value any) []byte {
	switch value := value.(type) {
	case bool:
		return strconv.AppendBool(key, value)
	case json.Number:
		return parseNumber(value).appendKey(key)
	case string:
		key = append(strconv.AppendInt(append(key, '"'), int64(len(value)), 10), ':')
		return append(key, value...)
	case []any:
		key = append(key, '[')
		for _, element := range value {
			key = append(appendKey(key, element), ',')
		}
		return append(key, ']')
	case map[string]any:
		key = append(key, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			key = append(appendKey(appendKey(key, name), value[name]), ',')
		}
		return append(key, '}')
	default:
		return append(key, "null"...)
	}
}

// Compare orders two numbers by value, or two strings byte by byte. Any other
// pair has no order.
func Compare(a, b any) (order int, ok bool) {
	switch a := a.(type) {
	case json.Number:
		if b, ok := b.(json.Number); ok {
			return parseNumber(a).compare(parseNumber(b)), true
		}
	case string:
		if b, ok := b.(string); ok {
			return strings.Compare(a, b), true
		}
	}
	return 0, false
}
