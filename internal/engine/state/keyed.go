package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/coll"
	"github.com/fermata/fermata/internal/engine/delta"
)

// Keyed is the core of a list whose elements are replaced and removed by key.
type Keyed[T interface{ Key() string }] struct {
	mark
	items   coll.Keyed[T]
	changes coll.Vec[change[T]]
}

// keyedReducer is a [Keyed] of any type.
type keyedReducer interface {
	// load fills a zero field, which is in no draft, with stored elements.
	load(elements []delta.Element) error
}

var errNoKey = errors.New("an element has an empty key; give each one an ID")

func (k *Keyed[T]) Len() int                 { return k.items.Len() }
func (k *Keyed[T]) At(i int) T               { return k.items.At(i).Value }
func (k *Keyed[T]) Get(key string) (T, bool) { return k.items.Get(key) }

func (k *Keyed[T]) All() iter.Seq2[int, T] {
	entries := k.items.All()
	return func(yield func(int, T) bool) {
		for i, entry := range entries {
			if !yield(i, entry.Value) {
				return
			}
		}
	}
}

func (k *Keyed[T]) Slice() []T {
	items := make([]T, k.Len())
	for i := range items {
		items[i] = k.At(i)
	}
	return items
}

func (k *Keyed[T]) Put(items ...T) { k.record(puts(items)) }

func (k *Keyed[T]) Remove(keys ...string) {
	changes := make([]change[T], len(keys))
	for i, key := range keys {
		changes[i] = change[T]{key: key, dropped: true}
	}
	k.record(changes)
}

func (k *Keyed[T]) Reset(items ...T) {
	entries := make([]coll.Entry[T], len(items))
	for i, item := range items {
		entries[i] = coll.Entry[T]{Key: item.Key(), Value: item}
	}
	k.resetTo(entries)
}

func (k *Keyed[T]) resetTo(entries []coll.Entry[T]) {
	if k.writable() {
		*k = Keyed[T]{mark: k.cleared(), items: coll.KeyedOf(entries)}
	}
}

func puts[T interface{ Key() string }](items []T) []change[T] {
	changes := make([]change[T], len(items))
	for i, item := range items {
		changes[i] = change[T]{key: item.Key(), value: item}
	}
	return changes
}

func (k *Keyed[T]) record(changes []change[T]) {
	if k.writable() {
		k.apply(changes)
		k.changes = k.changes.Append(changes...)
	}
}

func (k *Keyed[T]) apply(changes []change[T]) {
	var dropped []string
	for _, c := range changes {
		if c.dropped {
			dropped = append(dropped, c.key)
			continue
		}
		k.items.Remove(dropped...)
		dropped = nil
		k.items.Put(c.key, c.value)
	}
	k.items.Remove(dropped...)
}

func (k *Keyed[T]) MarshalJSON() ([]byte, error) { return codec.Marshal(k.Slice()) }

func (k *Keyed[T]) UnmarshalJSON(data []byte) error {
	var items []T
	if err := codec.Unmarshal(data, &items); err != nil {
		return err
	}
	entries := make([]coll.Entry[T], len(items))
	for i := range items {
		entries[i].Value = items[i]
	}
	if err := setKeys(entries); err != nil {
		return err
	}
	k.resetTo(entries)
	return nil
}

func (k *Keyed[T]) load(elements []delta.Element) error {
	if len(elements) == 0 {
		return nil
	}
	const room = 8 // a turn follows most loads, and should not have to move the list
	entries := make([]coll.Entry[T], len(elements), len(elements)+room)
	err := inParts(len(elements), func(from, to int) (err error) {
		for i := from; i < to && err == nil; i++ {
			err = codec.Unmarshal(elements[i].Value, &entries[i].Value)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := setKeys(entries); err != nil {
		return err
	}
	k.items = coll.KeyedOf(entries)
	return nil
}

// inParts covers 0 to n with calls of work, side by side if n is large, and returns the
// error of the lowest part that fails.
func inParts(n int, work func(from, to int) error) error {
	const leastPart = 256 // a goroutine must have enough to do
	parts := min(n/leastPart, runtime.GOMAXPROCS(0))
	if parts < 2 {
		return work(0, n)
	}
	errs := make([]error, parts)
	var others sync.WaitGroup
	for i := 1; i < parts; i++ {
		others.Go(func() { errs[i] = work(i*n/parts, (i+1)*n/parts) })
	}
	errs[0] = work(0, n/parts)
	others.Wait()
	return cmp.Or(errs...)
}

// setKeys asks each entry's value for its key.
func setKeys[T interface{ Key() string }](entries []coll.Entry[T]) (err error) {
	defer catchMethod("Key", &err)
	for i := range entries {
		entries[i].Key = entries[i].Value.Key()
		if entries[i].Key == "" { // elements that share the empty key would collapse into one
			return errNoKey
		}
	}
	return nil
}

func (*Keyed[T]) describe() (Kind, reflect.Type) { return KindKeyed, reflect.TypeFor[[]T]() }
func (*Keyed[T]) exact() bool                    { return codec.Flat(reflect.TypeFor[T]()) }
func (k *Keyed[T]) written() bool                { return k.changes.Len() > 0 }

func (k *Keyed[T]) appendWrites(ops []delta.Op, field string) ([]delta.Op, error) {
	return appendKeyed(ops, field, k.changes.Items())
}

func (k *Keyed[T]) appendWhole(ops []delta.Op, field string) (_ []delta.Op, err error) {
	defer catchMethod("Key", &err)
	ops = append(ops, delta.Op{Field: field, Kind: delta.Reset, Value: json.RawMessage("[]")})
	return appendKeyed(ops, field, puts(k.Slice()))
}

func appendKeyed[T any](ops []delta.Op, field string, changes []change[T]) ([]delta.Op, error) {
	if slices.ContainsFunc(changes, func(c change[T]) bool { return c.key == "" && !c.dropped }) {
		return nil, errNoKey
	}
	return appendChanges(ops, field, changes, delta.Upsert, delta.Remove)
}

func (k *Keyed[T]) replay(ops []delta.Op) (int, error) {
	switch op := ops[0]; op.Kind {
	case delta.Set, delta.Reset:
		return replayReset(k, op)
	case delta.Upsert:
		var item T
		err := codec.Unmarshal(op.Value, &item)
		k.record([]change[T]{{key: op.Key, value: item}})
		return 1, err
	case delta.Remove:
		keys := delta.Run(ops)
		k.Remove(keys...)
		return len(keys), nil
	default:
		return 0, errMisfit(op, KindKeyed)
	}
}

func (k *Keyed[T]) input(data json.RawMessage) (err error) {
	defer catchMethod("Key", &err)
	var elements []json.RawMessage
	if err := codec.UnmarshalInput(asArray(data), &elements); err != nil {
		return err
	}
	changes := make([]change[T], len(elements))
	for i, element := range elements {
		c := &changes[i]
		if key, ok := directive(element, "$remove"); ok {
			c.dropped = true
			if err := codec.UnmarshalInput(key, &c.key); err != nil {
				return err
			}
			continue
		}
		if string(element) == "null" {
			return errNoKey
		}
		if err := codec.UnmarshalInput(element, &c.value); err != nil {
			return err
		}
		c.key = c.value.Key()
	}
	k.record(changes)
	return nil
}

func (k *Keyed[T]) become(target Reducer) {
	want := target.(*Keyed[T])
	var gone []string
	for _, entry := range k.items.All() {
		if _, ok := want.Get(entry.Key); !ok {
			gone = append(gone, entry.Key)
		}
	}
	k.Remove(gone...)
	for i, entry := range want.items.All() {
		switch {
		case i < k.Len() && k.items.At(i).Key != entry.Key:
			k.resetTo(want.items.Slice()) // no operation reorders
			return
		case i >= k.Len() || !reflect.DeepEqual(k.At(i), entry.Value):
			k.record([]change[T]{{key: entry.Key, value: entry.Value}})
		}
	}
}

func (k *Keyed[T]) absorb(draft Reducer) error {
	k.apply(draft.(*Keyed[T]).changes.Items())
	k.items.Settle()
	return nil
}

func (k *Keyed[T]) settle() {
	k.items.Settle()
	k.changes = coll.Vec[change[T]]{}
}
