package postgres

import (
	"context"
	"errors"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/chunk"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// An append of one chunk that does not concern the mailbox is one statement. Its update of
// the thread's row is the fence, and it touches no row if the lease or the head is wrong.
const (
	// appendStep adds a chunk and nothing else, as a synchronous step does.
	appendStep = `
		WITH thread AS (
			UPDATE fermata_threads SET head = $4::bigint WHERE id = $1 AND token = $2 AND head = $3::bigint - 1 RETURNING key
		)
		INSERT INTO fermata_chunks SELECT key, $3, $4, $5::bytea FROM thread`

	appendColumns = `id text, token text, first_seq bigint, last_seq bigint, data bytea, release boolean, any_mail boolean,
		summary boolean, graph text, status text, snapshot bigint, stamp text, interrupts bytea, deadline timestamptz, sees_mail boolean,
		metadata text, labels text`
	appendBatch = `
		WITH thread AS (
			UPDATE fermata_threads t SET
				head       = greatest(head, c.last_seq),
				token      = CASE WHEN NOT c.release THEN t.token END,
				expires    = CASE WHEN NOT c.release THEN expires END,
				created    = coalesce(created, now()),
				updated    = CASE WHEN c.summary OR c.metadata IS NOT NULL THEN now() ELSE coalesce(updated, now()) END,
				graph      = CASE WHEN c.summary THEN c.graph ELSE t.graph END,
				status     = CASE WHEN c.summary THEN c.status ELSE t.status END,
				snapshot   = CASE WHEN c.summary THEN c.snapshot ELSE t.snapshot END,
				stamp      = CASE WHEN c.summary THEN c.stamp ELSE t.stamp END,
				interrupts = CASE WHEN c.summary THEN nullif(c.interrupts, '') ELSE t.interrupts END,
				deadline   = CASE WHEN c.summary THEN c.deadline ELSE t.deadline END,
				sees_mail  = CASE WHEN c.summary THEN c.sees_mail ELSE t.sees_mail END,
				metadata   = ` + patchedMetadata + `,
				labels     = ` + patchedLabels + `
			FROM {calls}
			WHERE t.id {ids} AND t.id = c.id AND t.token = c.token
				AND (c.first_seq = 0 OR head IN (0, c.first_seq - 1)) AND (c.any_mail OR unread + waits = 0)
			RETURNING t.id, key, c.first_seq, c.last_seq, c.data
		), chunk AS (
			INSERT INTO fermata_chunks SELECT key, first_seq, last_seq, data FROM thread WHERE length(data) > 0
		)
		SELECT id FROM thread`

	// maxSharedBytes keeps a large append from slowing those that it would travel with.
	maxSharedBytes = 32 << 10
)

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := contract.CheckAppend(lease, batch); err != nil {
		return err
	}
	chunks := chunk.Sealer{Keys: s.keys, Thread: lease.Thread}.Seal(chunk.Pack(batch.Records))
	size := 0
	for _, c := range chunks {
		size += len(c.Data)
	}
	return contract.Fail(lease.Thread, s.writeData(ctx, size, func(ctx context.Context) error {
		if applied, err := s.apply(ctx, lease, batch, chunks); applied || err != nil {
			return err
		}
		var held bool
		err := s.pool.QueryRow(ctx, s.sql("SELECT EXISTS (SELECT FROM fermata_threads WHERE id = $1 AND token = $2)"),
			s.fixed, lease.Thread, lease.Token).Scan(&held)
		if err != nil {
			return err
		}
		first, last := contract.Span(batch.Records)
		stored, err := s.readRecords(ctx, lease.Thread, first, last)
		if err != nil {
			return err
		}
		return contract.Refusal(batch.Records, stored, held)
	}))
}

func (s *Store) apply(ctx context.Context, lease store.Lease, batch store.Batch, chunks []chunk.Chunk) (applied bool, err error) {
	reach := mailbox.ReachOf(batch)
	if len(chunks) <= 1 && reach != mailbox.Always {
		if result := s.applyAtOnce(ctx, lease, batch, chunks); result.served || result.err != nil || reach == mailbox.Never {
			return result.served, result.err
		}
	}
	err = s.transact(ctx, func(t *tx) error {
		j := t.lock(lockIfThere, lease.Thread)
		diff, err := mailbox.Apply(func(selection mailbox.Selection) (mailbox.Rows, error) {
			rows, err := j.pick(selection)
			if err == nil && (j.token != lease.Token || !contract.Follows(batch.Records, j.head)) {
				err = errUnchanged
			}
			return rows, err
		}, batch)
		if err != nil {
			return err
		}
		j.queue(s.appends.alone, s.appendArgs(lease, batch, nil, true)...)
		j.insert(chunks)
		if reach != mailbox.Never {
			j.save(diff)
		}
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return false, nil
	}
	return err == nil, err
}

// applyAtOnce tries a batch of at most one chunk as one statement.
func (s *Store) applyAtOnce(ctx context.Context, lease store.Lease, batch store.Batch, chunks []chunk.Chunk) outcome {
	var c chunk.Chunk
	if len(chunks) > 0 {
		c = chunks[0]
	}
	anyMail := mailbox.ReachOf(batch) == mailbox.Never
	args := s.appendArgs(lease, batch, c.Data, anyMail)
	alone := func() outcome {
		if c.First > 1 && batch.Summary == nil && len(batch.Metadata) == 0 && !batch.Release && anyMail {
			tag, err := s.pool.Exec(ctx, s.sql(appendStep), s.fixed, lease.Thread, lease.Token, c.First, c.Last, c.Data)
			if err != nil || tag.RowsAffected() > 0 {
				return outcome{served: err == nil, err: err}
			}
			// These may yet be the first records of a thread that begins above 1.
		}
		return s.appends.runAlone(ctx, lease.Thread, args)
	}
	if len(c.Data) > maxSharedBytes {
		return alone()
	}
	return s.appends.doOr(ctx, alone, lease.Thread, args)
}

// appendArgs returns the values of appendColumns after the ID. Unless anyMail is set, the
// statement does nothing to a thread whose mailbox is not empty.
func (s *Store) appendArgs(lease store.Lease, batch store.Batch, data []byte, anyMail bool) []any {
	var summary store.Summary
	if batch.Summary != nil {
		summary = *batch.Summary
	}
	first, last := contract.Span(batch.Records)
	metadata, labels := encodePatch(batch.Metadata)
	return []any{
		lease.Token, first, last, data, batch.Release, anyMail,
		batch.Summary != nil, summary.Graph, string(summary.Status), summary.Snapshot, summary.Stamp,
		s.keys.Seal(summary.Interrupts, contract.InterruptsPlace(lease.Thread)...), timestamp(summary.Deadline), batch.Mail != nil,
		metadata, labels,
	}
}
