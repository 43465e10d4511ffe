package memory

import "slices"

// index keeps values in order, in groups. Queues grow at one end and shrink at the
// other, which costs a sorted slice nothing.
type index[K comparable, V any] struct {
	compare func(a, b V) int
	groups  map[K][]V
}

func newIndex[K comparable, V any](compare func(a, b V) int) index[K, V] {
	return index[K, V]{compare, map[K][]V{}}
}

// set adds a value to a group, or removes one that is there.
func (x index[K, V]) set(key K, value V, present bool) {
	group := x.groups[key]
	i, _ := slices.BinarySearchFunc(group, value, x.compare)
	switch {
	case present:
		x.groups[key] = slices.Insert(group, i, value)
	case len(group) == 1:
		delete(x.groups, key)
	case i < len(group)/2:
		copy(group[1:], group[:i])
		clear(group[:1])
		x.groups[key] = group[1:]
	default:
		x.groups[key] = slices.Delete(group, i, i+1)
	}
}

// first returns up to n values from the front of a group.
func (x index[K, V]) first(key K, n int) []V {
	group := x.groups[key]
	return group[:min(n, len(group))]
}
