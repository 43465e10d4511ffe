package runs

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// backend is where a queue keeps its runs, and what hands them out.
type backend struct {
	table      table
	dispatcher dispatcher
	// private means that no other process sees the table, and guest that the store is a [Guest].
	private, guest bool
	// lasting means that runs last as long as threads do. Only then may one reserve an
	// answer, which would otherwise be lost with it.
	lasting bool

	// Pool and Schema, or else DB, are for a host's own tables. Neither is set in memory.
	Pool   *pgxpool.Pool
	Schema string
	DB     *sql.DB
}

// The stores are known by their methods, so that a type that embeds one is too,
// and so that a program on PostgreSQL does not link SQLite.
type (
	sqliteStore   interface{ DB() *sql.DB }
	postgresStore interface {
		Pool() *pgxpool.Pool
		Schema() string
	}
)

// Guest is a store as a passing command uses it, perhaps beside a real runner. A queue
// on it makes no tables, and looks after no runs or threads but its own.
type Guest struct{ store.Store }

// Unwrap returns the store itself.
func (g Guest) Unwrap() store.Store { return g.Store }

func (q *Queue) openBackend(ctx context.Context) (backend, error) {
	s := q.config.Store
	b := backend{dispatcher: newLocalDispatcher(q.queues())}
	if _, b.guest = store.As[Guest](s); b.guest {
		b.table, b.private = newMemoryTable(), true
		return b, nil
	}
	if found, ok := store.As[postgresStore](s); ok {
		return q.openPostgres(ctx, found)
	}
	if found, ok := store.As[sqliteStore](s); ok {
		table, err := openSQLite(ctx, found.DB(), seal.Of(q.config.Store), q.Patience())
		b.table, b.lasting, b.DB = table, true, found.DB()
		return b, err
	}
	b.table, b.private = newMemoryTable(), true
	if _, b.lasting = store.As[*memory.Store](s); !b.lasting && len(q.graphs) > 0 {
		q.config.Logger.WarnContext(ctx, "runs are kept in memory, and a restart loses those that have not ended; "+
			"if the store wraps SQLite or PostgreSQL, give it the method Unwrap() store.Store", "store", fmt.Sprintf("%T", s))
	}
	return b, nil
}

// table keeps runs and their events.
type table interface {
	// transact calls body with the threads locked, and the runs that load names.
	// Those are copies, oldest first, and body may change them.
	transact(ctx context.Context, load load, body func(tx, []*Run) error) error
	find(ctx context.Context, query Query) ([]*Run, error)
	// latest returns, for each thread that has one, the newest run that was ever claimed.
	latest(ctx context.Context, threads []string) ([]*Run, error)
	// tally counts the unfinished runs that are not delayed.
	tally(ctx context.Context) ([]tally, error)

	// appendEvents skips chunks that it has, and those of runs that are gone.
	appendEvents(ctx context.Context, chunks []chunk, signals []string) error
	// events returns, for each place, the next few chunks with events after it.
	events(ctx context.Context, places []place) ([][]chunk, error)
	// dropEvents removes the chunks of a run that end before an ID.
	dropEvents(ctx context.Context, run string, before int64) error
	// marks returns, by topic, a value that changes whenever followers have news.
	marks(ctx context.Context, runs, threads []string) (map[string]mark, error)

	// listening reports whether the signals of other processes arrive.
	listening() bool
	probe(ctx context.Context) error
	close()
}

// load names the runs that a transaction needs.
type load struct {
	// threads gives their unfinished runs, and requests names those that come with theirs.
	threads, requests []string
	// brief and whole give runs in any state, without and with their requests.
	brief, whole []string
	// gates are likely to be counted, which a table may do ahead.
	gates []gate
	// unsynced lets the commit return before it is on disk.
	unsynced bool
}

// tx is a transaction on a table.
type tx interface {
	find(ctx context.Context, query Query) ([]*Run, error)
	// mayHaveQueued is false if the table knows, at no cost, that no run waits at any gate.
	mayHaveQueued() bool
	// usage counts what is at each gate. With exact, no other transaction counts until this one ends.
	usage(ctx context.Context, gates []gate, exact bool) ([]usage, error)
	// save comes last. Its failure may show only when the transaction commits.
	save(ctx context.Context, w *writes) error
}

// writes are what one transaction does.
type writes struct {
	insert, update []*Run
	// remove takes runs away with their events, and forget only the events.
	remove, forget []string
	events         []chunk
	// handOut are the runs that need jobs.
	handOut []*Run
	signals []string
}

// Query selects the runs that meet every condition that is set, oldest first.
type Query struct {
	IDs     []string
	Threads []string
	Owner   string
	States  []State
	// Brief leaves out the requests, and Tasks takes in the tasks.
	Brief, Tasks bool

	Newest bool
	Offset int
	// Limit of zero means no limit.
	Limit int

	// briefUnlessEnded lets a table leave out the requests of unfinished runs.
	briefUnlessEnded bool

	graphs []string
	gate   gate
	// dueBy orders by Due, and updatedBefore by Updated.
	dueBy, updatedBefore time.Time
}

// dispatcher hands out the jobs of Ready runs.
type dispatcher interface {
	// start begins to call work, which returns false to have a job handed out again.
	start(ctx context.Context, work func(job) bool) error
	// committed is told of the runs that a transaction has made Ready.
	committed(ready []*Run)
	// lost returns those of the Ready runs whose jobs nobody will be handed.
	lost(ctx context.Context, ready []*Run) ([]*Run, error)
	// tidy clears away the jobs that are of no more use.
	tidy(ctx context.Context) error
	// drain stops calling work, and waits for the calls in progress.
	drain()
}

// job asks a worker to claim a run.
type job struct {
	ID                 int64
	Run, Thread, Graph string
}
