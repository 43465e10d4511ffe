package migrate

import (
	"context"
	"database/sql"
)

// SQLite applies the plan to db, whose transactions must begin immediately
// (_txlock=immediate). A database that is up to date is only read.
func SQLite(ctx context.Context, db *sql.DB, plan Plan) error {
	version, err := SQLiteVersion(ctx, db, plan.Table)
	if err != nil {
		return err
	}
	if steps, err := plan.Pending(version); len(steps) == 0 {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if version, err = SQLiteVersion(ctx, tx, plan.Table); err != nil {
		return err
	}
	err = plan.Apply(version, func(script string) error {
		_, err := tx.ExecContext(ctx, script)
		return err
	})
	if err != nil {
		return err
	}
	return tx.Commit()
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// SQLiteVersion returns the last version that a plan's table records, or 0.
func SQLiteVersion(ctx context.Context, db querier, table string) (version int, err error) {
	var exists bool
	err = db.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema WHERE name = ?", table).Scan(&exists)
	if exists {
		err = db.QueryRowContext(ctx, "SELECT coalesce(max(version), 0) FROM "+table).Scan(&version)
	}
	return version, err
}
