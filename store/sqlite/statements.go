package sqlite

import (
	"context"
	"database/sql"
	"sync"

	"github.com/fermata/fermata/store/internal/mailbox"
)

// statements runs fixed SQL, preparing each text once. Its statements are
// brief and cannot be cancelled, which would cost a goroutine apiece.
type statements struct {
	db interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map // by text
}

func (s *statements) prepare(query string) (*sql.Stmt, error) {
	kept, ok := s.prepared.Load(query)
	if !ok {
		stmt, err := s.db.PrepareContext(context.Background(), query)
		if err != nil {
			return nil, err
		}
		if kept, ok = s.prepared.LoadOrStore(query, stmt); ok {
			_ = stmt.Close()
		}
	}
	return kept.(*sql.Stmt), nil
}

func (s *statements) exec(query string, args ...any) error {
	_, err := s.change(query, args...)
	return err
}

// change is exec that reports whether a row changed.
func (s *statements) change(query string, args ...any) (bool, error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return false, err
	}
	result, err := stmt.ExecContext(context.Background(), args...)
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count > 0, err
}

func (s *statements) query(query string, args ...any) (*sql.Rows, error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(context.Background(), args...)
}

// each calls visit for every row of a query.
func (s *statements) each(visit func(mailbox.Row) error, query string, args ...any) error {
	rows, err := s.query(query, args...)
	if err != nil {
		return err
	}
	return eachRow(rows, visit)
}

func eachRow(rows *sql.Rows, visit func(mailbox.Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// collect appends a value to found for every row of a query.
func collect[T any](s *statements, found []T, scan func(mailbox.Row) (T, error), query string, args ...any) ([]T, error) {
	err := s.each(func(row mailbox.Row) error {
		value, err := scan(row)
		found = append(found, value)
		return err
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (s *statements) row(query string, args ...any) mailbox.Row {
	stmt, err := s.prepare(query)
	if err != nil {
		return failedRow{err}
	}
	return stmt.QueryRowContext(context.Background(), args...)
}

func (s *statements) close() {
	for _, stmt := range s.prepared.Range {
		_ = stmt.(*sql.Stmt).Close()
	}
}

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }
