package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// List implements [store.Store].
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	if err := contract.CheckFilter(&filter); err != nil {
		return page, err
	}
	q := query{text: s.sql(" FROM fermata_threads WHERE created IS NOT NULL"), args: []any{s.varied}}
	q.add(len(filter.IDs) > 0, " AND id = ANY($%d::text[])", filter.IDs)
	q.add(filter.Graph != "", " AND graph = $%d", filter.Graph)
	q.add(len(filter.Statuses) > 0, " AND status = ANY($%d::text[])", contract.Texts(filter.Statuses))
	q.add(len(filter.Metadata) > 0, " AND labels @> $%d::text::jsonb", encodeLabels(filter.Metadata))
	q.add(!filter.DueBy.IsZero(), " AND deadline <= $%d", filter.DueBy)
	q.add(!filter.UpdatedBefore.IsZero(), " AND updated < $%d", filter.UpdatedBefore)
	q.add(filter.AfterID != "", " AND id > $%d", filter.AfterID)
	if filter.Asking {
		q.text += " AND interrupts IS NOT NULL"
	}
	err = s.use(func() error {
		if filter.Count {
			if err := s.pool.QueryRow(ctx, "SELECT count(*)"+q.text, q.args...).Scan(&page.Total); err != nil {
				return err
			}
		}
		_, order := contract.OrderBy(filter)
		q.text += " ORDER BY " + order
		q.page(filter.Offset, filter.Limit)
		rows, _ := s.pool.Query(ctx, "SELECT "+threadColumns+q.text, q.args...)
		page.Threads, err = pgx.AppendRows(page.Threads, rows, func(row pgx.CollectableRow) (store.Thread, error) {
			thread, err := scanThread(row)
			return thread, contract.Fail(thread.ID, err)
		})
		return err
	})
	return page, err
}

// query builds a statement. Its first argument is the mode.
type query struct {
	text string
	args []any
}

// add appends, if wanted, a clause whose %d stands for the argument's number.
func (q *query) add(wanted bool, clause string, arg any) {
	if wanted {
		q.text += fmt.Sprintf(clause, len(q.args))
		q.args = append(q.args, arg)
	}
}

func (q *query) page(offset, limit int) {
	q.add(true, " LIMIT $%d", limit)
	q.add(true, " OFFSET $%d", offset)
}
