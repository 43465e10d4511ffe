package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
)

// trips counts the round trips of a pool, and the batches among them that failed.
type trips struct{ count, failedBatches atomic.Int64 }

func (c *trips) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.count.Add(1)
	time.Sleep(time.Millisecond) // on loopback a reply can come so soon that callers never overlap
	return ctx
}

func (c *trips) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	c.count.Add(1)
	return ctx
}

func (c *trips) TraceBatchEnd(_ context.Context, _ *pgx.Conn, data pgx.TraceBatchEndData) {
	if data.Err != nil {
		c.failedBatches.Add(1)
	}
}

func (*trips) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*trips) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func counted(t *testing.T, connections int32) (*postgres.Store, *trips) {
	t.Helper()
	config, err := pgxpool.ParseConfig(testenv.Postgres(t))
	must(t, err)
	counter := new(trips)
	config.ConnConfig.Tracer, config.MaxConns = counter, connections
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	s, err := postgres.New(t.Context(), pool, postgres.Config{Schema: testenv.Schema(t)})
	must(t, err)
	return s, counter
}

func leaseOn(thread string) store.Lease {
	return store.Lease{Thread: thread, Token: "token " + thread, TTL: time.Hour}
}

func TestCallersShareStatementsAndKeepTheirOwnResults(t *testing.T) {
	t.Parallel()
	const callers = 200
	s, counter := counted(t, 4)
	ctx := t.Context()
	together := func(what string, call func(id string, odd bool) error) {
		before := counter.count.Load()
		var group sync.WaitGroup
		for i := range callers {
			group.Go(func() {
				if err := call(fmt.Sprint("t", i), i%2 == 1); err != nil {
					t.Errorf("%s of t%d: %v", what, i, err)
				}
			})
		}
		group.Wait()
		if trips := counter.count.Load() - before; trips >= callers {
			t.Errorf("%s: %d round trips for %d callers", what, trips, callers)
		}
	}
	want := func(err, wanted error, refused bool) error {
		if refused && !errors.Is(err, wanted) {
			return errors.Join(fmt.Errorf("want %w", wanted), err)
		} else if refused {
			return nil
		}
		return err
	}
	quoted := func(id string) []byte { return fmt.Appendf(nil, "%q", id) }

	together("Annotate", func(id string, odd bool) error {
		if odd {
			return s.Annotate(ctx, id, nil)
		}
		return s.Annotate(ctx, id, store.Metadata{"first": quoted(id), "absent": nil})
	})
	together("Acquire", func(id string, odd bool) error {
		thread, err := s.Acquire(ctx, leaseOn(id))
		if err == nil && (thread.ID != id || len(thread.Metadata) == 0 != odd) {
			return fmt.Errorf("got %+v", thread)
		}
		return err
	})
	together("another Acquire", func(id string, odd bool) error {
		lease := leaseOn(id)
		if odd {
			lease.Token = "another"
		}
		_, err := s.Acquire(ctx, lease)
		return want(err, store.ErrBusy, odd)
	})
	together("Append", func(id string, odd bool) error {
		batch := store.Batch{Summary: &store.Summary{Graph: id, Interrupts: quoted(id)}, Metadata: store.Metadata{"first": nil, "last": quoted(id)}}
		if !odd {
			batch.Records = []store.Record{{Seq: 1, Data: quoted(id)}}
		}
		return s.Append(ctx, leaseOn(id), batch)
	})
	for _, id := range []string{"t2", "t198"} {
		records, err := s.Read(ctx, id, 1, 9)
		page, _ := s.List(ctx, store.Filter{Metadata: store.Metadata{"last": quoted(id)}})
		if len(records) != 1 || string(records[0].Data) != string(quoted(id)) || len(page.Threads) != 1 {
			t.Errorf("%s has records %v and is listed as %v: %v", id, records, page.Threads, err)
		}
	}
	together("Get", func(id string, odd bool) error {
		thread, err := s.Get(ctx, id)
		if got := fmt.Sprintf("%s %s %s %t", thread.Graph, thread.Interrupts, thread.Metadata, thread.Head == 0); got != fmt.Sprintf("%s %[1]q map[last:%[1]q] %t", id, odd) {
			return errors.Join(err, fmt.Errorf("got %s", got))
		}
		return nil
	})
	together("Delete", func(id string, _ bool) error { return s.Delete(ctx, leaseOn(id)) })
	together("another Get", func(id string, _ bool) error {
		_, err := s.Get(ctx, id)
		return want(err, store.ErrNotFound, true)
	})
	if left := count(t, s.Pool(), pgx.Identifier{s.Schema(), "fermata_chunks"}.Sanitize()); left != 0 {
		t.Errorf("%d chunks are left", left)
	}
}

func TestLockedThreadHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s, counter := counted(t, 16)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for i := range 8 {
		must(t, s.Annotate(ctx, fmt.Sprint("locked", i), nil))
	}
	tx, err := s.Pool().Begin(ctx)
	must(t, err)
	defer tx.Rollback(ctx)
	_, err = tx.Exec(ctx, "SELECT FROM "+pgx.Identifier{s.Schema(), "fermata_threads"}.Sanitize()+" FOR UPDATE")
	must(t, err)

	var locked, free sync.WaitGroup
	for i := range 8 {
		for name, group := range map[string]*sync.WaitGroup{"locked": &locked, "free": &free} {
			group.Go(func() {
				if _, err := s.Acquire(ctx, leaseOn(fmt.Sprint(name, i))); err != nil {
					t.Errorf("%s%d: %v", name, i, err)
				}
			})
		}
	}
	free.Wait()
	for counter.failedBatches.Load() == 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	must(t, tx.Rollback(ctx))
	locked.Wait()
}

func TestRoundTripsOfALoneCaller(t *testing.T) {
	t.Parallel()
	s, counter := counted(t, 1)
	ctx, lease := t.Context(), leaseOn("t")
	appending := func(seq int64, change store.MailChange) func() error {
		return func() error {
			return s.Append(ctx, lease, store.Batch{Records: []store.Record{{Seq: seq}}, Summary: &store.Summary{}, Mail: &change})
		}
	}
	for _, step := range []struct {
		name  string
		trips int64
		call  func() error
	}{
		{"Acquire", 1, func() error { _, err := s.Acquire(ctx, lease); return err }},
		{"a guarded summary", 1, appending(1, store.MailChange{Guard: true, Replace: true})},
		{"opening a question", 2, appending(2, store.MailChange{Open: []store.Wait{{ID: "q", Question: []byte("1")}}})},
		{"a summary beside it", 1, appending(3, store.MailChange{})},
		{"answering it", 2, func() error { return s.Post(ctx, "t", store.Mail{Kind: store.MailAnswer, Wait: "q"}) }},
		{"closing it", 2, appending(4, store.MailChange{Guard: true, Seen: 1, Take: []int64{1}, Close: []string{"q"}})},
		{"a signal", 2, func() error { return s.Post(ctx, "t", store.Mail{Kind: store.MailSignal, Topic: "s", Key: "k"}) }},
		{"waiting for it", 2, appending(5, store.MailChange{Open: []store.Wait{{ID: "w", Topic: "s"}}})},
		{"a short watch", 0, func() error { s.Watch("t", 0, func() {})(); return nil }},
	} {
		before := counter.count.Load()
		must(t, step.call())
		if got := counter.count.Load() - before; got != step.trips {
			t.Errorf("%s took %d round trips, want %d", step.name, got, step.trips)
		}
	}
}

// The statistics say that every thread is small, and the plans are made while that is so.
func TestLargeMailboxIsReadOnlyWhereItChanges(t *testing.T) {
	t.Parallel()
	const size = 3000
	s, _ := counted(t, 1)
	ctx := t.Context()
	exec := func(statement string) {
		_, err := s.Pool().Exec(ctx, strings.ReplaceAll(statement, "fermata_", s.Schema()+".fermata_"))
		must(t, err)
	}
	rowsRead := func() (n int) {
		exec("SELECT pg_stat_force_next_flush()")
		must(t, s.Pool().QueryRow(ctx, `
			SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = $1)
				+ (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = $1)`, s.Schema()).Scan(&n))
		return n
	}
	fill := func(id string, count int) {
		var change store.MailChange
		for i := range count {
			change.Open = append(change.Open,
				store.Wait{ID: fmt.Sprint("q", i), Question: []byte("1"), Audience: []string{"ada"}, Until: time.Unix(1<<33, 0)},
				store.Wait{ID: fmt.Sprint("w", i), Topic: "awaited"})
			change.Put = append(change.Put, store.Mail{Kind: store.MailSignal, Topic: "unread", Key: fmt.Sprint(i)})
		}
		_, err := s.Acquire(ctx, leaseOn(id))
		must(t, errors.Join(err, s.Append(ctx, leaseOn(id), store.Batch{Mail: &change})))
	}
	touch := func(id string, count int64) {
		must(t, s.Post(ctx, id, store.Mail{Kind: store.MailAnswer, Wait: "q0"}, store.Mail{Kind: store.MailSignal, Topic: "awaited", Key: "new"}))
		must(t, s.Append(ctx, leaseOn(id), store.Batch{Mail: &store.MailChange{
			Guard: true, Seen: count + 2, Take: []int64{count + 1, count + 2}, Close: []string{"q0", "w0"}, Open: []store.Wait{{ID: "next", Topic: "unread"}},
		}}))
		mail, err := s.Mail(ctx, id, store.MailQuery{SkipFree: true})
		must(t, err)
		waits, err := s.Waits(ctx, id, "next")
		must(t, err)
		if len(mail) != 1 || len(waits) != 1 {
			t.Fatalf("%s has mail %v and waits %v", id, mail, waits)
		}
	}
	exec("ALTER TABLE fermata_mail SET (autovacuum_enabled = off); ALTER TABLE fermata_waits SET (autovacuum_enabled = off)")
	for i := range 12 {
		fill(fmt.Sprint(i), 1)
		if touch(fmt.Sprint(i), 1); i == 3 {
			exec("VACUUM ANALYZE fermata_mail, fermata_waits, fermata_threads")
		}
	}
	fill("large", size)
	before := rowsRead()
	touch("large", size)
	if read := rowsRead() - before; read == 0 || read > 200 {
		t.Errorf("%d rows were read in a mailbox of %d", read, 3*size)
	}
}
