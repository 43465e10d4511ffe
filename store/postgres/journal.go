package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/chunk"
	"github.com/fermata/fermata/store/internal/contract"
)

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, thread string, from, to int64) (records []store.Record, err error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	err = s.use(func() error {
		records, err = s.readRecords(ctx, thread, from, to)
		return err
	})
	return records, contract.Fail(thread, err)
}

func (s *Store) readRecords(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	rows, _ := s.pool.Query(ctx, s.sql(`
		SELECT first_seq, last_seq, data FROM fermata_chunks
		WHERE thread = (SELECT key FROM fermata_threads WHERE id = $1) AND last_seq BETWEEN $2 AND $3 AND first_seq <= $4
		ORDER BY last_seq`), s.fixed, thread, from, chunk.Reach(to), to)
	var (
		records []store.Record
		c       chunk.Chunk
	)
	_, err := pgx.ForEachRow(rows, []any{&c.First, &c.Last, &c.Data}, func() (err error) {
		records, err = c.Unpack(records, from, to)
		return err
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// Compact implements [store.Store].
func (s *Store) Compact(ctx context.Context, lease store.Lease, compaction store.Compaction) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, func(j journal) error {
		if !j.exists {
			return store.ErrNotFound
		}
		var first int64
		err := j.tx.QueryRow(ctx, s.sql("SELECT coalesce((SELECT first_seq FROM fermata_chunks WHERE thread = $1 ORDER BY last_seq LIMIT 1), 0)"),
			s.fixed, j.key).Scan(&first)
		if err != nil {
			return err
		}
		if err := contract.Fits(compaction, first, j.head); err != nil {
			return err
		}
		return chunk.Compact(j, first, compaction)
	})
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, func(j journal) error {
		if err := j.Drop(j.head + 1); err != nil {
			return err
		}
		_, err := j.tx.Exec(ctx, s.sql("DELETE FROM fermata_threads WHERE id = $1"), s.fixed, lease.Thread)
		return err
	})
}

// beginBrief keeps a process that freezes in mid-transaction from locking its
// thread for good.
const beginBrief = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'"

// fenced commits a change to a thread if the lease on it is good.
func (s *Store) fenced(ctx context.Context, lease store.Lease, change func(journal) error) error {
	return contract.Fail(lease.Thread, s.use(func() error {
		return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: beginBrief}, func(tx pgx.Tx) error {
			j := journal{ctx: ctx, store: s, tx: tx}
			err := tx.QueryRow(ctx, s.sql("SELECT key, head, created IS NOT NULL FROM fermata_threads WHERE id = $1 AND token = $2 FOR UPDATE"),
				s.fixed, lease.Thread, lease.Token).Scan(&j.key, &j.head, &j.exists)
			if err != nil {
				return ifNoRows(err, store.ErrLeaseLost)
			}
			return change(j)
		})
	}))
}

// journal is one thread, locked by a transaction.
type journal struct {
	ctx       context.Context // the transaction's
	store     *Store
	tx        pgx.Tx
	key, head int64
	exists    bool
}

// Insert implements [chunk.Journal].
func (j journal) Insert(chunks []chunk.Chunk) error {
	firsts, lasts, data := columns(chunks)
	_, err := j.tx.Exec(j.ctx, j.store.sql("INSERT INTO fermata_chunks SELECT $1::bigint, * FROM unnest($2::bigint[], $3::bigint[], $4::bytea[])"),
		j.store.fixed, j.key, firsts, lasts, data)
	return err
}

// Drop implements [chunk.Journal].
func (j journal) Drop(seq int64) error {
	_, err := j.tx.Exec(j.ctx, j.store.sql("DELETE FROM fermata_chunks WHERE thread = $1 AND last_seq < $2"), j.store.fixed, j.key, seq)
	return err
}

// Take implements [chunk.Journal].
func (j journal) Take(seq int64) (c chunk.Chunk, err error) {
	err = j.tx.QueryRow(j.ctx, j.store.sql(`
		DELETE FROM fermata_chunks
		WHERE thread = $1 AND last_seq = (SELECT min(last_seq) FROM fermata_chunks WHERE thread = $1 AND last_seq >= $2)
		RETURNING first_seq, last_seq, data`), j.store.fixed, j.key, seq).Scan(&c.First, &c.Last, &c.Data)
	return c, ifNoRows(err, store.ErrCorrupt)
}
