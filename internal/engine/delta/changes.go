package delta

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/engine/coll"
)

// Element is a member of an object, or an element of a keyed list.
type Element = coll.Entry[json.RawMessage]

// changes holds a collection as the writes that build it, a nil value being a
// removal. A write then needs no index, and whoever reads the collection goes
// through all of it anyway.
type changes struct {
	writes coll.Vec[Element]
	// size is the weight of the writes, and live what that was when they were last
	// compacted. Compacting at a multiple of it bounds the memory that is wasted.
	size, live int
}

func (c changes) with(key string, value json.RawMessage) changes {
	const slack = 16 << 10
	c.writes, c.size = c.writes.Append(Element{Key: key, Value: value}), c.size+weight(key, value)
	if c.size > 3*c.live+slack {
		return changesOf(c.elements())
	}
	return c
}

// changesOf takes over the elements, whose keys all differ.
func changesOf(elements []Element) changes {
	c := changes{writes: coll.VecOf(elements)}
	for _, e := range elements {
		c.size += weight(e.Key, e.Value)
	}
	c.live = c.size
	return c
}

func weight(key string, value json.RawMessage) int {
	const overhead = 40
	return overhead + len(key) + len(value)
}

// elements returns what the writes add up to, in a new slice. An element that is
// replaced keeps its place.
func (c changes) elements() []Element {
	elements := make([]Element, 0, c.writes.Len())
	places := make(map[string]int, c.writes.Len())
	for _, write := range c.writes.Items() {
		if i, ok := places[write.Key]; ok && elements[i].Value != nil {
			elements[i] = write
			continue
		}
		places[write.Key] = len(elements)
		elements = append(elements, write)
	}
	return slices.DeleteFunc(elements, func(e Element) bool { return e.Value == nil })
}
