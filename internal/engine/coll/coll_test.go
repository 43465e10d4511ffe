package coll_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fermata/fermata/internal/engine/coll"
)

// version is each collection beside a plain model of it.
type version struct {
	seq     coll.Seq[int]
	tree    coll.Tree[int]
	keyed   coll.Keyed[int]
	list    []int
	members map[string]int
	entries []coll.Entry[int]
}

func (v version) changed(r *rand.Rand) version {
	v.list, v.members, v.entries = slices.Clone(v.list), maps.Clone(v.members), slices.Clone(v.entries)
	key, n := fmt.Sprint(r.IntN(40)), r.Int()
	at := slices.IndexFunc(v.entries, func(e coll.Entry[int]) bool { return e.Key == key })
	switch r.IntN(4) {
	case 0:
		v.seq.Settle(n)
		v.keyed.Settle()
		v.list = append(v.list, n)
		if n%8 == 0 {
			v.tree = coll.TreeOf(maps.All(v.members))
			v.keyed = coll.KeyedOf(slices.Concat(v.entries, v.entries))
		}
	case 1:
		v.tree = v.tree.Delete(key)
		v.keyed.Remove(key, "absent")
		delete(v.members, key)
		if at >= 0 {
			v.entries = slices.Delete(v.entries, at, at+1)
		}
	default:
		v.seq.Append(n, n)
		v.tree = v.tree.Put(key, n)
		v.keyed.Put(key, n)
		v.list, v.members[key] = append(v.list, n, n), n
		if at >= 0 {
			v.entries[at].Value = n
		} else {
			v.entries = append(v.entries, coll.Entry[int]{Key: key, Value: n})
		}
	}
	return v
}

func TestNoVersionSeesAnothersChanges(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	versions := []version{{members: map[string]int{}}}
	for range 1500 {
		from := versions[max(len(versions)-1-r.IntN(4), 0)]
		versions = append(versions, from.changed(r))
	}
	for i, v := range versions {
		var keys []string
		for key := range v.tree.All() {
			keys = append(keys, key)
		}
		switch {
		case !slices.Equal(v.seq.Slice(), v.list):
			t.Fatalf("version %d: the list is %v, want %v", i, v.seq.Slice(), v.list)
		case !maps.Equal(maps.Collect(v.tree.All()), v.members) || !slices.IsSorted(keys) || v.tree.Len() != len(keys):
			t.Fatalf("version %d: the tree has %v, want %v", i, keys, v.members)
		case !slices.Equal(v.keyed.Slice(), v.entries):
			t.Fatalf("version %d: the keyed list is %v, want %v", i, v.keyed.Slice(), v.entries)
		}
	}
}
