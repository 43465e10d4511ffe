package delta

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestKeyedWritesAddUpAndDoNotPileUp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var doc Doc
	var order []string
	members := map[string]string{}
	for n := range 3000 {
		key, text := fmt.Sprint(r.IntN(30)), fmt.Sprint(n, strings.Repeat(".", 50))
		value, _ := json.Marshal(text)
		ops := []Op{{"list", Upsert, key, value}, {"map", Put, key, value}}
		if _, had := members[key]; !had {
			order = append(order, key)
		}
		members[key] = text
		if r.IntN(3) == 0 {
			ops = []Op{{"list", Remove, key, nil}, {"map", Delete, key, nil}}
			order = slices.DeleteFunc(order, func(other string) bool { return other == key })
			delete(members, key)
		}
		var err error
		if doc, err = doc.Apply(ops); err != nil {
			t.Fatal(err)
		}
		elements, _ := doc.Elements("list")
		if !slices.EqualFunc(elements, order, func(e Element, key string) bool { return e.Key == key && string(e.Value) == `"`+members[key]+`"` }) {
			t.Fatalf("after %d writes the list is %s, want the keys %v", n, doc.Get("list"), order)
		}
	}
	if want, _ := json.Marshal(members); string(doc.Get("map")) != string(want) {
		t.Errorf("the map is %s, want %s", doc.Get("map"), want)
	}
	list, _ := doc.fields.Get("list")
	if held := list.(keyed).writes.Len(); held > 500 {
		t.Errorf("%d writes are held for the keys %v", held, slices.Sorted(maps.Keys(members)))
	}
}
