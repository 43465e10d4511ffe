package postgres

import (
	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

const (
	entriesOf = "SELECT " + mailbox.EntryColumns + " FROM fermata_mail WHERE thread = $1 AND "
	waitsOf   = "SELECT " + mailbox.WaitColumns + " FROM fermata_waits WHERE thread = $1 AND "

	// OFFSET 0 keeps the subquery apart, as one lookup for each race.
	waitsInRaces = `
		SELECT w.* FROM (
			SELECT unnest($2::text[]) COLLATE "C" AS wanted
			UNION SELECT race_key FROM fermata_waits WHERE thread = $1 AND id = ANY($3::text[])
			UNION SELECT race_key FROM unnest($4::text[]) AS t, LATERAL (
				SELECT race_key FROM fermata_waits WHERE thread = $1 AND topic = t AND settled = 0 AND topic <> '' ORDER BY since, id LIMIT $5
			) oldest
		) races, LATERAL (` + waitsOf + `race_key = wanted OFFSET 0) w`
)

// pick is a [mailbox.Source]. Its statements come after the one that locks the thread,
// so they see all that the last holder of the lock committed.
func (j *journal) pick(s mailbox.Selection) (rows mailbox.Rows, err error) {
	entries := func(wanted bool, statement string, args ...any) {
		if wanted {
			gather(j, &rows.Entries, mailbox.ScanEntry, statement, args...)
		}
	}
	entries(len(s.Seqs) > 0, entriesOf+"seq = ANY($2::bigint[])", s.Seqs)
	entries(len(s.Keys) > 0, entriesOf+"key = ANY($2::text[]) AND key <> ''", s.Keys)
	entries(len(s.Waits) > 0, entriesOf+"wait = ANY($2::text[]) AND wait <> ''", s.Waits)
	entries(len(s.Topics) > 0, "SELECT e.* FROM unnest($2::text[]) AS t, LATERAL ("+entriesOf+"topic = t AND state = 0 AND topic <> '' ORDER BY seq LIMIT $3) e", s.Topics, s.Depth)
	entries(s.AllHeld, entriesOf+"state = 1 AND kind <> ''")
	if s.AllWaits {
		gather(j, &rows.Waits, mailbox.ScanWait, waitsOf+"id <> ''")
	} else if len(s.Races)+len(s.Waits)+len(s.Topics) > 0 {
		gather(j, &rows.Waits, mailbox.ScanWait, waitsInRaces, s.Races, s.Waits, s.Topics, s.Depth)
	}
	if err := j.tx.send(); err != nil || !j.found {
		return mailbox.Rows{}, err
	}
	rows.Head, rows.Tally = j.head, j.tally
	return rows, nil
}

func gather[T any](j *journal, found *[]T, scan func(mailbox.Row) (T, error), statement string, args ...any) {
	each(j.queue(statement, args...), func(row pgx.Row) error {
		value, err := scan(row)
		*found = append(*found, value)
		return err
	})
}

// save queues the writes of a diff, and makes the thread exist.
func (j *journal) save(diff mailbox.Diff) {
	j.saveEntries(diff)
	j.saveWaits(diff)
	j.queue(`
		UPDATE fermata_threads SET (`+mailbox.TallyColumns+`) = ($2, $3, $4, $5, $6, $7, $8, $9::integer),
			created = coalesce(created, now()), updated = coalesce(updated, now()),
			mail_due = CASE WHEN $9 > 0 THEN 0 ELSE (
				SELECT until FROM fermata_waits WHERE thread = $1 AND settled = 0 AND until IS NOT NULL ORDER BY until LIMIT 1
			) END
		WHERE id = $1`, diff.Tally.Fields()...)
}

func (j *journal) saveEntries(diff mailbox.Diff) {
	type entry = mailbox.Entry
	seq := func(e *entry) int64 { return e.Seq }
	state := func(e *entry) int64 { return int64(e.State()) }
	wait := func(e *entry) string { return e.Wait }
	if len(diff.DropEntries) > 0 {
		j.queue("DELETE FROM fermata_mail WHERE thread = $1 AND seq = ANY($2::bigint[])", diff.DropEntries)
	}
	if added := diff.AddEntries; len(added) > 0 {
		j.queue(`
			INSERT INTO fermata_mail (thread, `+mailbox.MailColumns+`) SELECT $1::text, * FROM unnest(
				$2::bigint[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bytea[])`,
			column(added, seq), column(added, state),
			column(added, func(e *entry) string { return string(e.Kind) }),
			column(added, func(e *entry) string { return e.Key }),
			column(added, func(e *entry) string { return e.Topic }),
			column(added, wait),
			column(added, func(e *entry) string { return e.Run }),
			column(added, func(e *entry) int64 { return e.Sent.UnixMicro() }),
			column(added, func(e *entry) int64 { return e.Size }),
			column(added, func(e *entry) int64 { return e.Head }),
			column(added, func(e *entry) []byte { return j.tx.store.keys.Seal(e.Data, contract.MailPlace(j.id, e.Seq)...) }))
	}
	if paired := diff.PairEntries; len(paired) > 0 {
		j.queue(`
			UPDATE fermata_mail m SET state = u.state, wait = u.wait FROM unnest($2::bigint[], $3::bigint[], $4::text[]) AS u (seq, state, wait)
			WHERE m.thread = $1 AND m.seq = u.seq`, column(paired, seq), column(paired, state), column(paired, wait))
	}
}

func (j *journal) saveWaits(diff mailbox.Diff) {
	type wait = mailbox.Wait
	id := func(w *wait) string { return w.ID }
	settled := func(w *wait) int64 { return w.Settled }
	if len(diff.DropWaits) > 0 {
		j.queue("DELETE FROM fermata_waits WHERE thread = $1 AND id = ANY($2::text[])", diff.DropWaits)
	}
	if added := diff.AddWaits; len(added) > 0 {
		j.queue(`
			INSERT INTO fermata_waits (thread, id, race, race_key, since, topic, until, settled, audience, question) SELECT $1::text, * FROM unnest(
				$2::text[], $3::text[], $4::text[], $5::bigint[], $6::text[], $7::bigint[], $8::bigint[], $9::text[]::jsonb[], $10::bytea[])`,
			column(added, id),
			column(added, func(w *wait) string { return w.Race }),
			column(added, (*wait).RaceKey),
			column(added, func(w *wait) int64 { return w.Since }),
			column(added, func(w *wait) string { return w.Topic }),
			column(added, func(w *wait) *int64 { return mailbox.Micros(w.Until) }),
			column(added, settled),
			column(added, (*wait).AudienceColumn),
			column(added, func(w *wait) []byte { return w.QuestionColumn(j.tx.store.keys, j.id) }))
	}
	if changed := diff.SettleWaits; len(changed) > 0 {
		j.queue(`
			UPDATE fermata_waits w SET settled = u.settled FROM unnest($2::text[], $3::bigint[]) AS u (id, settled)
			WHERE w.thread = $1 AND w.id = u.id`, column(changed, id), column(changed, settled))
	}
}

// column returns one value of each row, as an argument for unnest.
func column[R, V any](rows []R, value func(*R) V) []V {
	values := make([]V, len(rows))
	for i := range rows {
		values[i] = value(&rows[i])
	}
	return values
}
