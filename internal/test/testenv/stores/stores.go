// Package stores runs a test on each of the real stores.
package stores

import (
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/store/memory"
)

// Fixture is one store, empty at first, that lasts until its test ends.
type Fixture struct {
	// Name is "memory", "sqlite" or "postgres".
	Name string
	// URL opens the store in another process, unless it is "memory".
	URL    string
	memory *memory.Store
}

// Open returns a new handle on the store, as another process would get, and
// closes it when t ends. For memory, every call returns the same handle.
func (f Fixture) Open(t testing.TB) storeurl.Store {
	t.Helper()
	if f.memory != nil {
		return f.memory
	}
	s, err := storeurl.Open(t.Context(), f.URL, storeurl.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Memory returns a store in memory.
func Memory(testing.TB) Fixture {
	return Fixture{Name: "memory", URL: "memory", memory: memory.New()}
}

// SQLite returns a store in a temporary file.
func SQLite(t testing.TB) Fixture {
	t.Helper()
	return Fixture{Name: "sqlite", URL: "sqlite:" + filepath.Join(t.TempDir(), "fermata.db")}
}

// Postgres returns a store in a schema of its own, or skips the test.
func Postgres(t testing.TB) Fixture {
	t.Helper()
	url, separator := testenv.Postgres(t), "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	return Fixture{Name: "postgres", URL: url + separator + "schema=" + testenv.Schema(t)}
}

// TablesInDump returns the tables of a PostgreSQL store in whose pg_dump the text can be read.
func (f Fixture) TablesInDump(t testing.TB, text string) (found []string) {
	t.Helper()
	_, schema, _ := strings.Cut(f.URL, "schema=")
	for i, part := range strings.Split(testenv.Dump(t, schema), "\nCOPY "+schema+".") {
		table, _, _ := strings.Cut(part, " ")
		if i == 0 {
			table = "the definitions"
		}
		if strings.Contains(part, text) || strings.Contains(part, hex.EncodeToString([]byte(text))) {
			found = append(found, table)
		}
	}
	slices.Sort(found)
	return found
}

// Runner is a *testing.T or a *testing.B.
type Runner[T any] interface {
	testing.TB
	Run(name string, f func(T)) bool
}

// Each runs a subtest or a sub-benchmark on each of the three stores.
func Each[T Runner[T]](t T, test func(t T, f Fixture)) {
	t.Helper()
	t.Run("memory", func(t T) { test(t, Memory(t)) })
	EachDurable(t, test)
}

// EachDurable is [Each] on the stores that processes can share.
func EachDurable[T Runner[T]](t T, test func(t T, f Fixture)) {
	t.Helper()
	t.Run("sqlite", func(t T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t T) { test(t, Postgres(t)) })
}
