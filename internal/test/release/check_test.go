package release

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

// checkFirstRelease expects the fixture's graph to fit, and one whose gate is gone not to.
func checkFirstRelease(t *testing.T, s store.Store) {
	t.Helper()
	var effects, threads int
	var atRisk []string
	for checked, err := range fermata.Check(t.Context(), s, store.Filter{Order: store.ByID}, keptGraph(&effects)) {
		if threads++; err != nil || len(checked.Findings) > 0 {
			t.Errorf("%s: %v (%v)", checked.Thread, checked.Findings, err)
		}
	}
	changed := must(fermata.Workflow("kept", func(context.Context, *kept) error { return nil }))
	for checked, err := range fermata.Check(t.Context(), s, store.Filter{Order: store.ByID}, changed) {
		if len(must(checked, err).Findings) > 0 {
			atRisk = append(atRisk, checked.Thread)
		}
	}
	unfinished := []string{"forked nested", "nested", "paused", "pruned nested"}
	if threads != 5 || effects > 0 || !slices.Equal(atRisk, unfinished) {
		t.Errorf("of %d threads, %q are at risk, after %d effects", threads, atRisk, effects)
	}
}

func TestCheckReadsTheFirstReleaseOnSQLiteAsItIs(t *testing.T) {
	released, scratch := must(os.ReadFile("testdata/format1/threads.db")), filepath.Join(t.TempDir(), "copy.db")
	must(0, os.WriteFile(scratch, released, 0o600))
	s := must(sqlite.Open(t.Context(), scratch, sqlite.Config{ReadOnly: true}))
	checkFirstRelease(t, s)
	if must(0, s.Close()); !bytes.Equal(must(os.ReadFile(scratch)), released) {
		t.Error("the file has changed")
	}
}

func TestCheckReadsTheFirstReleaseOnPostgresAsItIs(t *testing.T) {
	url := testenv.Database(t)
	conn := must(pgx.Connect(t.Context(), url))
	defer conn.Close(t.Context())
	must(conn.Exec(t.Context(), string(must(os.ReadFile("testdata/format1/threads.sql")))))
	columns := func() (n int) {
		must(0, conn.QueryRow(t.Context(), "SELECT count(*) FROM information_schema.columns WHERE table_schema = 'fixture'").Scan(&n))
		return n
	}
	before := columns()
	s := must(postgres.Open(t.Context(), url, postgres.Config{Schema: "fixture", ReadOnly: true}))
	defer s.Close()
	checkFirstRelease(t, s)
	if after := columns(); after != before {
		t.Errorf("the tables had %d columns, and have %d", before, after)
	}
}
