package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/item"
)

var _ store.Items = (*Store)(nil)

const liveItems = " FROM fermata_items WHERE (expires IS NULL OR expires > now())"

// selectItems begins a query for scanItem.
func (s *Store) selectItems() string {
	const columns = "SELECT path, key, value, created, updated, expires, "
	if s.firstRelease {
		return columns + "NULL::bytea"
	}
	return columns + "sealed"
}

func (s *Store) scanItem(row pgx.Row, more ...any) (r item.Row, err error) {
	var (
		expires pgtype.Timestamptz
		sealed  []byte
	)
	if err := row.Scan(append([]any{&r.Path, &r.Key, &r.Value, &r.Created, &r.Updated, &expires, &sealed}, more...)...); err != nil {
		return r, err
	}
	r.Expires = expires.Time
	err = r.Open(s.keys, sealed)
	return r, err
}

// PutItem implements [store.Items].
func (s *Store) PutItem(ctx context.Context, put store.ItemPut) error {
	name, err := item.CheckPut(&put)
	if err != nil {
		return err
	}
	ttl := pgtype.Int8{Int64: put.TTL.Microseconds(), Valid: put.TTL > 0}
	text, sealed := name.Columns(s.keys, put.Value)
	return name.Fail(s.writeData(ctx, len(put.Value), func(ctx context.Context) error {
		// The sweep waits for nobody and is a statement of its own, so it cannot deadlock.
		_, err := s.pool.Exec(ctx, s.sql(`
			DELETE FROM fermata_items USING `+unsynced+`
			WHERE ctid = ANY (ARRAY(SELECT ctid FROM fermata_items WHERE expires <= now() ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))`),
			s.fixed, item.SweepSize)
		if err != nil {
			return err
		}
		_, err = s.pool.Exec(ctx, s.sql(`
			INSERT INTO fermata_items AS i VALUES (now(), now(), now() + $1::bigint * interval '1 microsecond', $2, $3, $4, $5, $6)
			ON CONFLICT (path, key) DO UPDATE SET
				created = CASE WHEN i.expires <= now() THEN now() ELSE i.created END,
				updated = now(), expires = excluded.expires, value = excluded.value, vector = excluded.vector, sealed = excluded.sealed`),
			s.fixed, ttl, name.Path, name.Key, text, put.Vector, sealed)
		return err
	}))
}

// GetItem implements [store.Items].
func (s *Store) GetItem(ctx context.Context, namespace []string, key string) (store.Item, error) {
	name, err := item.NameOf(namespace, key)
	if err != nil {
		return store.Item{}, err
	}
	var row item.Row
	err = s.use(ctx, briefTimeout, func(ctx context.Context) error {
		row, err = s.scanItem(s.pool.QueryRow(ctx, s.sql(s.selectItems()+liveItems+" AND path = $1 AND key = $2"), s.fixed, name.Path, key))
		return ifNoRows(err, store.ErrNotFound)
	})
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
	return name.Fail(s.write(ctx, func(ctx context.Context) error {
		_, err := s.pool.Exec(ctx, s.sql("DELETE FROM fermata_items WHERE path = $1 AND key = $2"), s.fixed, name.Path, key)
		return err
	}))
}

// SearchItems implements [store.Items]. If the database had the pgvector
// extension when the store was opened, vectors are scored there. Otherwise they
// are fetched and scored here. Either way the search is exact.
func (s *Store) SearchItems(ctx context.Context, query store.ItemQuery) ([]store.Item, error) {
	search, err := item.NewSearch(query)
	if err != nil {
		return nil, err
	}
	q, ranked := s.searchQuery(search)
	if ranked && len(query.Where) == 0 {
		q.page(0, search.Need())
	}
	err = s.use(ctx, longTimeout, func(ctx context.Context) error {
		rows, _ := s.pool.Query(ctx, q.text, q.args...)
		defer rows.Close()
		for (!ranked || !search.Full()) && rows.Next() {
			var (
				score  float64
				vector pgtype.FlatArray[float32]
			)
			row, err := s.scanItem(rows, &score, &vector)
			if err != nil {
				return row.Fail(err)
			}
			if row.Score = score; !ranked {
				row.Score, _ = search.Score(vector)
			}
			if err := search.Add(row); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return search.Page(), nil
}

// searchQuery selects the candidates, each with a score and a vector. If they
// are ranked they come best first; if not, they are yet to be scored.
func (s *Store) searchQuery(search *item.Search) (q query, ranked bool) {
	q.args = []any{s.varied, search.From, search.To}
	score, vector, order := "0::float8", "NULL::real[]", ""
	switch {
	case search.Vector == nil:
		order = " ORDER BY updated DESC, path, key"
	case s.pgvector != "":
		// The subquery converts the argument once, not for each row.
		score = fmt.Sprintf("%[1]s.inner_product(vector::%[1]s.vector, (SELECT $3::real[]::%[1]s.vector))", s.pgvector)
		order, q.args = " ORDER BY score DESC, path, key", append(q.args, search.Vector)
	default:
		vector = "vector"
	}
	from := liveItems
	if search.WithExpired {
		from = " FROM fermata_items WHERE true"
	}
	q.text = s.selectItems() + ", " + score + " AS score, " + vector + s.sql(from) + " AND path >= $1 AND path < $2"
	q.add(search.Vector != nil, " AND cardinality(vector) = $%d", len(search.Vector))
	q.text += order
	return q, order != ""
}

// ListNamespaces implements [store.Items].
func (s *Store) ListNamespaces(ctx context.Context, query store.NamespaceQuery) ([][]string, error) {
	listing, err := item.NewListing(query)
	if err != nil {
		return nil, err
	}
	err = s.use(ctx, longTimeout, func(ctx context.Context) error {
		rows, _ := s.pool.Query(ctx, s.sql("SELECT DISTINCT path"+liveItems+" AND path >= $1 AND path < $2"), s.varied, listing.From, listing.To)
		var path string
		_, err := pgx.ForEachRow(rows, []any{&path}, func() error {
			listing.Add(path)
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return listing.Page(), nil
}
