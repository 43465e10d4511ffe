package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"

	_ "modernc.org/sqlite" // the driver of the shop's own database

	"github.com/fermata/fermata"
)

// shop is the world outside the graph: a database of its own, and a way to reach customers.
type shop struct {
	db   *sql.DB
	mail io.Writer
}

func openShop(ctx context.Context, mail io.Writer) (*shop, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // each connection would have a memory of its own
	_, err = db.ExecContext(ctx, `
		CREATE TABLE stock (order_id TEXT, change INTEGER NOT NULL);
		CREATE TABLE done (key TEXT PRIMARY KEY);
		INSERT INTO stock VALUES (NULL, 10)`)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &shop{db, mail}, nil
}

// once runs a statement unless it has run under this key. The key is stored in the same
// transaction, so either both are there or neither is, whenever the process dies.
func (s *shop) once(ctx context.Context, key, statement string, args ...any) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	claim, err := tx.ExecContext(ctx, `INSERT INTO done (key) VALUES (?) ON CONFLICT DO NOTHING`, key)
	if err != nil {
		return err
	}
	if fresh, err := claim.RowsAffected(); err != nil || fresh == 0 {
		return err
	}
	if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *shop) inStock(ctx context.Context) (n int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT sum(change) FROM stock`).Scan(&n)
	return n, err
}

// tell writes to the customer. A real mail service would be given the key.
func (s *shop) tell(ctx context.Context, o *Order, text string) error {
	_, err := fermata.Do(ctx, "tell", func(context.Context, string) (int, error) {
		return fmt.Fprintf(s.mail, "  to %s: %s\n", o.ID, text)
	})
	return err
}
