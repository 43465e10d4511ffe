package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// durability says whether a write must survive a loss of power.
type durability bool

const (
	durable durability = true
	// volatile is for leases. Losing one harms nothing: its holder went down with
	// the machine, and no token is used twice.
	volatile durability = false
)

// writer commits in groups. A caller queues its write and then waits either for
// the result or for the turn; whoever has the turn commits the whole queue. So
// a lone caller does its own work, and a crowd shares one sync.
type writer struct {
	readOnly bool

	mu    sync.Mutex
	queue []*write

	closing chan struct{}
	turn    chan struct{} // holding its one slot guards the fields below
	db      *sql.DB
	conn    *sql.Conn
	tx      *statements
	mode    durability
}

type write struct {
	durability durability
	apply      func(tx *statements) error // may be run again
	result     chan error
}

// refusal is how apply declines, having changed nothing. Any other error rolls
// the transaction back.
type refusal struct{ error }

func newWriter(db *sql.DB, conn *sql.Conn) *writer {
	return &writer{
		closing: make(chan struct{}), turn: make(chan struct{}, 1),
		db: db, conn: conn, tx: &statements{db: conn}, mode: durable,
	}
}

// do runs apply in a transaction, and returns once that is committed.
func (w *writer) do(ctx context.Context, durability durability, apply func(tx *statements) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if w.readOnly {
		return contract.ErrReadOnly
	}
	own := &write{durability, apply, make(chan error, 1)}
	w.mu.Lock()
	w.queue = append(w.queue, own)
	w.mu.Unlock()

	var err error
	select {
	case result := <-own.result:
		return result
	case w.turn <- struct{}{}:
		if len(own.result) == 0 {
			err = w.lead(ctx)
		}
		<-w.turn
	case <-ctx.Done():
		err = ctx.Err()
	case <-w.closing:
		err = store.ErrClosed
	}
	if err != nil && w.withdraw(own) {
		return translate(err)
	}
	return <-own.result
}

// peek runs a brief read on the writer's connection if that is idle, and otherwise on
// the readers. Right after a commit only the writer still has the pages in its cache.
func (w *writer) peek(readers *statements, look func(*statements) error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return look(w.tx)
	default:
		return look(readers)
	}
}

// withdraw takes a write off the queue, unless a commit already has it.
func (w *writer) withdraw(own *write) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.Index(w.queue, own)
	if i >= 0 {
		w.queue = slices.Delete(w.queue, i, i+1)
	}
	return i >= 0
}

// lead commits the queue. If it fails, the queue is left for the next in turn.
func (w *writer) lead(ctx context.Context) error {
	w.mu.Lock()
	mode := durability(slices.ContainsFunc(w.queue, func(q *write) bool { return q.durability == durable }))
	w.mu.Unlock()
	if err := w.begin(ctx, mode); err != nil {
		return err
	}
	group := w.take(mode)
	err := w.commit(group)
	if err == nil {
		return nil
	}
	// One write's failure must not fail the rest, so each has a try of its own.
	for i, member := range group {
		if len(group) > 1 {
			if err = w.begin(context.WithoutCancel(ctx), mode); err == nil {
				err = w.commit(group[i : i+1])
			}
		}
		if err != nil {
			member.result <- translate(err)
		}
	}
	return nil
}

// take removes from the queue the writes that a commit in this mode satisfies.
func (w *writer) take(mode durability) (group []*write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = slices.DeleteFunc(w.queue, func(q *write) bool {
		fits := mode == durable || q.durability == volatile
		if fits {
			group = append(group, q)
		}
		return fits
	})
	return group
}

func (w *writer) begin(ctx context.Context, mode durability) error {
	return whileBusy(ctx, func() error {
		select {
		case <-w.closing:
			return store.ErrClosed
		default:
		}
		if mode != w.mode {
			pragma := "PRAGMA synchronous = normal"
			if mode == durable {
				pragma = "PRAGMA synchronous = full"
			}
			// This pragma acts when it is prepared, so it cannot be kept.
			if _, err := w.conn.ExecContext(context.WithoutCancel(ctx), pragma); err != nil {
				return err
			}
			w.mode = mode
		}
		return w.tx.exec("BEGIN IMMEDIATE")
	})
}

// commit ends the open transaction, and answers the group if it succeeds.
func (w *writer) commit(group []*write) (err error) {
	defer func() {
		if err != nil {
			_ = w.tx.exec("ROLLBACK") // fails only if SQLite has rolled back already
		}
	}()
	results := make([]error, len(group))
	for i, member := range group {
		err := member.apply(w.tx)
		if declined, ok := errors.AsType[refusal](err); ok {
			results[i] = declined.error
		} else if err != nil {
			return err
		}
	}
	if err := w.tx.exec("COMMIT"); err != nil {
		return err
	}
	for i, member := range group {
		member.result <- results[i]
	}
	return nil
}

func (w *writer) close() error {
	close(w.closing)
	w.turn <- struct{}{}
	w.tx.close()
	return errors.Join(w.conn.Close(), w.db.Close())
}

// whileBusy repeats try for as long as another connection has the file locked.
// It polls more often than SQLite would, as a busy writer leaves only short gaps.
func whileBusy(ctx context.Context, try func() error) error {
	for wait := 100 * time.Microsecond; ; wait = min(2*wait, 2*time.Millisecond) {
		err := try()
		if code := resultCode(err); code != sqlite3.SQLITE_BUSY && code != sqlite3.SQLITE_PROTOCOL {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait/2 + rand.N(wait)):
		}
	}
}
