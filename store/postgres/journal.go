package postgres

import (
	"context"
	"time"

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
	err = s.use(ctx, readTimeout(from, to), func(ctx context.Context) error {
		records, err = s.readRecords(ctx, thread, from, to)
		return err
	})
	return records, contract.Fail(thread, err)
}

func readTimeout(from, to int64) time.Duration {
	if to <= chunk.Reach(from) {
		return briefTimeout
	}
	return longTimeout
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
		records, err = chunk.Sealer{Keys: s.keys, Thread: thread}.Unpack(c, records, from, to)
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
	if err := s.keys.Prepare(ctx); err != nil {
		return contract.Fail(lease.Thread, err)
	}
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
		j.queue("UPDATE fermata_threads SET head = head WHERE id = $1") // see deleteWithNoMail
		return chunk.Compact(j, first, compaction)
	})
}

const (
	deleteColumns = "id text, token text"
	// deleteWithNoMail is for a short thread. It passes over a row that changes while it
	// waits for it, as it would not see the chunks that came with the change.
	deleteWithNoMail = `
		WITH thread AS (
			DELETE FROM fermata_threads t USING {calls}
			WHERE t.id {ids} AND t.id = c.id AND t.token = c.token AND last_mail = 0 AND waits = 0 AND head <= 1000
				AND t.xmin = (SELECT xmin FROM fermata_threads WHERE id = c.id)
			RETURNING t.id, key
		), chunks AS (
			DELETE FROM fermata_chunks WHERE thread = ANY(ARRAY(SELECT key FROM thread))
		)
		SELECT id FROM thread`
)

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	var result outcome
	err := s.write(ctx, func(ctx context.Context) error {
		result = s.deletes.do(ctx, lease.Thread, lease.Token)
		return result.err
	})
	if err != nil || result.served {
		return contract.Fail(lease.Thread, err)
	}
	return s.fenced(ctx, lease, func(j *journal) error {
		if j.tally != (mailbox.Tally{}) {
			j.queue("DELETE FROM fermata_mail WHERE " + ofThread)
			j.queue("DELETE FROM fermata_waits WHERE " + ofThread)
		}
		j.queue("DELETE FROM fermata_threads WHERE id = $1")
		return j.Drop(j.head + 1)
	})
}

// fenced commits a change to a thread if the lease on it is good.
func (s *Store) fenced(ctx context.Context, lease store.Lease, change func(*journal) error) error {
	return contract.Fail(lease.Thread, s.writeWithin(ctx, longTimeout, func(ctx context.Context) error {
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
	j.insert(j.sealer().Seal(chunks))
	return nil
}

func (j *journal) sealer() chunk.Sealer { return chunk.Sealer{Keys: j.tx.store.keys, Thread: j.id} }

func (j *journal) insert(rows []chunk.Chunk) {
	if len(rows) > 0 {
		j.tx.queue("INSERT INTO fermata_chunks SELECT $1::bigint, * FROM unnest($2::bigint[], $3::bigint[], $4::bytea[])", j.key,
			column(rows, func(c *chunk.Chunk) int64 { return c.First }),
			column(rows, func(c *chunk.Chunk) int64 { return c.Last }),
			column(rows, func(c *chunk.Chunk) []byte { return c.Data }))
	}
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
	if err := j.tx.send(); err != nil {
		return c, err
	}
	if c.Last == 0 {
		return c, store.ErrCorrupt
	}
	return j.sealer().Open(c)
}
