package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// List implements [store.Store].
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	if err := contract.CheckFilter(&filter); err != nil {
		return page, err
	}
	q := query{args: []any{s.varied}}
	q.add(len(filter.IDs) > 0, " AND id = ANY($%d::text[])", filter.IDs)
	q.add(filter.Graph != "", " AND graph = $%d", filter.Graph)
	q.add(len(filter.Statuses) > 0, " AND status = ANY($%d::text[])", contract.Texts(filter.Statuses))
	q.add(len(filter.Metadata) > 0, " AND labels @> $%d::text::jsonb", encodeObject(filter.Metadata, label))
	q.add(!filter.UpdatedBefore.IsZero(), " AND updated < $%d", filter.UpdatedBefore)
	q.add(filter.AfterID != "", " AND id > $%d", filter.AfterID)
	s.addWaiting(&q, filter)
	err = s.use(ctx, longTimeout, func(ctx context.Context) error {
		if filter.Count {
			if err := s.pool.QueryRow(ctx, s.sql("SELECT count(*) FROM fermata_threads WHERE created IS NOT NULL")+q.text, q.args...).Scan(&page.Total); err != nil {
				return err
			}
		}
		_, order := contract.OrderBy(filter)
		q.text += " ORDER BY " + order
		q.page(filter.Offset, filter.Limit)
		text := s.sql(s.selectThreads()+" WHERE created IS NOT NULL") + q.text
		collect := func(rows pgx.Rows) (err error) {
			page.Threads, err = pgx.AppendRows(page.Threads, rows, func(row pgx.CollectableRow) (store.Thread, error) {
				thread, err := s.scanThread(row)
				return thread, contract.Fail(thread.ID, err)
			})
			return err
		}
		if s.pipelines && !filter.DueBy.IsZero() && filter.AfterID == "" {
			var batch pgx.Batch // one transaction
			batch.Queue(fewMatchSettings)
			batch.Queue(text, q.args[1:]...).Query(collect)
			return s.pool.SendBatch(ctx, &batch).Close()
		}
		rows, _ := s.pool.Query(ctx, text, q.args...)
		return collect(rows)
	})
	return page, err
}

// fewMatchSettings is for the poll for due threads, which are usually none. Until a table has
// been analysed, the planner expects many, and would read all threads in order to find them.
const fewMatchSettings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_indexscan', 'off', true),
	set_config('jit', 'off', true)`

// addWaiting adds the conditions that a thread can meet by its summary or by its mailbox.
func (s *Store) addWaiting(q *query, f store.Filter) {
	due, asking := !f.DueBy.IsZero(), " AND (interrupts IS NOT NULL OR questions > 0)"
	if s.firstRelease {
		asking = " AND interrupts IS NOT NULL"
		q.add(due, " AND deadline <= $%d", f.DueBy)
		q.add(len(f.Audience) > 0, " AND id = $%d", "")
	} else {
		q.add(due, " AND (deadline <= $%d AND NOT sees_mail", f.DueBy)
		q.add(due, " OR mail_due <= $%d)", mailbox.DueBy(f.DueBy).UnixMicro())
		if len(f.Audience) > 0 {
			q.text += s.sql(" AND id IN (SELECT thread FROM fermata_waits WHERE settled = 0 AND question IS NOT NULL")
			q.add(true, " AND audience ?| $%d::text[])", f.Audience)
		}
	}
	if f.Asking {
		q.text += asking
	}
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
