// Package pgmigrate applies a [migrate.Plan] to PostgreSQL. It stands apart so
// that a program on SQLite does not link pgx.
package pgmigrate

import (
	"context"
	"hash/fnv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/migrate"
)

// unprepared works through any pooler.
const unprepared = pgx.QueryExecModeExec

// Apply applies the plan in the schema, which it creates if need be. The steps
// name their tables without it. A schema that is up to date is only read.
func Apply(ctx context.Context, pool *pgxpool.Pool, schema string, plan migrate.Plan) error {
	version, err := Version(ctx, pool, schema, plan.Table)
	if err != nil {
		return err
	}
	if steps, err := plan.Pending(version); len(steps) == 0 {
		return err
	}
	// Each statement must see what the previous holder of the lock committed.
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := enter(ctx, tx, schema); err != nil {
			return err
		}
		version, err := Version(ctx, tx, schema, plan.Table)
		if err != nil {
			return err
		}
		return plan.Apply(version, func(script string) error {
			_, err := tx.Exec(ctx, script)
			return err
		})
	})
}

// enter locks the schema for migration, and makes it the only one in sight.
func enter(ctx context.Context, tx pgx.Tx, schema string) error {
	key := fnv.New64a()
	key.Write([]byte("fermata migration " + schema))
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", unprepared, int64(key.Sum64()>>1)); err != nil {
		return err
	}
	// CREATE SCHEMA IF NOT EXISTS needs a privilege even when the schema exists.
	var exists bool
	if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", unprepared, schema).Scan(&exists); err != nil {
		return err
	}
	quoted := pgx.Identifier{schema}.Sanitize()
	script := "SET LOCAL search_path TO " + quoted
	if !exists {
		script = "CREATE SCHEMA " + quoted + "; " + script
	}
	_, err := tx.Exec(ctx, script)
	return err
}

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Version returns the last version that a plan's table records, or 0.
func Version(ctx context.Context, db querier, schema, table string) (version int, err error) {
	var exists bool
	err = db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = $2)", unprepared, schema, table).Scan(&exists)
	if exists {
		err = db.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM "+pgx.Identifier{schema, table}.Sanitize(), unprepared).Scan(&version)
	}
	return version, err
}
