package sqlite

import (
	"maps"
	"slices"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// Each query names its index: SQLite has no statistics, and all of them begin with the thread.
const (
	entriesBy = "SELECT " + mailbox.EntryColumns + " FROM fermata_mail INDEXED BY fermata_mail_"
	waitsBy   = "SELECT " + mailbox.WaitColumns + " FROM fermata_waits INDEXED BY fermata_waits_"
)

// decline makes a refusal of an error from the rules of the mailbox, which write nothing.
func decline(err error) error {
	if err == nil || resultCode(err) != sqlite3.SQLITE_OK {
		return err
	}
	return refusal{err}
}

// applyMail does what a batch does to the mailbox. It comes before the batch's other
// writes, since it may refuse.
func (j journal) applyMail(batch store.Batch) error {
	if !mailbox.ReachOf(batch).Concerns(j.tally) {
		return nil
	}
	diff, err := mailbox.Apply(j.pick, batch)
	if err != nil {
		return decline(err)
	}
	return j.save(diff)
}

// pick is a [mailbox.Source].
func (j journal) pick(s mailbox.Selection) (rows mailbox.Rows, err error) {
	rows = mailbox.Rows{Head: j.head, Tally: j.tally}
	if j.tally.LastMail > 0 {
		rows.Entries, err = j.pickEntries(s)
	}
	if j.tally.Waits > 0 && err == nil {
		rows.Waits, err = j.pickWaits(s)
	}
	return rows, err
}

func (j journal) pickEntries(s mailbox.Selection) ([]mailbox.Entry, error) {
	p := picker[mailbox.Entry]{journal: j, scan: mailbox.ScanEntry}
	for _, seq := range s.Seqs {
		p.add(entriesBy+"seq WHERE thread = ? AND seq = ?", seq)
	}
	for _, key := range s.Keys {
		p.add(entriesBy+"key WHERE thread = ? AND key = ? AND key <> ''", key)
	}
	for _, id := range s.Waits {
		p.add(entriesBy+"wait WHERE thread = ? AND wait = ? AND wait <> ''", id)
	}
	for _, topic := range s.Topics {
		p.add(entriesBy+"free WHERE thread = ? AND topic = ? AND state = 0 ORDER BY seq LIMIT ?", topic, s.Depth)
	}
	if s.AllHeld {
		p.add(entriesBy + "state WHERE thread = ? AND state = 1")
	}
	return p.found, p.err
}

func (j journal) pickWaits(s mailbox.Selection) ([]mailbox.Wait, error) {
	p := picker[mailbox.Wait]{journal: j, scan: mailbox.ScanWait}
	if s.AllWaits {
		p.add(waitsBy + "id WHERE thread = ?")
		return p.found, p.err
	}
	for _, id := range s.Waits {
		p.add(waitsBy+"id WHERE thread = ? AND id = ?", id)
	}
	for _, topic := range s.Topics {
		p.add(waitsBy+"topic WHERE thread = ? AND topic = ? AND settled = 0 AND topic <> '' ORDER BY since, id LIMIT ?", topic, s.Depth)
	}
	races := map[string]bool{}
	for _, race := range s.Races {
		races[race] = true
	}
	for _, w := range p.found {
		races[w.RaceKey()] = true
	}
	p.found = nil
	for _, race := range slices.Sorted(maps.Keys(races)) {
		p.add(waitsBy+"race WHERE thread = ? AND race_key = ?", race)
	}
	return p.found, p.err
}

// picker gathers the rows of queries whose first parameter is the thread, until one fails.
type picker[T any] struct {
	journal
	scan  func(mailbox.Row) (T, error)
	found []T
	err   error
}

func (p *picker[T]) add(query string, args ...any) {
	if p.err == nil {
		p.found, p.err = collect(p.tx, p.found, p.scan, query, append([]any{p.key}, args...)...)
	}
}

func (j journal) save(diff mailbox.Diff) (err error) {
	write := func(statement string, args ...any) {
		if err == nil {
			err = j.tx.exec(statement, append([]any{j.key}, args...)...)
		}
	}
	for _, seq := range diff.DropEntries {
		write("DELETE FROM fermata_mail WHERE thread = ? AND seq = ?", seq)
	}
	for _, e := range diff.AddEntries {
		write("INSERT INTO fermata_mail VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", e.Seq, e.State(), e.Kind, e.Key, e.Topic, e.Wait, e.Run,
			e.Sent.UnixMicro(), e.Size, e.Head, j.keys.Seal(e.Data, contract.MailPlace(j.id, e.Seq)...))
	}
	for _, e := range diff.PairEntries {
		write("UPDATE fermata_mail SET state = ?3, wait = ?4 WHERE thread = ?1 AND seq = ?2", e.Seq, e.State(), e.Wait)
	}
	for _, id := range diff.DropWaits {
		write("DELETE FROM fermata_waits WHERE thread = ? AND id = ?", id)
	}
	for _, w := range diff.AddWaits {
		write("INSERT INTO fermata_waits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, x''))", w.ID, w.Race, w.RaceKey(), w.Since, w.Topic,
			mailbox.Micros(w.Until), w.Settled, w.AudienceColumn(), w.QuestionColumn(j.keys, j.id))
	}
	for _, w := range diff.SettleWaits {
		write("UPDATE fermata_waits SET settled = ?3 WHERE thread = ?1 AND id = ?2", w.ID, w.Settled)
	}
	write(`
		UPDATE fermata_threads SET (`+mailbox.TallyColumns+`) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9), mail_due = iif(?9 > 0, 0, (
			SELECT min(until) FROM fermata_waits INDEXED BY fermata_waits_until WHERE thread = ?1 AND settled = 0 AND until IS NOT NULL
		)) WHERE key = ?1`, diff.Tally.Fields()...)
	return err
}

func (j journal) dropMailbox() error {
	if j.tally == (mailbox.Tally{}) {
		return nil
	}
	if err := j.tx.exec("DELETE FROM fermata_mail WHERE thread = ?", j.key); err != nil {
		return err
	}
	return j.tx.exec("DELETE FROM fermata_waits WHERE thread = ?", j.key)
}
