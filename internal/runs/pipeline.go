package runs

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// pipeline is a PostgreSQL transaction that holds statements back until a result is needed,
// and then sends them in one round trip. That goes for its BEGIN and its COMMIT too.
type pipeline struct {
	conn    *pgx.Conn
	pending []*statement
}

// inPipeline commits what work does, unless it fails.
func inPipeline(ctx context.Context, pool *pgxpool.Pool, work func(*pipeline) error) error {
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		p := &pipeline{conn: conn.Conn()}
		p.queue(sqlOf("BEGIN ISOLATION LEVEL READ COMMITTED"))
		err := work(p)
		if err == nil {
			err = p.send(ctx, sqlOf("COMMIT"))
		}
		if err != nil && p.conn.PgConn().TxStatus() != 'I' {
			_, _ = p.conn.Exec(ctx, "ROLLBACK") // failing that, the pool closes the connection
		}
		return err
	})
}

func (p *pipeline) queue(statements ...*statement) { p.pending = append(p.pending, statements...) }

// send runs the statements, after those that were held back.
func (p *pipeline) send(ctx context.Context, statements ...*statement) error {
	all := slices.Concat(p.pending, statements)
	p.pending = nil
	return send(ctx, p.conn, all)
}

type batchSender interface {
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
}

func send(ctx context.Context, to batchSender, statements []*statement) error {
	if len(statements) == 0 {
		return nil
	}
	var batch pgx.Batch
	for _, s := range statements {
		queued := batch.Queue(s.text.String(), s.args...)
		if s.each == nil {
			continue
		}
		queued.Query(func(rows pgx.Rows) error {
			for rows.Next() {
				if err := s.each(rows); err != nil {
					return err
				}
			}
			return rows.Err()
		})
	}
	return to.SendBatch(ctx, &batch).Close()
}

// lend returns the transaction as the [pgx.Tx] that River takes. Nothing may be held back.
func (p *pipeline) lend() pgx.Tx { return lentTx{p.conn} }

// lentTx runs statements in a transaction that another will end.
type lentTx struct{ *connection }

// connection renames the type, as a [pgx.Tx] has a method called Conn.
type connection = pgx.Conn

var errLent = errors.New("a lent transaction cannot be nested or ended")

func (t lentTx) Conn() *pgx.Conn                     { return t.connection }
func (lentTx) Begin(context.Context) (pgx.Tx, error) { return nil, errLent }
func (lentTx) Commit(context.Context) error          { return errLent }
func (lentTx) Rollback(context.Context) error        { return errLent }
func (lentTx) LargeObjects() pgx.LargeObjects        { return pgx.LargeObjects{} }
