package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/coll"
)

// value is a field, in the form that suits the operations last applied to it.
type value interface {
	json() json.RawMessage
	appendOps(ops []Op, field string) []Op
}

type (
	whole json.RawMessage
	// array holds runs of elements, each the text between an array's brackets.
	array  struct{ runs coll.Vec[[]byte] }
	object struct{ changes }
	keyed  struct{ changes }
)

func (w whole) json() json.RawMessage { return json.RawMessage(w) }

func (w whole) appendOps(ops []Op, field string) []Op {
	return append(ops, Op{Field: field, Kind: Set, Value: w.json()})
}

func (a array) json() json.RawMessage { return bracket('[', a.runs.Items(), ']') }

func (a array) appendOps(ops []Op, field string) []Op {
	return whole(a.json()).appendOps(ops, field)
}

func (o object) json() json.RawMessage {
	elements := o.elements()
	slices.SortFunc(elements, func(a, b Element) int { return strings.Compare(a.Key, b.Key) })
	members := make([][]byte, len(elements))
	for i, e := range elements {
		members[i] = append(append(codec.AppendString(nil, e.Key), ':'), e.Value...)
	}
	return bracket('{', members, '}')
}

func (o object) appendOps(ops []Op, field string) []Op {
	return whole(o.json()).appendOps(ops, field)
}

func (k keyed) json() json.RawMessage {
	elements := k.elements()
	items := make([][]byte, len(elements))
	for i, entry := range elements {
		items[i] = entry.Value
	}
	return bracket('[', items, ']')
}

// appendOps spells out each element, since plain JSON would lose the keys.
func (k keyed) appendOps(ops []Op, field string) []Op {
	elements := k.elements()
	ops = slices.Grow(whole("[]").appendOps(ops, field), len(elements))
	for _, entry := range elements {
		ops = append(ops, Op{Field: field, Kind: Upsert, Key: entry.Key, Value: entry.Value})
	}
	return ops
}

func bracket(open byte, parts [][]byte, end byte) []byte {
	size := 2
	for _, part := range parts {
		size += len(part) + 1
	}
	out := append(make([]byte, 0, size), open)
	for i, part := range parts {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, part...)
	}
	return append(out, end)
}

// jsonOf returns the JSON of a field, or nil if it is absent or null.
func jsonOf(v value) json.RawMessage {
	if v == nil {
		return nil
	}
	if data := v.json(); string(data) != "null" {
		return data
	}
	return nil
}

func (a array) extend(elements json.RawMessage) (array, error) {
	if elements == nil {
		return a, nil
	}
	if len(elements) < 2 || elements[0] != '[' || elements[len(elements)-1] != ']' {
		return a, errors.New("not an array")
	}
	if run := bytes.TrimSpace(elements[1 : len(elements)-1]); len(run) > 0 {
		a.runs = a.runs.Append(run)
	}
	return a, nil
}

func asArray(v value) (array, error) {
	if a, ok := v.(array); ok {
		return a, nil
	}
	return array{}.extend(jsonOf(v))
}

func asObject(v value) (object, error) {
	o, ok := v.(object)
	if ok || jsonOf(v) == nil {
		return o, nil
	}
	var members map[string]json.RawMessage
	if err := codec.Unmarshal(v.json(), &members); err != nil {
		return o, errors.New("not an object")
	}
	for key, member := range members {
		o.changes = o.with(key, member)
	}
	return o, nil
}

func asKeyed(v value) (keyed, error) {
	k, ok := v.(keyed)
	if ok {
		return k, nil
	}
	if a, err := asArray(v); err != nil || a.runs.Len() > 0 {
		return k, errors.New("the stored elements have no keys; declare a state migration")
	}
	return k, nil
}
