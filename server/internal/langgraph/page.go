package langgraph

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// usePaging checks a search's paging, fills in its defaults and selects its members.
func usePaging(c *web.Call, p *wire.Paging, sortKeys ...string) (err error) {
	p.SortBy, p.SortOrder = cmp.Or(p.SortBy, "created_at"), cmp.Or(strings.ToLower(p.SortOrder), "desc")
	p.Limit, err = web.CheckPage(p.Limit, p.Offset)
	c.Members = p.Select
	return cmp.Or(err, core.OneOf("sort_by", p.SortBy, sortKeys...), core.OneOf("sort_order", p.SortOrder, "asc", "desc"))
}

func setTotal(c *web.Call, p wire.Paging, total int) {
	c.Writer.Header().Set(wire.HeaderTotal, strconv.Itoa(total))
	if p.Offset < total-p.Limit {
		c.Writer.Header().Set(wire.HeaderNext, strconv.Itoa(p.Offset+p.Limit))
	}
}

// pageOf sorts all the matches of a search and cuts out the page.
func pageOf[T any](c *web.Call, all []T, p wire.Paging, orders map[string]func(a, b T) int) (wire.List[T], error) {
	if err := usePaging(c, &p, slices.Sorted(maps.Keys(orders))...); err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, orders[p.SortBy])
	if p.SortOrder == "desc" {
		slices.Reverse(all)
	}
	setTotal(c, p, len(all))
	return window(all, p.Offset, p.Limit), nil
}

func window[T any](all []T, offset, limit int) []T {
	all = all[min(offset, len(all)):]
	return all[:min(limit, len(all))]
}

// counting turns a search into its count.
func counting[In, T any](search func(*web.Call, In) ([]T, error)) func(*web.Call, In) (int, error) {
	return func(c *web.Call, in In) (int, error) {
		all, err := search(c, in)
		return len(all), err
	}
}

// searchedOwner returns the caller to whose records a search is limited, or "" for
// everybody's, and the rest of the search's metadata.
func searchedOwner(caller core.Caller, metadata wire.Object) (owner string, rest wire.Object, err error) {
	if err := checkFilters(metadata); err != nil {
		return "", nil, err
	}
	given, set := metadata[core.LabelOwner]
	if !set {
		return caller.Scope(), metadata, nil
	}
	owner, rest = metadata.Text(core.LabelOwner), maps.Clone(metadata)
	delete(rest, core.LabelOwner)
	switch {
	case !caller.Owns(owner):
		return "", nil, wire.Errorf(wire.CodeForbidden, "only an admin can search by owner")
	case store.ValidateID(owner) != nil:
		return "", nil, core.Invalid("metadata %q must be the ID of a caller, not %.300s", core.LabelOwner, given)
	}
	return owner, rest, nil
}

// checkFilters refuses what looks like an operator, which would otherwise be
// compared as a value, and match nothing.
func checkFilters(filters ...wire.Object) error {
	isOperator := func(name string) bool { return strings.HasPrefix(name, "$") }
	for _, filter := range filters {
		for _, name := range slices.Sorted(maps.Keys(filter)) {
			names := []string{name}
			if !isOperator(name) {
				names = slices.Sorted(maps.Keys(filter.Child(name)))
			}
			if len(names) > 0 && isOperator(names[0]) && isOperator(names[len(names)-1]) {
				return core.Unsupported("the operator %.40q is not supported; a filter here matches values that are equal", names[0])
			}
		}
	}
	return nil
}
