package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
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
	err = s.read(ctx, func() error {
		tx, err := s.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		page, err = list(ctx, tx, filter)
		return err
	})
	return page, err
}

// condition is part of a filter, with one parameter at most.
type condition struct {
	test string // holds for a matching row of fermata_threads
	keys string // selects the keys of the matches from an index
	args []any
}

func conditions(f store.Filter) (all []condition) {
	add := func(set bool, index, test string, args ...any) {
		if !set {
			return
		}
		keys := "SELECT key FROM fermata_threads INDEXED BY fermata_threads_" + index + " WHERE created IS NOT NULL AND " + test
		all = append(all, condition{test, keys, args})
	}
	// SQLite uses a partial index only if the query repeats its condition.
	const waiting = "(interrupts IS NOT NULL OR deadline IS NOT NULL) AND "
	add(len(f.IDs) > 0, "id", "id IN (SELECT value FROM json_each(?))", jsonArray(f.IDs))
	for key, value := range f.Metadata {
		const labelled = "SELECT thread FROM fermata_labels WHERE label = ?"
		label := contract.LabelOf(key, value)
		all = append(all, condition{"EXISTS (" + labelled + " AND thread = key)", labelled, []any{label[:]}})
	}
	add(!f.DueBy.IsZero(), "deadline", waiting+"deadline <= ?", f.DueBy.UnixMicro())
	add(f.Asking, "deadline", waiting+"interrupts IS NOT NULL")
	add(len(f.Statuses) > 0, "status", "status IN (SELECT value FROM json_each(?))", jsonArray(contract.Texts(f.Statuses)))
	add(!f.UpdatedBefore.IsZero(), "updated", "updated < ?", f.UpdatedBefore.UnixMicro())
	add(f.Graph != "", "status", "graph = ?", f.Graph)
	add(f.AfterID != "", "id", "id > ?", f.AfterID)
	return all
}

func jsonArray(texts []string) string {
	encoded, _ := json.Marshal(texts) //nolint:errchkjson // strings always encode
	return string(encoded)
}

func list(ctx context.Context, tx *sql.Tx, f store.Filter) (page store.Page, err error) {
	all := conditions(f)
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
	query := fmt.Sprintf("SELECT %s FROM fermata_threads %s%s ORDER BY %s LIMIT ? OFFSET ?", threadColumns, walk, where, order)
	rows, err := tx.QueryContext(ctx, query, append(args, f.Limit, f.Offset)...)
	if err != nil {
		return page, err
	}
	defer rows.Close()
	for rows.Next() {
		thread, err := scanThread(rows)
		if err != nil {
			return store.Page{}, contract.Fail(thread.ID, err)
		}
		page.Threads = append(page.Threads, thread)
	}
	return page, rows.Err()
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
