package state

import (
	"encoding/json"
	"iter"
	"reflect"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/coll"
	"github.com/fermata/fermata/internal/engine/delta"
)

// List is the core of a field whose appends merge.
type List[T any] struct {
	mark
	items coll.Seq[T]
}

func (l *List[T]) Len() int               { return l.items.Len() }
func (l *List[T]) At(i int) T             { return l.items.At(i) }
func (l *List[T]) All() iter.Seq2[int, T] { return l.items.All() }
func (l *List[T]) Slice() []T             { return l.items.Slice() }

func (l *List[T]) Append(items ...T) {
	if l.writable() {
		l.items.Append(items...)
	}
}

func (l *List[T]) Reset(items ...T) {
	if l.writable() {
		*l = List[T]{mark: l.cleared()}
		l.items.Settle(items...)
	}
}

func (l *List[T]) MarshalJSON() ([]byte, error) { return marshalArray(l.Slice()) }

func (l *List[T]) UnmarshalJSON(data []byte) error {
	var items []T
	err := codec.Unmarshal(data, &items)
	l.Reset(items...)
	return err
}

func (*List[T]) describe() (Kind, reflect.Type) { return KindList, reflect.TypeFor[[]T]() }
func (*List[T]) exact() bool                    { return codec.Flat(reflect.TypeFor[T]()) }
func (l *List[T]) written() bool                { return len(l.items.Recent()) > 0 }

func (l *List[T]) appendWrites(ops []delta.Op, field string) ([]delta.Op, error) {
	data, err := marshalArray(l.items.Recent())
	return append(ops, delta.Op{Field: field, Kind: delta.Append, Value: data}), err
}

func (l *List[T]) appendWhole(ops []delta.Op, field string) ([]delta.Op, error) {
	data, err := l.MarshalJSON()
	return append(ops, delta.Op{Field: field, Kind: delta.Reset, Value: data}), err
}

func (l *List[T]) replay(ops []delta.Op) (int, error) {
	switch op := ops[0]; op.Kind {
	case delta.Set, delta.Reset:
		return replayReset(l, op)
	case delta.Append:
		var items []T
		err := codec.Unmarshal(op.Value, &items)
		l.Append(items...)
		return 1, err
	default:
		return 0, errMisfit(op, KindList)
	}
}

func (l *List[T]) input(data json.RawMessage) error {
	var items []T
	err := codec.UnmarshalInput(asArray(data), &items)
	l.Append(items...)
	return err
}

func (l *List[T]) become(target Reducer) {
	items := target.(*List[T]).Slice()
	if n := l.Len(); n <= len(items) && reflect.DeepEqual(l.Slice(), items[:n]) {
		l.Append(items[n:]...)
		return
	}
	l.Reset(items...)
}

func (l *List[T]) absorb(draft Reducer) error {
	l.items.Settle(draft.(*List[T]).items.Recent()...)
	return nil
}

func (l *List[T]) settle() { l.items.Settle() }

// marshalArray always gives an array, where encoding/json gives base64 for bytes.
func marshalArray[T any](items []T) (json.RawMessage, error) {
	if len(items) == 1 { // the usual write
		data, err := codec.MarshalElement(reflect.ValueOf(&items[0]).Elem())
		return data, under("[0]", err)
	}
	if reflect.TypeFor[T]().Kind() != reflect.Uint8 {
		return codec.Marshal(items)
	}
	boxed := make([]any, len(items))
	for i, item := range items {
		boxed[i] = item
	}
	return codec.Marshal(boxed)
}

// asArray lets input give one element in place of an array of one.
func asArray(data json.RawMessage) json.RawMessage {
	if len(data) == 0 || data[0] == '[' || string(data) == "null" {
		return data
	}
	return append(append([]byte{'['}, data...), ']')
}
