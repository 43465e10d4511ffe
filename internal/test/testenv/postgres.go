package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

var errNoPostgres = errors.New("PostgreSQL (install it, or name the directory of initdb in FERMATA_TEST_POSTGRES_BIN)")

var sharedPostgres = sync.OnceValues(launchPostgres)

// Postgres returns the URL of a database that tests share: the one in
// FERMATA_TEST_POSTGRES, or else that of a server started once for this test
// binary. Keep to a [Schema], or use a [Database].
func Postgres(t testing.TB) string {
	t.Helper()
	if given := os.Getenv("FERMATA_TEST_POSTGRES"); given != "" {
		return given
	}
	server, err := sharedPostgres()
	require(t, err)
	return server.url
}

// Schema returns the name of a schema that does not exist yet in the database
// of [Postgres], and drops it when the test ends.
func Schema(t testing.TB) string {
	t.Helper()
	shared, name := Postgres(t), uniqueName()
	t.Cleanup(func() { execute(t, shared, "DROP SCHEMA IF EXISTS "+name+" CASCADE") })
	return name
}

// Database returns the URL of a new, empty database, and drops it when the test
// ends. It is slower than [Schema].
func Database(t testing.TB) string {
	t.Helper()
	shared, name := Postgres(t), uniqueName()
	address, err := url.Parse(shared)
	if err != nil || address.Scheme == "" {
		t.Fatal("FERMATA_TEST_POSTGRES must be a postgres:// URL")
	}
	execute(t, shared, "CREATE DATABASE "+name+" TEMPLATE template0")
	t.Cleanup(func() { execute(t, shared, "DROP DATABASE "+name+" WITH (FORCE)") })
	address.Path = "/" + name
	return address.String()
}

// Dump returns what pg_dump writes of a schema in the database of [Postgres].
func Dump(t testing.TB, schema string) string {
	t.Helper()
	bin := postgresBin()
	if bin == "" {
		require(t, errNoPostgres)
	}
	var complaint strings.Builder
	command := exec.CommandContext(t.Context(), filepath.Join(bin, "pg_dump"), "--schema="+schema, Postgres(t))
	command.Stderr = &complaint
	dump, err := command.Output()
	if err != nil {
		t.Fatalf("pg_dump: %v\n%s", err, &complaint)
	}
	return string(dump)
}

// Server is a PostgreSQL that one test has to itself.
type Server struct {
	// URL stays the same across restarts.
	URL    string
	daemon *daemon
}

// StartPostgres starts a server that the test may stop and start. It lasts
// until the test ends.
func StartPostgres(t testing.TB) *Server {
	t.Helper()
	d, err := launchPostgres()
	require(t, err)
	t.Cleanup(func() { require(t, d.close()) })
	return &Server{URL: d.url, daemon: d}
}

// Stop ends the server without a checkpoint, as a crash would.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	require(t, s.daemon.stop())
}

// Start starts a stopped server, and waits until it takes connections.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	require(t, s.daemon.start())
}

// Restart is Stop, then Start.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

func launchPostgres() (_ *daemon, err error) {
	bin := postgresBin()
	if bin == "" {
		return nil, errNoPostgres
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	d, err := newDaemon()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.close())
		}
	}()
	// With a user of its own, a test cannot mistake another server for this one.
	user := uniqueName()
	d.url = "postgres://" + user + "@127.0.0.1:" + port + "/postgres?sslmode=disable"
	initdb := d.command(filepath.Join(bin, "initdb"), "-D", "data", "-U", user, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return d, d.launch("QUIT", filepath.Join(bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "300")
}

func postgresBin() string {
	if dir := os.Getenv("FERMATA_TEST_POSTGRES_BIN"); dir != "" {
		return dir
	}
	initdb, err := filepath.EvalSymlinks(findProgram("initdb", "/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin"))
	if err != nil || initdb == "." || initdb == "" {
		return ""
	}
	return filepath.Dir(initdb)
}

func execute(t testing.TB, url, statement string) {
	t.Helper()
	ctx := context.Background() // the test's own has ended by the time of cleanup
	conn, err := pgx.Connect(ctx, url)
	require(t, err)
	_, err = conn.Exec(ctx, statement)
	require(t, errors.Join(err, conn.Close(ctx)))
}

func require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNoPostgres) {
		Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}
