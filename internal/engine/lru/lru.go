// Package lru is a cache that is bounded in both entries and bytes.
package lru

import (
	"container/list"
	"sync"
)

// Cache drops its least recently used entries. It is safe for concurrent use.
type Cache[V any] struct {
	maxEntries, maxBytes int

	mu      sync.Mutex
	bytes   int
	recency list.List // of *entry[V], newest first
	entries map[string]*list.Element
}

type entry[V any] struct {
	key   string
	value V
	bytes int
}

// New returns an empty cache.
func New[V any](maxEntries, maxBytes int) *Cache[V] {
	return &Cache[V]{maxEntries: maxEntries, maxBytes: maxBytes, entries: map[string]*list.Element{}}
}

// Get returns the value of key.
func (c *Cache[V]) Get(key string) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.entries[key]
	if !ok {
		return value, false
	}
	c.recency.MoveToFront(element)
	return element.Value.(*entry[V]).value, true
}

// Take removes the value of key and returns it, so that the caller has it alone.
func (c *Cache[V]) Take(key string) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.remove(key)
}

// Put stores a value of the given size, unless it is larger than the cache.
func (c *Cache[V]) Put(key string, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
	if bytes > c.maxBytes {
		return
	}
	c.entries[key] = c.recency.PushFront(&entry[V]{key, value, bytes})
	c.bytes += bytes
	for len(c.entries) > c.maxEntries || c.bytes > c.maxBytes {
		c.remove(c.recency.Back().Value.(*entry[V]).key)
	}
}

func (c *Cache[V]) remove(key string) (value V, ok bool) {
	element, ok := c.entries[key]
	if !ok {
		return value, false
	}
	old := c.recency.Remove(element).(*entry[V])
	delete(c.entries, key)
	c.bytes -= old.bytes
	return old.value, true
}
