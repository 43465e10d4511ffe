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

	acquireColumns = "id text, token text, ttl bigint"
	// A lease that had to wait for the row runs from the end of that wait.
	acquire = `
		INSERT INTO fermata_threads AS t (id, token, expires)
		SELECT id, token, statement_timestamp() + ttl * interval '1 microsecond' FROM ` + unsynced + `, {calls}
		ON CONFLICT (id) DO UPDATE SET token = excluded.token, expires = excluded.expires + (clock_timestamp() - statement_timestamp())
		WHERE t.token IS NULL OR t.token = excluded.token OR t.expires <= clock_timestamp()
		RETURNING ` + acquiredColumns
)

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, lease store.Lease) (thread store.Thread, err error) {
	if err := contract.CheckTerm(lease); err != nil {
		return thread, err
	}
	err = s.write(ctx, func(ctx context.Context) error {
		thread, err = s.acquires.do(ctx, lease.Thread, lease.Token, lease.TTL.Microseconds()).or(store.ErrBusy)
		return err
	})
	return thread, contract.Fail(lease.Thread, err)
}

// Renew implements [store.Store].
func (s *Store) Renew(ctx context.Context, lease store.Lease) error {
	if err := contract.CheckTerm(lease); err != nil {
		return err
	}
	return contract.Fail(lease.Thread, s.write(ctx, func(ctx context.Context) error {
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
	return contract.Fail(lease.Thread, s.write(ctx, func(ctx context.Context) error {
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
