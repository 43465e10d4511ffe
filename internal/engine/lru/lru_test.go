package lru_test

import (
	"testing"

	"github.com/fermata/fermata/internal/engine/lru"
)

func TestTheLeastRecentlyUsedGoesFirst(t *testing.T) {
	cache := lru.New[int](3, 10)
	want := func(keys string) {
		t.Helper()
		var got []rune
		for _, key := range "abcdef" {
			if _, ok := cache.Get(string(key)); ok {
				got = append(got, key)
			}
		}
		if string(got) != keys {
			t.Fatalf("the cache holds %q, want %q", string(got), keys)
		}
	}
	cache.Put("a", 0, 1)
	cache.Put("b", 0, 1)
	cache.Put("c", 0, 1)
	cache.Get("a")
	cache.Put("d", 0, 1)
	want("acd")
	cache.Put("e", 0, 9)
	want("de")
	cache.Put("f", 0, 11)
	cache.Take("d")
	want("e")
}
