package runs

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/migrate"
	"github.com/fermata/fermata/internal/seal"
)

// sqliteTable is a table in SQLite, whose one writer needs no further locks.
type sqliteTable struct {
	sqlTable
	db       *sql.DB
	patience time.Duration
}

const sqliteReaders = 4

// openSQLite returns a table in db, whose transactions must begin immediately.
func openSQLite(ctx context.Context, db *sql.DB, keys *seal.Keyring, patience time.Duration) (*sqliteTable, error) {
	db.SetMaxIdleConns(3 * sqliteReaders) // a connection is slow to open
	readers := make(chan struct{}, sqliteReaders)
	t := &sqliteTable{db: db, patience: max(patience, time.Minute), sqlTable: sqlTable{
		runs: "fermata_runs", logs: "fermata_run_events", probes: "fermata_probe", keys: keys,
		elements: "SELECT value FROM json_each(?)", list: jsonList, in: " IN (", endIn: ")",
	}}
	t.outside = func(ctx context.Context, statements ...*statement) error {
		return Timed(ctx, t.patience, func(ctx context.Context) error {
			select {
			case readers <- struct{}{}:
				defer func() { <-readers }()
			case <-ctx.Done():
				return ctx.Err()
			}
			return runEach(ctx, db, statements)
		})
	}
	return t, migrate.SQLite(ctx, db, plan("sqlite"))
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func runEach(ctx context.Context, db querier, statements []*statement) error {
	for _, s := range statements {
		if err := runOne(ctx, db, s); err != nil {
			return err
		}
	}
	return nil
}

func runOne(ctx context.Context, db querier, s *statement) error {
	rows, err := db.QueryContext(ctx, s.text.String(), s.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := s.each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// sqliteTx keeps the transaction's context, which has its deadline.
type sqliteTx struct {
	*sqliteTable
	run session
}

func (t *sqliteTable) begin(ctx context.Context, body func(sqliteTx) error) error {
	return Timed(ctx, t.patience, func(ctx context.Context) error {
		if err := t.keys.Prepare(ctx); err != nil {
			return err
		}
		tx, err := t.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		run := func(_ context.Context, statements ...*statement) error { return runEach(ctx, tx, statements) }
		if err := body(sqliteTx{t, run}); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func (t *sqliteTable) transact(ctx context.Context, l load, body func(tx, []*Run) error) error {
	return t.begin(ctx, func(tx sqliteTx) error {
		var runs []*Run
		if err := tx.run(ctx, t.loading(l, &runs)...); err != nil {
			return err
		}
		slices.SortFunc(runs, byCreated)
		return body(tx, runs)
	})
}

func (t sqliteTx) find(ctx context.Context, query Query) ([]*Run, error) {
	return t.findIn(ctx, t.run, query)
}

func (sqliteTx) mayHaveQueued() bool { return true }

func (t sqliteTx) usage(ctx context.Context, gates []gate, _ bool) ([]usage, error) {
	usages, statements := t.counting(gates)
	return usages, t.run(ctx, statements...)
}

func (t sqliteTx) save(ctx context.Context, w *writes) error {
	inserted, updated, err := t.rows(w)
	if err != nil {
		return err
	}
	var statements []*statement
	for _, r := range inserted {
		statements = append(statements, sqlOf(`
			INSERT INTO fermata_runs (id, thread, graph, owner, limit_key, temporary, created, request, state, gate, updated, due, ended, started, progress)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			r.id, r.thread, r.graph, r.owner, r.limitKey, r.temporary, r.created, r.request, r.state, r.gate, r.updated, r.due, r.ended, r.started, r.progress))
	}
	for _, r := range updated {
		statements = append(statements, sqlOf(
			"UPDATE fermata_runs SET state = ?, gate = ?, updated = ?, due = ?, ended = ?, started = ?, progress = ? WHERE id = ?",
			r.state, r.gate, r.updated, r.due, r.ended, r.started, r.progress, r.id))
	}
	for _, c := range w.events {
		statements = append(statements, sqlOf(
			"INSERT OR IGNORE INTO fermata_run_events (last_id, data, run) SELECT ?, ?, id FROM fermata_runs WHERE id = ?",
			c.last(), t.chunkData(c), c.run))
	}
	return t.run(ctx, append(statements, t.removing(w)...)...)
}

func (t *sqliteTable) appendEvents(ctx context.Context, chunks []chunk, _ []string) error {
	return t.begin(ctx, func(tx sqliteTx) error { return tx.save(ctx, &writes{events: chunks}) })
}

func (t *sqliteTable) probe(ctx context.Context) error {
	return t.begin(ctx, func(tx sqliteTx) error { return tx.run(ctx, t.probing()) })
}

func (*sqliteTable) listening() bool { return false }
func (*sqliteTable) close()          {}
