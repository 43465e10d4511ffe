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
	"github.com/fermata/fermata/store/internal/mailbox"
)

const headColumn = "max(head, coalesce((SELECT max(last_seq) FROM fermata_chunks WHERE thread = key), 0))"

// selectThreads begins a query for scanThread.
func (s *Store) selectThreads() string {
	const columns = "SELECT id, " + headColumn + ", graph, status, snapshot, stamp, interrupts, deadline, metadata, expires, created, updated, "
	if s.firstRelease {
		return columns + mailbox.NoStanding + " FROM fermata_threads "
	}
	return columns + mailbox.StandingColumns + " FROM fermata_threads "
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, thread string) (found store.Thread, err error) {
	if err := store.ValidateID(thread); err != nil {
		return found, err
	}
	var asks bool
	err = s.read(ctx, func() error {
		found, asks, err = s.getThread(s.reads, thread)
		return err
	})
	if err != nil || !asks {
		return found, contract.Fail(thread, err)
	}
	// A thread and its questions must be read in one transaction.
	err = s.snapshot(ctx, func(tx *sql.Tx) error {
		if found, _, err = s.scanThread(tx.QueryRowContext(ctx, s.selectThreads()+oneThread, thread)); err != nil {
			return err
		}
		return s.addQuestions(ctx, tx, &found)
	})
	return found, contract.Fail(thread, err)
}

const oneThread = "WHERE id = ? AND created IS NOT NULL"

func (s *Store) getThread(db *statements, id string) (t store.Thread, asks bool, err error) {
	return s.scanThread(db.row(s.selectThreads()+oneThread, id))
}

// scanThread also reports whether the thread has questions for addQuestions.
func (s *Store) scanThread(row mailbox.Row) (t store.Thread, asks bool, err error) {
	var (
		metadata string
		expires  int64
		standing mailbox.Standing
	)
	err = row.Scan(append([]any{
		&t.ID, &t.Head, &t.Graph, (*string)(&t.Status), &t.Snapshot, &t.Stamp, &t.Interrupts,
		(*micros)(&t.Deadline), &metadata, &expires, (*micros)(&t.Created), (*micros)(&t.Updated),
	}, standing.Fields()...)...)
	if errors.Is(err, sql.ErrNoRows) {
		return t, false, store.ErrNotFound
	}
	if err != nil {
		return t, false, err
	}
	t.Leased = expires > now()
	standing.Describe(&t)
	if t.Interrupts, err = s.keys.Open(t.Interrupts, contract.InterruptsPlace(t.ID)...); err != nil {
		return t, false, err
	}
	t.Metadata, err = contract.DecodeMetadata(metadata)
	return t, standing.Questions > 0, err
}

// addQuestions makes a thread's Interrupts of its unsettled questions, if it has any.
func (s *Store) addQuestions(ctx context.Context, tx *sql.Tx, t *store.Thread) error {
	rows, err := tx.QueryContext(ctx, "SELECT id, question FROM fermata_waits"+ofThread+" AND settled = 0 AND question IS NOT NULL ORDER BY since, id", t.ID)
	if err != nil {
		return err
	}
	var questions [][]byte
	err = eachRow(rows, func(row mailbox.Row) error {
		var (
			id     string
			stored []byte
		)
		if err := row.Scan(&id, &stored); err != nil {
			return err
		}
		question, err := s.keys.Open(stored, contract.QuestionPlace(t.ID, id)...)
		questions = append(questions, question)
		return err
	})
	if len(questions) > 0 {
		t.Interrupts = mailbox.Interrupts(questions)
	}
	return err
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
		key, err := touch(tx, thread)
		if err != nil {
			return err
		}
		return journal{tx: tx, key: key}.annotate(patch)
	}))
}

// touch makes a thread exist, as updated now.
func touch(tx *statements, thread string) (key int64, err error) {
	err = tx.row(`
		INSERT INTO fermata_threads (id, created, updated) VALUES (?1, ?2, ?2)
		ON CONFLICT (id) DO UPDATE SET created = coalesce(created, ?2), updated = ?2 RETURNING key`, thread, now()).Scan(&key)
	return key, err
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
		set("graph = ?, status = ?, snapshot = ?, stamp = ?, interrupts = nullif(?, x''), deadline = ?, sees_mail = ?",
			s.Graph, string(s.Status), s.Snapshot, s.Stamp, j.keys.Seal(s.Interrupts, contract.InterruptsPlace(j.id)...), mailbox.Micros(s.Deadline), batch.Mail != nil)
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
