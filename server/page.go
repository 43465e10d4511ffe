package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/wire"
)

// The sizes of a page.
const (
	defaultPage = 10
	maxPage     = 1000
)

func checkPage(limit, offset int) (int, error) {
	if limit < 0 || limit > maxPage || offset < 0 {
		return 0, invalid("limit must be from 1 to %d, and offset must not be negative", maxPage)
	}
	return cmp.Or(limit, defaultPage), nil
}

// usePaging checks a search's paging, fills in its defaults and selects its members.
func (c *call) usePaging(p *wire.Paging, sortKeys ...string) (err error) {
	p.SortBy, p.SortOrder = cmp.Or(p.SortBy, "created_at"), cmp.Or(strings.ToLower(p.SortOrder), "desc")
	p.Limit, err = checkPage(p.Limit, p.Offset)
	c.members = p.Select
	return cmp.Or(err, oneOf("sort_by", p.SortBy, sortKeys...), oneOf("sort_order", p.SortOrder, "asc", "desc"))
}

func (c *call) setTotal(p wire.Paging, total int) {
	c.w.Header().Set(wire.HeaderTotal, strconv.Itoa(total))
	if p.Offset < total-p.Limit {
		c.w.Header().Set(wire.HeaderNext, strconv.Itoa(p.Offset+p.Limit))
	}
}

// pageOf sorts all the matches of a search and cuts out the page.
func pageOf[T any](c *call, all []T, p wire.Paging, orders map[string]func(a, b T) int) (wire.List[T], error) {
	if err := c.usePaging(&p, slices.Sorted(maps.Keys(orders))...); err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, orders[p.SortBy])
	if p.SortOrder == "desc" {
		slices.Reverse(all)
	}
	c.setTotal(p, len(all))
	return window(all, p.Offset, p.Limit), nil
}

func window[T any](all []T, offset, limit int) []T {
	all = all[min(offset, len(all)):]
	return all[:min(limit, len(all))]
}

// counting turns a search into its count.
func counting[In, T any](search func(*call, In) ([]T, error)) func(*call, In) (int, error) {
	return func(c *call, in In) (int, error) {
		all, err := search(c, in)
		return len(all), err
	}
}

// hasAll reports whether an object has each member of the filter, with an equal value.
func hasAll(object, filter wire.Object) bool {
	for name, want := range filter {
		if got, ok := object[name]; !ok || !reflect.DeepEqual(parsed(got), parsed(want)) {
			return false
		}
	}
	return true
}

func parsed(data json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it was checked on the way in
	return value
}

// merged returns a new object in which the members of later ones win.
func merged(objects ...wire.Object) wire.Object {
	var all wire.Object
	for _, object := range objects {
		if all == nil && len(object) > 0 {
			all = wire.Object{}
		}
		maps.Copy(all, object)
	}
	return all
}
