package state

import (
	"encoding/json"
	"iter"
	"maps"
	"reflect"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/coll"
	"github.com/fermata/fermata/internal/engine/delta"
)

// Map is the core of a field whose writes merge key by key.
type Map[V any] struct {
	mark
	members coll.Tree[V]
	changes coll.Vec[change[V]]
}

// change is a write to one key of a [Map] or [Keyed].
type change[V any] struct {
	key     string
	value   V
	dropped bool
}

func (m *Map[V]) Len() int                  { return m.members.Len() }
func (m *Map[V]) Get(key string) (V, bool)  { return m.members.Get(key) }
func (m *Map[V]) All() iter.Seq2[string, V] { return m.members.All() }
func (m *Map[V]) Set(key string, value V)   { m.record(change[V]{key: key, value: value}) }
func (m *Map[V]) Delete(key string)         { m.record(change[V]{key: key, dropped: true}) }

func (m *Map[V]) Reset() {
	if m.writable() {
		*m = Map[V]{mark: m.cleared()}
	}
}

func (m *Map[V]) record(c change[V]) {
	if m.writable() {
		m.apply(c)
		m.changes = m.changes.Append(c)
	}
}

func (m *Map[V]) apply(c change[V]) {
	if c.dropped {
		m.members = m.members.Delete(c.key)
	} else {
		m.members = m.members.Put(c.key, c.value)
	}
}

func (m *Map[V]) MarshalJSON() ([]byte, error) { return codec.Marshal(maps.Collect(m.All())) }

func (m *Map[V]) UnmarshalJSON(data []byte) error {
	var members map[string]V
	err := codec.Unmarshal(data, &members)
	if m.writable() {
		*m = Map[V]{mark: m.cleared(), members: coll.TreeOf(maps.All(members))}
	}
	return err
}

func (*Map[V]) describe() (Kind, reflect.Type) { return KindMap, reflect.TypeFor[map[string]V]() }
func (*Map[V]) exact() bool                    { return codec.Flat(reflect.TypeFor[V]()) }
func (m *Map[V]) written() bool                { return m.changes.Len() > 0 }

func (m *Map[V]) appendWrites(ops []delta.Op, field string) ([]delta.Op, error) {
	return appendChanges(ops, field, m.changes.Items(), delta.Put, delta.Delete)
}

func (m *Map[V]) appendWhole(ops []delta.Op, field string) ([]delta.Op, error) {
	data, err := m.MarshalJSON()
	return append(ops, delta.Op{Field: field, Kind: delta.Reset, Value: data}), err
}

func (m *Map[V]) replay(ops []delta.Op) (int, error) {
	switch op := ops[0]; op.Kind {
	case delta.Set, delta.Reset:
		return replayReset(m, op)
	case delta.Put:
		var value V
		err := codec.Unmarshal(op.Value, &value)
		m.Set(op.Key, value)
		return 1, err
	case delta.Delete:
		m.Delete(op.Key)
		return 1, nil
	default:
		return 0, errMisfit(op, KindMap)
	}
}

func (m *Map[V]) input(data json.RawMessage) error {
	var members map[string]*V
	err := codec.UnmarshalInput(data, &members)
	for key, value := range members {
		if value == nil {
			m.Delete(key)
		} else {
			m.Set(key, *value)
		}
	}
	return err
}

func (m *Map[V]) become(target Reducer) {
	want := target.(*Map[V])
	for key := range m.All() {
		if _, ok := want.Get(key); !ok {
			m.Delete(key)
		}
	}
	for key, value := range want.All() {
		if old, ok := m.Get(key); !ok || !reflect.DeepEqual(old, value) {
			m.Set(key, value)
		}
	}
}

func (m *Map[V]) absorb(draft Reducer) error {
	for _, c := range draft.(*Map[V]).changes.Items() {
		m.apply(c)
	}
	return nil
}

func (m *Map[V]) settle() { m.changes = coll.Vec[change[V]]{} }

func appendChanges[V any](ops []delta.Op, field string, changes []change[V], put, drop delta.Kind) ([]delta.Op, error) {
	for i := range changes {
		c := &changes[i]
		if _, err := codec.Marshal(c.key); err != nil {
			return nil, err
		}
		op := delta.Op{Field: field, Kind: drop, Key: c.key}
		if !c.dropped {
			data, err := codec.MarshalValue(reflect.ValueOf(&c.value).Elem())
			if err != nil {
				return nil, under("."+c.key, err)
			}
			op.Kind, op.Value = put, data
		}
		ops = append(ops, op)
	}
	return ops, nil
}
