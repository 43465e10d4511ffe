package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// planSettings holds a statement to one plan, which looks rows up by an index. A table
	// that is all but empty when a plan is made can be large a moment later.
	planSettings = `set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
		set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`
	// txSettings keeps a process that freezes in mid-transaction from locking its thread for good.
	txSettings = "SELECT set_config('idle_in_transaction_session_timeout', '30s', true), " + planSettings
)

// tx is a transaction that holds statements back until a result is needed, and then
// sends them in one round trip. That goes for its BEGIN and its COMMIT too.
type tx struct {
	ctx     context.Context
	store   *Store
	conn    *pgx.Conn
	pending pgx.Batch
}

// transact commits what work queues, unless it fails.
func (s *Store) transact(ctx context.Context, work func(*tx) error) error {
	return s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		t := &tx{ctx: ctx, store: s, conn: conn.Conn()}
		t.queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		t.queue(txSettings)
		err := work(t)
		if err == nil {
			t.queue("COMMIT")
			err = t.send()
		}
		if err != nil && t.conn.PgConn().TxStatus() != 'I' {
			_, _ = t.conn.Exec(ctx, "ROLLBACK") // failing that, the pool closes the connection
		}
		return err
	})
}

// queue adds a constant statement to those that send will run.
func (t *tx) queue(statement string, args ...any) *pgx.QueuedQuery {
	return t.pending.Queue(t.store.sql(statement), args...)
}

func (t *tx) send() error {
	batch := t.pending
	t.pending = pgx.Batch{}
	if t.store.pipelines {
		return t.conn.SendBatch(t.ctx, &batch).Close()
	}
	for _, q := range batch.QueuedQueries {
		rows, _ := t.conn.Query(t.ctx, q.SQL, append([]any{t.store.fixed}, q.Arguments...)...)
		var err error
		if q.Fn != nil {
			err = q.Fn(oneResult{rows: rows})
		}
		if rows.Close(); err != nil {
			return err
		}
		if err := rows.Err(); err != nil {
			return err
		}
	}
	return nil
}

// oneResult hands the rows of a statement sent by itself to its [pgx.QueuedQuery.Query].
type oneResult struct {
	pgx.BatchResults
	rows pgx.Rows
}

func (r oneResult) Query() (pgx.Rows, error) { return r.rows, nil }

// each has visit called for every row of a queued statement.
func each(q *pgx.QueuedQuery, visit func(pgx.Row) error) {
	q.Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := visit(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}
