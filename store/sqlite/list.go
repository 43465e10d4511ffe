package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// few is the most matches that a list gathers and sorts. With more, it is
// quicker to walk the index of the order until the page is full. SQLite has no
// statistics by which to choose, so a list counts for itself.
const few = 2000

// List implements [store.Store].
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	if err := contract.CheckFilter(&filter); err != nil {
		return page, err
	}
	err = s.snapshot(ctx, func(tx *sql.Tx) error {
		page, err = s.list(ctx, tx, filter)
		return err
	})
	return page, err
}

// snapshot runs look in a transaction that only reads.
func (s *Store) snapshot(ctx context.Context, look func(*sql.Tx) error) error {
	return s.read(ctx, func() error {
		tx, err := s.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		return look(tx)
	})
}

// condition is part of a filter. Its test and its keys take the same arguments.
type condition struct {
	test string // holds for a matching row of fermata_threads
	keys string // selects the keys of the matches from an index
	args []any
}

// indexed returns a condition that an index of fermata_threads serves.
func indexed(index, test string, args ...any) condition {
	return condition{test, "SELECT key FROM fermata_threads INDEXED BY fermata_threads_" + index + " WHERE created IS NOT NULL AND " + test, args}
}

func (c condition) or(other condition) condition {
	return condition{"(" + c.test + " OR " + other.test + ")", c.keys + " UNION " + other.keys, slices.Concat(c.args, other.args)}
}

func (s *Store) conditions(f store.Filter) (all []condition) {
	add := func(set bool, index, test string, args ...any) {
		if set {
			all = append(all, indexed(index, test, args...))
		}
	}
	add(len(f.IDs) > 0, "id", "id IN (SELECT value FROM json_each(?))", jsonArray(f.IDs))
	for key, value := range f.Metadata {
		const labelled = "SELECT thread FROM fermata_labels WHERE label = ?"
		label := contract.LabelOf(key, value)
		all = append(all, condition{"EXISTS (" + labelled + " AND thread = key)", labelled, []any{label[:]}})
	}
	all = append(all, s.waitingConditions(f)...)
	add(len(f.Statuses) > 0, "status", "status IN (SELECT value FROM json_each(?))", jsonArray(f.Statuses))
	add(!f.UpdatedBefore.IsZero(), "updated", "updated < ?", f.UpdatedBefore.UnixMicro())
	add(f.Graph != "", "status", "graph = ?", f.Graph)
	add(f.AfterID != "", "id", "id > ?", f.AfterID)
	return all
}

// waitingConditions returns those that a thread can meet by its summary or by its mailbox.
func (s *Store) waitingConditions(f store.Filter) (all []condition) {
	// SQLite uses a partial index only if the query repeats its condition.
	summary := func(test string, args ...any) condition {
		return indexed("deadline", "(interrupts IS NOT NULL OR deadline IS NOT NULL) AND "+test, args...)
	}
	mail := func(test string, args ...any) condition {
		return indexed("mail", "(questions > 0 OR mail_due IS NOT NULL) AND "+test, args...)
	}
	const addressed = "fermata_audiences WHERE name IN (SELECT value FROM json_each(?))"
	audience := condition{"EXISTS (SELECT 1 FROM " + addressed + " AND thread = fermata_threads.key)", "SELECT DISTINCT thread FROM " + addressed, []any{jsonArray(f.Audience)}}
	due, asking := summary("deadline <= ?", f.DueBy.UnixMicro()), summary("interrupts IS NOT NULL")
	if s.firstRelease {
		audience = indexed("id", "id = ''")
	} else {
		due = summary("deadline <= ? AND NOT sees_mail", due.args...).or(mail("mail_due <= ?", mailbox.DueBy(f.DueBy).UnixMicro()))
		asking = asking.or(mail("questions > 0"))
	}
	if len(f.Audience) > 0 {
		all = append(all, audience)
	}
	if !f.DueBy.IsZero() {
		all = append(all, due)
	}
	if f.Asking {
		all = append(all, asking)
	}
	return all
}

func jsonArray[T ~string | ~int](values []T) string {
	encoded, _ := json.Marshal(values) //nolint:errchkjson // strings and integers always encode
	return string(encoded)
}

func (s *Store) list(ctx context.Context, tx *sql.Tx, f store.Filter) (page store.Page, err error) {
	all := s.conditions(f)
	rare, err := findRare(ctx, tx, all)
	if err != nil {
		return page, err
	}
	column, order := contract.OrderBy(f)
	walk := "INDEXED BY fermata_threads_" + column
	if rare != nil {
		walk, rare.test = "NOT INDEXED", "key IN ("+rare.keys+")"
	}
	where, args := " WHERE created IS NOT NULL", []any{}
	for _, c := range all {
		where, args = where+" AND "+c.test, append(args, c.args...)
	}
	if f.Count {
		matches := "fermata_threads NOT INDEXED" + where
		switch len(all) { // an index alone can answer
		case 0:
			matches = "fermata_threads" + where
		case 1:
			matches = "(" + all[0].keys + ")"
		}
		if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM "+matches, args...).Scan(&page.Total); err != nil {
			return page, err
		}
	}
	rows, err := tx.QueryContext(ctx, s.selectThreads()+walk+where+" ORDER BY "+order+" LIMIT ? OFFSET ?", append(args, f.Limit, f.Offset)...)
	if err != nil {
		return page, err
	}
	err = eachRow(rows, func(row mailbox.Row) error {
		thread, asks, err := s.scanThread(row)
		if asks && err == nil {
			err = s.addQuestions(ctx, tx, &thread)
		}
		page.Threads = append(page.Threads, thread)
		return contract.Fail(thread.ID, err)
	})
	if err != nil {
		return store.Page{}, err
	}
	return page, nil
}

// findRare returns the first condition that few threads meet, or nil.
func findRare(ctx context.Context, tx *sql.Tx, all []condition) (rare *condition, err error) {
	for i, c := range all {
		var matches int
		err = tx.QueryRowContext(ctx, fmt.Sprintf("SELECT count(*) FROM (%s LIMIT %d)", c.keys, few), c.args...).Scan(&matches)
		if err != nil || matches < few {
			rare = &all[i]
			break
		}
	}
	return rare, err
}
