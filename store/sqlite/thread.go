package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

const (
	headColumn    = "max(head, coalesce((SELECT max(last_seq) FROM fermata_chunks WHERE thread = key), 0))"
	threadColumns = "id, " + headColumn + ", graph, status, snapshot, stamp, interrupts, deadline, metadata, expires, created, updated"
)

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, thread string) (found store.Thread, err error) {
	if err := store.ValidateID(thread); err != nil {
		return found, err
	}
	err = s.read(ctx, func() error {
		found, err = getThread(s.reads, thread)
		return err
	})
	return found, contract.Fail(thread, err)
}

func getThread(db *statements, id string) (store.Thread, error) {
	thread, err := scanThread(db.row("SELECT "+threadColumns+" FROM fermata_threads WHERE id = ? AND created IS NOT NULL", id))
	if errors.Is(err, sql.ErrNoRows) {
		return store.Thread{}, store.ErrNotFound
	}
	return thread, err
}

func scanThread(row scanner) (t store.Thread, err error) {
	var (
		metadata string
		expires  int64
	)
	err = row.Scan(&t.ID, &t.Head, &t.Graph, (*string)(&t.Status), &t.Snapshot, &t.Stamp, &t.Interrupts,
		(*micros)(&t.Deadline), &metadata, &expires, (*micros)(&t.Created), (*micros)(&t.Updated))
	if err == nil {
		t.Leased = expires > now()
		t.Metadata, err = contract.DecodeMetadata(metadata)
	}
	return t, err
}

// micros scans Unix microseconds, and null as the zero time.
type micros time.Time

func (m *micros) Scan(column any) error {
	if count, ok := column.(int64); ok {
		*m = micros(time.UnixMicro(count).UTC())
	}
	return nil
}

// Annotate implements [store.Store].
func (s *Store) Annotate(ctx context.Context, thread string, patch store.Metadata) error {
	if err := contract.CheckAnnotate(thread, patch); err != nil {
		return err
	}
	return contract.Fail(thread, s.writer.do(ctx, durable, func(tx *statements) error {
		j := journal{tx: tx}
		err := tx.row(`
			INSERT INTO fermata_threads (id, created, updated) VALUES (?1, ?2, ?2)
			ON CONFLICT (id) DO UPDATE SET created = coalesce(created, ?2), updated = ?2 RETURNING key`, thread, now()).Scan(&j.key)
		if err != nil {
			return err
		}
		return j.annotate(patch)
	}))
}

// update applies all of a batch but its records. SQLite rewrites the index of
// every column that a statement sets, so it sets no more than it must.
func (j journal) update(batch store.Batch) error {
	var (
		columns []string
		args    []any
	)
	set := func(assignments string, values ...any) {
		columns, args = append(columns, assignments), append(args, values...)
	}
	at := now()
	if !j.exists {
		set("created = ?", at)
	}
	if !j.exists || batch.Summary != nil || len(batch.Metadata) > 0 {
		set("updated = ?", at)
	}
	if s := batch.Summary; s != nil {
		set("head = " + headColumn)
		set("graph = ?, status = ?, snapshot = ?, stamp = ?, interrupts = nullif(?, x''), deadline = ?",
			s.Graph, string(s.Status), s.Snapshot, s.Stamp, s.Interrupts, sql.NullInt64{Int64: s.Deadline.UnixMicro(), Valid: !s.Deadline.IsZero()})
	}
	if batch.Release {
		set("token = '', expires = 0")
	}
	if len(columns) == 0 {
		return nil
	}
	if err := j.tx.exec("UPDATE fermata_threads SET "+strings.Join(columns, ", ")+" WHERE id = ?", append(args, j.id)...); err != nil {
		return err
	}
	return j.annotate(batch.Metadata)
}

func (j journal) metadata() (store.Metadata, error) {
	var encoded string
	if err := j.tx.row("SELECT metadata FROM fermata_threads WHERE key = ?", j.key).Scan(&encoded); err != nil {
		return nil, err
	}
	return contract.DecodeMetadata(encoded)
}

func (j journal) annotate(patch store.Metadata) error {
	if len(patch) == 0 {
		return nil
	}
	metadata, err := j.metadata()
	if err != nil {
		return err
	}
	if metadata == nil {
		metadata = store.Metadata{}
	}
	for key, value := range patch {
		if bytes.Equal(metadata[key], value) {
			continue
		}
		if err := j.label(removeLabel, key, metadata[key]); err != nil {
			return err
		}
		if err := j.label(addLabel, key, value); err != nil {
			return err
		}
		metadata[key] = value
	}
	return j.tx.exec("UPDATE fermata_threads SET metadata = ? WHERE key = ?", contract.EncodeMetadata(metadata), j.key)
}

func (j journal) unlabel() error {
	metadata, err := j.metadata()
	if errors.Is(err, store.ErrCorrupt) { // a damaged thread can still be deleted
		return j.tx.exec("DELETE FROM fermata_labels WHERE thread = ?", j.key)
	}
	for key, value := range metadata {
		if err := j.label(removeLabel, key, value); err != nil {
			return err
		}
	}
	return err
}

const (
	addLabel    = "INSERT OR IGNORE INTO fermata_labels VALUES (?, ?)"
	removeLabel = "DELETE FROM fermata_labels WHERE label = ? AND thread = ?"
)

func (j journal) label(statement, key string, value json.RawMessage) error {
	if len(value) == 0 {
		return nil
	}
	label := contract.LabelOf(key, value)
	return j.tx.exec(statement, label[:], j.key)
}
