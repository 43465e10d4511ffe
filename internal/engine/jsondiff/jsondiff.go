// Package jsondiff finds the differences between two JSON objects.
package jsondiff

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// Change is a value that was added, removed or replaced.
type Change struct {
	Path          []string
	Before, After json.RawMessage
}

// maxDepth is where a difference is reported whole. Each level decodes its
// value again, so going on for ever would cost the square of the depth.
const maxDepth = 16

// Objects returns the changes from one object to another, in order of path.
// Numbers are compared as text, so none is rounded.
func Objects(before, after map[string]json.RawMessage) []Change {
	return objects(nil, nil, before, after)
}

func objects(changes []Change, path []string, before, after map[string]json.RawMessage) []Change {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		changes = values(changes, append(slices.Clip(path), key), before[key], after[key])
	}
	return changes
}

func arrays(changes []Change, path []string, before, after []json.RawMessage) []Change {
	same := 0
	for same < min(len(before), len(after)) && bytes.Equal(before[same], after[same]) {
		same++
	}
	// Leaving out the common end keeps one removal from showing as a shift of all the rest.
	for min(len(before), len(after)) > same && bytes.Equal(before[len(before)-1], after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	for i := same; i < max(len(before), len(after)); i++ {
		changes = values(changes, append(slices.Clip(path), strconv.Itoa(i)), at(before, i), at(after, i))
	}
	return changes
}

func at(items []json.RawMessage, i int) json.RawMessage {
	if i < len(items) {
		return items[i]
	}
	return nil
}

func values(changes []Change, path []string, before, after json.RawMessage) []Change {
	if bytes.Equal(before, after) {
		return changes
	}
	if len(path) < maxDepth {
		if x, y, ok := both[map[string]json.RawMessage]('{', before, after); ok {
			return objects(changes, path, x, y)
		}
		if x, y, ok := both[[]json.RawMessage]('[', before, after); ok {
			return arrays(changes, path, x, y)
		}
	}
	if x, y, ok := both[string]('"', before, after); ok && x == y {
		return changes
	}
	return append(changes, Change{path, before, after})
}

// both decodes two values if each begins with the given byte.
func both[T any](first byte, before, after json.RawMessage) (x, y T, ok bool) {
	ok = len(before) > 0 && len(after) > 0 && before[0] == first && after[0] == first &&
		json.Unmarshal(before, &x) == nil && json.Unmarshal(after, &y) == nil
	return x, y, ok
}
