package native

import (
	"context"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// lastRune sorts after every other character.
const lastRune = string(utf8.MaxRune)

// ThreadsWithPrefix is [Threads] for the IDs that start with a prefix, in order of ID.
// A store only knows where a range of IDs starts, so its end takes a second count.
func ThreadsWithPrefix(ctx context.Context, s store.Store, filter store.Filter, prefix string) (wire.ThreadPage, error) {
	if err := store.ValidateID(prefix); err != nil {
		return wire.ThreadPage{}, err
	}
	filter.Order, filter.Reverse, filter.AfterID = store.ByID, false, justBefore(prefix)
	page, err := Threads(ctx, s, filter)
	if err != nil {
		return page, err
	}
	page.Threads = slices.DeleteFunc(page.Threads, func(t wire.ThreadEntry) bool { return !strings.HasPrefix(t.ThreadID, prefix) })

	filter.AfterID, filter.Offset, filter.Limit = prefix+lastRune, 0, 1
	beyond, err := Threads(ctx, s, filter)
	page.Total = max(page.Total-beyond.Total, len(page.Threads))
	return page, err
}

func justBefore(id string) string {
	last, size := utf8.DecodeLastRuneInString(id)
	for last--; utf16.IsSurrogate(last); {
		last--
	}
	if last == 0 {
		return id[:len(id)-size]
	}
	return id[:len(id)-size] + string(last) + lastRune
}
