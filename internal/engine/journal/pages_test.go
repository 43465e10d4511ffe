package journal

import (
	"context"
	"errors"
	"testing"

	"github.com/fermata/fermata/store"
)

// numbered has empty records, and calls trouble when asked for its third page.
type numbered struct {
	store.Store
	trouble func() error
}

func (s numbered) Read(_ context.Context, _ string, from, to int64) (records []store.Record, err error) {
	if from > 2*pageRecords {
		err = s.trouble()
	}
	for seq := from; seq <= to && err == nil; seq++ {
		records = append(records, store.Record{Seq: seq})
	}
	return records, err
}

func TestPagesComeInOrderUpToAnError(t *testing.T) {
	for trouble, want := range map[error]int64{nil: 3*pageRecords + 1, store.ErrClosed: 2 * pageRecords} {
		r := Reader{Store: numbered{trouble: func() error { return trouble }}}
		var last int64
		var failure error
		for records, err := range r.pages(t.Context(), 1, 3*pageRecords+1) {
			failure = err
			for _, record := range records {
				if last++; record.Seq != last {
					t.Fatalf("got record %d in place of %d", record.Seq, last)
				}
			}
		}
		if last != want || !errors.Is(failure, trouble) {
			t.Errorf("got %d records and %v, want %d and %v", last, failure, want, trouble)
		}
	}
}

func TestAPanicInAReadAheadReachesTheCaller(t *testing.T) {
	defer func() {
		if value := recover(); value != "broken store" {
			t.Errorf("recovered %v", value)
		}
	}()
	r := Reader{Store: numbered{trouble: func() error { panic("broken store") }}}
	for range r.pages(t.Context(), 1, 3*pageRecords) {
		continue
	}
}
