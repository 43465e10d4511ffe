// Package ledger keeps what the server itself must remember beside its runs:
// assistants, crons and the like.
//
// A [Ledger] holds versioned rows, and changes several at once only if none has
// changed since it was read. Every rule about those rows is written once on top
// of that, and so holds alike in memory, on SQLite and on PostgreSQL.
package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/store"
)

// Errors that a ledger returns.
var (
	ErrNotFound = store.ErrNotFound
	// ErrConflict means that a commit changed nothing, because one of its rows
	// is not as it was read.
	ErrConflict = errors.New("record was changed by another request")
)

// Ledger keeps rows. Its methods are safe for concurrent use.
type Ledger interface {
	// Get returns one row, or [ErrNotFound].
	Get(ctx context.Context, kind, id string) (Row, error)
	// List returns the matching rows, oldest first.
	List(ctx context.Context, kind string, query Query) ([]Row, error)
	// Count counts the matching rows, whatever the query's page.
	Count(ctx context.Context, kind string, query Query) (int, error)
	// Commit makes all the writes or none.
	Commit(ctx context.Context, writes ...Write) error
}

// Index holds what a row can be found by.
type Index struct {
	ID     string
	Owner  string
	Parent string
	State  string
	Holder string
	// Created orders lists. Due is when the row next needs attention, if ever.
	// Both are kept to the microsecond.
	Created, Due time.Time
}

// Row is a stored record. Rows that are read may hold only the ID of their index.
type Row struct {
	Index
	// Version is random, so that a row deleted and made again is never taken for the old one.
	Version int64
	Data    []byte
	// value stands in for Data in memory.
	value any
}

// Query selects rows that meet every condition that is set.
type Query struct {
	Owner  string
	Parent string
	Holder string
	States []string
	// DueBy matches rows that are due at or before this time.
	DueBy time.Time
	// AfterID pages through a kind whose rows have no Created, and so are listed by ID.
	// Unlike Offset, it skips none when rows are deleted meanwhile.
	AfterID string

	Newest bool
	Offset int
	// Limit of zero means no limit.
	Limit int
}

// Write is one change in a commit. A [Table] makes them.
type Write struct {
	kind string
	row  Row
	// expect is the version that the row must have, or 0 if it must not exist.
	expect int64
	remove bool
	// record is told its new version once the commit succeeds.
	record *Versioned
}

func settle(writes []Write) {
	for _, w := range writes {
		w.record.version = w.row.Version
	}
}

// Retry calls change until it ends with anything but [ErrConflict].
func Retry(ctx context.Context, change func() error) error {
	for {
		if err := change(); !errors.Is(err, ErrConflict) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}
