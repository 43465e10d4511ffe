package delta

import (
	"bytes"
	"encoding/json"
	"errors"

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
	object struct{ members coll.Tree[json.RawMessage] }
	keyed  struct{ items coll.Keyed[json.RawMessage] }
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
	members := make([][]byte, 0, o.members.Len())
	for key, member := range o.members.All() {
		members = append(members, append(append(codec.AppendString(nil, key), ':'), member...))
	}
	return bracket('{', members, '}')
}

func (o object) appendOps(ops []Op, field string) []Op {
	return whole(o.json()).appendOps(ops, field)
}

func (k *keyed) json() json.RawMessage {
	items := make([][]byte, k.items.Len())
	for i, entry := range k.items.All() {
		items[i] = entry.Value
	}
	return bracket('[', items, ']')
}

// appendOps spells out each element, since plain JSON would lose the keys.
func (k *keyed) appendOps(ops []Op, field string) []Op {
	ops = whole("[]").appendOps(ops, field)
	for _, entry := range k.items.All() {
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
	if err := json.Unmarshal(v.json(), &members); err != nil {
		return o, errors.New("not an object")
	}
	for key, member := range members {
		o.members = o.members.Put(key, member)
	}
	return o, nil
}

// asKeyed returns a copy that the caller may change.
func asKeyed(v value) (*keyed, error) {
	if k, ok := v.(*keyed); ok {
		return new(*k), nil
	}
	if a, err := asArray(v); err != nil || a.runs.Len() > 0 {
		return nil, errors.New("the stored elements have no keys; declare a state migration")
	}
	return new(keyed), nil
}
