package coll

// Entry is an element of a [Keyed].
type Entry[T any] struct {
	Key   string
	Value T
}

// Keyed is a persistent list whose elements can be replaced and removed by key.
type Keyed[T any] struct {
	Seq[Entry[T]]
	index Tree[int]
}

// KeyedOf returns the list that putting each entry in turn would give, with all
// of them settled. It takes over the array of entries.
func KeyedOf[T any](entries []Entry[T]) (k Keyed[T]) {
	for i := range entries {
		k.index.root = k.index.put(k.index.root, entries[i].Key, i, false)
	}
	if k.index.Len() == len(entries) { // keys seldom repeat
		k.settled = VecOf(entries)
		return k
	}
	kept := entries[:0]
	k.index = Tree[int]{}
	for _, entry := range entries {
		if i, repeated := k.index.Get(entry.Key); repeated {
			kept[i] = entry
			continue
		}
		k.index.root = k.index.put(k.index.root, entry.Key, len(kept), false)
		kept = append(kept, entry)
	}
	k.settled = VecOf(kept)
	return k
}

// Get returns the element with the key.
func (k *Keyed[T]) Get(key string) (value T, ok bool) {
	if i, ok := k.index.Get(key); ok {
		return k.At(i).Value, true
	}
	return value, false
}

// Put replaces the element with the key in its place, or else appends one.
func (k *Keyed[T]) Put(key string, value T) {
	if i, ok := k.index.Get(key); ok {
		k.Set(i, Entry[T]{key, value})
		return
	}
	k.index = k.index.Put(key, k.Len())
	k.Append(Entry[T]{key, value})
}

// Remove drops the elements with the keys. One call costs O(n log n), however
// many keys it has.
func (k *Keyed[T]) Remove(keys ...string) {
	left := k.index
	for _, key := range keys {
		left = left.Delete(key)
	}
	if left.Len() == k.index.Len() {
		return
	}
	kept := make([]Entry[T], 0, left.Len())
	for _, entry := range k.All() {
		if _, ok := left.Get(entry.Key); ok {
			kept = append(kept, entry)
		}
	}
	*k = KeyedOf(kept)
}
