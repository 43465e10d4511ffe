package coll

import (
	"hash/maphash"
	"iter"
	"strings"
)

// Tree is a persistent map ordered by key. It is a treap, so reads and writes
// cost O(log n).
type Tree[V any] struct {
	root *node[V]
	size int
}

type node[V any] struct {
	key         string
	value       V
	priority    uint64
	left, right *node[V]
}

// The seed is random so that chosen keys cannot unbalance a tree.
var prioritySeed = maphash.MakeSeed()

// TreeOf returns the tree with the given pairs, the last winning for each key. It
// is several times cheaper than Put for each, which copies a path every time.
func TreeOf[V any](pairs iter.Seq2[string, V]) (t Tree[V]) {
	for key, value := range pairs {
		t.root = t.put(t.root, key, value, false)
	}
	return t
}

// Len returns the number of keys.
func (t Tree[V]) Len() int { return t.size }

// Get returns the value of key.
func (t Tree[V]) Get(key string) (value V, ok bool) {
	for n := t.root; n != nil; {
		switch {
		case key == n.key:
			return n.value, true
		case key < n.key:
			n = n.left
		default:
			n = n.right
		}
	}
	return value, false
}

// Put returns t with key set to value.
func (t Tree[V]) Put(key string, value V) Tree[V] {
	t.root = t.put(t.root, key, value, true)
	return t
}

// Delete returns t without key.
func (t Tree[V]) Delete(key string) Tree[V] {
	if _, ok := t.Get(key); !ok {
		return t
	}
	return Tree[V]{t.root.without(key), t.size - 1}
}

// All iterates in key order.
func (t Tree[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) { t.root.walk(yield) }
}

// put returns a node that no other tree has, which the caller is therefore free
// to rotate. If other trees may share n, that is a copy.
func (t *Tree[V]) put(n *node[V], key string, value V, shared bool) *node[V] {
	if n == nil {
		t.size++
		return &node[V]{key: key, value: value, priority: maphash.String(prioritySeed, key)}
	}
	if shared {
		n = new(*n)
	}
	switch order := strings.Compare(key, n.key); {
	case order == 0:
		n.value = value
	case order < 0:
		child := t.put(n.left, key, value, shared)
		if child.priority > n.priority {
			n.left, child.right = child.right, n
			return child
		}
		n.left = child
	default:
		child := t.put(n.right, key, value, shared)
		if child.priority > n.priority {
			n.right, child.left = child.left, n
			return child
		}
		n.right = child
	}
	return n
}

func (n *node[V]) without(key string) *node[V] {
	if key == n.key {
		return join(n.left, n.right)
	}
	fresh := new(*n)
	if key < n.key {
		fresh.left = n.left.without(key)
	} else {
		fresh.right = n.right.without(key)
	}
	return fresh
}

// join merges two treaps, where every key of low is below every key of high.
func join[V any](low, high *node[V]) *node[V] {
	switch {
	case low == nil:
		return high
	case high == nil:
		return low
	case low.priority > high.priority:
		fresh := new(*low)
		fresh.right = join(low.right, high)
		return fresh
	default:
		fresh := new(*high)
		fresh.left = join(low, high.left)
		return fresh
	}
}

func (n *node[V]) walk(yield func(string, V) bool) bool {
	return n == nil || n.left.walk(yield) && yield(n.key, n.value) && n.right.walk(yield)
}
