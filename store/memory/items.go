package memory

import (
	"bytes"
	"context"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/item"
)

var _ store.Items = (*Store)(nil)

type kept struct {
	item.Row
	vector []float32
}

// live is false for the zero value, which is what a map gives for no item.
func (k kept) live(now time.Time) bool {
	return k.Value != nil && (k.Expires.IsZero() || k.Expires.After(now))
}

// PutItem implements [store.Items].
func (s *Store) PutItem(ctx context.Context, put store.ItemPut) error {
	name, err := item.CheckPut(&put)
	if err != nil {
		return err
	}
	return name.Fail(s.write(ctx, func() error {
		now := contract.Instant(time.Now())
		s.sweep(now)
		row := item.Row{Name: name, Value: bytes.Clone(put.Value), Created: now, Updated: now}
		if put.TTL > 0 {
			row.Expires = contract.Instant(now.Add(put.TTL))
		}
		if old := s.items[name.Path][name.Key]; old.live(now) {
			row.Created = old.Created
		}
		if s.items[name.Path] == nil {
			s.items[name.Path] = map[string]kept{}
		}
		s.items[name.Path][name.Key] = kept{row, put.Vector}
		return nil
	}))
}

// sweep removes the expired among a sample, as maps are walked from a random start.
func (s *Store) sweep(now time.Time) {
	left := item.SweepSize
	for _, namespace := range s.items {
		for _, k := range namespace {
			if !k.live(now) {
				s.remove(k.Name)
			}
			if left--; left == 0 {
				return
			}
		}
	}
}

func (s *Store) remove(name item.Name) {
	if delete(s.items[name.Path], name.Key); len(s.items[name.Path]) == 0 {
		delete(s.items, name.Path)
	}
}

// GetItem implements [store.Items].
func (s *Store) GetItem(ctx context.Context, namespace []string, key string) (store.Item, error) {
	name, err := item.NameOf(namespace, key)
	if err != nil {
		return store.Item{}, err
	}
	var found kept
	if err := s.read(ctx, func() { found = s.items[name.Path][key] }); err != nil {
		return store.Item{}, name.Fail(err)
	}
	if !found.live(time.Now()) {
		return store.Item{}, name.Fail(store.ErrNotFound)
	}
	return found.Item(), nil
}

// DeleteItem implements [store.Items].
func (s *Store) DeleteItem(ctx context.Context, namespace []string, key string) error {
	name, err := item.NameOf(namespace, key)
	if err != nil {
		return err
	}
	return name.Fail(s.write(ctx, func() error {
		s.remove(name)
		return nil
	}))
}

// SearchItems implements [store.Items].
func (s *Store) SearchItems(ctx context.Context, query store.ItemQuery) ([]store.Item, error) {
	search, err := item.NewSearch(query)
	if err != nil {
		return nil, err
	}
	err = s.scan(ctx, search.Range, search.WithExpired, func(k kept) {
		var scored bool
		if k.Score, scored = search.Score(k.vector); scored {
			_ = search.Add(k.Row) // fails only on a damaged value
		}
	})
	return search.Page(), err
}

// ListNamespaces implements [store.Items].
func (s *Store) ListNamespaces(ctx context.Context, query store.NamespaceQuery) ([][]string, error) {
	listing, err := item.NewListing(query)
	if err != nil {
		return nil, err
	}
	var last string
	err = s.scan(ctx, listing.Range, false, func(k kept) {
		if k.Path != last {
			listing.Add(k.Path)
			last = k.Path
		}
	})
	return listing.Page(), err
}

func (s *Store) scan(ctx context.Context, paths item.Range, withExpired bool, visit func(kept)) error {
	return s.read(ctx, func() {
		now := time.Now()
		for path, namespace := range s.items {
			if !paths.Contains(path) {
				continue
			}
			for _, k := range namespace {
				if withExpired || k.live(now) {
					visit(k)
				}
			}
		}
	})
}
