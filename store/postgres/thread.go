package postgres

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

const (
	summaryColumns = `id, head, graph, status, snapshot, stamp, interrupts, deadline, metadata::text,
		coalesce(expires > clock_timestamp(), false), created, updated, `
	// acquiredColumns leaves out the questions, which is the last column.
	acquiredColumns = summaryColumns + mailbox.StandingColumns + ", NULL::bytea[]"
)

// selectThreads begins a query for scanThread.
func (s *Store) selectThreads() string {
	const from = " FROM fermata_threads t"
	if s.firstRelease {
		return "SELECT " + summaryColumns + mailbox.NoStanding + ", NULL::bytea[]" + from
	}
	return "SELECT " + summaryColumns + mailbox.StandingColumns + `, CASE WHEN questions > 0 THEN ARRAY(
		SELECT ARRAY[convert_to(w.id, 'UTF8'), question] FROM fermata_waits w
		WHERE thread = t.id AND thread <> '' AND settled = 0 AND question IS NOT NULL ORDER BY since, w.id
	) END` + from
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, thread string) (found store.Thread, err error) {
	if err := store.ValidateID(thread); err != nil {
		return found, err
	}
	err = s.use(ctx, briefTimeout, func(ctx context.Context) error {
		found, err = s.gets.do(ctx, thread).or(store.ErrNotFound)
		if err == nil && found.Created.IsZero() { // the row holds only a lease
			found, err = store.Thread{}, store.ErrNotFound
		}
		return err
	})
	return found, contract.Fail(thread, err)
}

func (s *Store) scanThread(row pgx.Row) (t store.Thread, err error) {
	var (
		metadata                   string
		deadline, created, updated pgtype.Timestamptz
		standing                   mailbox.Standing
		questions                  pgtype.FlatArray[[]byte]
	)
	err = row.Scan(slices.Concat(
		[]any{&t.ID, &t.Head, &t.Graph, (*string)(&t.Status), &t.Snapshot, &t.Stamp, &t.Interrupts, &deadline, &metadata, &t.Leased, &created, &updated},
		standing.Fields(), []any{&questions})...)
	if err != nil || !created.Valid {
		return store.Thread{ID: t.ID}, err
	}
	t.Deadline, t.Created, t.Updated = deadline.Time.UTC(), created.Time.UTC(), updated.Time.UTC()
	standing.Describe(&t)
	if t.Interrupts, err = s.interrupts(t, questions); err != nil {
		return t, err
	}
	t.Metadata, err = contract.DecodeMetadata(metadata)
	return t, err
}

// interrupts returns a thread's Interrupts, given the ID and the question of each of its
// unsettled questions in turn.
func (s *Store) interrupts(t store.Thread, pairs [][]byte) ([]byte, error) {
	if len(pairs) == 0 {
		return s.keys.Open(t.Interrupts, contract.InterruptsPlace(t.ID)...)
	}
	var questions [][]byte
	for pair := range slices.Chunk(pairs, 2) {
		question, err := s.keys.Open(pair[1], contract.QuestionPlace(t.ID, string(pair[0]))...)
		if err != nil {
			return nil, err
		}
		questions = append(questions, question)
	}
	return mailbox.Interrupts(questions), nil
}

// timestamp makes null of the zero time.
func timestamp(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: contract.Instant(t), Valid: !t.IsZero()}
}

const (
	// These apply to the row t the columns that encodePatch gave the row c.
	patchedMetadata = "coalesce(jsonb_strip_nulls(t.metadata || c.metadata::jsonb), t.metadata)"
	patchedLabels   = "coalesce(jsonb_strip_nulls(coalesce(t.labels, '{}') || c.labels::jsonb), t.labels)"

	annotateColumns = "id text, metadata text, labels text"
	annotate        = `
		WITH patches AS (SELECT * FROM {calls})
		INSERT INTO fermata_threads AS t (id, created, updated, metadata, labels)
		SELECT id, now(), now(), coalesce(jsonb_strip_nulls(metadata::jsonb), '{}'), jsonb_strip_nulls(labels::jsonb) FROM patches
		ON CONFLICT (id) DO UPDATE SET created = coalesce(t.created, now()), updated = now(), (metadata, labels) = (
			SELECT ` + patchedMetadata + `, ` + patchedLabels + ` FROM patches c WHERE c.id = t.id
		)
		RETURNING id`
)

// Annotate implements [store.Store].
func (s *Store) Annotate(ctx context.Context, thread string, patch store.Metadata) error {
	if err := contract.CheckAnnotate(thread, patch); err != nil {
		return err
	}
	metadata, labels := encodePatch(patch)
	return contract.Fail(thread, s.write(ctx, func(ctx context.Context) error {
		return s.annotations.do(ctx, thread, metadata, labels).err
	}))
}

// encodePatch returns objects to merge into the columns metadata and labels, in which
// null removes a key. Both are nil for an empty patch.
func encodePatch(patch store.Metadata) (metadata, labels *string) {
	if len(patch) == 0 {
		return nil, nil
	}
	text := func(_ string, value json.RawMessage) string { return string(value) }
	return new(encodeObject(patch, text)), new(encodeObject(patch, label))
}

func label(key string, value json.RawMessage) string {
	digest := contract.LabelOf(key, value)
	return base64.RawStdEncoding.EncodeToString(digest[:])
}

func encodeObject(metadata store.Metadata, encode func(key string, value json.RawMessage) string) string {
	members := make(map[string]*string, len(metadata))
	for key, value := range metadata {
		members[key] = nil
		if len(value) > 0 {
			members[key] = new(encode(key, value))
		}
	}
	encoded, _ := json.Marshal(members) //nolint:errchkjson // strings always encode
	return string(encoded)
}
