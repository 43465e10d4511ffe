package ledger

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
)

// Memory is a [Ledger] that lasts as long as its process.
type Memory struct {
	mu    sync.RWMutex
	kinds map[string]*shelf
}

// NewMemory returns an empty ledger.
func NewMemory() *Memory {
	return &Memory{kinds: map[string]*shelf{}}
}

// Get implements [Ledger].
func (m *Memory) Get(_ context.Context, kind, id string) (Row, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if row := m.row(kind, id); row != nil {
		return *row, nil
	}
	return Row{}, ErrNotFound
}

func (m *Memory) row(kind, id string) *Row {
	if shelf := m.kinds[kind]; shelf != nil {
		return shelf.rows[id]
	}
	return nil
}

// List implements [Ledger].
func (m *Memory) List(_ context.Context, kind string, query Query) ([]Row, error) {
	found := m.find(kind, query)
	slices.SortFunc(found, func(a, b *Row) int {
		return cmp.Or(cmp.Compare(a.Created.UnixMicro(), b.Created.UnixMicro()), cmp.Compare(a.ID, b.ID))
	})
	if query.Newest {
		slices.Reverse(found)
	}
	found = found[min(query.Offset, len(found)):]
	if query.Limit > 0 {
		found = found[:min(query.Limit, len(found))]
	}
	rows := make([]Row, len(found))
	for i, row := range found {
		rows[i] = *row
	}
	return rows, nil
}

// Count implements [Ledger].
func (m *Memory) Count(_ context.Context, kind string, query Query) (int, error) {
	return len(m.find(kind, query)), nil
}

// find returns rows that are safe to read unlocked: a write replaces a row and never changes it.
func (m *Memory) find(kind string, query Query) []*Row {
	m.mu.RLock()
	defer m.mu.RUnlock()
	shelf := m.kinds[kind]
	if shelf == nil {
		return nil
	}
	var found []*Row
	for row := range shelf.candidates(query) {
		if query.matches(row) {
			found = append(found, row)
		}
	}
	return found
}

func (q Query) matches(row *Row) bool {
	return (q.Owner == "" || q.Owner == row.Owner) &&
		(q.Parent == "" || q.Parent == row.Parent) &&
		(q.AfterID == "" || q.AfterID < row.ID) &&
		(q.Holder == "" || q.Holder == row.Holder) &&
		(len(q.States) == 0 || slices.Contains(q.States, row.State)) &&
		(q.DueBy.IsZero() || !row.Due.IsZero() && row.Due.UnixMicro() <= q.DueBy.UnixMicro())
}

// Commit implements [Ledger].
func (m *Memory) Commit(_ context.Context, writes ...Write) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range writes {
		row := m.row(w.kind, w.row.ID)
		if row == nil && (w.expect != 0 || w.remove) || row != nil && row.Version != w.expect {
			return ErrConflict
		}
	}
	for _, w := range writes {
		if m.kinds[w.kind] == nil {
			m.kinds[w.kind] = newShelf()
		}
		m.kinds[w.kind].remove(w.row.ID)
		if row := w.row; !w.remove {
			m.kinds[w.kind].add(&row)
		}
	}
	settle(writes)
	return nil
}

// shelf holds the rows of one kind, indexed as the SQL table is.
type shelf struct {
	rows                        map[string]*Row
	byParent, byHolder, byState index[string]
	byDueSecond                 index[int64]
}

func newShelf() *shelf {
	return &shelf{
		rows:     map[string]*Row{},
		byParent: index[string]{}, byHolder: index[string]{}, byState: index[string]{},
		byDueSecond: index[int64]{},
	}
}

func (s *shelf) add(row *Row) {
	s.rows[row.ID] = row
	s.byParent.add(row.Parent, row)
	s.byHolder.add(row.Holder, row)
	s.byState.add(row.State, row)
	s.byDueSecond.add(micros(row.Due)/1e6, row)
}

func (s *shelf) remove(id string) {
	row := s.rows[id]
	if row == nil {
		return
	}
	delete(s.rows, id)
	s.byParent.remove(row.Parent, row)
	s.byHolder.remove(row.Holder, row)
	s.byState.remove(row.State, row)
	s.byDueSecond.remove(micros(row.Due)/1e6, row)
}

// candidates yields at least the rows that match.
func (s *shelf) candidates(query Query) iter.Seq[*Row] {
	switch {
	case query.Parent != "":
		return s.byParent.rows(query.Parent)
	case query.Holder != "":
		return s.byHolder.rows(query.Holder)
	case !query.DueBy.IsZero():
		seconds := slices.Collect(maps.Keys(s.byDueSecond))
		return s.byDueSecond.rows(slices.DeleteFunc(seconds, func(second int64) bool { return second > query.DueBy.Unix() })...)
	case len(query.States) > 0:
		return s.byState.rows(query.States...)
	default:
		return maps.Values(s.rows)
	}
}

// index finds rows by one column. It leaves out those where the column is zero.
type index[K comparable] map[K]map[*Row]struct{}

func (x index[K]) add(key K, row *Row) {
	var zero K
	if key == zero {
		return
	}
	if x[key] == nil {
		x[key] = map[*Row]struct{}{}
	}
	x[key][row] = struct{}{}
}

func (x index[K]) remove(key K, row *Row) {
	if delete(x[key], row); len(x[key]) == 0 {
		delete(x, key)
	}
}

func (x index[K]) rows(keys ...K) iter.Seq[*Row] {
	return func(yield func(*Row) bool) {
		for _, key := range keys {
			for row := range x[key] {
				if !yield(row) {
					return
				}
			}
		}
	}
}
