package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/chunk"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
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
	return s.fenced(ctx, lease, func(j *journal) error {
		if !j.exists {
			return store.ErrNotFound
		}
		var first int64
		each(j.tx.queue("SELECT first_seq FROM fermata_chunks WHERE thread = $1 ORDER BY last_seq LIMIT 1", j.key), func(row pgx.Row) error {
			return row.Scan(&first)
		})
		if err := j.tx.send(); err != nil {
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
	return s.fenced(ctx, lease, func(j *journal) error {
		if j.tally != (mailbox.Tally{}) {
			j.queue("DELETE FROM fermata_mail WHERE thread = $1 AND kind <> ''")
			j.queue("DELETE FROM fermata_waits WHERE thread = $1 AND id <> ''")
		}
		j.queue("DELETE FROM fermata_threads WHERE id = $1")
		return j.Drop(j.head + 1)
	})
}

// fenced commits a change to a thread if the lease on it is good.
func (s *Store) fenced(ctx context.Context, lease store.Lease, change func(*journal) error) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.use(func() error {
		return s.transact(ctx, func(t *tx) error {
			j := t.lock(lockIfThere, lease.Thread)
			if err := t.send(); err != nil {
				return err
			}
			if j.token != lease.Token {
				return store.ErrLeaseLost
			}
			return change(j)
		})
	}))
}

// journal is one thread, locked by a transaction.
type journal struct {
	tx *tx
	id string

	// The rest is set once the lock has been sent.
	found     bool // it has a row, if only for a lease
	exists    bool
	key, head int64
	token     string
	tally     mailbox.Tally
}

// The statements that lock a thread.
const (
	lockedColumns = "key, head, coalesce(token, ''), created IS NOT NULL, " + mailbox.TallyColumns
	lockIfThere   = "SELECT " + lockedColumns + " FROM fermata_threads WHERE id = $1 FOR NO KEY UPDATE"
	lockOrCreate  = "INSERT INTO fermata_threads AS t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET head = t.head RETURNING " + lockedColumns
)

// lock queues a statement that locks a thread.
func (t *tx) lock(statement, thread string) *journal {
	j := &journal{tx: t, id: thread}
	each(j.queue(statement), func(row pgx.Row) error {
		j.found = true
		return row.Scan(append([]any{&j.key, &j.head, &j.token, &j.exists}, j.tally.Fields()...)...)
	})
	return j
}

// queue queues a statement whose first parameter is the thread's ID.
func (j *journal) queue(statement string, args ...any) *pgx.QueuedQuery {
	return j.tx.queue(statement, append([]any{j.id}, args...)...)
}

// Insert implements [chunk.Journal].
func (j *journal) Insert(chunks []chunk.Chunk) error {
	firsts, lasts, data := columns(chunks)
	j.tx.queue("INSERT INTO fermata_chunks SELECT $1::bigint, * FROM unnest($2::bigint[], $3::bigint[], $4::bytea[])", j.key, firsts, lasts, data)
	return nil
}

// Drop implements [chunk.Journal].
func (j *journal) Drop(seq int64) error {
	j.tx.queue("DELETE FROM fermata_chunks WHERE thread = $1 AND last_seq < $2", j.key, seq)
	return nil
}

// Take implements [chunk.Journal].
func (j *journal) Take(seq int64) (c chunk.Chunk, err error) {
	each(j.tx.queue(`
		DELETE FROM fermata_chunks
		WHERE thread = $1 AND last_seq = (SELECT min(last_seq) FROM fermata_chunks WHERE thread = $1 AND last_seq >= $2)
		RETURNING first_seq, last_seq, data`, j.key, seq), func(row pgx.Row) error { return row.Scan(&c.First, &c.Last, &c.Data) })
	if err = j.tx.send(); err == nil && c.Last == 0 {
		err = store.ErrCorrupt
	}
	return c, err
}
