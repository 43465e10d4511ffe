package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

const (
	// unsynced lets a statement commit without waiting for the disk. A lease lost
	// in a crash harms nothing: its holder is fenced out, and no token is used twice.
	unsynced = "set_config('synchronous_commit', 'off', true)"
	expiry   = "clock_timestamp() + $3::bigint * interval '1 microsecond'"
)

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, lease store.Lease) (thread store.Thread, err error) {
	if err := contract.CheckTerm(lease); err != nil {
		return thread, err
	}
	err = s.use(func() error {
		thread, err = s.scanThread(s.pool.QueryRow(ctx, s.sql(`
			INSERT INTO fermata_threads AS t (id, token, expires) SELECT $1::text, $2::text, `+expiry+` FROM `+unsynced+`
			ON CONFLICT (id) DO UPDATE SET token = $2, expires = `+expiry+`
			WHERE t.token IS NULL OR t.token = $2 OR t.expires <= clock_timestamp()
			RETURNING `+acquiredColumns), s.fixed, lease.Thread, lease.Token, lease.TTL.Microseconds()))
		return ifNoRows(err, store.ErrBusy)
	})
	return thread, contract.Fail(lease.Thread, err)
}

// Renew implements [store.Store].
func (s *Store) Renew(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckTerm(lease); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.use(func() error {
		tag, err := s.pool.Exec(ctx, s.sql("UPDATE fermata_threads SET expires = "+expiry+" FROM "+unsynced+" WHERE id = $1 AND token = $2"),
			s.fixed, lease.Thread, lease.Token, lease.TTL.Microseconds())
		if err == nil && tag.RowsAffected() == 0 {
			return store.ErrLeaseLost
		}
		return err
	}))
}

// Release implements [store.Store].
func (s *Store) Release(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckLease(lease); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.use(func() error {
		var empty bool
		err := s.pool.QueryRow(ctx, s.sql(`
			UPDATE fermata_threads SET token = NULL, expires = NULL FROM `+unsynced+`
			WHERE id = $1 AND token = $2 RETURNING created IS NULL`), s.fixed, lease.Thread, lease.Token).Scan(&empty)
		if empty {
			_, err = s.pool.Exec(ctx, s.sql("DELETE FROM fermata_threads USING "+unsynced+" WHERE id = $1 AND token IS NULL AND created IS NULL"),
				s.fixed, lease.Thread)
		}
		return ifNoRows(err, nil)
	}))
}

func ifNoRows(err, meaning error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return meaning
	}
	return err
}
