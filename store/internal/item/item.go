// Package item holds the rules of [store.Items] that do not depend on where
// items are kept, so that all stores apply them alike.
package item

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// SweepSize is how many expired items a write removes on its way. A write adds
// one at most, so they cannot pile up.
const SweepSize = 16

// Name is an item's name as stores keep it.
type Name struct {
	// Path is the namespace in a form that sorts and matches as text.
	Path string
	Key  string
}

// NameOf checks a namespace and a key.
func NameOf(namespace []string, key string) (Name, error) {
	if len(namespace) == 0 {
		return Name{}, contract.Invalid("namespace is empty")
	}
	if store.ValidateID(key) != nil {
		return Name{}, contract.Invalid("item key %.80q must be 1 to %d bytes of UTF-8 with no NUL", key, store.MaxIDBytes)
	}
	path, err := pathOf(namespace)
	return Name{path, key}, err
}

// Fail names the item in an error. It passes nil through.
func (n Name) Fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("item %q in %q: %w", n.Key, Labels(n.Path), err)
}

// CheckPut checks a put, and gives it a vector of unit length.
func CheckPut(put *store.ItemPut) (Name, error) {
	name, err := NameOf(put.Namespace, put.Key)
	if err != nil {
		return name, err
	}
	if put.TTL < 0 {
		return name, name.Fail(contract.Invalid("TTL %v is negative", put.TTL))
	}
	if err := checkValue(put.Value); err != nil {
		return name, name.Fail(err)
	}
	put.Vector, err = normalize(put.Vector)
	return name, name.Fail(err)
}

func checkValue(value json.RawMessage) error {
	if len(value) > store.MaxItemBytes {
		return contract.Invalid("value is over %d bytes", store.MaxItemBytes)
	}
	if !json.Valid(value) || !utf8.Valid(value) {
		return contract.Invalid("value is not JSON")
	}
	return nil
}

func checkPage(offset int, limit *int) error {
	if offset < 0 || *limit < 0 {
		return contract.Invalid("limit and offset must not be negative")
	}
	if *limit == 0 {
		*limit = store.DefaultLimit
	}
	return nil
}
