package sqlite

import (
	"context"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store/internal/mailbox"
)

// keyHolder is embedded under this name so that [Store] has no exported field.
type keyHolder = seal.Holder

// register is a [seal.Register].
type register struct{ *Store }

func (r register) Stamps(ctx context.Context) (stamps []seal.Stamp, err error) {
	scan := func(row mailbox.Row) (stamp seal.Stamp, err error) {
		err = row.Scan(&stamp.ID, &stamp.Fingerprint)
		return stamp, err
	}
	err = r.readNewTables(ctx, func() error {
		stamps, err = collect(r.reads, nil, scan, "SELECT id, fingerprint FROM fermata_keys ORDER BY id")
		return err
	})
	return stamps, err
}

func (r register) Note(ctx context.Context, stamp seal.Stamp) error {
	return r.writer.do(ctx, durable, func(tx *statements) error {
		return tx.exec("INSERT OR IGNORE INTO fermata_keys VALUES (?, ?)", stamp.ID, stamp.Fingerprint)
	})
}

// writeData commits a change that may store what users wrote, and so may use a key.
func (s *Store) writeData(ctx context.Context, apply func(tx *statements) error) error {
	if err := s.keys.Prepare(ctx); err != nil {
		return err
	}
	return s.writer.do(ctx, durable, apply)
}
