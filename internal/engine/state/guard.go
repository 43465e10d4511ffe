package state

import (
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/codec"
)

// ErrRecordedWrite is a write from a function whose result is recorded. It
// would be lost whenever the record is used in place of the function.
var ErrRecordedWrite = errors.New("written inside Do or Go; return the value and write it in the node")

// guard catches writes to a draft from functions whose results are recorded.
type guard struct {
	barred atomic.Pointer[func() bool]
	broken atomic.Pointer[Error]
}

func (d *Draft) guarded() *guard {
	d.guard.CompareAndSwap(nil, new(guard))
	return d.guard.Load()
}

// Guard has barred asked, before each write to a reducer field, whether the writer is
// a function whose result is recorded. Such a write makes the draft's End fail.
func (d *Draft) Guard(barred func() bool) { d.guarded().barred.Store(&barred) }

// Watch notes the draft's fields. If any has changed when check is
// called, the draft's End fails. Only the draft's own goroutine may use it.
func (d *Draft) Watch() (check func()) {
	for i := range d.schema.Fields {
		if f := &d.schema.Fields[i]; f.Kind == KindPlain && !f.exact && !codec.Storable(f.in(d.State).Addr().Interface()) {
			return func() {} // it cannot be copied, and End will say why
		}
	}
	before := d.schema.Copy(d.State)
	return func() {
		for i := range d.schema.Fields {
			if f := &d.schema.Fields[i]; !f.same(before, d.State) {
				d.guarded().broken.CompareAndSwap(nil, &Error{f.Name, ErrRecordedWrite})
			}
		}
	}
}

// same is quick for a reducer field too, whose copies share their contents.
func (f *Field) same(a, b any) bool {
	if f.Kind == KindPlain {
		return f.equal(f.in(a), f.in(b))
	}
	return reflect.DeepEqual(f.reducer(a), f.reducer(b))
}

func (d *Draft) allowWrite(m *mark) bool {
	g := d.guard.Load()
	if g == nil {
		return true
	}
	f, barred := &d.schema.Fields[m.field], g.barred.Load()
	// A field with another mark is a copy, which is the function's own.
	if barred == nil || f.reducer(d.State).marker() != m || !(*barred)() {
		return true
	}
	g.broken.CompareAndSwap(nil, &Error{f.Name, ErrRecordedWrite})
	return false
}

func (g *guard) violation() error {
	if g == nil {
		return nil
	}
	if err := g.broken.Load(); err != nil {
		return err
	}
	return nil
}
