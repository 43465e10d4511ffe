package journal

import (
	"context"
	"iter"

	"github.com/fermata/fermata/store"
)

// pageRecords is how many records one read asks for.
const pageRecords = 512

// pages iterates over the records from first to last, a page at a time, and ends
// at an error. Reading a page takes about as long as decoding it, so the next is
// read while the caller works on this one. No read outlives the iteration.
func (r Reader) pages(ctx context.Context, first, last int64) iter.Seq2[[]store.Record, error] {
	return func(yield func([]store.Record, error) bool) {
		if first > last {
			return
		}
		read := func(from int64) ([]store.Record, error) {
			return r.Store.Read(ctx, r.Thread, from, min(from+pageRecords-1, last))
		}
		records, err := read(first)
		for from := first + pageRecords; err == nil && from <= last; from += pageRecords {
			page, more := records, false
			alongside(func() { records, err = read(from) }, func() { more = yield(page, nil) })
			if !more {
				return
			}
		}
		yield(records, err)
	}
}

// alongside runs other on a goroutine while it runs own, and waits for both. A
// panic in other is raised on the caller's goroutine, where it can be recovered.
func alongside(other, own func()) {
	panicked := make(chan any)
	go func() {
		defer func() { panicked <- recover() }()
		other()
	}()
	defer func() {
		if value := <-panicked; value != nil {
			panic(value)
		}
	}()
	own()
}
