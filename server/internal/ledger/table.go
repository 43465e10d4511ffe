package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/fermata/fermata/internal/wire"
)

// Record is a pointer to a struct that embeds [Versioned] and is stored as JSON.
type Record interface {
	Index() Index
	versioned() *Versioned
}

// Versioned remembers which version of its row a record was read from.
type Versioned struct{ version int64 }

func (v *Versioned) versioned() *Versioned { return v } //nolint:unused // Table calls it through its type parameter

// Version changes with every write, and is 0 for a record that is not stored.
func (v *Versioned) Version() int64 { return v.version }

// Table is a typed view of the rows of one kind.
type Table[R Record] struct {
	Ledger Ledger
	Kind   string
}

// Get returns one record, or [ErrNotFound].
func (t Table[R]) Get(ctx context.Context, id string) (R, error) {
	row, err := t.Ledger.Get(ctx, t.Kind, id)
	if err != nil {
		var none R
		return none, err
	}
	return t.decode(row)
}

// List returns the matching records.
func (t Table[R]) List(ctx context.Context, query Query) ([]R, error) {
	rows, err := t.Ledger.List(ctx, t.Kind, query)
	if err != nil {
		return nil, err
	}
	records := make([]R, len(rows))
	for i, row := range rows {
		if records[i], err = t.decode(row); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Count counts the matching records.
func (t Table[R]) Count(ctx context.Context, query Query) (int, error) {
	return t.Ledger.Count(ctx, t.Kind, query)
}

// Put makes a write that inserts a new record, or replaces one that was read.
func (t Table[R]) Put(record R) Write {
	v, row := record.versioned(), Row{Index: record.Index(), Version: rand.Int64() | 1}
	_, inMemory := t.Ledger.(*Memory)
	if c, ok := any(record).(copier[R]); ok && inMemory {
		row.value = c.Copy()
	} else {
		row.Data = wire.Raw(record)
	}
	return Write{kind: t.Kind, row: row, expect: v.version, record: v}
}

// copier is a record that [Memory] can keep without encoding it. A copy holds
// what the JSON would, and shares only what is never changed in place.
type copier[R any] interface{ Copy() R }

// Remove makes a write that deletes a record that was read.
func (t Table[R]) Remove(record R) Write {
	v := record.versioned()
	return Write{kind: t.Kind, row: Row{Index: record.Index()}, expect: v.version, remove: true, record: v}
}

// Save commits a [Table.Put] alone.
func (t Table[R]) Save(ctx context.Context, record R) error {
	return t.Ledger.Commit(ctx, t.Put(record))
}

// Delete commits a [Table.Remove] alone.
func (t Table[R]) Delete(ctx context.Context, record R) error {
	return t.Ledger.Commit(ctx, t.Remove(record))
}

// DeleteAll deletes the matching records, a page at a time.
func (t Table[R]) DeleteAll(ctx context.Context, query Query) error {
	query.Limit = 100
	for more := true; more; {
		err := Retry(ctx, func() error {
			records, err := t.List(ctx, query)
			if err != nil {
				return err
			}
			more = len(records) == query.Limit
			writes := make([]Write, len(records))
			for i, record := range records {
				writes[i] = t.Remove(record)
			}
			return t.Ledger.Commit(ctx, writes...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t Table[R]) decode(row Row) (R, error) {
	var record R
	if c, ok := row.value.(copier[R]); ok {
		record = c.Copy()
	} else if err := json.Unmarshal(row.Data, &record); err != nil {
		return record, fmt.Errorf("read %s %q: %w", t.Kind, row.ID, err)
	}
	record.versioned().version = row.Version
	return record, nil
}
