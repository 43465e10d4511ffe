// Package pgqueue carries the queue's hints between replicas on PostgreSQL:
// dispatches through River, and signals through LISTEN and NOTIFY.
package pgqueue

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
)

// Config configures a [Transport]. Every field is required.
type Config struct {
	Pool *pgxpool.Pool
	// Pooled is what [Connect] found.
	Pooled bool
	Schema string
	Logger *slog.Logger
	Worker string
	Graphs []string
	// Workers is how many runs of each graph this replica executes at once.
	Workers int
}

// Transport implements the queue's transport.
type Transport struct {
	Config
	*bus
	river *river.Client[pgx.Tx]
	abort context.CancelFunc
}

// New returns a transport that does nothing until it is started.
func New(config Config) *Transport {
	return &Transport{Config: config, bus: newBus(config)}
}

// dispatch is the River job. The run's record says whether there is anything to do.
type dispatch struct {
	Run string `json:"run"`
}

func (dispatch) Kind() string { return "fermata_run" }

// Start migrates River's tables and starts to take jobs.
func (t *Transport) Start(ctx context.Context, work func(run string) error, heard func(signal string)) error {
	err := t.migrate(ctx)
	if err != nil {
		return fmt.Errorf("migrate River's tables: %w", err)
	}
	if t.river, err = river.NewClient(riverpgxv5.New(t.Pool), t.riverConfig(work)); err != nil {
		return err
	}
	life, abort := context.WithCancel(context.WithoutCancel(ctx))
	if err := t.river.Start(life); err != nil {
		abort()
		return err
	}
	t.abort = abort
	t.loops.Go(func() { t.tidy(life) })
	if !t.Pooled {
		t.start(life, heard)
	}
	return nil
}

func (t *Transport) riverConfig(work func(run string) error) *river.Config {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[dispatch]) error {
		if work(job.Args.Run) != nil {
			return river.JobSnooze(200 * time.Millisecond)
		}
		return nil
	}))
	queues := map[string]river.QueueConfig{}
	for _, graph := range t.Graphs {
		queues[queueName(graph)] = river.QueueConfig{MaxWorkers: min(t.Workers, river.QueueNumWorkersMax)}
	}
	poll := 500 * time.Millisecond
	if t.Pooled {
		poll = 100 * time.Millisecond
	}
	return &river.Config{
		ID: t.Worker, Schema: t.Schema, Workers: workers, Queues: queues,
		Logger:        slog.New(warningsOnly{t.Logger.Handler()}),
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: poll, PollOnly: t.Pooled,
		JobTimeout: -1, // a run takes as long as it takes, and heartbeats tell who is dead
		// A leader would also look after the jobs of any other River in the schema.
		LeaderElectionDisabled: true,
	}
}

// tidy deletes finished jobs, as River's leader would.
func (t *Transport) tidy(ctx context.Context) {
	const page = 1000
	finished := river.NewJobDeleteManyParams().Kinds(dispatch{}.Kind()).States(rivertype.JobStateCompleted).First(page)
	for {
		result, err := t.river.JobDeleteMany(ctx, finished)
		if err == nil && len(result.Jobs) == page {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Second):
		}
	}
}

func (t *Transport) migrate(ctx context.Context) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(t.Pool),
		&rivermigrate.Config{Schema: t.Schema, Logger: slog.New(warningsOnly{t.Logger.Handler()})})
	if err != nil {
		return err
	}
	// The lock is held on a connection outside the pool, which the migration needs.
	conn, err := ownConnection(ctx, t.Pool)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext($1))", "fermata river "+t.Schema); err != nil {
			return err
		}
		_, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		return err
	})
}

// Connect returns a pool with the same settings as the store's, for the caller
// to close, and reports whether a pooler stands before the database. A pool of
// its own keeps heartbeats from waiting behind the writes of runs.
func Connect(ctx context.Context, like *pgxpool.Pool) (pool *pgxpool.Pool, pooled bool, err error) {
	err = like.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var backend uint32
		err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend)
		pooled = backend != conn.Conn().PgConn().PID() // a pooler makes up the ID that it tells its clients
		return err
	})
	if err != nil {
		return nil, false, err
	}
	config := like.Config()
	config.MaxConns = max(config.MaxConns, minConnections)
	if pooled {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		config.ConnConfig.DescriptionCacheCapacity = max(config.ConnConfig.DescriptionCacheCapacity, 512)
	}
	pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return pool, pooled, err
}

const minConnections = 4

func ownConnection(ctx context.Context, pool *pgxpool.Pool) (*pgx.Conn, error) {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}

// Dispatch inserts a job in the graph's queue.
func (t *Transport) Dispatch(ctx context.Context, graph, run string) error {
	_, err := t.river.Insert(ctx, dispatch{Run: run}, &river.InsertOpts{Queue: queueName(graph)})
	return err
}

// Recover makes a dead worker's jobs available. River has no call for this: it
// rescues jobs only by age, which suits neither long runs nor prompt takeover.
func (t *Transport) Recover(ctx context.Context, worker string) error {
	_, err := t.Pool.Exec(ctx, `UPDATE `+pgx.Identifier{t.Schema, "river_job"}.Sanitize()+`
		SET state = 'available', max_attempts = greatest(max_attempts, attempt + 1)
		WHERE state = 'running' AND attempted_by[array_upper(attempted_by, 1)] = $1`, worker)
	return err
}

// Drain stops taking jobs, and waits for those in progress.
func (t *Transport) Drain() {
	_ = t.river.Stop(context.Background()) // it fails only when its context ends
}

// Close stops listening.
func (t *Transport) Close() {
	t.abort()
	t.loops.Wait()
}

// queueName gives each graph a queue, so that replicas take only runs that they
// can execute. It is a digest because River allows few characters in a name.
func queueName(graph string) string { return "fermata_" + digest(graph) }

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// warningsOnly keeps River's routine chatter out of the server's log.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
