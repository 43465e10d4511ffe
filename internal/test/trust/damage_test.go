//go:build unix

package trust

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

// tables reaches behind a store's back.
type tables struct {
	db     *sql.DB
	prefix string
}

func tablesOf(t *testing.T, s store.Store) tables {
	if file, ok := s.(*sqlite.Store); ok {
		return tables{file.DB(), "fermata_"}
	}
	server := s.(*postgres.Store)
	db := stdlib.OpenDBFromPool(server.Pool())
	t.Cleanup(func() { must(t, db.Close()) })
	return tables{db, server.Schema() + ".fermata_"}
}

func (b tables) sql(statement string) string {
	return strings.ReplaceAll(statement, "fermata_", b.prefix)
}

// harms are what can become of one row of a journal. Nil loses the row.
var harms = []func(r *rand.Rand, data []byte) []byte{
	func(r *rand.Rand, data []byte) []byte {
		data[r.IntN(len(data))] ^= 1 << r.IntN(8)
		return data
	},
	func(r *rand.Rand, data []byte) []byte { return data[:r.IntN(len(data))] },
	func(_ *rand.Rand, data []byte) []byte { return make([]byte, len(data)) },
	func(*rand.Rand, []byte) []byte { return nil },
}

func (b tables) damage(t *testing.T, r *rand.Rand, thread string, seq int64, harm func(*rand.Rand, []byte) []byte) {
	t.Helper()
	const row = " WHERE thread = (SELECT key FROM fermata_threads WHERE id = $1) AND $2 BETWEEN first_seq AND last_seq"
	var data []byte
	err := b.db.QueryRowContext(t.Context(), b.sql("SELECT data FROM fermata_chunks"+row), thread, seq).Scan(&data)
	must(t, err)
	if data = harm(r, data); data == nil {
		_, err = b.db.ExecContext(t.Context(), b.sql("DELETE FROM fermata_chunks"+row), thread, seq)
	} else {
		_, err = b.db.ExecContext(t.Context(), b.sql("UPDATE fermata_chunks SET data = $3"+row), thread, seq, data)
	}
	must(t, err)
}

func TestDamagedRecordNamesItsThreadAndSparesTheRest(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		s, r := f.Open(t), random(t)
		behind, damages, survived := tablesOf(t, s), size(2*len(harms), 200), 0
		for i := range damages {
			thread, w := fmt.Sprint("damaged ", i), newWitness(t, fermata.Sync)
			newDriver(s, thread, fermata.Options{Durability: fermata.Sync}, w.see, r.Uint64()).pause(t, 1+r.IntN(4))
			w.survey(t, s, thread)
			// The two ends are where a loss could pass for pruning, or for a crash.
			head := headOf(t, s, thread)
			seq := []int64{head, 1, 1 + r.Int64N(head), 1 + r.Int64N(head)}[i/len(harms)%4]
			behind.damage(t, r, thread, seq, harms[i%len(harms)])

			_, err := outcomeOf(t.Context(), s, thread)
			wantDamage(t, thread, "reading all of it", err)
			wantDamage(t, thread, "Export", fermata.Export(t.Context(), s, thread, io.Discard))
			wantDamage(t, thread, "Copy", fermata.Copy(t.Context(), s, thread, "copy"))
			// A thread whose damage lies before its last snapshot still runs, and runs rightly.
			if err := newDriver(s, thread, fermata.Options{}, w.see, 0).finish(t.Context()); err != nil {
				wantDamage(t, thread, "running it", err)
			} else {
				survived++
				wantFinalState(t, s, thread)
			}
		}

		must(t, newDriver(s, "sound", fermata.Options{}, ignore, 0).finish(t.Context()))
		verify(t, s, "sound")
		if listed := deleteAll(t, s); listed != damages+1 {
			t.Errorf("%d threads were listed and deleted, want %d", listed, damages+1)
		}
		t.Logf("%d threads damaged; %d still ran to the right end, from a later snapshot", damages, survived)
	})
}

func wantDamage(t *testing.T, thread, doing string, err error) {
	t.Helper()
	if !errors.Is(err, store.ErrCorrupt) || !strings.Contains(err.Error(), fmt.Sprintf("%q", thread)) {
		t.Errorf("%s: got %v, want ErrCorrupt naming %q", doing, err, thread)
	}
}

func wantFinalState(t *testing.T, s store.Store, thread string) {
	t.Helper()
	if got, err := stateOf(t.Context(), s, thread); err != nil || got != undisturbed().outcome.State {
		t.Errorf("thread %q ended as %s, %v", thread, got, err)
	}
}

func deleteAll(t *testing.T, s store.Store) (count int) {
	t.Helper()
	for thread, err := range fermata.Threads(t.Context(), s, store.Filter{}) {
		must(t, err)
		must(t, fermata.Delete(t.Context(), s, thread.ID))
		count++
	}
	return count
}
