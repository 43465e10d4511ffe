package storetest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/store"
)

// matches checks the threads that a filter finds, given with spaces between.
func (s subject) matches(filter store.Filter, want string) {
	s.Helper()
	what := fmt.Sprintf("%+v %s", filter, filter.Metadata)
	s.equal(what, s.ids(filter), strings.Fields(want))
	filter.Count, filter.Limit = true, 1
	page, err := s.store.List(s.Context(), filter)
	s.ok(err)
	s.equal("total of "+what, page.Total, len(strings.Fields(want)))
}

func testListFilters(s subject) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for i, summary := range []store.Summary{
		{Graph: "chat", Status: "idle"},
		{Graph: "chat", Status: "paused", Interrupts: []byte("?"), Deadline: noon},
		{Graph: "gate", Status: "paused", Interrupts: []byte("?")},
		{Graph: "gate", Status: "failed", Deadline: noon.Add(time.Microsecond)},
		{},
	} {
		id := string(rune('a' + i))
		s.append(s.acquire(id), store.Batch{Summary: &summary, Metadata: store.Metadata{"odd": fmt.Append(nil, i%2 == 1)}})
		s.tick(id)
	}
	s.acquire("leased only")
	s.matches(store.Filter{}, "a b c d e")
	s.matches(store.Filter{IDs: []string{"d", "a", "d", "none", "leased only"}}, "a d")
	s.matches(store.Filter{Graph: "gate"}, "c d")
	s.matches(store.Filter{Graph: "Gate"}, "")
	s.matches(store.Filter{Statuses: []store.Status{"idle", "failed"}}, "a d")
	s.matches(store.Filter{Statuses: []store.Status{""}}, "e")
	s.matches(store.Filter{Asking: true}, "b c")
	s.matches(store.Filter{DueBy: noon.Add(-time.Nanosecond)}, "")
	s.matches(store.Filter{DueBy: noon}, "b")
	s.matches(store.Filter{DueBy: noon.Add(time.Hour)}, "b d")
	s.matches(store.Filter{UpdatedBefore: s.get("c").Updated}, "a b")
	s.matches(store.Filter{AfterID: "c"}, "d e")
	s.matches(store.Filter{Graph: "chat", Statuses: []store.Status{"failed"}}, "")
	s.matches(store.Filter{
		IDs: []string{"a", "b", "c"}, Graph: "chat", Statuses: []store.Status{"paused"}, Metadata: store.Metadata{"odd": []byte("true")},
		Asking: true, DueBy: noon, UpdatedBefore: s.get("e").Updated, AfterID: "a", Order: store.ByUpdated,
	}, "b")
}

func testListMetadata(s subject) {
	one := func(key, value string) store.Metadata { return store.Metadata{key: []byte(value)} }
	s.annotate("quote", one("it's", `1`))
	s.annotate("dot", one("a.b", `1`))
	s.annotate("nested", one("a", `{"b":1,"c":[1,2]}`))
	s.annotate("team", store.Metadata{"team": []byte(`"ops"`), "big": []byte(`123456789012345678901234567890`)})
	s.annotate("nul", store.Metadata{"team": []byte(`"o\u0000ps"`), "none": []byte(`null`)})
	s.annotate("changed", store.Metadata{"team": []byte(`"ops"`), "gone": []byte(`1`)})
	s.annotate("changed", store.Metadata{"team": []byte(`"dev"`), "gone": nil})
	for _, c := range [][3]string{
		{"it's", `1`, "quote"},
		{"it's", ` 1.0e0 `, "quote"},
		{"it's", `"1"`, ""},
		{"it's", `true`, ""},
		{"a.b", `1`, "dot"},
		{"a", `{ "c": [1, 2], "\u0062": 1 }`, "nested"},
		{"a", `{"b":1}`, ""},
		{"a", `{"b":1,"c":[2,1]}`, ""},
		{"team", `"\u006fps"`, "team"},
		{"team", `"OPS"`, ""},
		{"team", `"o\u0000ps"`, "nul"},
		{"team", `"o"`, ""},
		{"team", `"dev"`, "changed"},
		{"big", `123456789012345678901234567890`, "team"},
		{"big", `123456789012345678901234567891`, ""},
		{"none", `null`, "nul"},
		{"gone", `1`, ""},
		{"nobody", `1`, ""},
		{"x') OR 1=1 --", `1`, ""},
	} {
		s.matches(store.Filter{Metadata: one(c[0], c[1])}, c[2])
	}
	s.matches(store.Filter{Metadata: store.Metadata{"team": []byte(`"ops"`), "none": []byte(`null`)}}, "")
}

func testListOrder(s subject) {
	for _, id := range []string{"b", "é", "Z", "a-2", "a1", "Z", "b"} {
		s.annotate(id, store.Metadata{"k": []byte("1")})
		s.tick(id)
	}
	for order, want := range map[store.Order][]string{
		store.ByID:      {"Z", "a-2", "a1", "b", "é"},
		store.ByCreated: {"a1", "a-2", "Z", "é", "b"},
		store.ByUpdated: {"b", "Z", "a1", "a-2", "é"},
	} {
		s.equal(fmt.Sprint("order ", order), s.ids(store.Filter{Order: order}), want)
		slices.Reverse(want)
		s.equal(fmt.Sprint("reversed order ", order), s.ids(store.Filter{Order: order, Reverse: true, Offset: 1, Limit: 2}), want[1:3])
	}
	s.matches(store.Filter{AfterID: "a"}, "a-2 a1 b é")
}

func testListPages(s subject) {
	all := make([]string, store.DefaultLimit+5)
	for i := range all {
		all[i] = fmt.Sprintf("t%03d", i)
		s.annotate(all[i], nil)
	}
	s.equal("default page", s.ids(store.Filter{}), all[:store.DefaultLimit])
	s.equal("unbounded page", s.ids(store.Filter{Offset: 3, Limit: math.MaxInt}), all[3:])
	for _, order := range []store.Order{store.ByID, store.ByCreated, store.ByUpdated} {
		var seen []string
		for offset := 0; offset < len(all); offset += 20 {
			seen = append(seen, s.ids(store.Filter{Order: order, Offset: offset, Limit: 20})...)
		}
		slices.Sort(seen)
		s.equal(fmt.Sprint("pages in order ", order), seen, all)
	}
	page, err := s.store.List(s.Context(), store.Filter{Offset: math.MaxInt, Count: true})
	s.ok(err)
	s.equal("page past the end", page, store.Page{Total: len(all)})
}
