package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fermata/fermata/internal/migrate"
	"github.com/fermata/fermata/internal/migrate/pgmigrate"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/seal"
)

//go:embed migrations
var migrations embed.FS

func plan(dialect string) migrate.Plan {
	return migrate.Plan{Table: "fermata_server_migrations", Files: migrations, Glob: "migrations/" + dialect + "/*.sql"}
}

// SQL is a [Ledger] in SQLite or PostgreSQL. Its statements are the same for both.
type SQL struct {
	db *sql.DB
	// keys seal the data of rows, at places that package rekey must know too.
	keys *seal.Keyring
	// prefix goes before the name of a table.
	prefix string
	// readers bounds the reads at once, where the handle does not.
	readers chan struct{}
	// exec runs statements as one transaction.
	exec func(ctx context.Context, statements []*statement) error
	// patience is how long one call may take.
	patience time.Duration
	gets     sharedReads
	close    func() error
}

// Close frees what the ledger took of a pool. It leaves the pool or the handle open.
func (l *SQL) Close() error { return l.close() }

// execute leaves a conflict as it is, since that is no failure of the database.
func (l *SQL) execute(ctx context.Context, statements ...*statement) error {
	err := runs.Timed(ctx, l.patience, func(ctx context.Context) error { return l.exec(ctx, statements) })
	if errors.Is(err, ErrConflict) {
		return ErrConflict
	}
	return err
}

// OpenPostgres returns a ledger in a schema. Close it before the pool.
func OpenPostgres(ctx context.Context, pool *pgxpool.Pool, schema string, keys *seal.Keyring, patience time.Duration) (*SQL, error) {
	if err := pgmigrate.Apply(ctx, pool, schema, plan("postgres")); err != nil {
		return nil, err
	}
	db := stdlib.OpenDBFromPool(pool)
	exec := func(ctx context.Context, statements []*statement) error {
		if len(statements) == 1 {
			return execAll(ctx, db, statements)
		}
		return transact(ctx, db, func(tx *sql.Tx) error { return execAll(ctx, tx, statements) })
	}
	readers := make(chan struct{}, pool.Config().MaxConns)
	return &SQL{db: db, keys: keys, prefix: pgx.Identifier{schema}.Sanitize() + ".", readers: readers, exec: exec, patience: patience, close: db.Close}, nil
}

func transact(ctx context.Context, db *sql.DB, body func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := body(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func execAll(ctx context.Context, db execer, statements []*statement) error {
	for _, s := range statements {
		result, err := db.ExecContext(ctx, s.text.String(), s.args...)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); changed == 0 && s.guarded {
			return cmp.Or(err, ErrConflict)
		}
	}
	return nil
}

// statement is SQL text with its arguments.
type statement struct {
	text strings.Builder
	args []any
	// guarded means that to change no row is a conflict.
	guarded bool
}

// add appends text in which each ? stands for the next argument.
func (s *statement) add(text string, args ...any) *statement {
	for _, arg := range args {
		before, after, _ := strings.Cut(text, "?")
		s.args, text = append(s.args, arg), after
		s.text.WriteString(before + "$" + strconv.Itoa(len(s.args)))
	}
	s.text.WriteString(text)
	return s
}

func (l *SQL) on(verb, table string) *statement {
	return new(statement).add(verb + " " + l.prefix + "fermata_" + table + " ")
}

func (s *statement) where(kind string, query Query) *statement {
	s.add("WHERE kind = ?", kind)
	for _, c := range [][2]string{{"owner", query.Owner}, {"parent", query.Parent}, {"holder", query.Holder}} {
		if c[1] != "" {
			s.add(" AND "+c[0]+" = ?", c[1])
		}
	}
	if len(query.States) > 0 {
		s.add(" AND state IN (?", query.States[0])
		for _, state := range query.States[1:] {
			s.add(", ?", state)
		}
		s.add(")")
	}
	if query.AfterID != "" {
		s.add(" AND id > ?", query.AfterID)
	}
	if !query.DueBy.IsZero() {
		s.add(" AND due <= ?", micros(query.DueBy))
	}
	return s
}

func scanAll[T any](ctx context.Context, l *SQL, s *statement, columns func(*T) []any) (all []T, err error) {
	err = runs.Timed(ctx, l.patience, func(ctx context.Context) (err error) {
		all, err = scanRows(ctx, l, s, columns)
		return err
	})
	return all, err
}

func scanRows[T any](ctx context.Context, l *SQL, s *statement, columns func(*T) []any) ([]T, error) {
	select {
	case l.readers <- struct{}{}:
		defer func() { <-l.readers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	rows, err := l.db.QueryContext(ctx, s.text.String(), s.args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var one T
		if err := rows.Scan(columns(&one)...); err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}

func (l *SQL) readRows(ctx context.Context, kind string, s *statement) ([]Row, error) {
	rows, err := scanAll(ctx, l, s, func(r *Row) []any { return []any{&r.ID, &r.Version, &r.Data} })
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		if rows[i].Data, err = l.keys.Open(row.Data, "record", kind, row.ID); err != nil {
			return nil, fmt.Errorf("read %s %q: %w", kind, row.ID, err)
		}
	}
	return rows, nil
}

func (l *SQL) selectRows() *statement { return l.on("SELECT id, version, data FROM", "server_records") }

// Get implements [Ledger].
func (l *SQL) Get(ctx context.Context, kind, id string) (Row, error) {
	rows, err := l.gets.read(ctx, [2]string{kind, id}, func(ctx context.Context) ([]Row, error) {
		return l.readRows(ctx, kind, l.selectRows().add("WHERE kind = ? AND id = ?", kind, id))
	})
	if len(rows) == 0 {
		return Row{}, cmp.Or(err, ErrNotFound)
	}
	return rows[0], nil
}

// List implements [Ledger].
func (l *SQL) List(ctx context.Context, kind string, query Query) ([]Row, error) {
	order := " ORDER BY created, id"
	if query.Newest {
		order = " ORDER BY created DESC, id DESC"
	}
	s := l.selectRows().where(kind, query).add(order+" LIMIT ? OFFSET ?", cmp.Or(query.Limit, math.MaxInt32), query.Offset)
	return l.readRows(ctx, kind, s)
}

// Count implements [Ledger].
func (l *SQL) Count(ctx context.Context, kind string, query Query) (int, error) {
	s := l.on("SELECT count(*) FROM", "server_records").where(kind, query)
	counts, err := scanAll(ctx, l, s, func(n *int) []any { return []any{n} })
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// Commit implements [Ledger].
func (l *SQL) Commit(ctx context.Context, writes ...Write) error {
	if len(writes) == 0 {
		return nil
	}
	if err := runs.Timed(ctx, l.patience, l.keys.Prepare); err != nil {
		return err
	}
	// Rows are locked in one order, so that two commits cannot deadlock.
	writes = slices.SortedFunc(slices.Values(writes), func(a, b Write) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.row.ID, b.row.ID))
	})
	statements := make([]*statement, len(writes))
	for i, w := range writes {
		statements[i] = l.write(w)
		statements[i].guarded = true
	}
	if err := l.execute(ctx, statements...); err != nil {
		return err
	}
	settle(writes)
	return nil
}

func (l *SQL) write(w Write) *statement {
	r := w.row
	r.Data = l.keys.Seal(r.Data, "record", w.kind, r.ID)
	values := []any{orNull(r.Owner), orNull(r.Parent), orNull(r.State), orNull(r.Holder), micros(r.Created), orNull(micros(r.Due)), r.Version, r.Data, w.kind, r.ID}
	switch {
	case w.remove:
		return l.on("DELETE FROM", "server_records").add("WHERE kind = ? AND id = ? AND version = ?", w.kind, r.ID, w.expect)
	case w.expect == 0:
		return l.on("INSERT INTO", "server_records").add(`(owner, parent, state, holder, created, due, version, data, kind, id)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`, values...)
	default:
		return l.on("UPDATE", "server_records").add(`SET owner = ?, parent = ?, state = ?, holder = ?, created = ?, due = ?, version = ?, data = ?
			WHERE kind = ? AND id = ? AND version = ?`, append(values, w.expect)...)
	}
}

func orNull[T comparable](value T) any {
	if zero := *new(T); value == zero {
		return nil
	}
	return value
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// OldEvents returns the events of a run as the first release kept them.
func (l *SQL) OldEvents(ctx context.Context, run string) ([]runs.Event, error) {
	s := l.on("SELECT id, name, data FROM", "server_events").add("WHERE run = ? ORDER BY id", run)
	events, err := scanAll(ctx, l, s, func(e *runs.Event) []any { return []any{&e.ID, &e.Name, &e.Data} })
	for i := 0; i < len(events) && err == nil; i++ {
		events[i].Data, err = l.keys.Open(events[i].Data, "old event", run, strconv.FormatInt(events[i].ID, 10))
	}
	return events, err
}

// DropOldEvents removes what [SQL.OldEvents] returns.
func (l *SQL) DropOldEvents(ctx context.Context, run string) error {
	return l.execute(ctx, l.on("DELETE FROM", "server_events").add("WHERE run = ?", run))
}
