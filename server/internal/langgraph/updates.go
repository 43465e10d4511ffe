package langgraph

import (
	"encoding/json"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/wire"
)

// updateOf returns a task's writes as the input that would make them.
func updateOf(writes []fermata.Write) fermata.Values {
	byField := map[string][]delta.Op{}
	for _, w := range writes {
		byField[w.Field] = append(byField[w.Field], delta.Op{Field: w.Field, Kind: delta.Kind(w.Op), Key: w.Key, Value: w.Value})
	}
	update := make(fermata.Values, len(byField))
	for field, ops := range byField {
		update[field] = inputOf(ops)
	}
	return update
}

func inputOf(ops []delta.Op) json.RawMessage {
	switch first := ops[0]; first.Kind {
	case delta.Reset:
		return wire.Raw(wire.Object{"$set": sumOf(ops)})
	case delta.Put, delta.Delete:
		members := wire.Object{}
		for _, op := range ops {
			members[op.Key] = op.Value
		}
		return wire.Raw(members)
	case delta.Upsert, delta.Remove, delta.Merge:
		if first.Kind == delta.Merge && len(ops) == 1 {
			return first.Value
		}
		elements := make([]json.RawMessage, len(ops))
		for i, op := range ops {
			if elements[i] = op.Value; op.Kind == delta.Remove {
				elements[i] = wire.Raw(map[string]string{"$remove": op.Key})
			}
		}
		return wire.Raw(elements)
	default:
		return sumOf(ops)
	}
}

// sumOf returns what the operations on one field make of an empty one.
func sumOf(ops []delta.Op) json.RawMessage {
	if len(ops) == 1 {
		return ops[0].Value
	}
	doc, _ := delta.Doc{}.Apply(ops) // they were applied when they were recorded
	return doc.Get(ops[0].Field)
}
