package recall

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/store"
)

// Filter matches the items whose fields, by JSON name, all equal the given
// values. A nested Filter reaches into an object, or compares with $eq, $ne, $gt,
// $gte, $lt or $lte:
//
//	Filter{"topic": "food", "stars": Filter{"$gte": 4}, "author": Filter{"name": "Ada"}}
//
// A field that is not there counts as null. Order holds only between two
// numbers or two strings. To match a whole object, use $eq.
type Filter map[string]any

const maxFilterDepth = 32

func (f Filter) conditions() ([]store.Condition, error) {
	// The trip through JSON makes structs, typed maps and raw JSON all alike.
	data, err := encode(f)
	var plain map[string]any
	if err == nil {
		err = decode(data, &plain)
	}
	if err != nil {
		return nil, fmt.Errorf("filter: %w", err)
	}
	return flatten(nil, plain)
}

func flatten(path []string, filter map[string]any) (all []store.Condition, err error) {
	if len(path) > maxFilterDepth {
		return nil, fmt.Errorf("%w: filter is nested more than %d deep", store.ErrInvalid, maxFilterDepth)
	}
	for _, name := range slices.Sorted(maps.Keys(filter)) {
		condition := store.Condition{Path: slices.Concat(path, []string{name}), Op: store.Equal}
		if strings.HasPrefix(name, "$") {
			condition = store.Condition{Path: path, Op: store.Op(name)}
		} else if nested, _ := filter[name].(map[string]any); len(nested) > 0 {
			inner, err := flatten(condition.Path, nested)
			if err != nil {
				return nil, err
			}
			all = append(all, inner...)
			continue
		}
		if condition.Value, err = encode(filter[name]); err != nil {
			return nil, err
		}
		all = append(all, condition)
	}
	return all, nil
}
