package state

import (
	"reflect"
	"unsafe"
)

// Every task visits every field twice. Going by offsets, and not by reflection,
// makes that nearly free; this file is the only one that does.

// place is where a field is in its state.
type place struct {
	offset, size uintptr
	// core is the field's Reducer in some state, and coreOffset is where that is.
	core       Reducer
	coreOffset uintptr
}

// placeOf measures a field in a sample state.
func placeOf(state any, field reflect.Value, core Reducer) place {
	base := reflect.ValueOf(state).Pointer()
	p := place{offset: field.UnsafeAddr() - base, size: field.Type().Size(), core: core}
	if core != nil {
		p.coreOffset = reflect.ValueOf(core).Pointer() - base
	}
	return p
}

// address is where a state is. It is worth finding once for all the fields.
type address struct{ base unsafe.Pointer }

func addressOf(state any) address { return address{reflect.ValueOf(state).UnsafePointer()} }

func (f *Field) in(state any) reflect.Value {
	return reflect.ValueOf(state).Elem().FieldByIndex(f.index)
}

func (f *Field) reducer(state any) Reducer { return f.reducerAt(addressOf(state)) }

func (f *Field) reducerAt(state address) Reducer {
	return f.core.sibling(unsafe.Add(state.base, f.coreOffset))
}

// untouched reports whether a field has the very same bits in two states.
func (f *Field) untouched(a, b address) bool { return f.size == 0 || f.bits(a) == f.bits(b) }

func (f *Field) bits(state address) string {
	return unsafe.String((*byte)(unsafe.Add(state.base, f.offset)), f.size)
}

func (*List[T]) sibling(p unsafe.Pointer) Reducer    { return (*List[T])(p) }
func (*Keyed[T]) sibling(p unsafe.Pointer) Reducer   { return (*Keyed[T])(p) }
func (*Map[V]) sibling(p unsafe.Pointer) Reducer     { return (*Map[V])(p) }
func (*Sum[N]) sibling(p unsafe.Pointer) Reducer     { return (*Sum[N])(p) }
func (*Reduced[T]) sibling(p unsafe.Pointer) Reducer { return (*Reduced[T])(p) }

type relocatable interface {
	// sibling returns the Reducer of the same type at an address.
	sibling(unsafe.Pointer) Reducer
}
