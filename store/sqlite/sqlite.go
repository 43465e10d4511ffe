// Package sqlite keeps threads in one SQLite file, which several processes on
// one machine may share. The driver is pure Go. A write is synced to disk before
// it returns, and writes that arrive together share one commit.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/fermata/fermata/internal/migrate"
	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/watch"
)

//go:embed migrations
var migrations embed.FS

// firstReleaseVersion is how many of the migrations the first release had.
const firstReleaseVersion = 2

// settings apply to every connection. A commit logs each page it touches whole,
// and most touch a few bytes of several, so pages are half the usual size.
const settings = "&_txlock=immediate&_pragma=page_size(2048)&_pragma=synchronous(full)&_pragma=journal_size_limit(16777216)"

// smallCache is for the store's readers. Any commit empties a reader's cache, so a large
// one would seldom be of use, and filling it with a long journal costs fresh memory.
const smallCache = "&_pragma=cache_size(64)"

// syncDataOnly has the driver sync with fdatasync, as the SQLite of every Linux
// distribution does. That is as durable as fsync, and spares a commit the write of the
// file's times. The setting is the whole process's, so a later change of it stands.
var syncDataOnly = sync.OnceFunc(func() {
	_, _ = sqlite.Fdatasync(true) // it fails only on systems that have no such call
})

// Config configures [Open]. The zero value is ready to use.
type Config struct {
	// MustExist makes Open fail with [store.ErrNotFound] where it would
	// otherwise create a store.
	MustExist bool
	// ReadOnly opens a store that exists, migrates nothing, and fails every write with
	// [store.ErrInvalid]. It also reads the tables of the first release, as they are.
	ReadOnly bool
	// Keys, if any, encrypt what users and models wrote. Each is an ID, a colon and 32
	// bytes in base64, with commas between them. The first one writes. Opening fails with
	// [store.ErrKey] unless they include every key that the store's data needs.
	Keys string
}

// Store is a [store.Store], a [store.Mailbox] and a [store.Items] in a SQLite file.
// Make one with [Open].
type Store struct {
	keyHolder
	writer *writer
	// readers is apart from shared so that callers cannot starve the store.
	readers, shared *sql.DB
	reads           *statements
	keys            *seal.Keyring
	watches         *watch.Hub
	// firstRelease means that the tables are that release's, which only ReadOnly leaves so.
	firstRelease bool
	closed       atomic.Bool
}

var _ store.Store = (*Store)(nil)

// Open opens the store at path, creating the file and its directory if need be,
// and brings its tables up to date. The path is a plain file name, not a URI. A
// store from a later release is refused with [store.ErrNewerFormat].
func Open(ctx context.Context, path string, config Config) (*Store, error) {
	s, err := open(ctx, path, config)
	if err != nil {
		return nil, fmt.Errorf("open SQLite store %q: %w", path, translate(err))
	}
	return s, nil
}

func open(ctx context.Context, path string, config Config) (*Store, error) {
	keys, err := seal.Parse(config.Keys)
	if err != nil {
		return nil, err
	}
	uri, err := locate(path, config.MustExist || config.ReadOnly)
	if err != nil {
		return nil, err
	}
	if config.ReadOnly {
		uri += "?mode=ro"
	} else {
		uri += "?mode=rwc" + settings
	}
	syncDataOnly()
	impatient, err := sqlite.NewConnector(uri) // the writer does its own waiting
	if err != nil {
		return nil, err
	}
	patient, err := sqlite.NewConnector(uri + "&_pragma=" + bePatient)
	if err != nil {
		return nil, err
	}
	reading, err := sqlite.NewConnector(uri + "&_pragma=" + bePatient + smallCache)
	if err != nil {
		return nil, err
	}
	s := &Store{keyHolder: seal.Hold(keys), keys: keys}
	db := sql.OpenDB(impatient)
	var conn *sql.Conn
	err = whileBusy(ctx, func() (err error) {
		if err = s.setUp(ctx, db, config); err == nil {
			conn, err = db.Conn(ctx)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s.writer, s.readers, s.shared = newWriter(db, conn), sql.OpenDB(reading), sql.OpenDB(sharedConnector{patient})
	s.writer.readOnly = config.ReadOnly
	size := max(4, runtime.GOMAXPROCS(0))
	s.readers.SetMaxOpenConns(size)
	s.readers.SetMaxIdleConns(size)
	s.reads = &statements{db: s.readers}
	s.watches = &watch.Hub{Poll: s.lastMail}
	if err := keys.Attach(ctx, register{s}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// locate returns the URI of the file.
func locate(path string, mustExist bool) (string, error) {
	if path == "" || path == ":memory:" || strings.ContainsRune(path, 0) {
		return "", contract.Invalid("the path must name a file; package memory keeps threads without one")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return "", contract.Invalid("the path is a directory; name a file in it")
	case errors.Is(err, os.ErrNotExist) && mustExist:
		return "", fmt.Errorf("file %w", store.ErrNotFound)
	case errors.Is(err, os.ErrNotExist):
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return "", err
		}
	case err != nil:
		return "", err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return uri.String(), nil
}

// setUp migrates first, so that a file it refuses is left as it was.
func (s *Store) setUp(ctx context.Context, db *sql.DB, config Config) error {
	plan := migrate.Plan{Table: "fermata_migrations", Files: migrations, Glob: "migrations/*.sql", MustExist: config.MustExist}
	if config.ReadOnly {
		version, err := migrate.SQLiteVersion(ctx, db, plan.Table)
		if err == nil {
			s.firstRelease, err = plan.Readable(version, firstReleaseVersion)
		}
		return err
	}
	if err := migrate.SQLite(ctx, db, plan); err != nil {
		return err
	}
	var mode string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode = wal").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("the file system does not support SQLite's write-ahead log; use a local disk")
	}
	return nil
}

// DB returns a handle on the same file, for tables of your own. Its
// transactions take the write lock when they begin, waiting up to a minute for
// it. The store's writes wait for them in turn, so do not write to the store
// from inside one. [Store.Close] closes the handle.
func (s *Store) DB() *sql.DB { return s.shared }

// Close waits for the commit under way and closes the file. Later calls fail
// with [store.ErrClosed].
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.watches.Close()
	return errors.Join(s.shared.Close(), s.readers.Close(), s.writer.close())
}

// read runs look, which uses the readers.
func (s *Store) read(ctx context.Context, look func() error) error {
	err := ctx.Err()
	if err == nil {
		err = whileBusy(ctx, look)
	}
	if err != nil && s.closed.Load() {
		return store.ErrClosed
	}
	return translate(err)
}

// readNewTables is read for tables that the first release lacks, if they are there.
func (s *Store) readNewTables(ctx context.Context, look func() error) error {
	if s.firstRelease {
		look = func() error { return nil }
	}
	return s.read(ctx, look)
}

func resultCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return sqlite3.SQLITE_OK
}

// translate marks the failures that trying again cannot cure.
func translate(err error) error {
	switch resultCode(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%w: %w", store.ErrCorrupt, err)
	case sqlite3.SQLITE_TOOBIG:
		return fmt.Errorf("%w: %w", store.ErrInvalid, err)
	default:
		return err
	}
}
