package store_test

import (
	"bytes"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/chunk"
	"github.com/fermata/fermata/store/storetest"
)

func openWith(t *testing.T, f stores.Fixture, config storeurl.Config) storeurl.Store {
	t.Helper()
	s, err := storeurl.Open(t.Context(), f.URL, config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// makeFirstRelease gives a fixture the first release's tables, with an item and a thread
// that has one record, a question and a deadline.
func makeFirstRelease(t *testing.T, f stores.Fixture) {
	t.Helper()
	script := "CREATE TABLE fermata_migrations (version integer PRIMARY KEY); INSERT INTO fermata_migrations VALUES (1), (2);"
	threads, err1 := os.ReadFile(f.Name + "/migrations/001_threads.sql")
	items, err2 := os.ReadFile(f.Name + "/migrations/002_items.sql")
	must(t, errors.Join(err1, err2))
	script += string(threads) + string(items)
	instant, blob := "5000000", "x'%x'"
	if f.Name == "postgres" {
		instant, blob = "to_timestamp(5)", `'\x%x'`
	}
	script += fmt.Sprintf(`
		INSERT INTO fermata_threads (id, head, created, updated, deadline, interrupts) VALUES ('old', 1, %[1]s, %[1]s, %[1]s, %[2]s);
		INSERT INTO fermata_chunks SELECT key, 1, 1, %[3]s FROM fermata_threads;
		INSERT INTO fermata_items (path, key, created, updated, value) VALUES ('n%[4]c', 'k', %[1]s, %[1]s, '7')`,
		instant, fmt.Sprintf(blob, "?"), fmt.Sprintf(blob, chunk.Pack([]store.Record{{Seq: 1, Data: payload}})[0].Data), 0x1f)
	if _, schema, ok := strings.Cut(f.URL, "schema="); ok {
		conn, err := pgx.Connect(t.Context(), testenv.Postgres(t))
		must(t, err)
		_, err = conn.Exec(t.Context(), "CREATE SCHEMA "+schema+"; SET search_path = "+schema+";"+script)
		must(t, errors.Join(err, conn.Close(t.Context())))
		return
	}
	db, err := sql.Open("sqlite", strings.TrimPrefix(f.URL, "sqlite:"))
	must(t, err)
	_, err = db.ExecContext(t.Context(), "PRAGMA journal_mode = wal;"+script)
	must(t, errors.Join(err, db.Close()))
}

func readsFirstRelease(t *testing.T, s storeurl.Store) {
	t.Helper()
	ctx := t.Context()
	thread, err1 := s.Get(ctx, "old")
	records, err2 := s.Read(ctx, "old", 1, 9)
	item, err3 := s.GetItem(ctx, []string{"n"}, "k")
	items, err4 := s.SearchItems(ctx, store.ItemQuery{})
	mail, err5 := s.Mail(ctx, "old", store.MailQuery{})
	waits, err6 := s.Waits(ctx, "old")
	must(t, errors.Join(err1, err2, err3, err4, err5, err6))
	if string(thread.Interrupts) != "?" || thread.Due.Unix() != 5 || len(records) != 1 || string(item.Value) != "7" || len(items) != 1 || len(mail)+len(waits) != 0 {
		t.Errorf("got the thread %+v, records %v, items %v, mail %v and waits %v", thread, records, items, mail, waits)
	}
	for want, filters := range [][]store.Filter{
		{{DueBy: time.Unix(4, 0)}, {Audience: []string{"ada"}}},
		{{DueBy: time.Unix(5, 0)}, {Asking: true}, {}},
	} {
		for _, filter := range filters {
			filter.Count = true
			if page, err := s.List(ctx, filter); err != nil || page.Total != want || len(page.Threads) != want {
				t.Errorf("%+v: got %+v, %v; want %d threads", filter, page, err, want)
			}
		}
	}
}

func refusesWrites(t *testing.T, s storeurl.Store) {
	t.Helper()
	ctx, lease := t.Context(), store.Lease{Thread: "old", Token: "token", TTL: time.Hour}
	_, acquiring := s.Acquire(ctx, lease)
	for i, err := range []error{
		acquiring, s.Renew(ctx, lease), s.Release(ctx, lease), s.Append(ctx, lease, store.Batch{}), s.Annotate(ctx, "old", nil),
		s.Compact(ctx, lease, store.Compaction{}), s.Delete(ctx, lease), s.Post(ctx, "old", store.Mail{Kind: store.MailCancel}), s.Withdraw(ctx, "old", "run"),
		s.PutItem(ctx, store.ItemPut{Namespace: []string{"n"}, Key: "k", Value: []byte("1")}), s.DeleteItem(ctx, []string{"n"}, "k"),
	} {
		if !errors.Is(err, store.ErrInvalid) || !strings.Contains(err.Error(), "read-only") {
			t.Errorf("write %d: got %v, want a refusal", i, err)
		}
	}
}

func TestReadOnlyReadsEitherReleaseAndChangesNothing(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		readOnly := storeurl.Config{ReadOnly: true, Keys: key("a", 1)}
		if _, err := storeurl.Open(t.Context(), f.URL, readOnly); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("with no store: got %v, want ErrNotFound", err)
		}
		makeFirstRelease(t, f)
		before := openWith(t, f, readOnly)
		refusesWrites(t, before)
		readsFirstRelease(t, before)
		if f.Name == "postgres" && tamper(t, before, "UPDATE fermata_migrations SET version = version") != 2 {
			t.Error("the store was migrated")
		}

		upgraded := f.Open(t)
		readsFirstRelease(t, upgraded)
		after := openWith(t, f, readOnly)
		refusesWrites(t, after)
		readsFirstRelease(t, after)
		must(t, upgraded.Post(t.Context(), "old", store.Mail{Kind: store.MailCancel}))
		if mail, err := after.Mail(t.Context(), "old", store.MailQuery{}); len(mail) != 1 {
			t.Errorf("mail posted meanwhile: got %v, %v", mail, err)
		}
	})
}

func key(id string, fill byte) string {
	return id + ":" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32))
}

func TestConformanceWithKeys(t *testing.T) {
	for name, fixture := range map[string]func(testing.TB) stores.Fixture{"sqlite": stores.SQLite, "postgres": stores.Postgres} {
		t.Run(name, func(t *testing.T) {
			fresh := func(t *testing.T) storeurl.Store { return openWith(t, fixture(t), storeurl.Config{Keys: key("a", 1)}) }
			storetest.Run(t, func(t *testing.T) store.Store { return fresh(t) })
			storetest.RunMailbox(t, func(t *testing.T) store.Store { return fresh(t) })
			storetest.RunItems(t, func(t *testing.T) store.Items { return fresh(t) })
		})
	}
}

func TestMissingOrWrongKeyIsRefusedAndChangesNothing(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		makeFirstRelease(t, f)
		keyless, rival, right := f.Open(t), openWith(t, f, storeurl.Config{Keys: key("a", 2)}), storeurl.Config{Keys: key("a", 1)}
		s := openWith(t, f, right)
		acquire(t, s, "t").steps(1, store.Batch{})
		for _, keys := range []string{"", key("a", 2), key("b", 1)} {
			for _, readOnly := range []bool{false, true} {
				if _, err := storeurl.Open(t.Context(), f.URL, storeurl.Config{Keys: keys, ReadOnly: readOnly}); !errors.Is(err, store.ErrKey) {
					t.Errorf("opening with %.1q: got %v, want ErrKey", keys, err)
				}
			}
		}
		_, reading := keyless.Read(t.Context(), "t", 1, 2)
		for _, err := range []error{reading, rival.Post(t.Context(), "t", store.Mail{Kind: store.MailCancel})} {
			if !errors.Is(err, store.ErrKey) {
				t.Errorf("in a process that opened it earlier: got %v, want ErrKey", err)
			}
		}
		if records, err := openWith(t, f, right).Read(t.Context(), "t", 1, 2); len(records) != 2 {
			t.Errorf("with the right key: %d records, %v", len(records), err)
		}

		tamper(t, s, "UPDATE fermata_threads SET id = 'another' WHERE id = 't'")
		if _, err := s.Read(t.Context(), "another", 1, 2); !errors.Is(err, store.ErrCorrupt) {
			t.Errorf("records moved to another thread: got %v, want ErrCorrupt", err)
		}
	})
}

// fillItems adds items with the values 1 to count, oldest first, to the namespaces n1 and n0 in turn.
func fillItems(t testing.TB, f stores.Fixture, s store.Store, count int) {
	t.Helper()
	instant := "i"
	if f.Name == "postgres" {
		instant = "to_timestamp(i)"
	}
	tamper(t, s, fmt.Sprintf(`
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO fermata_items (path, key, created, updated, value) SELECT 'n' || (i %% 2) || '%c', 'k' || i, %[3]s, %[3]s, '' || i FROM n;
		ANALYZE fermata_items`, count, 0x1f, instant))
}

// Past a few thousand items a store plans a search differently.
func TestNewestOfManyItems(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s := f.Open(t)
		fillItems(t, f, s, 5000)
		for want, query := range map[string]store.ItemQuery{
			"5000 4999 ": {},
			"4997 4995 ": {Prefix: []string{"n1"}, Offset: 1},
			"8 6 ":       {Prefix: []string{"n0"}, Where: []store.Condition{{Op: store.Less, Value: []byte("10")}}},
		} {
			query.Limit = 2
			items, err := s.SearchItems(t.Context(), query)
			var got strings.Builder
			for _, item := range items {
				fmt.Fprintf(&got, "%s ", item.Value)
			}
			if got.String() != want {
				t.Errorf("%+v: got %q, %v; want %q", query, &got, err, want)
			}
		}
	})
}
