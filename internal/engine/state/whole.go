package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

var errRepeatedKey = errors.New("two elements have the same key; give each one an ID of its own")

// checkKept refuses a field's new value if decoding it lost something in silence: an
// element to another with its key, or a null to a zero value. data has been decoded into r.
func checkKept(f *Field, r Reducer, data json.RawMessage) error {
	switch f.Kind {
	case KindKeyed:
		var elements []json.RawMessage
		_ = json.Unmarshal(data, &elements)
		if list, ok := r.(interface{ Len() int }); ok && list.Len() < len(elements) {
			return errRepeatedKey
		}
	case KindMap:
		var members Values
		_ = json.Unmarshal(data, &members)
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if string(members[key]) == "null" && !holdsNull(f.JSONType.Elem()) {
				return fmt.Errorf("the value of %q cannot be null; leave the key out to remove it", key)
			}
		}
	}
	return nil
}

func holdsNull(t reflect.Type) bool {
	return slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map}, t.Kind()) ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}
