package delta

import (
	"encoding/json"
	"errors"
	"math/big"
	"strconv"
)

// apply returns what a field becomes after the first of ops, or after the first
// few where that is cheaper, and how many it used.
func apply(old value, ops []Op) (next value, used int, err error) {
	op := ops[0]
	if len(op.Value) == 0 && op.Kind != Delete && op.Kind != Remove {
		return nil, 0, errors.New("no value")
	}
	switch op.Kind {
	case Set, Reset:
		next = whole(op.Value)
	case Merge:
		next = old
	case Append:
		return appendTo(old, ops)
	case Add:
		next, err = addInt(numberOf(old), op.Value)
	case AddFloat:
		next, err = addFloat(numberOf(old), op.Value)
	case Put, Delete:
		next, err = changeMember(old, op)
	case Upsert, Remove:
		next, err = changeElement(old, op)
	default:
		err = errors.New("unknown operation")
	}
	return next, 1, err
}

func appendTo(old value, ops []Op) (next value, used int, err error) {
	a, err := asArray(old)
	for ; err == nil && used < len(ops) && ops[used].Kind == Append && ops[used].Field == ops[0].Field; used++ {
		a, err = a.extend(ops[used].Value)
	}
	return a, used, err
}

func changeMember(old value, op Op) (value, error) {
	o, err := asObject(old)
	return object{o.with(op.Key, written(op))}, err
}

func changeElement(old value, op Op) (value, error) {
	k, err := asKeyed(old)
	return keyed{k.with(op.Key, written(op))}, err
}

// written returns what an operation on one key leaves there, which is nil for a removal.
func written(op Op) json.RawMessage {
	if op.Kind == Delete || op.Kind == Remove {
		return nil
	}
	return op.Value
}

func numberOf(v value) json.RawMessage {
	if data := jsonOf(v); data != nil {
		return data
	}
	return json.RawMessage("0")
}

func addInt(a, b json.RawMessage) (value, error) {
	const safeBits = 62 // two such numbers cannot overflow an int64
	x, errX := strconv.ParseInt(string(a), 10, safeBits)
	y, errY := strconv.ParseInt(string(b), 10, safeBits)
	if errX == nil && errY == nil {
		return whole(strconv.AppendInt(nil, x+y, 10)), nil
	}
	const maxDigits = 40
	var bigX, bigY big.Int
	if len(a) > maxDigits || len(b) > maxDigits || bigX.UnmarshalJSON(a) != nil || bigY.UnmarshalJSON(b) != nil {
		return nil, errors.New("not an integer")
	}
	return whole(bigX.Add(&bigX, &bigY).Append(nil, 10)), nil
}

func addFloat(a, b json.RawMessage) (value, error) {
	x, errX := strconv.ParseFloat(string(a), 64)
	y, errY := strconv.ParseFloat(string(b), 64)
	if errX != nil || errY != nil {
		return nil, errors.New("not a number")
	}
	sum, err := json.Marshal(x + y)
	return whole(sum), err
}
