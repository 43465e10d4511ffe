package postgres

import (
	"encoding/json"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

const (
	entriesWhere = "SELECT " + mailbox.EntryColumns + " FROM fermata_mail WHERE "
	waitsWhere   = "SELECT " + mailbox.WaitColumns + " FROM fermata_waits WHERE "
	// ofThread repeats the condition of the indexes by thread, which keeps all other queries off them.
	ofThread = "thread = $1 AND thread <> ''"

	freeSignals  = "SELECT e.* FROM unnest($1::text[]) AS t, LATERAL (" + entriesWhere + "topic_ref = t AND state = 0 ORDER BY seq LIMIT $2) e"
	waitsInRaces = waitsWhere + `race_ref = ANY($1::text[] || ARRAY(
		SELECT race_ref FROM fermata_waits WHERE ref = ANY($2::text[])
		UNION ALL SELECT race_ref FROM unnest($3::text[]) AS t, LATERAL (
			SELECT race_ref FROM fermata_waits WHERE topic_ref = t AND settled = 0 ORDER BY since, id LIMIT $4
		) oldest
	))`
)

// ref joins a thread's ID to a name in it. An empty name has none.
func ref(thread, name string) *string {
	if name == "" {
		return nil
	}
	return new(strconv.Itoa(len(thread)) + ":" + thread + name)
}

func refs(thread string, names []string) []*string {
	return column(names, func(name *string) *string { return ref(thread, *name) })
}

func (j *journal) seqRef(seq *int64) *string { return ref(j.id, strconv.FormatInt(*seq, 10)) }

// pick is a [mailbox.Source]. Its statements come after the one that locks the thread,
// so they see all that the last holder of the lock committed.
func (j *journal) pick(s mailbox.Selection) (rows mailbox.Rows, err error) {
	entries := func(wanted bool, statement string, args ...any) {
		if wanted {
			gather(j.tx, &rows.Entries, mailbox.ScanEntry, statement, args...)
		}
	}
	waits, topics := refs(j.id, s.Waits), refs(j.id, s.Topics)
	entries(len(s.Seqs) > 0, entriesWhere+"ref = ANY($1::text[])", column(s.Seqs, j.seqRef))
	entries(len(s.Keys) > 0, entriesWhere+"key_ref = ANY($1::text[])", refs(j.id, s.Keys))
	entries(len(waits) > 0, entriesWhere+"wait_ref = ANY($1::text[])", waits)
	entries(len(topics) > 0, freeSignals, topics, s.Depth)
	entries(s.AllHeld, entriesWhere+ofThread+" AND state = 1", j.id)
	if s.AllWaits {
		gather(j.tx, &rows.Waits, mailbox.ScanWait, waitsWhere+ofThread, j.id)
	} else if len(s.Races)+len(waits)+len(topics) > 0 {
		gather(j.tx, &rows.Waits, mailbox.ScanWait, waitsInRaces, refs(j.id, s.Races), waits, topics, s.Depth)
	}
	if err := j.tx.send(); err != nil || !j.found {
		return mailbox.Rows{}, err
	}
	rows.Head, rows.Tally = j.head, j.tally
	return rows, nil
}

// gather queues a query, whose rows will be added to found.
func gather[T any](t *tx, found *[]T, scan func(mailbox.Row) (T, error), statement string, args ...any) {
	each(t.queue(statement, args...), func(row pgx.Row) error {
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
				SELECT until FROM fermata_waits WHERE `+ofThread+` AND settled = 0 ORDER BY until LIMIT 1
			) END
		WHERE id = $1`, diff.Tally.Fields()...)
}

func (j *journal) saveEntries(diff mailbox.Diff) {
	type entry = mailbox.Entry
	entryRef := func(e *entry) *string { return j.seqRef(&e.Seq) }
	if len(diff.DropEntries) > 0 {
		j.tx.queue("DELETE FROM fermata_mail WHERE ref = ANY($1::text[])", column(diff.DropEntries, j.seqRef))
	}
	if added := diff.AddEntries; len(added) > 0 {
		j.queue(`
			INSERT INTO fermata_mail (thread, `+mailbox.MailColumns+`, ref, key_ref, topic_ref, wait_ref) SELECT $1::text, * FROM unnest(
				$2::bigint[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[], $9::bigint[], $10::bigint[], $11::bigint[],
				$12::bytea[], $13::text[], $14::text[], $15::text[], $16::text[])`,
			column(added, func(e *entry) int64 { return e.Seq }),
			column(added, func(e *entry) int64 { return int64(e.State()) }),
			column(added, func(e *entry) string { return string(e.Kind) }),
			column(added, func(e *entry) string { return e.Key }),
			column(added, func(e *entry) string { return e.Topic }),
			column(added, func(e *entry) string { return e.Wait }),
			column(added, func(e *entry) string { return e.Run }),
			column(added, func(e *entry) int64 { return e.Sent.UnixMicro() }),
			column(added, func(e *entry) int64 { return e.Size }),
			column(added, func(e *entry) int64 { return e.Head }),
			column(added, func(e *entry) []byte { return j.tx.store.keys.Seal(e.Data, contract.MailPlace(j.id, e.Seq)...) }),
			column(added, entryRef),
			column(added, func(e *entry) *string { return ref(j.id, e.Key) }),
			column(added, func(e *entry) *string { return ref(j.id, e.Topic) }),
			column(added, func(e *entry) *string { return ref(j.id, e.Wait) }))
	}
	if paired := diff.PairEntries; len(paired) > 0 {
		j.update("fermata_mail", "state = ("+ownValue+" ->> 0)::bigint, wait = "+ownValue+" ->> 1, wait_ref = "+ownValue+" ->> 2", column(paired, entryRef),
			column(paired, func(e *entry) any { return []any{e.State(), e.Wait, ref(j.id, e.Wait)} }))
	}
}

func (j *journal) saveWaits(diff mailbox.Diff) {
	type wait = mailbox.Wait
	waitRef := func(w *wait) *string { return ref(j.id, w.ID) }
	if len(diff.DropWaits) > 0 {
		j.tx.queue("DELETE FROM fermata_waits WHERE ref = ANY($1::text[])", refs(j.id, diff.DropWaits))
	}
	if added := diff.AddWaits; len(added) > 0 {
		j.queue(`
			INSERT INTO fermata_waits (thread, id, race, since, topic, until, settled, audience, question, ref, race_ref, topic_ref)
			SELECT $1::text, * FROM unnest($2::text[], $3::text[], $4::bigint[], $5::text[], $6::bigint[], $7::bigint[],
				$8::text[]::jsonb[], $9::bytea[], $10::text[], $11::text[], $12::text[])`,
			column(added, func(w *wait) string { return w.ID }),
			column(added, func(w *wait) string { return w.Race }),
			column(added, func(w *wait) int64 { return w.Since }),
			column(added, func(w *wait) string { return w.Topic }),
			column(added, func(w *wait) *int64 { return mailbox.Micros(w.Until) }),
			column(added, func(w *wait) int64 { return w.Settled }),
			column(added, (*wait).AudienceColumn),
			column(added, func(w *wait) []byte { return w.QuestionColumn(j.tx.store.keys, j.id) }),
			column(added, waitRef),
			column(added, func(w *wait) *string { return ref(j.id, w.RaceKey()) }),
			column(added, func(w *wait) *string { return ref(j.id, w.Topic) }))
	}
	if changed := diff.SettleWaits; len(changed) > 0 {
		j.update("fermata_waits", "settled = "+ownValue+"::bigint", column(changed, waitRef), column(changed, func(w *wait) any { return w.Settled }))
	}
}

// ownValue is, in an assignment for update, the row's own value as jsonb.
const ownValue = "((SELECT $2::text::jsonb) -> ref)"

// update queues an assignment to rows, each of which has a value. The values
// go in one object, since a join with them can be planned in quadratic time.
func (j *journal) update(table, assignment string, rows []*string, values []any) {
	object := make(map[string]any, len(rows))
	for i, row := range rows {
		object[*row] = values[i]
	}
	encoded, _ := json.Marshal(object) //nolint:errchkjson // strings and integers always encode
	j.tx.queue("UPDATE "+table+" SET "+assignment+" WHERE ref = ANY($1::text[])", rows, string(encoded))
}

// column returns one value of each row, as an argument for unnest.
func column[R, V any](rows []R, value func(*R) V) []V {
	values := make([]V, len(rows))
	for i := range rows {
		values[i] = value(&rows[i])
	}
	return values
}
