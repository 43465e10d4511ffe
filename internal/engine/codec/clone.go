package codec

import (
	"reflect"
	"time"
)

// Clone returns a deep copy of a storable value.
func Clone[T any](v T) T {
	Detach(reflect.ValueOf(&v).Elem())
	return v
}

// Detach gives v, which is addressable and storable, its own copy of
// everything that it refers to.
func Detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(detached(v.Elem()).Addr())
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(detached(v.Elem()))
		}
	case reflect.Slice:
		if !v.IsNil() {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			detachElements(v)
		}
	case reflect.Array:
		detachElements(v)
	case reflect.Map:
		if !v.IsNil() {
			fresh := reflect.MakeMapWithSize(v.Type(), v.Len())
			for entry := v.MapRange(); entry.Next(); {
				fresh.SetMapIndex(entry.Key(), detached(entry.Value()))
			}
			v.Set(fresh)
		}
	case reflect.Struct:
		detachStruct(v)
	}
}

func detached(v reflect.Value) reflect.Value {
	fresh := reflect.New(v.Type()).Elem()
	fresh.Set(v)
	Detach(fresh)
	return fresh
}

func detachElements(v reflect.Value) {
	if Flat(v.Type().Elem()) {
		return
	}
	for i := range v.Len() {
		Detach(v.Index(i))
	}
}

func detachStruct(v reflect.Value) {
	if v.Type() == reflect.TypeFor[time.Time]() {
		return // immutable
	}
	s := shapeOf(v.Type())
	for _, field := range s.fields {
		if !field.hidden {
			Detach(v.Field(field.index))
		}
	}
	// Only its own encoding reaches the insides of a type such as big.Int.
	if s.opaque && s.selfEncoding && v.CanSet() && !v.IsZero() {
		fresh := reflect.New(v.Type())
		if data, err := Encode(nil, v.Addr().Interface()); err == nil && Unmarshal(data, fresh.Interface()) == nil {
			v.Set(fresh.Elem())
		}
	}
}
