package rekey

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

// database is the tables of either SQL store.
type database struct {
	*sql.DB
	// schema is empty for SQLite.
	schema string
	close  func() error
}

func open(s store.Store) (database, error) {
	if pg, ok := store.As[*postgres.Store](s); ok {
		db := stdlib.OpenDBFromPool(pg.Pool())
		return database{db, pg.Schema(), db.Close}, nil
	}
	if file, ok := store.As[*sqlite.Store](s); ok {
		return database{file.DB(), "", func() error { return nil }}, nil
	}
	return database{}, fmt.Errorf("%w: only a SQLite or PostgreSQL store is encrypted", store.ErrInvalid)
}

func (d database) postgres() bool { return d.schema != "" }

// sql puts the schema before the tables in a statement.
func (d database) sql(statement string) string {
	if !d.postgres() {
		return statement
	}
	return strings.ReplaceAll(statement, "fermata_", pgx.Identifier{d.schema}.Sanitize()+".fermata_")
}

// has reports whether there is such a table. Those of a server are there once one has run.
func (d database) has(ctx context.Context, table string) (found bool, err error) {
	query, args := "SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1", []any{table}
	if d.postgres() {
		query, args = "SELECT count(*) > 0 FROM pg_tables WHERE tablename = $1 AND schemaname = $2", append(args, d.schema)
	}
	err = d.QueryRowContext(ctx, query, args...).Scan(&found)
	return found, err
}

// execEach runs a statement for each list of arguments, in one transaction, and returns
// how many rows changed. It gives way to any other writer that wants its rows.
func (d database) execEach(ctx context.Context, statement string, lists [][]any) (int, error) {
	for {
		changed, err := d.tryEach(ctx, d.sql(statement), lists)
		if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "55P03" { // lock not available
			return changed, err
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (d database) tryEach(ctx context.Context, statement string, lists [][]any) (changed int, err error) {
	tx, err := d.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback()
	if d.postgres() { // far below deadlock_timeout, so that it is never a run that loses a deadlock
		if _, err := tx.ExecContext(ctx, "SELECT set_config('lock_timeout', '50ms', true), set_config('idle_in_transaction_session_timeout', '10s', true)"); err != nil {
			return 0, err
		}
	}
	for _, args := range lists {
		result, err := tx.ExecContext(ctx, statement, args...)
		if err != nil {
			return 0, err
		}
		count, err := result.RowsAffected()
		if err != nil {
			return 0, err
		}
		changed += int(count)
	}
	return changed, tx.Commit()
}

// scrub rebuilds a SQLite file and empties its log, whose unused space holds old values.
func (d database) scrub(ctx context.Context) error {
	if d.postgres() {
		return nil
	}
	if _, err := d.ExecContext(ctx, "VACUUM"); err != nil {
		return err
	}
	for busy := true; busy; {
		if err := d.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, new(int), new(int)); err != nil {
			return err
		}
	}
	return nil
}
