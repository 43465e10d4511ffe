package core

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/pgqueue"
	"github.com/fermata/fermata/server/internal/queue"
)

// backend is where the server keeps its own records, and how replicas reach one another.
type backend struct {
	ledger    ledger.Ledger
	transport queue.Transport
	close     func()
}

// The stores are known by their methods, so that a type that embeds one is
// too, and so that a server on PostgreSQL does not link SQLite.
type (
	sqliteStore   interface{ DB() *sql.DB }
	postgresStore interface {
		Pool() *pgxpool.Pool
		Schema() string
	}
)

func openBackend(ctx context.Context, config Config, worker string, graphs []string) (b backend, err error) {
	b = backend{transport: queue.NewLocal(config.Limits.Running), close: func() {}}
	switch s := config.Store.(type) {
	case postgresStore:
		return openPostgres(ctx, s, pgqueue.Config{
			Schema: s.Schema(), Logger: config.Logger, Worker: worker, Graphs: graphs, Workers: config.Limits.Running,
		})
	case sqliteStore:
		b.ledger, err = ledger.OpenSQLite(ctx, s.DB())
	default:
		b.ledger = ledger.NewMemory()
	}
	return b, err
}

func openPostgres(ctx context.Context, s postgresStore, config pgqueue.Config) (_ backend, err error) {
	if config.Pool, config.Pooled, err = pgqueue.Connect(ctx, s.Pool()); err != nil {
		return backend{}, err
	}
	records, release, err := ledger.OpenPostgres(ctx, config.Pool, config.Schema)
	if err != nil {
		config.Pool.Close()
		return backend{}, err
	}
	return backend{ledger: records, transport: pgqueue.New(config), close: func() {
		_ = release() // it only hands connections back to the pool
		config.Pool.Close()
	}}, nil
}
