package store_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

// tamper runs SQL on a store's own tables, and returns how many rows it changed.
func tamper(t testing.TB, s store.Store, statement string, args ...any) int64 {
	t.Helper()
	if pg, ok := s.(*postgres.Store); ok {
		tag, err := pg.Pool().Exec(t.Context(), strings.ReplaceAll(statement, "fermata_", pg.Schema()+".fermata_"), args...)
		must(t, err)
		return tag.RowsAffected()
	}
	result, err := s.(*sqlite.Store).DB().ExecContext(t.Context(), statement, args...)
	must(t, err)
	count, err := result.RowsAffected()
	must(t, err)
	return count
}

func TestDamageNamesTheThreadAndSparesTheRest(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s := f.Open(t)
		for id, damage := range map[string]string{
			"cut":        "UPDATE fermata_chunks SET data = substr(data, 1, 100)",
			"renumbered": "UPDATE fermata_chunks SET first_seq = 4",
			"missing":    "DELETE FROM fermata_chunks",
		} {
			w, sound := acquire(t, s, id), acquire(t, s, "sound "+id)
			for range 3 {
				w.steps(1, store.Batch{})
				sound.steps(1, store.Batch{})
			}
			tamper(t, s, damage+" WHERE last_seq = 4 AND thread = (SELECT key FROM fermata_threads WHERE id = $1)", id)

			_, readErr := s.Read(t.Context(), id, 1, math.MaxInt64)
			for _, err := range []error{readErr, s.Compact(t.Context(), w.lease, store.Compaction{Before: 3})} {
				if !errors.Is(err, store.ErrCorrupt) || !strings.Contains(err.Error(), `"`+id+`"`) {
					t.Errorf("%s: got %v, want ErrCorrupt with the thread's name", id, err)
				}
			}
			if records, err := s.Read(t.Context(), id, 1, 2); len(records) != 2 {
				t.Errorf("%s: the failed compaction left %d of the first 2 records: %v", id, len(records), err)
			}
			if records, err := s.Read(t.Context(), sound.lease.Thread, 1, 6); len(records) != 6 {
				t.Errorf("%s: another thread has %d of 6 records: %v", id, len(records), err)
			}
			must(t, s.Delete(t.Context(), w.lease))
		}
	})
}

func TestNewerStoreIsRefused(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		tamper(t, f.Open(t), "INSERT INTO fermata_migrations VALUES (999)")
		_, err := storeurl.Open(t.Context(), f.URL, storeurl.Config{})
		if !errors.Is(err, store.ErrNewerFormat) || !strings.Contains(err.Error(), "999") {
			t.Errorf("got %v, want ErrNewerFormat with the version", err)
		}
	})
}

func TestNothingIsLeftBehind(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s, ctx := f.Open(t), t.Context()
		must(t, s.Release(ctx, acquire(t, s, "only leased").lease))
		w := acquire(t, s, "deleted")
		w.steps(3, store.Batch{Metadata: store.Metadata{"k": []byte("1")}})
		w.steps(1, store.Batch{Mail: &store.MailChange{
			Open: []store.Wait{{ID: "w", Question: []byte("1"), Audience: []string{"finance"}}},
			Put:  []store.Mail{{Kind: store.MailCancel}, {Kind: store.MailSignal, Key: "k", Taken: true}},
		}})
		must(t, s.Delete(ctx, w.lease))
		if _, ok := s.(*sqlite.Store); ok && tamper(t, s, "DELETE FROM fermata_audiences") != 0 {
			t.Error("an audience is left")
		}

		put := store.ItemPut{Namespace: []string{"n"}, Key: "expired", Value: []byte("1"), TTL: time.Nanosecond}
		must(t, s.PutItem(ctx, put))
		put.Key, put.TTL = "sweeper", 0
		must(t, s.PutItem(ctx, put))

		for _, rows := range []string{"fermata_threads", "fermata_chunks", "fermata_mail", "fermata_waits", "fermata_items WHERE key = 'expired'"} {
			if count := tamper(t, s, "DELETE FROM "+rows); count != 0 {
				t.Errorf("%d rows are left in %s", count, rows)
			}
		}
	})
}
