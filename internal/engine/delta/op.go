// Package delta is the stored form of state: a closed set of JSON operations,
// and the documents that they build. It needs none of the user's types.
package delta

import (
	"encoding/json"
	"slices"
)

// Kind says what an [Op] does to its field.
type Kind string

// The operations. A field that was never written counts as empty.
const (
	Set      Kind = "set"    // assign Value to a plain field, which has one writer a step
	Reset    Kind = "reset"  // replace the content of a field that merges
	Append   Kind = "append" // add the elements of the array Value to an array
	Add      Kind = "add"    // add the integer Value, exactly
	AddFloat Kind = "addf"   // add Value in 64-bit floating point
	Put      Kind = "put"    // set the member Key of an object
	Delete   Kind = "delete" // drop the member Key of an object
	Upsert   Kind = "upsert" // replace the element Key of an array, or else append it
	Remove   Kind = "remove" // drop the element Key of an array
	// Merge hands Value to the user's reducer. A document cannot run that, so
	// it skips the operation; a Reset to the result follows when the step ends.
	Merge Kind = "merge"
)

// Op is one write to one field.
type Op struct {
	Field string          `json:"f"`
	Kind  Kind            `json:"op"`
	Key   string          `json:"k,omitempty"`
	Value json.RawMessage `json:"v,omitempty"`
}

// Accumulate appends more to ops, dropping whatever a Set or Reset makes irrelevant.
// It reuses the array of ops.
func Accumulate(ops, more []Op) []Op {
	for _, op := range more {
		if op.Kind == Set || op.Kind == Reset {
			ops = slices.DeleteFunc(ops, func(old Op) bool { return old.Field == op.Field })
		}
		ops = append(ops, op)
	}
	return ops
}

// Without returns the operations on other fields than the given ones.
func Without(ops []Op, fields []string) []Op {
	if len(fields) == 0 {
		return ops
	}
	return slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return slices.Contains(fields, op.Field) })
}

// Surviving returns the operations that an edit does not supersede, which it does
// by replacing their field or by writing to their key.
func Surviving(ops, edit []Op) []Op {
	type target struct {
		field, key string
		whole      bool
	}
	written := map[target]bool{}
	for _, op := range edit {
		if op.Kind == Set || op.Kind == Reset || op.keyed() {
			written[target{op.Field, op.Key, !op.keyed()}] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(ops), func(op Op) bool {
		return written[target{field: op.Field, whole: true}] || op.keyed() && written[target{field: op.Field, key: op.Key}]
	})
}

// Entangled returns the fields on which an edit means something else before the
// operations than after them: they replace the field, or place an element that it changes.
func Entangled(ops, edit []Op) (fields []string) {
	for _, op := range ops {
		if op.Kind != Reset && op.Kind != Upsert {
			continue
		}
		if slices.ContainsFunc(edit, func(e Op) bool {
			return e.Field == op.Field && (op.Kind == Reset || e.Kind == Upsert && e.Key == op.Key)
		}) {
			fields = append(fields, op.Field)
		}
	}
	return fields
}

func (op Op) keyed() bool {
	return op.Kind == Put || op.Kind == Delete || op.Kind == Upsert || op.Kind == Remove
}

// Fields returns the fields that the operations write, sorted.
func Fields(ops []Op) (fields []string) {
	for _, op := range ops {
		fields = append(fields, op.Field)
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// Only returns the operations on the given fields.
func Only(ops []Op, fields []string) []Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return !slices.Contains(fields, op.Field) })
}

// Assigned returns the plain fields that the operations write.
func Assigned(ops []Op) (fields []string) {
	for _, op := range ops {
		if op.Kind == Set {
			fields = append(fields, op.Field)
		}
	}
	return fields
}

// Run returns the keys of the leading operations that have the same field and
// kind. Removing many keys at once costs no more than removing one.
func Run(ops []Op) (keys []string) {
	for _, op := range ops {
		if op.Field != ops[0].Field || op.Kind != ops[0].Kind {
			break
		}
		keys = append(keys, op.Key)
	}
	return keys
}
