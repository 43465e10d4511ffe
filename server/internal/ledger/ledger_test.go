package ledger_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

type note struct {
	ledger.Versioned `json:"-"`
	At               ledger.Index
	Count            int
}

func (n *note) Index() ledger.Index { return n.At }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachLedger(t *testing.T, test func(*testing.T, ledger.Table[*note])) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		notes := ledger.Table[*note]{Ledger: ledger.NewMemory(), Kind: "note"}
		var err error
		switch s := f.Open(t).(type) {
		case *sqlite.Store:
			notes.Ledger, err = ledger.OpenSQLite(t.Context(), s.DB(), nil)
		case *postgres.Store:
			var records *ledger.SQL
			records, err = ledger.OpenPostgres(t.Context(), s.Pool(), s.Schema(), nil, time.Minute)
			notes.Ledger = records
			t.Cleanup(func() { must(t, records.Close()) })
		}
		must(t, err)
		test(t, notes)
	})
}

func TestCommitIsAllOrNothing(t *testing.T) {
	eachLedger(t, func(t *testing.T, notes ledger.Table[*note]) {
		ctx := t.Context()
		z := &note{At: ledger.Index{ID: "z"}}
		must(t, notes.Save(ctx, z))
		stale, err := notes.Get(ctx, "z")
		must(t, err)
		must(t, notes.Delete(ctx, z))
		must(t, notes.Save(ctx, &note{At: z.At}))

		for name, write := range map[string]ledger.Write{
			"insert": notes.Put(&note{At: z.At}), "replace": notes.Put(stale), "remove": notes.Remove(stale),
		} {
			if err := notes.Ledger.Commit(ctx, notes.Put(&note{At: ledger.Index{ID: "a"}}), write); !errors.Is(err, ledger.ErrConflict) {
				t.Errorf("%s: got %v, want a conflict", name, err)
			}
			if _, err := notes.Get(ctx, "a"); !errors.Is(err, ledger.ErrNotFound) {
				t.Errorf("%s: the other write took effect: %v", name, err)
			}
		}
	})
}

func TestConcurrentChangesAllCount(t *testing.T) {
	eachLedger(t, func(t *testing.T, notes ledger.Table[*note]) {
		ctx := t.Context()
		must(t, notes.Save(ctx, &note{At: ledger.Index{ID: "n"}}))
		var writers sync.WaitGroup
		for i := range 16 {
			writers.Go(func() {
				err := ledger.Retry(ctx, func() error {
					n, err := notes.Get(ctx, "n")
					if err != nil {
						return err
					}
					n.Count++
					return notes.Ledger.Commit(ctx, notes.Put(n), notes.Put(&note{At: ledger.Index{ID: strconv.Itoa(i)}}))
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if n, err := notes.Get(ctx, "n"); err != nil || n.Count != 16 {
			t.Fatalf("got %+v, %v; want a count of 16", n, err)
		}
	})
}

func TestQueries(t *testing.T) {
	eachLedger(t, func(t *testing.T, notes ledger.Table[*note]) {
		ctx, at := t.Context(), func(n int) time.Time { return time.Unix(1e9+int64(n), 0) }
		for _, index := range []ledger.Index{
			{ID: "c", Created: at(1), Owner: "it's", Parent: "p", State: "on", Due: at(10)},
			{ID: "b", Created: at(2), Owner: "it's", Holder: "h", State: "off", Due: at(20)},
			{ID: "a", Created: at(2), Parent: "p", Holder: "h", State: "on"},
		} {
			must(t, notes.Save(ctx, &note{At: index}))
		}
		for want, query := range map[string]ledger.Query{
			"cab": {}, "bac": {Newest: true}, "a": {Offset: 1, Limit: 1}, "cb": {Owner: "it's"}, "ca": {Parent: "p"},
			"b": {Holder: "h", States: []string{"off", "other"}}, "c": {DueBy: at(10)}, "": {DueBy: at(10).Add(-time.Microsecond)},
			"ac": {States: []string{"on"}, Newest: true},
		} {
			found, err := notes.List(ctx, query)
			must(t, err)
			var got strings.Builder
			for _, n := range found {
				got.WriteString(n.At.ID)
			}
			if got.String() != want {
				t.Errorf("%+v gave %q, want %q", query, &got, want)
			}
		}
		must(t, notes.DeleteAll(ctx, ledger.Query{Parent: "p"}))
		if n, err := notes.Count(ctx, ledger.Query{}); n != 1 {
			t.Errorf("%d are left (%v), want 1", n, err)
		}
	})
}
