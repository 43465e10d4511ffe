package postgres_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url, schema string) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url, postgres.Config{Schema: schema})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func newPool(t *testing.T, url string, mode pgx.QueryExecMode) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	config.ConnConfig.DefaultQueryExecMode = mode
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// conform runs the suites on a pool as a caller might bring it.
func conform(t *testing.T, pool *pgxpool.Pool) {
	t.Helper()
	fresh := func(t *testing.T) *postgres.Store {
		s, err := postgres.New(t.Context(), pool, postgres.Config{Schema: testenv.Schema(t)})
		must(t, err)
		return s
	}
	storetest.Run(t, func(t *testing.T) store.Store { return fresh(t) })
	storetest.RunMailbox(t, func(t *testing.T) store.Store { return fresh(t) })
	storetest.RunItems(t, func(t *testing.T) store.Items { return fresh(t) })
}

func TestConformance(t *testing.T) {
	t.Parallel()
	conform(t, newPool(t, testenv.Postgres(t), pgx.QueryExecModeCacheStatement))
}

func TestConformanceThroughPgBouncer(t *testing.T) {
	t.Parallel()
	conform(t, newPool(t, testenv.PgBouncer(t, testenv.Postgres(t)), pgx.QueryExecModeCacheStatement))
}

func TestConformanceWithTheSimpleProtocol(t *testing.T) {
	t.Parallel()
	conform(t, newPool(t, testenv.Postgres(t), pgx.QueryExecModeSimpleProtocol))
}
