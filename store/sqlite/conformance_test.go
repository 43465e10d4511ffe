package sqlite_test

import (
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/sqlite"
	"github.com/fermata/fermata/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempPath(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "fermata.db")
}

func open(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), path, sqlite.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, tempPath(t)) })
}

func TestMailbox(t *testing.T) {
	storetest.RunMailbox(t, func(t *testing.T) store.Store { return open(t, tempPath(t)) })
}

func TestItems(t *testing.T) {
	storetest.RunItems(t, func(t *testing.T) store.Items { return open(t, tempPath(t)) })
}
