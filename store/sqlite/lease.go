package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	if err := contract.CheckTerm(lease); err != nil {
		return store.Thread{}, err
	}
	var thread store.Thread
	err := s.writer.do(ctx, volatile, func(tx *statements) error {
		taken, err := tx.change(`
			INSERT INTO fermata_threads (id, token, expires) VALUES (?1, ?2, ?3 + ?4)
			ON CONFLICT (id) DO UPDATE SET token = ?2, expires = ?3 + ?4 WHERE token = ?2 OR expires <= ?3`,
			lease.Thread, lease.Token, now(), lease.TTL.Microseconds())
		if err != nil {
			return err
		}
		if !taken {
			return refusal{store.ErrBusy}
		}
		if thread, _, err = s.getThread(tx, lease.Thread); errors.Is(err, store.ErrNotFound) {
			thread, err = store.Thread{ID: lease.Thread}, nil
		}
		return err
	})
	if err != nil {
		return store.Thread{}, contract.Fail(lease.Thread, err)
	}
	return thread, nil
}

// Renew implements [store.Store].
func (s *Store) Renew(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckTerm(lease); err != nil {
		return err
	}
	return s.fenced(ctx, lease, volatile, func(j journal) error {
		return j.tx.exec("UPDATE fermata_threads SET expires = ? WHERE key = ?", now()+lease.TTL.Microseconds(), j.key)
	})
}

// Release implements [store.Store].
func (s *Store) Release(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	err := s.fenced(ctx, lease, volatile, func(j journal) error {
		if !j.exists {
			return j.tx.exec("DELETE FROM fermata_threads WHERE key = ?", j.key)
		}
		return j.update(store.Batch{Release: true})
	})
	if errors.Is(err, store.ErrLeaseLost) {
		return nil
	}
	return err
}

// fenced commits a change to a thread if the lease on it is good.
func (s *Store) fenced(ctx context.Context, lease store.Lease, durability durability, change func(journal) error) error {
	return contract.Fail(lease.Thread, s.writer.do(ctx, durability, func(tx *statements) error {
		j, err := s.openJournal(tx, lease.Thread)
		if err != nil {
			return err
		}
		if j.token != lease.Token {
			return refusal{store.ErrLeaseLost}
		}
		return change(j)
	}))
}

// journal is one thread inside a transaction. Its key is 0 if it has no row.
type journal struct {
	tx        *statements
	key, head int64
	id, token string
	exists    bool
	tally     mailbox.Tally
	keys      *seal.Keyring
}

func (s *Store) openJournal(tx *statements, thread string) (journal, error) {
	j := journal{tx: tx, id: thread, keys: s.keys}
	var hasMailbox bool
	err := tx.row("SELECT key, "+headColumn+", token, created IS NOT NULL, last_mail + waits > 0 FROM fermata_threads WHERE id = ?", thread).
		Scan(&j.key, &j.head, &j.token, &j.exists, &hasMailbox)
	if errors.Is(err, sql.ErrNoRows) {
		return j, nil
	}
	if hasMailbox { // most threads have none, and the driver is slow to read a column
		err = tx.row("SELECT "+mailbox.TallyColumns+" FROM fermata_threads WHERE key = ?", j.key).Scan(j.tally.Fields()...)
	}
	return j, err
}

func now() int64 { return time.Now().UnixMicro() }
