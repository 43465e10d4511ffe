package fermata

import (
	"context"
	"time"

	"github.com/fermata/fermata/internal/engine/lru"
)

// Cache reuses a node's update, across threads, when the node would see the same
// thing again. A task that asked a question is never cached.
type Cache[S any] struct {
	// Key says what the update depends on. Nil means the whole state. A worker's
	// item is always part of the key.
	//
	// Assigning a plain field the value that it has is no write, so include the
	// plain fields that the node writes unless they always start out the same.
	Key func(s *S) string
	// TTL is how long an entry lasts. Zero means until it is evicted.
	TTL time.Duration
	// Store keeps the entries. Nil keeps the 1,024 most recently used, up to
	// 32 MiB, in this process.
	Store CacheStore
}

// CacheStore keeps the entries of a [Cache]. It may forget any of them, so an
// implementation treats its own failures as misses.
type CacheStore interface {
	Get(ctx context.Context, key string) (value []byte, ok bool)
	// Set stores an entry. A ttl of zero means no expiry.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration)
}

func (c *Cache[S]) untyped() *nodeCache {
	if c == nil {
		return nil
	}
	cache := &nodeCache{ttl: c.TTL, store: c.Store}
	if key := c.Key; key != nil {
		cache.key = func(draft any) string { return key(draft.(*S)) }
	}
	if cache.store == nil {
		cache.store = localCache{lru.New[localEntry](1024, 32<<20)}
	}
	return cache
}
