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

type nodeCache struct {
	key   func(draft any) string
	ttl   time.Duration
	store CacheStore
}

// cachedTask is what a node did, before its routes ran.
type cachedTask struct {
	Writes []delta.Op  `json:"writes"`
	Chose  []plan.Task `json:"chose,omitempty"`
}

// throughCache fills the task from the cache, or else runs it and fills the cache.
func (t *task) throughCache(ctx context.Context, run func() journal.Outcome) (outcome journal.Outcome) {
	cache := t.node.cache
	// The key function and the cache's store are the user's code.
	err := protect(func() error {
		key, err := t.cacheKey()
		if err != nil {
			return err
		}
		if data, ok := cache.store.Get(ctx, key); ok && t.restore(data) {
			outcome = journal.Cached
			return nil
		}
		outcome = run()
		if outcome != journal.Done || t.exit != nil || t.action.Memory != nil {
			return nil
		}
		if writes, err := t.draft.Writes(); err == nil {
			if data, err := codec.Encode(nil, cachedTask{writes, t.chose}); err == nil {
				cache.store.Set(ctx, key, data, cache.ttl)
			}
		}
		return nil
	})
	if err != nil {
		outcome, t.err = journal.Failed, err
	}
	return outcome
}

func (t *task) cacheKey() (string, error) {
	p := t.graph.program
	prefix := fmt.Sprintf("%q %d %q %q ", p.name, p.version, t.node.name, t.action.Item)
	if key := t.node.cache.key; key != nil {
		return journal.Hash(prefix + key(t.draft.State)), nil
	}
	whole, err := codec.Encode([]byte(prefix), p.values(t.graph.frame.State))
	return journal.Hash(string(whole)), err
}

// restore writes a cached task to the draft, if it still fits the graph.
func (t *task) restore(data []byte) bool {
	var cached cachedTask
	if json.Unmarshal(data, &cached) != nil {
		return false
	}
	if _, err := t.graph.program.schema.Restore(cached.Writes); err != nil {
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
