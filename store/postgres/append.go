package postgres

import (
	"context"
	"errors"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/chunk"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// An append that does not concern the mailbox is one statement, so one round trip.
// Its update of the thread's row is the fence, and it touches no row if the lease or the head is wrong.
const (
	// appendStep adds one chunk and nothing else, as a synchronous step does.
	appendStep = `
		WITH thread AS (
			UPDATE fermata_threads SET head = $4::bigint WHERE id = $1 AND token = $2 AND head = $3::bigint - 1 RETURNING key
		)
		INSERT INTO fermata_chunks SELECT key, $3, $4, $5::bytea FROM thread`

	appendBatch = `
		WITH thread AS (
			UPDATE fermata_threads SET
				head       = greatest(head, $4::bigint),
				token      = CASE WHEN NOT $8::boolean THEN token END,
				expires    = CASE WHEN NOT $8 THEN expires END,
				created    = coalesce(created, now()),
				updated    = CASE WHEN $9::boolean OR $16::text IS NOT NULL THEN now() ELSE coalesce(updated, now()) END,
				graph      = CASE WHEN $9 THEN $10::text ELSE graph END,
				status     = CASE WHEN $9 THEN $11::text ELSE status END,
				snapshot   = CASE WHEN $9 THEN $12::bigint ELSE snapshot END,
				stamp      = CASE WHEN $9 THEN $13::text ELSE stamp END,
				interrupts = CASE WHEN $9 THEN nullif($14::bytea, '') ELSE interrupts END,
				deadline   = CASE WHEN $9 THEN $15::timestamptz ELSE deadline END,
				sees_mail  = CASE WHEN $9 THEN $19::boolean ELSE sees_mail END,
				metadata   = coalesce((metadata - $18::text[]) || $16::jsonb, metadata),
				labels     = coalesce((coalesce(labels, '{}') - $18::text[]) || $17::text::jsonb, labels)
			WHERE id = $1 AND token = $2 AND ($3::bigint = 0 OR head IN (0, $3::bigint - 1)) AND ($20::boolean OR unread + waits = 0)
			RETURNING key
		), chunks AS (
			INSERT INTO fermata_chunks SELECT key, c.* FROM thread, unnest($5::bigint[], $6::bigint[], $7::bytea[]) c
		)
		SELECT FROM thread`
)

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := contract.CheckAppend(lease, batch); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.use(func() error {
		if applied, err := s.apply(ctx, lease, batch); applied || err != nil {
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

func (s *Store) apply(ctx context.Context, lease store.Lease, batch store.Batch) (applied bool, err error) {
	chunks, reach := chunk.Pack(batch.Records), mailbox.ReachOf(batch)
	first, last := contract.Span(batch.Records)
	if len(chunks) == 1 && first > 1 && batch.Summary == nil && len(batch.Metadata) == 0 && !batch.Release && reach == mailbox.Never {
		tag, err := s.pool.Exec(ctx, s.sql(appendStep), s.fixed, lease.Thread, lease.Token, first, last, chunks[0].Data)
		if err != nil || tag.RowsAffected() > 0 {
			return err == nil, err
		}
		// These may yet be the first records of a thread that begins above 1.
	}
	args := s.batchArgs(lease, batch, chunks)
	if reach != mailbox.Always {
		tag, err := s.pool.Exec(ctx, s.sql(appendBatch), append(append([]any{s.fixed}, args...), reach == mailbox.Never)...)
		if err != nil || tag.RowsAffected() > 0 || reach == mailbox.Never {
			return tag.RowsAffected() > 0, err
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
		if err == nil {
			t.queue(appendBatch, append(args, true)...)
			j.save(diff)
		}
		return err
	})
	if errors.Is(err, errUnchanged) {
		return false, nil
	}
	return err == nil, err
}

// batchArgs returns the arguments of appendBatch but for the last, which says that the
// mailbox need not be empty.
func (s *Store) batchArgs(lease store.Lease, batch store.Batch, chunks []chunk.Chunk) []any {
	var summary store.Summary
	if batch.Summary != nil {
		summary = *batch.Summary
	}
	first, last := contract.Span(batch.Records)
	firsts, lasts, data := columns(chunks)
	patch := encodePatch(batch.Metadata)
	return []any{
		lease.Thread, lease.Token, first, last, firsts, lasts, data, batch.Release,
		batch.Summary != nil, summary.Graph, string(summary.Status), summary.Snapshot, summary.Stamp,
		s.keys.Seal(summary.Interrupts, contract.InterruptsPlace(lease.Thread)...), timestamp(summary.Deadline),
		patch.values, patch.labels, patch.keys, batch.Mail != nil,
	}
}

func columns(chunks []chunk.Chunk) (firsts, lasts []int64, data [][]byte) {
	for _, c := range chunks {
		firsts, lasts, data = append(firsts, c.First), append(lasts, c.Last), append(data, c.Data)
	}
	return firsts, lasts, data
}
