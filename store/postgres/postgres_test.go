package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/storetest"
)

func count(t *testing.T, pool *pgxpool.Pool, rows string) (n int) {
	t.Helper()
	must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM "+rows).Scan(&n))
	return n
}

// step takes the thread, appends one record and lets go.
func step(t *testing.T, s store.Store, id, data string) error {
	lease := store.Lease{Thread: id, Token: data, TTL: time.Hour}
	thread, err := s.Acquire(t.Context(), lease)
	if err != nil {
		return err
	}
	if err := s.Append(t.Context(), lease, store.Batch{Records: []store.Record{{Seq: thread.Head + 1, Data: []byte(data)}}}); err != nil {
		return err
	}
	return s.Release(t.Context(), lease)
}

func TestSchemasStayApartThroughAPooler(t *testing.T) {
	t.Parallel()
	const threads, steps = 8, 10
	pooled := testenv.PgBouncer(t, testenv.Database(t))
	both := map[string]*postgres.Store{"north": open(t, pooled, "north"), "south": open(t, pooled, "south")}
	var group sync.WaitGroup
	for name, s := range both {
		for i := range threads {
			group.Go(func() {
				for range steps {
					_, err := s.Pool().Exec(t.Context(), "SELECT $1::int", i)
					if err := errors.Join(err, step(t, s, fmt.Sprint("t", i), name)); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	group.Wait()
	for name, s := range both {
		records, err := s.Read(t.Context(), "t1", 1, 1000)
		must(t, err)
		var got []byte
		for _, record := range records {
			got = append(got, record.Data...)
		}
		if string(got) != strings.Repeat(name, steps) {
			t.Errorf("t1 in %s holds %q", name, got)
		}
	}
	if n := count(t, both["north"].Pool(), "pg_class WHERE relnamespace = 'public'::regnamespace"); n != 0 {
		t.Errorf("%d relations were created in public", n)
	}
}

func TestDirectConnectionPreparesAndStaysSynchronous(t *testing.T) {
	config, err := pgxpool.ParseConfig(testenv.Postgres(t))
	must(t, err)
	config.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	s, err := postgres.New(t.Context(), pool, postgres.Config{Schema: testenv.Schema(t)})
	must(t, err)
	must(t, step(t, s, "t", "data"))
	must(t, s.Close())
	if count(t, pool, "pg_prepared_statements WHERE statement LIKE '%fermata_' || 'chunks%'") != 1 {
		t.Error("the append was not prepared")
	}
	if count(t, pool, "pg_settings WHERE name = 'synchronous_commit' AND setting = reset_val") != 1 {
		t.Error("a lease left synchronous_commit changed")
	}
}

func TestSchemaNames(t *testing.T) {
	t.Parallel()
	url := testenv.Database(t)
	for schema, want := range map[string]string{"": "public", `It's "fermata_" $1 %d; --`: `It's "fermata_" $1 %d; --`} {
		if _, err := postgres.Open(t.Context(), url, postgres.Config{Schema: schema, MustExist: true}); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("MustExist in %q: got %v, want ErrNotFound", schema, err)
		}
		s := open(t, url, schema)
		must(t, step(t, s, "t", "data"))
		page, err := s.List(t.Context(), store.Filter{IDs: []string{"t"}})
		if len(page.Threads) != 1 || page.Threads[0].Head != 1 || s.Schema() != want {
			t.Errorf("schema %q has %+v, %v", s.Schema(), page.Threads, err)
		}
	}
	if _, err := postgres.Open(t.Context(), url, postgres.Config{Schema: strings.Repeat("s", 64)}); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("long name: got %v, want ErrInvalid", err)
	}
}

func TestCrashOfTheServerLosesNoAppend(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s, lease := open(t, server.URL, ""), store.Lease{Thread: "t", Token: "token", TTL: time.Hour}
	write := func(seq int64) error {
		return s.Append(t.Context(), lease, store.Batch{Records: []store.Record{{Seq: seq}}})
	}
	_, err := s.Acquire(t.Context(), lease)
	must(t, errors.Join(err, write(1)))

	server.Stop(t)
	if err := write(2); err == nil || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrClosed) {
		t.Errorf("with the server down: got %v, want a passing error", err)
	}
	server.Start(t)
	must(t, write(2))
	if records, err := s.Read(t.Context(), "t", 1, 2); len(records) != 2 {
		t.Errorf("got %d of 2 records: %v", len(records), err)
	}
}

func TestItemsWithPgvector(t *testing.T) {
	t.Parallel()
	pool := newPool(t, testenv.Database(t), pgx.QueryExecModeCacheStatement)
	if count(t, pool, "pg_available_extensions WHERE name = 'vector'") == 0 {
		testenv.Missing(t, "pgvector")
	}
	_, err := pool.Exec(t.Context(), `CREATE SCHEMA "My extensions"; CREATE EXTENSION vector SCHEMA "My extensions"`)
	must(t, err)
	storetest.RunItems(t, func(t *testing.T) store.Items {
		s, err := postgres.New(t.Context(), pool, postgres.Config{Schema: t.Name()})
		must(t, err)
		return s
	})

	s, err := postgres.New(t.Context(), pool, postgres.Config{})
	must(t, err)
	_, err = pool.Exec(t.Context(), "DROP EXTENSION vector")
	must(t, err)
	if _, err := s.SearchItems(t.Context(), store.ItemQuery{Vector: []float32{1}}); err == nil {
		t.Error("the search did not use pgvector")
	}
}

func TestItemsWithoutPgvector(t *testing.T) {
	t.Parallel()
	url := testenv.Database(t)
	storetest.RunItems(t, func(t *testing.T) store.Items { return open(t, url, t.Name()) })
}
