package state

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/fermata/fermata/internal/engine/delta"
)

// Kind is how a field takes writes.
type Kind string

// The kinds of field.
const (
	KindPlain   Kind = "plain"
	KindList    Kind = "list"
	KindMap     Kind = "map"
	KindSum     Kind = "sum"
	KindKeyed   Kind = "keyed"
	KindReduced Kind = "reduced"
)

// Reducer is a field that records its writes as operations. Methods that take
// another Reducer take one of the same type.
type Reducer interface {
	json.Marshaler
	json.Unmarshaler
	relocatable

	marker() *mark
	// describe returns the kind and the type of the field's JSON.
	describe() (Kind, reflect.Type)
	// exact reports whether values come back from JSON just as they were.
	exact() bool
	// written reports whether any operation has been recorded.
	written() bool
	// appendWrites appends the recorded operations.
	appendWrites(ops []delta.Op, field string) ([]delta.Op, error)
	// appendWhole appends operations that replace the field with its content.
	appendWhole(ops []delta.Op, field string) ([]delta.Op, error)
	// replay records the first few of ops again, and returns how many.
	replay(ops []delta.Op) (int, error)
	// input records a write that is given as JSON.
	input(data json.RawMessage) error
	// become records the writes that make the content equal to target's.
	become(target Reducer)
	// absorb applies a draft's operations for good.
	absorb(draft Reducer) error
	// settle forgets the recorded operations and keeps their effect.
	settle()
}

// mark ties a field to the draft that it is in. A field with any other mark has
// been assigned over, which counts as a reset.
type mark struct {
	draft *Draft
	field int32
	reset bool
}

func (m *mark) marker() *mark { return m }

// writable reports whether a write may go ahead.
func (m *mark) writable() bool {
	return m.draft == nil || m.draft.allowWrite(m)
}

// cleared returns the mark of the same field after a reset.
func (m *mark) cleared() mark { return mark{m.draft, m.field, true} }

func errMisfit(op delta.Op, kind Kind) error {
	return fmt.Errorf("a stored %q does not fit a %s field; declare a state migration", op.Kind, kind)
}

// replayReset is how every kind replays a Reset.
func replayReset(r Reducer, op delta.Op) (int, error) {
	return 1, r.UnmarshalJSON(op.Value)
}

// catchMethod turns a panic in a method of the user's into an error. The engine
// calls those outside any node, where nothing else would recover.
func catchMethod(name string, err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("its %s method panicked: %v", name, v)
	}
}
