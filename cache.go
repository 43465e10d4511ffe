package fermata

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/lru"
	"github.com/fermata/fermata/internal/engine/plan"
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

type nodeCache struct {
	key   func(draft any) string
	ttl   time.Duration
	store CacheStore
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

// cachedTask is what a node did, before its routes ran.
type cachedTask struct {
	Writes []delta.Op  `json:"writes"`
	Chose  []plan.Task `json:"chose,omitempty"`
}

// throughCache fills the task from the cache, or else runs it and fills the cache.
func (t *task) throughCache(ctx context.Context, run func() journal.Outcome) journal.Outcome {
	var key string
	if t.err = protect(func() (err error) { key, err = t.cacheKey(); return err }); t.err != nil {
		return journal.Failed
	}
	cache := t.node.cache
	if data, ok := cache.store.Get(ctx, key); ok && t.restore(data) {
		return journal.Cached
	}
	outcome := run()
	if outcome != journal.Done || t.exit != nil || t.action.Memory != nil {
		return outcome
	}
	if writes, err := t.draft.Writes(); err == nil {
		if data, err := codec.Encode(nil, cachedTask{writes, t.chose}); err == nil {
			cache.store.Set(ctx, key, data, cache.ttl)
		}
	}
	return outcome
}

func (t *task) cacheKey() (string, error) {
	p := t.level.program
	prefix := fmt.Sprintf("%q %d %q %q ", p.name, p.version, t.node.name, t.action.Item)
	if key := t.node.cache.key; key != nil {
		return journal.Hash(prefix + key(t.draft.State)), nil
	}
	whole, err := codec.Encode([]byte(prefix), p.values(t.level.frame.State))
	return journal.Hash(string(whole)), err
}

// restore writes a cached task to the draft, if it still fits the graph.
func (t *task) restore(data []byte) bool {
	var cached cachedTask
	if json.Unmarshal(data, &cached) != nil {
		return false
	}
	if _, err := t.level.program.schema.Restore(cached.Writes); err != nil {
		return false
	}
	for _, chosen := range cached.Chose {
		if t.node.mayReach(chosen.Node) != nil {
			return false
		}
	}
	t.chose = cached.Chose
	return t.draft.Replay(cached.Writes) == nil
}

type localCache struct{ entries *lru.Cache[localEntry] }

type localEntry struct {
	value   []byte
	expires time.Time
}

func (c localCache) Get(_ context.Context, key string) ([]byte, bool) {
	entry, ok := c.entries.Get(key)
	return entry.value, ok && (entry.expires.IsZero() || time.Now().Before(entry.expires))
}

func (c localCache) Set(_ context.Context, key string, value []byte, ttl time.Duration) {
	entry := localEntry{value: value}
	if ttl > 0 {
		entry.expires = time.Now().Add(ttl)
	}
	c.entries.Put(key, entry, len(value))
}
