package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"math"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/item"
	"github.com/fermata/fermata/store/internal/mailbox"
)

var _ store.Items = (*Store)(nil)

const (
	live      = " WHERE (expires IS NULL OR expires > ?)"
	floatSize = 4
)

// selectItems begins a query for scanItem.
func (s *Store) selectItems() string {
	const columns = "SELECT path, key, value, created, updated, expires, "
	if s.firstRelease {
		return columns + "NULL"
	}
	return columns + "sealed"
}

func (s *Store) scanItem(row mailbox.Row, more ...any) (r item.Row, err error) {
	var sealed []byte
	err = row.Scan(append([]any{&r.Path, &r.Key, &r.Value, (*micros)(&r.Created), (*micros)(&r.Updated), (*micros)(&r.Expires), &sealed}, more...)...)
	if err != nil {
		return r, err
	}
	err = r.Open(s.keys, sealed)
	return r, err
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
	text, sealed := name.Columns(s.keys, put.Value)
	return name.Fail(s.writeData(ctx, func(tx *statements) error {
		err := tx.exec("DELETE FROM fermata_items WHERE rowid IN (SELECT rowid FROM fermata_items WHERE expires <= ? LIMIT ?)", now(), item.SweepSize)
		if err != nil {
			return err
		}
		return tx.exec(`
			INSERT INTO fermata_items VALUES (?1, ?2, ?3, ?3, ?3 + ?4, ?5, ?6, ?7)
			ON CONFLICT (path, key) DO UPDATE SET
				created = iif(expires <= ?3, ?3, created), updated = ?3, expires = ?3 + ?4, value = ?5, vector = ?6, sealed = ?7`,
			name.Path, name.Key, now(), ttl, text, vector, sealed)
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
		row, err = s.scanItem(s.reads.row(s.selectItems()+" FROM fermata_items"+live+" AND path = ? AND key = ?", now(), name.Path, key))
		return err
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
	scan := itemScan{columns: s.selectItems() + ", vector", paths: search.Range, withExpired: search.WithExpired}
	newestFirst := search.Vector == nil
	if newestFirst {
		scan.columns, scan.order, scan.limit = s.selectItems()+", NULL", " ORDER BY updated DESC, path, key", search.Need()
		if scan.index, err = s.indexForNewest(ctx, search.Range); err != nil {
			return nil, err
		}
	}
	if len(query.Where) > 0 {
		scan.limit = 0
	}
	var vector []float32
	err = s.scanItems(ctx, scan, func(rows mailbox.Row) error {
		var encoded sql.RawBytes
		row, err := s.scanItem(rows, &encoded)
		if err != nil {
			return row.Fail(err)
		}
		for vector = vector[:0]; len(encoded) >= floatSize; encoded = encoded[floatSize:] {
			vector = append(vector, math.Float32frombits(binary.LittleEndian.Uint32(encoded)))
		}
		var scored bool
		if row.Score, scored = search.Score(vector); !scored {
			return nil
		}
		if err = search.Add(row); err == nil && newestFirst && search.Full() {
			return errPageFull
		}
		return err
	})
	if err != nil && !errors.Is(err, errPageFull) {
		return nil, err
	}
	return search.Page(), nil
}

var errPageFull = errors.New("the page is full")

// indexForNewest chooses as a list does: it sorts the items of a range that has few, and
// otherwise walks the newest of all until the page is full.
func (s *Store) indexForNewest(ctx context.Context, paths item.Range) (clause string, err error) {
	var count int
	err = s.readNewTables(ctx, func() error {
		return s.reads.row("SELECT count(*) FROM (SELECT 1 FROM fermata_items WHERE path >= ? AND path < ? LIMIT ?)", paths.From, paths.To, few).Scan(&count)
	})
	if count < few {
		return " INDEXED BY sqlite_autoindex_fermata_items_1", err
	}
	return " INDEXED BY fermata_items_newest", err
}

// ListNamespaces implements [store.Items].
func (s *Store) ListNamespaces(ctx context.Context, query store.NamespaceQuery) ([][]string, error) {
	listing, err := item.NewListing(query)
	if err != nil {
		return nil, err
	}
	err = s.scanItems(ctx, itemScan{columns: "SELECT DISTINCT path", paths: listing.Range}, func(rows mailbox.Row) error {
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

// itemScan is a query of the live items in a range.
type itemScan struct {
	columns, index, order string
	paths                 item.Range
	limit                 int // zero for none
	withExpired           bool
}

// scanItems visits the rows of a scan. SQLite reports a lock before the first row or not
// at all, so none is visited twice.
func (s *Store) scanItems(ctx context.Context, scan itemScan, visit func(mailbox.Row) error) error {
	return s.read(ctx, func() error {
		query := scan.columns + " FROM fermata_items" + scan.index + live + " AND path >= ? AND path < ?" + scan.order + " LIMIT ?"
		asOf := now()
		if scan.withExpired {
			asOf = 0
		}
		rows, err := s.readers.QueryContext(ctx, query, asOf, scan.paths.From, scan.paths.To, cmp.Or(scan.limit, -1))
		if err != nil {
			return err
		}
		return eachRow(rows, visit)
	})
}
