package native

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// No index finds part of a name, so only so many of the newest threads are read for one.
const (
	namesSearched = 5000
	namesPerRead  = 1000
)

// ThreadsNamed is [Threads] for those whose "name" or "title" in their metadata holds
// some text, in any letter case. Beyond the newest threads it must be the whole name.
func ThreadsNamed(ctx context.Context, s store.Store, filter store.Filter, text string) (wire.ThreadPage, error) {
	offset, limit := filter.Offset, cmp.Or(filter.Limit, store.DefaultLimit)
	filter.Order, filter.Limit = store.ByUpdated, namesPerRead
	var found []store.Thread
	seen, part := map[string]bool{}, strings.ToLower(text)
	read := func(filter store.Filter) (more bool, err error) {
		page, err := s.List(ctx, filter)
		for _, thread := range page.Threads {
			labels := wire.Object(thread.Metadata)
			if !seen[thread.ID] && strings.Contains(strings.ToLower(cmp.Or(labels.Text("name"), labels.Text("title"))), part) {
				found, seen[thread.ID] = append(found, thread), true
			}
		}
		return len(page.Threads) == filter.Limit, err
	}

	more, err := true, error(nil)
	for filter.Offset = 0; more && err == nil && filter.Offset < namesSearched; filter.Offset += namesPerRead {
		more, err = read(filter)
	}
	filter.Offset = 0
	for _, key := range []string{"name", "title"} {
		if more && err == nil {
			_, err = read(Labelled(filter, key, text))
		}
	}
	page := found[min(offset, len(found)):min(offset+limit, len(found))]
	entries := convert(page, func(thread store.Thread) wire.ThreadEntry { return Describe(thread).Thread })
	return wire.ThreadPage{Threads: entries, Total: len(found)}, err
}

// Labelled narrows a filter to the threads with one more label.
func Labelled(filter store.Filter, key, value string) store.Filter {
	labels := store.Metadata{key: wire.Raw(value)}
	maps.Copy(labels, filter.Metadata)
	filter.Metadata = labels
	return filter
}
