package state

import (
	"encoding/json"
	"reflect"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/coll"
	"github.com/fermata/fermata/internal/engine/delta"
)

// Reduced is the core of a field whose writes go through the user's reducer.
type Reduced[T interface{ Merge(T) T }] struct {
	mark
	value  T
	writes coll.Vec[T]
}

func (r *Reduced[T]) Value() T { return r.value }

func (r *Reduced[T]) Write(v T) {
	if r.writable() {
		r.merge(v)
		r.writes = r.writes.Append(v)
	}
}

func (r *Reduced[T]) Reset(v T) {
	if r.writable() {
		*r = Reduced[T]{mark: r.cleared(), value: v}
	}
}

// merge hands the reducer copies, so that it may change either in place.
func (r *Reduced[T]) merge(v T) {
	// Copying what cannot be stored might never end. It is kept, to be refused later.
	switch {
	case !codec.Storable(&r.value):
	case !codec.Storable(&v):
		r.value = v
	default:
		r.value = codec.Clone(r.value).Merge(codec.Clone(v))
	}
}

func (r *Reduced[T]) MarshalJSON() ([]byte, error) { return codec.Marshal(&r.value) }

func (r *Reduced[T]) UnmarshalJSON(data []byte) error {
	var v T
	err := codec.Unmarshal(data, &v)
	r.Reset(v)
	return err
}

func (*Reduced[T]) describe() (Kind, reflect.Type) { return KindReduced, reflect.TypeFor[T]() }
func (*Reduced[T]) exact() bool                    { return codec.Flat(reflect.TypeFor[T]()) }
func (r *Reduced[T]) written() bool                { return r.writes.Len() > 0 }

func (r *Reduced[T]) appendWrites(ops []delta.Op, field string) ([]delta.Op, error) {
	for _, v := range r.writes.Items() {
		data, err := codec.Marshal(&v)
		if err != nil {
			return nil, err
		}
		ops = append(ops, delta.Op{Field: field, Kind: delta.Merge, Value: data})
	}
	return ops, nil
}

func (r *Reduced[T]) appendWhole(ops []delta.Op, field string) ([]delta.Op, error) {
	data, err := r.MarshalJSON()
	return append(ops, delta.Op{Field: field, Kind: delta.Reset, Value: data}), err
}

func (r *Reduced[T]) replay(ops []delta.Op) (int, error) {
	switch op := ops[0]; op.Kind {
	case delta.Set, delta.Reset:
		return replayReset(r, op)
	case delta.Merge:
		return 1, r.writeJSON(op.Value, codec.Unmarshal)
	default:
		return 0, errMisfit(op, KindReduced)
	}
}

// queuer is a [Reduced] of any type.
type queuer interface {
	// queue records a stored write for absorb, and leaves the value as it is.
	queue(data json.RawMessage) error
}

func (r *Reduced[T]) queue(data json.RawMessage) error {
	var v T
	if err := codec.Unmarshal(data, &v); err != nil {
		return err
	}
	r.writes = r.writes.Append(v)
	return nil
}

func (r *Reduced[T]) input(data json.RawMessage) error {
	return r.writeJSON(data, codec.UnmarshalInput)
}

func (r *Reduced[T]) writeJSON(data json.RawMessage, unmarshal func([]byte, any) error) (err error) {
	var v T
	if err := unmarshal(data, &v); err != nil {
		return err
	}
	defer catchMethod("Merge", &err)
	r.Write(v)
	return nil
}

func (r *Reduced[T]) become(target Reducer) {
	if want := target.(*Reduced[T]).value; !reflect.DeepEqual(r.value, want) {
		r.Reset(want)
	}
}

func (r *Reduced[T]) absorb(draft Reducer) (err error) {
	defer catchMethod("Merge", &err)
	for _, v := range draft.(*Reduced[T]).writes.Items() {
		r.merge(v)
	}
	return nil
}

func (r *Reduced[T]) settle() { r.writes = coll.Vec[T]{} }
