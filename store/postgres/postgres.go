// Package postgres keeps threads in PostgreSQL, for any number of processes on
// any number of machines. It works through a pooler in transaction mode, such as
// PgBouncer, with no setting: it prepares statements only on a connection that
// leads straight to the server.
package postgres

import (
	"context"
	"embed"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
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

// firstReleaseVersion is how many of the migrations the first release had.
const firstReleaseVersion = 2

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
	// ReadOnly opens a store that exists, migrates nothing, and fails every write with
	// [store.ErrInvalid]. It also reads the tables of the first release, as they are.
	ReadOnly bool
	// Keys, if any, encrypt what users and models wrote. Each is an ID, a colon and 32
	// bytes in base64, with commas between them. The first one writes. Opening fails with
	// [store.ErrKey] unless they include every key that the store's data needs.
	Keys string
}

// Store is a [store.Store], a [store.Mailbox] and a [store.Items] in PostgreSQL.
// Make one with [Open] or [New].
type Store struct {
	keyHolder
	pool     *pgxpool.Pool
	ownsPool bool
	schema   string
	// fixed is the mode for statements with one best plan, and varied for those
	// that must be planned for their arguments.
	fixed, varied pgx.QueryExecMode
	// pipelines means that fixed is the pool's own mode, the only one that pgx will
	// send a batch in.
	pipelines bool
	// groups means that calls can share statements, which takes a pipeline and a mode in
	// which pgx learns the types of parameters.
	groups                                        bool
	gets, annotations, acquires, appends, deletes *lane
	readOnly                                      bool
	// firstRelease means that the tables are that release's, which only ReadOnly leaves so.
	firstRelease bool
	keys         *seal.Keyring
	watches      watch.Hub
	// pgvector is the quoted schema of that extension, if it is installed.
	pgvector    string
	qualified   sync.Map // see sql
	closed      atomic.Bool
	reconnected atomic.Pointer[time.Time]
}

var _ store.Store = (*Store)(nil)

// Open connects to the database at url and brings the store's tables up to
// date. The url is anything that [pgxpool.ParseConfig] takes. A store from a
// later release is refused with [store.ErrNewerFormat].
func Open(ctx context.Context, url string, config Config) (*Store, error) {
	pool, err := connect(ctx, url, config.ReadOnly)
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
	s := &Store{pool: pool, schema: config.Schema, readOnly: config.ReadOnly}
	s.watches.Poll = s.lastMail
	if err := s.setUp(ctx, config); err != nil {
		return nil, fmt.Errorf("open PostgreSQL store: %w", err)
	}
	return s, nil
}

func (s *Store) setUp(ctx context.Context, config Config) (err error) {
	if s.pool == nil {
		return contract.Invalid("the pool is nil")
	}
	if len(s.schema) > maxSchemaBytes || !utf8.ValidString(s.schema) || strings.ContainsRune(s.schema, 0) {
		return contract.Invalid("schema %q must be at most %d bytes of UTF-8 with no NUL", s.schema, maxSchemaBytes)
	}
	if s.keys, err = seal.Parse(config.Keys); err != nil {
		return err
	}
	s.keyHolder = seal.Hold(s.keys)
	if err := s.pool.AcquireFunc(ctx, func(c *pgxpool.Conn) error { return s.inspect(ctx, c.Conn()) }); err != nil {
		return err
	}
	if err := s.migrate(ctx, config); err != nil {
		return fmt.Errorf("schema %q: %w", s.schema, err)
	}
	s.gets = s.newLane("id text", s.selectThreads()+" WHERE id {ids}", s.scanThread)
	s.annotations = s.newLane(annotateColumns, annotate, scanID)
	s.acquires = s.newLane(acquireColumns, acquire, s.scanThread)
	s.appends = s.newLane(appendColumns, appendBatch, scanID)
	s.deletes = s.newLane(deleteColumns, deleteWithNoMail, scanID)
	return s.keys.Attach(ctx, register{s})
}

func (s *Store) migrate(ctx context.Context, config Config) error {
	plan := migrate.Plan{Table: "fermata_migrations", Files: migrations, Glob: "migrations/*.sql", MustExist: config.MustExist}
	if !config.ReadOnly {
		return pgmigrate.Apply(ctx, s.pool, s.schema, plan)
	}
	version, err := pgmigrate.Version(ctx, s.pool, s.schema, plan.Table)
	if err == nil {
		s.firstRelease, err = plan.Readable(version, firstReleaseVersion)
	}
	return err
}

// inspect learns what the store needs to know of the server.
func (s *Store) inspect(ctx context.Context, conn *pgx.Conn) (err error) {
	config := conn.Config()
	if s.fixed, err = safeMode(ctx, conn, config); err != nil {
		return err
	}
	s.varied, s.pipelines = unprepared(config), s.fixed == config.DefaultQueryExecMode
	s.groups = s.pipelines && s.fixed != pgx.QueryExecModeExec && s.fixed != pgx.QueryExecModeSimpleProtocol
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
