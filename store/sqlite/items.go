package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"math"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/item"
)

var _ store.Items = (*Store)(nil)

const (
	itemColumns = "path, key, value, created, updated, expires"
	liveItems   = " FROM fermata_items WHERE (expires IS NULL OR expires > ?)"
	floatSize   = 4
)

func itemFields(row *item.Row) []any {
	return []any{&row.Path, &row.Key, &row.Value, (*micros)(&row.Created), (*micros)(&row.Updated), (*micros)(&row.Expires)}
}

// PutItem implements [store.Items].
func (s *Store) PutItem(ctx context.Context, put store.ItemPut) error {
	name, err := item.CheckPut(&put)
	if err != nil {
		return err
	}
	var vector []byte
	for _, x := range put.Vector {
		vector = binary.LittleEndian.AppendUint32(vector, math.Float32bits(x))
	}
	ttl := sql.NullInt64{Int64: put.TTL.Microseconds(), Valid: put.TTL > 0}
	return name.Fail(s.writer.do(ctx, durable, func(tx *statements) error {
		err := tx.exec("DELETE FROM fermata_items WHERE rowid IN (SELECT rowid FROM fermata_items WHERE expires <= ? LIMIT ?)", now(), item.SweepSize)
		if err != nil {
			return err
		}
		return tx.exec(`
			INSERT INTO fermata_items VALUES (?1, ?2, ?3, ?3, ?3 + ?4, ?5, ?6)
			ON CONFLICT (path, key) DO UPDATE SET
				created = iif(expires <= ?3, ?3, created), updated = ?3, expires = ?3 + ?4, value = ?5, vector = ?6`,
			name.Path, name.Key, now(), ttl, string(put.Value), vector)
	}))
}

// GetItem implements [store.Items].
func (s *Store) GetItem(ctx context.Context, namespace []string, key string) (store.Item, error) {
	name, err := item.NameOf(namespace, key)
	if err != nil {
		return store.Item{}, err
	}
	var row item.Row
	err = s.read(ctx, func() error {
		return s.reads.row("SELECT "+itemColumns+liveItems+" AND path = ? AND key = ?", now(), name.Path, key).Scan(itemFields(&row)...)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = store.ErrNotFound
	}
	if err != nil {
		return store.Item{}, name.Fail(err)
	}
	return row.Item(), nil
}

// DeleteItem implements [store.Items].
func (s *Store) DeleteItem(ctx context.Context, namespace []string, key string) error {
	name, err := item.NameOf(namespace, key)
	if err != nil {
		return err
	}
	return name.Fail(s.writer.do(ctx, durable, func(tx *statements) error {
		return tx.exec("DELETE FROM fermata_items WHERE path = ? AND key = ?", name.Path, key)
	}))
}

// SearchItems implements [store.Items].
func (s *Store) SearchItems(ctx context.Context, query store.ItemQuery) ([]store.Item, error) {
	search, err := item.NewSearch(query)
	if err != nil {
		return nil, err
	}
	columns, limit := itemColumns+", NULL", ""
	var limitArgs []any
	if search.Vector != nil {
		columns = itemColumns + ", vector"
	} else if len(query.Where) == 0 {
		limit, limitArgs = " ORDER BY updated DESC, path, key LIMIT ?", []any{search.Need()}
	}
	var vector []float32
	err = s.scanItems(ctx, columns, search.Range, limit, limitArgs, func(rows *sql.Rows) error {
		var (
			row     item.Row
			encoded sql.RawBytes
			scored  bool
		)
		if err := rows.Scan(append(itemFields(&row), &encoded)...); err != nil {
			return err
		}
		for vector = vector[:0]; len(encoded) >= floatSize; encoded = encoded[floatSize:] {
			vector = append(vector, math.Float32frombits(binary.LittleEndian.Uint32(encoded)))
		}
		if row.Score, scored = search.Score(vector); !scored {
			return nil
		}
		return search.Add(row)
	})
	if err != nil {
		return nil, err
	}
	return search.Page(), nil
}

// ListNamespaces implements [store.Items].
func (s *Store) ListNamespaces(ctx context.Context, query store.NamespaceQuery) ([][]string, error) {
	listing, err := item.NewListing(query)
	if err != nil {
		return nil, err
	}
	err = s.scanItems(ctx, "DISTINCT path", listing.Range, "", nil, func(rows *sql.Rows) error {
		var path string
		if err := rows.Scan(&path); err != nil {
			return err
		}
		listing.Add(path)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return listing.Page(), nil
}

// scanItems visits the live items in a range. SQLite reports a lock before the
// first row or not at all, so none is visited twice.
func (s *Store) scanItems(ctx context.Context, columns string, paths item.Range, tail string, tailArgs []any, visit func(*sql.Rows) error) error {
	return s.read(ctx, func() error {
		query := "SELECT " + columns + liveItems + " AND path >= ? AND path < ?" + tail
		rows, err := s.readers.QueryContext(ctx, query, append([]any{now(), paths.From, paths.To}, tailArgs...)...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if err := visit(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}
