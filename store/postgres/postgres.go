// Package postgres keeps threads in PostgreSQL, for any number of processes on
// any number of machines. It works through a pooler in transaction mode, such as
// PgBouncer, with no setting: it prepares statements only on a connection that
// leads straight to the server.
package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/migrate"
	"github.com/fermata/fermata/internal/migrate/pgmigrate"
	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/watch"
)

//go:embed migrations
var migrations embed.FS

// maxSchemaBytes is where PostgreSQL silently cuts a name short.
const maxSchemaBytes = 63

// Config configures [Open] and [New]. The zero value is ready to use.
type Config struct {
	// Schema holds the store's tables, and is created if need be. Empty means
	// the connection's current schema, which is usually public.
	Schema string
	// MustExist makes opening fail with [store.ErrNotFound] where it would
	// otherwise create a store.
	MustExist bool
}

// Store is a [store.Store], a [store.Mailbox] and a [store.Items] in PostgreSQL.
// Make one with [Open] or [New].
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	schema   string
	// fixed is the mode for statements with one best plan, and varied for those
	// that must be planned for their arguments.
	fixed, varied pgx.QueryExecMode
	// pipelines means that fixed is the pool's own mode, the only one that pgx will
	// send a batch in.
	pipelines bool
	// firstRelease means that the tables have no mailbox, as only reading allows.
	firstRelease bool
	keys         *seal.Keyring
	watches      watch.Hub
	// pgvector is the quoted schema of that extension, if it is installed.
	pgvector  string
	qualified sync.Map // see sql
	closed    atomic.Bool
}

var _ store.Store = (*Store)(nil)

// Open connects to the database at url and brings the store's tables up to
// date. The url is anything that [pgxpool.ParseConfig] takes. A store from a
// later release is refused with [store.ErrNewerFormat].
func Open(ctx context.Context, url string, config Config) (*Store, error) {
	pool, err := connect(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("open PostgreSQL store: %w", err)
	}
	s, err := New(ctx, pool, config)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownsPool = true
	return s, nil
}

// New is [Open] on the caller's pool, which stays the caller's to close.
func New(ctx context.Context, pool *pgxpool.Pool, config Config) (*Store, error) {
	s := &Store{pool: pool, schema: config.Schema}
	s.watches.Poll = s.lastMail
	if err := s.setUp(ctx, config); err != nil {
		return nil, fmt.Errorf("open PostgreSQL store: %w", err)
	}
	return s, nil
}

func (s *Store) setUp(ctx context.Context, config Config) error {
	if s.pool == nil {
		return contract.Invalid("the pool is nil")
	}
	if len(s.schema) > maxSchemaBytes || !utf8.ValidString(s.schema) || strings.ContainsRune(s.schema, 0) {
		return contract.Invalid("schema %q must be at most %d bytes of UTF-8 with no NUL", s.schema, maxSchemaBytes)
	}
	if err := s.pool.AcquireFunc(ctx, func(c *pgxpool.Conn) error { return s.inspect(ctx, c.Conn()) }); err != nil {
		return err
	}
	plan := migrate.Plan{Table: "fermata_migrations", Files: migrations, Glob: "migrations/*.sql", MustExist: config.MustExist}
	if err := pgmigrate.Apply(ctx, s.pool, s.schema, plan); err != nil {
		return fmt.Errorf("schema %q: %w", s.schema, err)
	}
	return nil
}

// inspect learns what the store needs to know of the server.
func (s *Store) inspect(ctx context.Context, conn *pgx.Conn) (err error) {
	config := conn.Config()
	if s.fixed, err = safeMode(ctx, conn, config); err != nil {
		return err
	}
	s.varied, s.pipelines = unprepared(config), s.fixed == config.DefaultQueryExecMode
	err = conn.QueryRow(ctx, `
		SELECT coalesce(nullif($1::text, ''), current_schema(), ''), coalesce((
			SELECT extnamespace::regnamespace::text FROM pg_extension
			WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')
		), '')`, pgx.QueryExecModeExec, s.schema).Scan(&s.schema, &s.pgvector)
	if err == nil && s.schema == "" {
		return contract.Invalid("no schema on the search path exists; name one")
	}
	return err
}

// Pool returns the store's pool, for tables of your own. One made by [Open] is
// already set to work through a pooler, if there is one.
func (s *Store) Pool() *pgxpool.Pool { return s.pool }

// Schema returns the name of the schema that holds the store's tables. It is
// never empty, and is not put on the pool's search path.
func (s *Store) Schema() string { return s.schema }

// Close closes the pool if [Open] made it. Later calls fail with [store.ErrClosed].
func (s *Store) Close() error {
	s.watches.Close()
	if !s.closed.Swap(true) && s.ownsPool {
		s.pool.Close()
	}
	return nil
}

// sql puts the schema before the tables in a constant statement.
func (s *Store) sql(statement string) string {
	text, ok := s.qualified.Load(statement)
	if !ok {
		text = strings.ReplaceAll(statement, "fermata_", pgx.Identifier{s.schema}.Sanitize()+".fermata_")
		s.qualified.Store(statement, text)
	}
	return text.(string)
}

// use runs work on the pool, and marks the failures that trying again cannot cure.
func (s *Store) use(work func() error) error {
	if s.closed.Load() {
		return store.ErrClosed
	}
	err := work()
	if err != nil && s.closed.Load() {
		return store.ErrClosed
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch {
		case failure.Code == "XX001" || failure.Code == "XX002": // data or index corrupted
			return fmt.Errorf("%w: %w", store.ErrCorrupt, err)
		case strings.HasPrefix(failure.Code, "22") || strings.HasPrefix(failure.Code, "54"): // bad data, or past a limit
			return fmt.Errorf("%w: %w", store.ErrInvalid, err)
		}
	}
	return err
}
