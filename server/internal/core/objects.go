package core

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
)

// HasAll reports whether an object has each member of the filter, with an equal value.
func HasAll(object, filter wire.Object) bool {
	for name, want := range filter {
		if got, ok := object[name]; !ok || !reflect.DeepEqual(parsed(got), parsed(want)) {
			return false
		}
	}
	return true
}

func parsed(data json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it was checked on the way in
	return value
}

// Merged returns a new object in which the members of later ones win.
func Merged(objects ...wire.Object) wire.Object {
	var all wire.Object
	for _, object := range objects {
		if all == nil && len(object) > 0 {
			all = wire.Object{}
		}
		maps.Copy(all, object)
	}
	return all
}

// DerivedID returns the same UUID for the same parts, on every replica.
func DerivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, wire.Raw(parts)).String()
}

// Deref returns the zero value for nil.
func Deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
