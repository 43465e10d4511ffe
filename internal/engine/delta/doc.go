package delta

import (
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/coll"
)

// Doc is a state as JSON. It is immutable, and applying an operation costs the
// size of the operation and not of the field. Its own JSON form is the list of
// operations that rebuilds it.
type Doc struct {
	fields coll.Tree[value]
}

// Apply returns the document after the operations.
func (d Doc) Apply(ops []Op) (Doc, error) {
	for len(ops) > 0 {
		field := ops[0].Field
		current, _ := d.fields.Get(field)
		for len(ops) > 0 && ops[0].Field == field {
			next, used, err := apply(current, ops)
			if err != nil {
				return Doc{}, fmt.Errorf("%s on field %q: %w", ops[0].Kind, field, err)
			}
			current, ops = next, ops[used:]
		}
		if current != nil {
			d.fields = d.fields.Put(field, current)
		}
	}
	return d, nil
}

// Get returns one field, or nil if it was never written.
func (d Doc) Get(field string) json.RawMessage {
	if v, ok := d.fields.Get(field); ok {
		return v.json()
	}
	return nil
}

// Elements returns the elements of a keyed list, or an error if the field holds
// anything else. A field that was never written is an empty list.
func (d Doc) Elements(field string) ([]Element, error) {
	v, _ := d.fields.Get(field)
	k, err := asKeyed(v)
	return k.elements(), err
}

// Values returns every field that was written.
func (d Doc) Values() map[string]json.RawMessage {
	values := make(map[string]json.RawMessage, d.fields.Len())
	for field, v := range d.fields.All() {
		values[field] = v.json()
	}
	return values
}

// Only returns a document with just the given fields.
func (d Doc) Only(fields []string) Doc {
	var only Doc
	for _, field := range fields {
		if v, ok := d.fields.Get(field); ok {
			only.fields = only.fields.Put(field, v)
		}
	}
	return only
}

// Ops returns the operations that build d from an empty document.
func (d Doc) Ops() []Op {
	ops := []Op{}
	for field, v := range d.fields.All() {
		ops = v.appendOps(ops, field)
	}
	return ops
}

// Size returns a little less than the length of d's JSON, at far less cost.
func (d Doc) Size() (size int) {
	for _, op := range d.Ops() {
		size += len(`{"f":"","op":"","v":}`) + len(op.Field) + len(op.Kind) + len(op.Key) + len(op.Value)
	}
	return size
}

// MarshalJSON implements [json.Marshaler].
func (d Doc) MarshalJSON() ([]byte, error) { return codec.Encode(nil, d.Ops()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Doc) UnmarshalJSON(data []byte) (err error) {
	var ops []Op
	if err := codec.Unmarshal(data, &ops); err != nil {
		return err
	}
	*d, err = Doc{}.Apply(ops)
	return err
}
