package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/migrate"
	"github.com/fermata/fermata/internal/seal"
)

const sqliteReaders = 4

// OpenSQLite returns a ledger in db, whose transactions must begin immediately.
func OpenSQLite(ctx context.Context, db *sql.DB, keys *seal.Keyring) (*SQL, error) {
	if err := migrate.SQLite(ctx, db, plan("sqlite")); err != nil {
		return nil, err
	}
	writer := &groupWriter{db: db}
	return &SQL{db: db, keys: keys, readers: make(chan struct{}, sqliteReaders), exec: writer.exec, patience: time.Minute, close: func() error { return nil }}, nil
}

// groupWriter lets the writes that arrive together share one commit, since
// SQLite has one writer and syncs every commit to disk.
type groupWriter struct {
	db *sql.DB

	mu      sync.Mutex
	waiting []*groupWrite
	writing bool
}

type groupWrite struct {
	statements []*statement
	done       chan error
}

func (g *groupWriter) exec(ctx context.Context, statements []*statement) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	write := &groupWrite{statements: statements, done: make(chan error, 1)}
	g.mu.Lock()
	g.waiting = append(g.waiting, write)
	if !g.writing {
		g.writing = true
		go g.drain()
	}
	g.mu.Unlock()
	return <-write.done
}

func (g *groupWriter) drain() {
	for {
		g.mu.Lock()
		group := g.waiting
		g.waiting, g.writing = nil, len(group) > 0
		g.mu.Unlock()
		if len(group) == 0 {
			return
		}
		g.commit(context.Background(), group)
	}
}

func (g *groupWriter) commit(ctx context.Context, group []*groupWrite) {
	results := make([]error, len(group))
	err := transact(ctx, g.db, func(tx *sql.Tx) error {
		for i, write := range group {
			if _, err := tx.ExecContext(ctx, "SAVEPOINT one"); err != nil {
				return err
			}
			end := "RELEASE one"
			if results[i] = execAll(ctx, tx, write.statements); errors.Is(results[i], ErrConflict) {
				end = "ROLLBACK TO one; RELEASE one"
			} else if results[i] != nil {
				return results[i]
			}
			if _, err := tx.ExecContext(ctx, end); err != nil {
				return err
			}
		}
		return nil
	})
	for i, write := range group {
		write.done <- cmp.Or(err, results[i])
	}
}
