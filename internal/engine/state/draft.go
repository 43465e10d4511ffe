package state

import (
	"bytes"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
)

// Draft is a private copy of a state that a node or an edit writes to. It must
// not be copied after Begin.
type Draft struct {
	// State points to the user's struct.
	State any

	schema *Schema
	base   any // nil under Restore
	// forced lists fields that count as written whole, whatever their value.
	forced []int
	guard  atomic.Pointer[guard] // nil until it is needed
}

// Update is what a draft wrote, in both stored and typed form.
type Update struct {
	Ops []delta.Op
	// state holds the written values in the fields that Ops names.
	state any
}

// Begin makes d a draft of base.
func (s *Schema) Begin(d *Draft, base any) {
	d.State, d.schema, d.base = s.Copy(base), s, base
	state := addressOf(d.State)
	for i := range s.Fields {
		if f := &s.Fields[i]; f.Kind != KindPlain {
			*f.reducerAt(state).marker() = mark{draft: d, field: int32(i)}
		}
	}
}

// Draft returns a new draft of base.
func (s *Schema) Draft(base any) *Draft {
	d := new(Draft)
	s.Begin(d, base)
	return d
}

// Base returns the state that the draft began from.
func (d *Draft) Base() any { return d.base }

// Writes returns what has been written so far, or an [*Error].
func (d *Draft) Writes() (ops []delta.Op, err error) {
	if err := d.guard.Load().violation(); err != nil {
		return nil, err
	}
	base, state := addressOf(d.base), addressOf(d.State)
	for i := range d.schema.Fields {
		f, forced := &d.schema.Fields[i], slices.Contains(d.forced, i)
		if f.Kind != KindPlain {
			ops, err = d.appendReducer(ops, i, f.reducerAt(state), forced)
		} else if forced || !f.untouched(base, state) && !f.equal(f.in(d.base), f.in(d.State)) {
			ops, err = d.appendPlain(ops, f)
		}
		if err != nil {
			return nil, fieldError(f.Name, err)
		}
	}
	return ops, nil
}

func (d *Draft) appendPlain(ops []delta.Op, f *Field) ([]delta.Op, error) {
	data, err := codec.MarshalValue(f.in(d.State))
	if err != nil {
		return nil, err
	}
	return append(ops, delta.Op{Field: f.Name, Kind: delta.Set, Value: data}), nil
}

func (f *Field) equal(a, b reflect.Value) bool {
	if f.exact {
		return a.Equal(b)
	}
	if reflect.DeepEqual(a.Addr().Interface(), b.Addr().Interface()) {
		return true
	}
	// Values that differ in Go may still be one value in JSON: 1 and json.Number("1").
	x, errX := codec.MarshalValue(a)
	y, errY := codec.MarshalValue(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func (d *Draft) appendReducer(ops []delta.Op, i int, r Reducer, forced bool) ([]delta.Op, error) {
	f, m := &d.schema.Fields[i], r.marker()
	if m.draft != d || int(m.field) != i || forced {
		*m = mark{draft: d, field: int32(i), reset: true}
	}
	switch {
	case m.reset:
		return r.appendWhole(ops, f.Name)
	case r.written():
		return r.appendWrites(ops, f.Name)
	default:
		return ops, nil
	}
}

// End returns what the draft wrote, or an [*Error].
func (d *Draft) End() (Update, error) {
	ops, err := d.Writes()
	if err != nil {
		return Update{}, err
	}
	// Going through JSON makes later nodes see what they would see after a
	// restart, and cuts ties to memory that the writer still holds.
	if slices.ContainsFunc(ops, func(op delta.Op) bool { return !d.schema.Field(op.Field).exact }) {
		return d.schema.Restore(ops)
	}
	return Update{ops, d.State}, nil
}

// Restore returns the update that has the given operations. It skips those on
// fields that the state no longer has.
func (s *Schema) Restore(ops []delta.Op) (Update, error) {
	d := &Draft{State: s.Zero(), schema: s}
	err := d.Replay(ops)
	return Update{ops, d.State}, err
}

// Replay writes stored operations to the draft, skipping fields that it lacks.
func (d *Draft) Replay(ops []delta.Op) (err error) {
	for len(ops) > 0 {
		used := 1
		switch f := d.schema.Field(ops[0].Field); {
		case f == nil:
		case f.Kind == KindReduced && ops[0].Kind == delta.Merge && d.base == nil && !f.reducer(d.State).marker().reset:
			// What the write merges into is not known here, and Merge must never see
			// a value that the field did not have.
			err = f.reducer(d.State).(queuer).queue(ops[0].Value)
		case f.Kind != KindPlain:
			used, err = f.reducer(d.State).replay(ops)
		case ops[0].Kind == delta.Set || ops[0].Kind == delta.Reset:
			err = f.assign(d.State, ops[0].Value, codec.Unmarshal)
		default:
			err = errMisfit(ops[0], KindPlain)
		}
		if err != nil {
			return fieldError(ops[0].Field, err)
		}
		ops = ops[used:]
	}
	return nil
}

// Force makes a field count as written whole, whatever its value.
func (d *Draft) Force(field string) { d.forced = append(d.forced, d.schema.byName[field]) }

// assign replaces a plain field, where decoding into it would merge.
func (f *Field) assign(state any, data []byte, unmarshal func([]byte, any) error) error {
	v := f.in(state)
	v.SetZero()
	return unmarshal(data, v.Addr().Interface())
}
