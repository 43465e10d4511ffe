package storetest

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/store"
)

// RunItems is [Run] for long-term memory.
func RunItems(t *testing.T, open func(t *testing.T) store.Items) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(shelf)
	}{
		{"PutGetDelete", testPutGetDelete},
		{"Expiry", testItemExpiry},
		{"ConcurrentPuts", testConcurrentPuts},
		{"Prefixes", testItemPrefixes},
		{"Conditions", testItemConditions},
		{"Pages", testItemPages},
		{"Vectors", testItemVectors},
		{"Namespaces", testNamespaces},
		{"InvalidArguments", testInvalidItems},
		{"CancelledAndClosed", testItemsCancelledAndClosed},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(shelf{checker{t}, open(t)}) })
	}
}

// shelf is the [store.Items] under test.
type shelf struct {
	checker
	items store.Items
}

// labels splits a namespace written with slashes.
func labels(namespace string) []string {
	return strings.FieldsFunc(namespace, func(r rune) bool { return r == '/' })
}

func newPut(namespace, key, value string) store.ItemPut {
	return store.ItemPut{Namespace: labels(namespace), Key: key, Value: []byte(value)}
}

func (s shelf) put(put store.ItemPut) store.Item {
	s.Helper()
	s.ok(s.items.PutItem(s.Context(), put))
	item, err := s.items.GetItem(s.Context(), put.Namespace, put.Key)
	s.ok(err)
	return item
}

// putAfter puts an item with a later Updated than the given one's.
func (s shelf) putAfter(earlier store.Item, put store.ItemPut) (item store.Item) {
	s.Helper()
	s.eventually("the clock moves", func() bool {
		item = s.put(put)
		return item.Updated.After(earlier.Updated)
	})
	return item
}

func (s shelf) search(query store.ItemQuery) []store.Item {
	s.Helper()
	items, err := s.items.SearchItems(s.Context(), query)
	s.ok(err)
	return items
}

func (s shelf) keys(query store.ItemQuery) (keys []string) {
	s.Helper()
	for _, item := range s.search(query) {
		keys = append(keys, item.Key)
	}
	return keys
}

func (s shelf) namespaces(query store.NamespaceQuery) (joined []string) {
	s.Helper()
	namespaces, err := s.items.ListNamespaces(s.Context(), query)
	s.ok(err)
	for _, namespace := range namespaces {
		joined = append(joined, strings.Join(namespace, "/"))
	}
	return joined
}

func testPutGetDelete(s shelf) {
	put := newPut(`it's %_/a.b 🎵`, "k'\n\"", `{"z": "a\u0000b \\u0000 🎵", "n": 123456789012345678901234567890}`)
	s.fails("Get before Put", errOf(s.items.GetItem(s.Context(), put.Namespace, put.Key)), store.ErrNotFound)
	first := s.put(put)
	s.equal("item", first, store.Item{Namespace: put.Namespace, Key: put.Key, Value: put.Value, Created: first.Updated, Updated: first.Updated})
	s.equal("found by search", s.search(store.ItemQuery{}), []store.Item{first})

	put.Value = []byte(`"` + strings.Repeat("x", store.MaxItemBytes-2) + `"`)
	second := s.putAfter(first, put)
	s.equal("replaced value", string(second.Value), string(put.Value))
	s.equal("Created", second.Created, first.Created)

	s.put(store.ItemPut{Namespace: put.Namespace[:1], Key: put.Key, Value: []byte("null")})
	for range 2 {
		s.ok(s.items.DeleteItem(s.Context(), put.Namespace, put.Key))
	}
	s.fails("Get after Delete", errOf(s.items.GetItem(s.Context(), put.Namespace, put.Key)), store.ErrNotFound)
	s.equal("namespaces left", s.namespaces(store.NamespaceQuery{}), put.Namespace[:1])
}

func testItemExpiry(s shelf) {
	lasting := newPut("lasting", "lasting", "1")
	lasting.TTL = time.Hour
	item := s.put(lasting)
	s.equal("Expires", item.Expires, item.Updated.Add(time.Hour))
	lasting.TTL = 0
	s.equal("Expires after a put with no TTL", s.put(lasting).Expires, time.Time{})

	brief := newPut("brief", "brief", "1")
	old := s.put(brief)
	brief.TTL, brief.Vector = 2*time.Millisecond, []float32{1}
	s.ok(s.items.PutItem(s.Context(), brief))
	s.eventually("the item expires", func() bool { return len(s.keys(store.ItemQuery{})) == 1 })
	s.fails("Get", errOf(s.items.GetItem(s.Context(), brief.Namespace, brief.Key)), store.ErrNotFound)
	s.equal("found by vector", s.keys(store.ItemQuery{Vector: brief.Vector}), []string{})
	s.equal("namespaces", s.namespaces(store.NamespaceQuery{}), []string{"lasting"})
	brief.TTL = 0
	s.equal("an expired item is made anew", s.put(brief).Created.After(old.Created), true)
}

func testConcurrentPuts(s shelf) {
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			expiring := newPut("n", fmt.Sprint("expiring", i%3), "1")
			expiring.TTL = time.Microsecond
			for _, put := range []store.ItemPut{expiring, newPut("n", "shared", "1"), expiring, newPut("n", fmt.Sprint(i), "1")} {
				s.fails("Put", s.items.PutItem(s.Context(), put), nil)
			}
		})
	}
	group.Wait()
	s.eventually("only the lasting items are left", func() bool { return len(s.keys(store.ItemQuery{})) == 13 })
}

func (s shelf) callAll(ctx context.Context, namespace []string) map[string]error {
	return map[string]error{
		"PutItem":        s.items.PutItem(ctx, store.ItemPut{Namespace: namespace, Key: "k", Value: []byte("1")}),
		"GetItem":        errOf(s.items.GetItem(ctx, namespace, "k")),
		"DeleteItem":     s.items.DeleteItem(ctx, namespace, "k"),
		"SearchItems":    errOf(s.items.SearchItems(ctx, store.ItemQuery{Prefix: namespace})),
		"ListNamespaces": errOf(s.items.ListNamespaces(ctx, store.NamespaceQuery{Prefix: namespace})),
	}
}

func testInvalidItems(s shelf) {
	ctx := s.Context()
	for _, label := range []string{"", "a\x00", "a\x1fb", "\xff", strings.Repeat("x", store.MaxNamespaceBytes)} {
		for method, err := range s.callAll(ctx, []string{label}) {
			s.fails(fmt.Sprintf("%s %.9q", method, label), err, store.ErrInvalid)
		}
	}
	for what, spoil := range map[string]func(*store.ItemPut){
		"no namespace": func(p *store.ItemPut) { p.Namespace = nil },
		"no key":       func(p *store.ItemPut) { p.Key = "" },
		"no value":     func(p *store.ItemPut) { p.Value = nil },
		"not JSON":     func(p *store.ItemPut) { p.Value = []byte("{") },
		"large value":  func(p *store.ItemPut) { p.Value = []byte(strings.Repeat("1", store.MaxItemBytes+1)) },
		"negative TTL": func(p *store.ItemPut) { p.TTL = -1 },
		"zero vector":  func(p *store.ItemPut) { p.Vector = []float32{0, 0} },
		"NaN":          func(p *store.ItemPut) { p.Vector = []float32{1, float32(math.NaN())} },
		"long vector":  func(p *store.ItemPut) { p.Vector = append(make([]float32, store.MaxDimensions), 1) },
	} {
		put := newPut("n", "k", "1")
		spoil(&put)
		s.fails(what, s.items.PutItem(ctx, put), store.ErrInvalid)
	}
	for what, query := range map[string]store.ItemQuery{
		"negative limit":     {Limit: -1},
		"zero vector":        {Vector: []float32{0}},
		"unknown comparison": {Where: []store.Condition{{Op: "$in", Value: []byte("1")}}},
		"no operand":         {Where: []store.Condition{{Op: store.Equal}}},
		"unordered operand":  {Where: []store.Condition{{Op: store.Less, Value: []byte("true")}}},
	} {
		s.fails(what, errOf(s.items.SearchItems(ctx, query)), store.ErrInvalid)
	}
	s.equal("items", s.keys(store.ItemQuery{}), []string{})
}

func testItemsCancelledAndClosed(s shelf) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	for method, err := range s.callAll(ctx, []string{"n"}) {
		s.fails(method, err, context.Canceled)
	}
	s.close(s.items)
	for method, err := range s.callAll(s.Context(), []string{"n"}) {
		s.fails(method, err, store.ErrClosed)
	}
}
