package state

import (
	"encoding/json"
	"errors"
	"reflect"
	"strconv"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
)

// Number is what a [Sum] can hold. float32 is left out because the stored
// operations add in 64 bits.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float64
}

// Sum is the core of a field whose additions merge.
type Sum[N Number] struct {
	mark
	base, added N
	overflowed  bool
}

var errOverflow = errors.New("the sum overflows its type")

func (s *Sum[N]) Value() N { return s.base + s.added }

func (s *Sum[N]) Add(n N) {
	if s.writable() {
		s.overflowed = s.overflowed || overflows(s.added, n) || overflows(s.base, s.added+n)
		s.added += n
	}
}

func (s *Sum[N]) Reset(n N) {
	if s.writable() {
		*s = Sum[N]{mark: s.cleared(), base: n}
	}
}

// overflows also holds for a float sum that is infinite or not a number.
func overflows[N Number](a, b N) bool {
	sum := a + b
	return b > 0 && sum < a || b < 0 && sum > a || sum*0 != 0
}

func isFloat[N Number]() bool { return N(1)/2 != 0 }

// marshalNumber sidesteps any encoding of N's own, as documents must add to it.
func (s *Sum[N]) marshalNumber(n N) (json.RawMessage, error) {
	switch {
	case s.overflowed:
		return nil, errOverflow
	case isFloat[N]():
		return codec.Marshal(float64(n))
	case n < 0:
		return strconv.AppendInt(nil, int64(n), 10), nil
	default:
		return strconv.AppendUint(nil, uint64(n), 10), nil
	}
}

func unmarshalNumber[N Number](data []byte) (N, error) {
	switch {
	case isFloat[N]():
		return unmarshalAs[N, float64](data)
	case len(data) > 0 && data[0] == '-':
		return unmarshalAs[N, int64](data)
	default:
		return unmarshalAs[N, uint64](data)
	}
}

func unmarshalAs[N, Wide Number](data []byte) (N, error) {
	var wide Wide
	if err := json.Unmarshal(data, &wide); err != nil {
		return 0, err
	}
	if n := N(wide); Wide(n) == wide && (n < 0) == (wide < 0) {
		return n, nil
	}
	return 0, errOverflow
}

func (s *Sum[N]) MarshalJSON() ([]byte, error) { return s.marshalNumber(s.Value()) }

func (s *Sum[N]) UnmarshalJSON(data []byte) error {
	n, err := unmarshalNumber[N](data)
	s.Reset(n)
	return err
}

func (*Sum[N]) describe() (Kind, reflect.Type) { return KindSum, reflect.TypeFor[N]() }
func (*Sum[N]) exact() bool                    { return true }
func (s *Sum[N]) written() bool                { return s.added != 0 || s.overflowed }

func (s *Sum[N]) appendWrites(ops []delta.Op, field string) ([]delta.Op, error) {
	kind := delta.Add
	if isFloat[N]() {
		kind = delta.AddFloat
	}
	data, err := s.marshalNumber(s.added)
	return append(ops, delta.Op{Field: field, Kind: kind, Value: data}), err
}

func (s *Sum[N]) appendWhole(ops []delta.Op, field string) ([]delta.Op, error) {
	data, err := s.MarshalJSON()
	return append(ops, delta.Op{Field: field, Kind: delta.Reset, Value: data}), err
}

func (s *Sum[N]) replay(ops []delta.Op) (int, error) {
	switch op := ops[0]; op.Kind {
	case delta.Set, delta.Reset:
		return replayReset(s, op)
	case delta.Add, delta.AddFloat:
		return 1, s.input(op.Value)
	default:
		return 0, errMisfit(op, KindSum)
	}
}

func (s *Sum[N]) input(data json.RawMessage) error {
	n, err := unmarshalNumber[N](data)
	s.Add(n)
	return err
}

func (s *Sum[N]) become(target Reducer) {
	have, want := s.Value(), target.(*Sum[N]).Value()
	if overflows(have, want-have) {
		s.Reset(want)
		return
	}
	s.Add(want - have)
}

func (s *Sum[N]) absorb(draft Reducer) error {
	added := draft.(*Sum[N]).added
	if overflows(s.base, added) {
		return errOverflow
	}
	s.base += added
	return nil
}

func (s *Sum[N]) settle() { s.base, s.added = s.Value(), 0 }
