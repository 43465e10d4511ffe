package sqlite

import (
	"context"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/chunk"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := contract.CheckAppend(lease, batch); err != nil {
		return err
	}
	chunks, reach := s.sealer(lease.Thread).Seal(chunk.Pack(batch.Records)), mailbox.ReachOf(batch)
	return contract.Fail(lease.Thread, s.writeData(ctx, func(tx *statements) error {
		if len(chunks) == 1 && chunks[0].First > 1 && len(batch.Metadata) == 0 && reach != mailbox.Always {
			if added, err := extend(tx, lease, chunks[0], reach); err != nil {
				return err
			} else if added {
				return journal{tx: tx, id: lease.Thread, exists: true, keys: s.keys}.update(batch)
			}
		}
		j, err := s.openJournal(tx, lease.Thread)
		if err != nil {
			return err
		}
		if held := j.token == lease.Token; !held || !contract.Follows(batch.Records, j.head) {
			first, last := contract.Span(batch.Records)
			stored, err := s.readRecords(tx, lease.Thread, first, last)
			if err != nil {
				return err
			}
			return refusal{contract.Refusal(batch.Records, stored, held)}
		}
		if err := j.applyMail(batch); err != nil {
			return err
		}
		if err := j.insert(chunks); err != nil {
			return err
		}
		return j.update(batch)
	}))
}

// extend is the usual append in one statement, which is much cheaper than a
// query and an insert. If the lease or the head is wrong, or the mailbox is
// concerned, the chunk's thread is null and the row is ignored.
func extend(tx *statements, lease store.Lease, c chunk.Chunk, reach mailbox.Reach) (added bool, err error) {
	return tx.change(`
		INSERT OR IGNORE INTO fermata_chunks
		VALUES ((SELECT key FROM fermata_threads WHERE id = ?1 AND token = ?2 AND `+headColumn+` = ?3 - 1 AND (?6 OR unread + waits = 0)), ?3, ?4, ?5)`,
		lease.Thread, lease.Token, c.First, c.Last, c.Data, reach == mailbox.Never)
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, thread string, from, to int64) (records []store.Record, err error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	err = s.read(ctx, func() error {
		records, err = s.readRecords(s.reads, thread, from, to)
		return err
	})
	return records, contract.Fail(thread, err)
}

func (s *Store) sealer(thread string) chunk.Sealer { return chunk.Sealer{Keys: s.keys, Thread: thread} }

func (s *Store) readRecords(db *statements, thread string, from, to int64) ([]store.Record, error) {
	rows, err := db.query(`
		SELECT first_seq, last_seq, data FROM fermata_chunks
		WHERE thread = (SELECT key FROM fermata_threads WHERE id = ?) AND last_seq BETWEEN ? AND ? AND first_seq <= ?
		ORDER BY last_seq`, thread, from, chunk.Reach(to), to)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var (
		records []store.Record
		c       chunk.Chunk
	)
	columns := []any{&c.First, &c.Last, (*blob)(&c.Data)}
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return nil, err
		}
		if records == nil {
			const likelyAtMost = 512
			records = make([]store.Record, 0, min(max(to-max(from, c.First), 0), likelyAtMost-1)+1)
		}
		if records, err = s.sealer(thread).Unpack(c, records, from, to); err != nil {
			return nil, err
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return records, nil
}

// blob scans a column without copying it again: this driver makes a new slice for each row.
type blob []byte

func (b *blob) Scan(column any) error {
	*b, _ = column.([]byte) // anything else fails its checksum
	return nil
}

// Compact implements [store.Store].
func (s *Store) Compact(ctx context.Context, lease store.Lease, compaction store.Compaction) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	if err := s.keys.Prepare(ctx); err != nil {
		return contract.Fail(lease.Thread, err)
	}
	return s.fenced(ctx, lease, durable, func(j journal) error {
		if !j.exists {
			return refusal{store.ErrNotFound}
		}
		var first int64
		err := j.tx.row("SELECT coalesce((SELECT first_seq FROM fermata_chunks WHERE thread = ? ORDER BY last_seq LIMIT 1), 0)", j.key).Scan(&first)
		if err != nil {
			return err
		}
		if err := contract.Fits(compaction, first, j.head); err != nil {
			return refusal{err}
		}
		return chunk.Compact(j, first, compaction)
	})
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, durable, func(j journal) error {
		if err := j.unlabel(); err != nil {
			return err
		}
		if err := j.dropMailbox(); err != nil {
			return err
		}
		if err := j.Drop(j.head + 1); err != nil {
			return err
		}
		return j.tx.exec("DELETE FROM fermata_threads WHERE key = ?", j.key)
	})
}

// Insert implements [chunk.Journal].
func (j journal) Insert(chunks []chunk.Chunk) error {
	return j.insert(chunk.Sealer{Keys: j.keys, Thread: j.id}.Seal(chunks))
}

func (j journal) insert(rows []chunk.Chunk) error {
	for _, c := range rows {
		if err := j.tx.exec("INSERT INTO fermata_chunks VALUES (?, ?, ?, ?)", j.key, c.First, c.Last, c.Data); err != nil {
			return err
		}
	}
	return nil
}

// Drop implements [chunk.Journal].
func (j journal) Drop(seq int64) error {
	return j.tx.exec("DELETE FROM fermata_chunks WHERE thread = ? AND last_seq < ?", j.key, seq)
}

// Take implements [chunk.Journal].
func (j journal) Take(seq int64) (c chunk.Chunk, err error) {
	err = j.tx.row(`
		DELETE FROM fermata_chunks
		WHERE thread = ?1 AND last_seq = (SELECT min(last_seq) FROM fermata_chunks WHERE thread = ?1 AND last_seq >= ?2)
		RETURNING first_seq, last_seq, data`, j.key, seq).Scan(&c.First, &c.Last, &c.Data)
	if err != nil {
		return c, err
	}
	return chunk.Sealer{Keys: j.keys, Thread: j.id}.Open(c)
}
