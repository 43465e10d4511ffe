package state

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/goroutine"
)

// ErrRecordedWrite is a write from a function whose result is recorded. It
// would be lost whenever the record is used in place of the function.
var ErrRecordedWrite = errors.New("written inside Do or Go; return the value and write it in the node")

// guard knows which goroutines are barred from writing to a draft.
type guard struct {
	active atomic.Int32 // keeps the usual write off the lock
	mu     sync.Mutex
	barred []goroutine.ID
	broken atomic.Pointer[Error]
}

func (d *Draft) guarded() *guard {
	d.guard.CompareAndSwap(nil, new(guard))
	return d.guard.Load()
}

// Bar stops a goroutine from writing to the draft's reducer fields until lift
// is called. An attempt makes the draft's End fail.
func (d *Draft) Bar(id goroutine.ID) (lift func()) {
	g := d.guarded()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.barred = append(g.barred, id)
	g.active.Add(1)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		i := slices.Index(g.barred, id)
		g.barred = slices.Delete(g.barred, i, i+1)
		g.active.Add(-1)
	}
}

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
	if g == nil || g.active.Load() == 0 {
		return true
	}
	f := &d.schema.Fields[m.field]
	if f.reducer(d.State).marker() != m {
		return true // a copy of the field, which is the function's own
	}
	id := goroutine.Current()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.barred, id) {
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
