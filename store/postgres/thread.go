package postgres

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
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

// selectThreads begins a query for scanThread, up to a condition that can be added to.
func (s *Store) selectThreads() string {
	const from = " FROM fermata_threads t WHERE created IS NOT NULL"
	if s.firstRelease {
		return "SELECT " + summaryColumns + mailbox.NoStanding + ", NULL::bytea[]" + from
	}
	return "SELECT " + summaryColumns + mailbox.StandingColumns + `, CASE WHEN questions > 0 THEN ARRAY(
		SELECT ARRAY[convert_to(w.id, 'UTF8'), question] FROM fermata_waits w
		WHERE thread = t.id AND w.id <> '' AND settled = 0 AND question IS NOT NULL ORDER BY since, w.id
	) END` + from
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, thread string) (found store.Thread, err error) {
	if err := store.ValidateID(thread); err != nil {
		return found, err
	}
	err = s.use(func() error {
		found, err = s.scanThread(s.pool.QueryRow(ctx, s.sql(s.selectThreads()+" AND id = $1"), s.fixed, thread))
		return ifNoRows(err, store.ErrNotFound)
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

// Annotate implements [store.Store].
func (s *Store) Annotate(ctx context.Context, thread string, patch store.Metadata) error {
	if err := contract.CheckAnnotate(thread, patch); err != nil {
		return err
	}
	encoded := encodePatch(patch)
	return contract.Fail(thread, s.use(func() error {
		_, err := s.pool.Exec(ctx, s.sql(`
			INSERT INTO fermata_threads AS t (id, created, updated, metadata, labels)
			VALUES ($1, now(), now(), coalesce($2::text::jsonb, '{}'), $3::text::jsonb)
			ON CONFLICT (id) DO UPDATE SET
				created  = coalesce(t.created, now()),
				updated  = now(),
				metadata = coalesce((t.metadata - $4::text[]) || excluded.metadata, t.metadata),
				labels   = coalesce((coalesce(t.labels, '{}') - $4::text[]) || excluded.labels, t.labels)`),
			s.fixed, thread, encoded.values, encoded.labels, encoded.keys)
		return err
	}))
}

// encodedPatch is applied by removing keys from the metadata and labels columns
// and then adding the objects. All three are null for an empty patch.
type encodedPatch struct {
	keys           []string
	values, labels *string
}

func encodePatch(patch store.Metadata) encodedPatch {
	if len(patch) == 0 {
		return encodedPatch{}
	}
	return encodedPatch{slices.Collect(maps.Keys(patch)), new(contract.EncodeMetadata(patch)), new(encodeLabels(patch))}
}

func encodeLabels(metadata store.Metadata) string {
	labels := make(map[string]string, len(metadata))
	for key, value := range metadata {
		if len(value) > 0 {
			label := contract.LabelOf(key, value)
			labels[key] = base64.RawStdEncoding.EncodeToString(label[:])
		}
	}
	encoded, _ := json.Marshal(labels) //nolint:errchkjson // strings always encode
	return string(encoded)
}
