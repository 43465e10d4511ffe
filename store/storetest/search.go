package storetest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fermata/fermata/store"
)

// finds checks the keys that a query finds, in any order.
func (s shelf) finds(query store.ItemQuery, want string) {
	s.Helper()
	s.equal(fmt.Sprintf("%q where %s", query.Prefix, query.Where), slices.Sorted(slices.Values(s.keys(query))), strings.Fields(want))
}

func testItemPrefixes(s shelf) {
	for key, namespace := range map[string]string{
		"a": "users", "b": "users/ada", "c": "users/ada/notes", "d": "users/adam", "e": "users/ada lovelace", "f": "users.ada", "g": "\U0010FFFF",
	} {
		s.put(newPut(namespace, key, "1"))
	}
	for prefix, want := range map[string]string{
		"": "a b c d e f g", "users": "a b c d e", "users/ada": "b c", "users/ad": "", "Users": "", "%": "", "user_": "", "*": "",
	} {
		s.finds(store.ItemQuery{Prefix: labels(prefix)}, want)
	}
}

func testItemConditions(s shelf) {
	for key, value := range map[string]string{
		"a": `{"n": 1, "s": "apple", "o": {"x": [1, 2]}, "a.b": true}`,
		"b": `{"n": 2.50, "s": "b\u0000", "o": {"x": null}}`,
		"c": `{"n": 123456789012345678901234567890, "s": "Z", "o": 3}`,
		"d": `{"n": "2", "a": {"b": true}}`,
		"e": `-1e-400`,
	} {
		s.put(newPut("n", key, value))
	}
	where := func(path string, op store.Op, value string) store.Condition {
		return store.Condition{Path: labels(path), Op: op, Value: []byte(value)}
	}
	for _, c := range []struct {
		condition store.Condition
		want      string
	}{
		{where("n", store.Equal, `25e-1`), "b"},
		{where("n", store.NotEqual, `1`), "b c d e"},
		{where("n", store.Greater, `1`), "b c"},
		{where("n", store.GreaterOrEqual, `1`), "a b c"},
		{where("n", store.Less, `2.5`), "a"},
		{where("n", store.LessOrEqual, `2.5`), "a b"},
		{where("n", store.Greater, `123456789012345678901234567889`), "c"},
		{where("n", store.Greater, `123456789012345678901234567890`), ""},
		{where("n", store.Greater, `"1"`), "d"},
		{where("s", store.Greater, `"a"`), "a b"},
		{where("s", store.Equal, `"b\u0000"`), "b"},
		{where("o/x", store.Equal, `[1,2]`), "a"},
		{where("o/x", store.Equal, `null`), "b c d e"},
		{where("a.b", store.Equal, `true`), "a"},
		{where("", store.Less, `0`), "e"},
		{where("x') OR 1=1 --", store.Equal, `1`), ""},
	} {
		s.finds(store.ItemQuery{Where: []store.Condition{c.condition}}, c.want)
	}
	s.finds(store.ItemQuery{Where: []store.Condition{where("n", store.Greater, `1`), where("n", store.Less, `3`)}}, "b")
}

func isOdd() []store.Condition {
	return []store.Condition{{Op: store.Equal, Value: []byte("true")}}
}

func testItemPages(s shelf) {
	var last store.Item
	for i := range 20 {
		last = s.putAfter(last, newPut("n", fmt.Sprint(i), fmt.Sprint(i%2 == 1)))
	}
	s.putAfter(last, newPut("n", "0", "false"))
	s.equal("first page", s.keys(store.ItemQuery{Limit: 3}), []string{"0", "19", "18"})
	s.equal("last page", s.keys(store.ItemQuery{Offset: 18, Limit: math.MaxInt}), []string{"2", "1"})
	s.equal("past the end", s.keys(store.ItemQuery{Offset: math.MaxInt}), []string{})
	s.equal("filtered page", s.keys(store.ItemQuery{Where: isOdd(), Offset: 1, Limit: 2}), []string{"17", "15"})
}

func testItemVectors(s shelf) {
	put := func(namespace, key string, odd bool, vector ...float32) {
		p := newPut(namespace, key, fmt.Sprint(odd))
		p.Vector = vector
		s.put(p)
	}
	put("n", "opposite", true, -1, 0)
	put("n", "twin", false, 1e-30, 0)
	put("n", "same", false, 1e30, 0)
	put("n", "near", true, 4, 3)
	put("n", "square", true, 0, 2)
	put("n", "other model", true, 1, 0, 0)
	put("n", "replaced", true, 1, 0)
	put("n", "replaced", true)
	put("elsewhere", "elsewhere", true, 1, 0)

	query := store.ItemQuery{Prefix: []string{"n"}, Vector: []float32{5, 0}}
	var got []string
	for _, item := range s.search(query) {
		got = append(got, fmt.Sprint(item.Key, " ", int(math.Round(item.Score*1000))))
	}
	s.equal("keys and scores", got, []string{"same 1000", "twin 1000", "near 800", "square 0", "opposite -1000"})
	query.Offset, query.Limit = 1, 2
	s.equal("page", s.keys(query), []string{"twin", "near"})
	query.Where = isOdd()
	s.equal("filtered page", s.keys(query), []string{"square", "opposite"})
}

func testNamespaces(s shelf) {
	for i, namespace := range strings.Fields("b a/y/notes a/x/notes a/x/notes a/x a-1 b/x/prefs") {
		s.put(newPut(namespace, fmt.Sprint(i), "1"))
	}
	for want, query := range map[string]store.NamespaceQuery{
		"a/x a/x/notes a/y/notes a-1 b b/x/prefs": {},
		"a/x a/x/notes a/y/notes":                 {Prefix: labels("a")},
		"a/x a/x/notes b/x/prefs":                 {Prefix: labels("*/x")},
		"a/x/notes a/y/notes":                     {Suffix: labels("notes")},
		"a/x/notes b/x/prefs":                     {Suffix: labels("x/*")},
		"a a-1 b":                                 {MaxDepth: 1},
		"a/x a/y":                                 {Prefix: labels("a"), Suffix: labels("notes"), MaxDepth: 2},
		"a/y a-1":                                 {MaxDepth: 2, Offset: 1, Limit: 2},
		"":                                        {Offset: math.MaxInt},
	} {
		s.equal(fmt.Sprintf("%+v", query), s.namespaces(query), strings.Fields(want))
	}
}
