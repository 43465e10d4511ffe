package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/seal"
)

// keyHolder is embedded under this name so that [Store] has no exported field.
type keyHolder = seal.Holder

// register is a [seal.Register].
type register struct{ *Store }

func (r register) Stamps(ctx context.Context) (stamps []seal.Stamp, err error) {
	err = r.readNewTables(ctx, func(ctx context.Context) error {
		rows, _ := r.pool.Query(ctx, r.sql("SELECT id, fingerprint FROM fermata_keys ORDER BY id"), r.varied)
		stamps, err = pgx.CollectRows(rows, pgx.RowToStructByPos[seal.Stamp])
		return err
	})
	return stamps, err
}

func (r register) Note(ctx context.Context, stamp seal.Stamp) error {
	return r.write(ctx, func(ctx context.Context) error {
		_, err := r.pool.Exec(ctx, r.sql("INSERT INTO fermata_keys VALUES ($1, $2) ON CONFLICT DO NOTHING"), r.varied, stamp.ID, stamp.Fingerprint)
		return err
	})
}

// writeData is write for work that may store what users wrote, and so may use a key.
// It has longer for more bytes.
func (s *Store) writeData(ctx context.Context, bytes int, work func(context.Context) error) error {
	if err := s.keys.Prepare(ctx); err != nil {
		return err
	}
	return s.writeWithin(ctx, briefTimeout+time.Duration(bytes)*timePerByte, work)
}
