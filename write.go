package fermata

import (
	"encoding/json"

	"github.com/fermata/fermata/internal/engine/delta"
)

// Write is one operation on one field, in its stored form.
type Write struct {
	Field string
	Op    Op
	// Key names the element of a [Keyed], or the member of a [Map].
	Key   string
	Value json.RawMessage
}

// Op is what a [Write] does.
type Op string

// The operations.
const (
	OpSet      Op = "set"    // assigns a plain field
	OpReset    Op = "reset"  // replaces a field of any other kind
	OpAppend   Op = "append" // adds the elements of the array Value to a [List]
	OpUpsert   Op = "upsert" // replaces or appends an element of a [Keyed]
	OpRemove   Op = "remove" // drops an element of a [Keyed]
	OpPut      Op = "put"    // sets a member of a [Map]
	OpDelete   Op = "delete" // drops a member of a [Map]
	OpAdd      Op = "add"    // adds to a [Sum] of integers
	OpAddFloat Op = "addf"   // adds to a [Sum] of floating-point numbers
	OpMerge    Op = "merge"  // is given to the reducer of a [Reduced]
)

func writesOf(ops []delta.Op) []Write {
	return convert(ops, func(op delta.Op) Write { return Write{op.Field, Op(op.Kind), op.Key, op.Value} })
}
