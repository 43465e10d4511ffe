package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
)

// riverDispatcher has River hand out the jobs. Each graph has a queue, so that replicas
// take only runs that they can execute, and so has each build, for the runs that
// other builds have refused.
type riverDispatcher struct {
	q      *Queue
	table  *postgresTable
	client *river.Client[pgx.Tx]
	logger *slog.Logger
	work   func(job) bool
	// inserted is when jobs were last inserted. Only the committing goroutine uses it.
	inserted time.Time
	// checked is the last job that was checked for being an orphan. Only the poll uses it.
	checked int64
}

// runJob asks for a run to be claimed.
type runJob struct {
	Run    string `json:"run"`
	Thread string `json:"thread"`
	Graph  string `json:"graph"`
}

func (runJob) Kind() string { return "fermata_run" }

// closeJob completes the jobs of workers that died, which only a worker can do.
type closeJob struct {
	Jobs []int64 `json:"jobs"`
}

func (closeJob) Kind() string { return "fermata_close" }

// queueName is a digest, because River allows few characters in a name.
func queueName(graph string) string { return "fermata_" + digest(graph) }

func buildQueue(build string) string { return "fermata_build_" + build }

// fetchCooldown is also the least time between two of River's notifications.
const fetchCooldown = river.FetchCooldownMin

func newRiverDispatcher(q *Queue, table *postgresTable) (_ *riverDispatcher, err error) {
	d := &riverDispatcher{q: q, table: table, logger: slog.New(warningsOnly{q.config.Logger.Handler()})}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(d.workOnRun))
	river.AddWorker(workers, river.WorkFunc(d.closeOrphans))
	queues := map[string]river.QueueConfig{buildQueue(q.build): {MaxWorkers: river.QueueNumWorkersMax}}
	for graph, size := range q.queues() {
		queues[queueName(graph)] = river.QueueConfig{MaxWorkers: min(size, river.QueueNumWorkersMax)}
	}
	poll := time.Second
	if table.pooled {
		poll = 100 * time.Millisecond
	}
	d.client, err = river.NewClient(riverpgxv5.New(table.river), &river.Config{
		Schema: table.schema, Workers: workers, Queues: queues, Logger: d.logger,
		FetchCooldown: fetchCooldown, FetchPollInterval: poll, PollOnly: table.pooled,
		JobTimeout: -1, // a run takes as long as it takes, and its lease tells whether it lives
		// A leader would also look after the jobs of any other River in the schema.
		LeaderElectionDisabled: true,
	})
	if err != nil {
		return nil, fmt.Errorf("River cannot work in the schema %q: %w", table.schema, err) //nolint:staticcheck // it is a name
	}
	return d, nil
}

func (d *riverDispatcher) migrate(ctx context.Context) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(d.table.pool), &rivermigrate.Config{Schema: d.table.schema, Logger: d.logger})
	if err != nil {
		return err
	}
	// The lock is held on a connection outside the pool, which the migration needs.
	conn, err := d.table.own(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext($1))", "fermata river "+d.table.schema); err != nil {
			return err
		}
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
			return fmt.Errorf("migrate River's tables: %w", err)
		}
		return nil
	})
}

func (d *riverDispatcher) start(ctx context.Context, work func(job) bool) error {
	d.work = work
	return d.client.Start(ctx)
}

func (d *riverDispatcher) workOnRun(_ context.Context, j *river.Job[runJob]) error {
	// The first release's jobs name no thread. Its runs get new ones when they are migrated.
	if j.Args.Thread != "" && !d.work(job{ID: j.ID, Run: j.Args.Run, Thread: j.Args.Thread, Graph: j.Args.Graph}) {
		return river.JobSnooze(0)
	}
	return nil
}

// insert gives each run a job, in the transaction that makes it Ready.
func (d *riverDispatcher) insert(ctx context.Context, tx pgx.Tx, runs []*Run) error {
	params := make([]river.InsertManyParams, len(runs))
	for i, run := range runs {
		queue := queueName(run.Graph)
		if len(run.UnfitFor) > 0 && d.q.started.Load() && !d.q.Draining() && d.q.graphs[run.Graph] != nil {
			queue = buildQueue(d.q.build)
		}
		params[i] = river.InsertManyParams{Args: runJob{run.ID, run.Thread, run.Graph}, InsertOpts: &river.InsertOpts{Queue: queue}}
	}
	// Within its cooldown River would tell nobody of these jobs.
	time.Sleep(fetchCooldown - time.Since(d.inserted))
	results, err := d.client.InsertManyTx(ctx, tx, params)
	d.inserted = time.Now()
	for i, result := range results {
		runs[i].Job = result.Job.ID
	}
	return err
}

func (*riverDispatcher) committed([]*Run) {}

// lost finds the runs whose jobs were handed to a worker that never claimed them, or
// wait for a build that has gone.
func (d *riverDispatcher) lost(ctx context.Context, ready []*Run) ([]*Run, error) {
	ready = slices.DeleteFunc(ready, func(run *Run) bool { return time.Since(run.Updated) < d.q.ttl() })
	if len(ready) == 0 {
		return nil, nil
	}
	ids := column(ready, func(run *Run) int64 { return run.Job })
	jobs, err := d.list(ctx, river.NewJobListParams().IDs(ids...).States(rivertype.JobStateAvailable, rivertype.JobStateRunning))
	alive := map[int64]bool{}
	for _, j := range jobs {
		if j.State == rivertype.JobStateRunning {
			alive[j.ID] = time.Since(*j.AttemptedAt) < d.q.ttl()
		} else {
			alive[j.ID] = j.Queue == buildQueue(d.q.build) || !strings.HasPrefix(j.Queue, buildQueue(""))
		}
	}
	return slices.DeleteFunc(ready, func(run *Run) bool { return alive[run.Job] }), err
}

func (d *riverDispatcher) list(ctx context.Context, params *river.JobListParams) ([]*rivertype.JobRow, error) {
	return timedValue(ctx, d.q.Patience(), func(ctx context.Context) ([]*rivertype.JobRow, error) {
		result, err := d.client.JobList(ctx, params.First(page))
		if err != nil {
			return nil, err
		}
		return result.Jobs, nil
	})
}

var ourKinds = []string{runJob{}.Kind(), closeJob{}.Kind()}

// tidy does for our jobs what River's leader would.
func (d *riverDispatcher) tidy(ctx context.Context) error {
	finished := river.NewJobDeleteManyParams().Kinds(ourKinds...).First(4*page).
		States(rivertype.JobStateCompleted, rivertype.JobStateRetryable, rivertype.JobStateDiscarded)
	for {
		result, err := timedValue(ctx, d.q.Patience(), func(ctx context.Context) (*river.JobDeleteManyResult, error) {
			return d.client.JobDeleteMany(ctx, finished)
		})
		if err != nil || len(result.Jobs) < 4*page {
			return errors.Join(err, d.findOrphans(ctx))
		}
	}
}

// findOrphans looks at a page of the jobs that have been running for long, another each time.
func (d *riverDispatcher) findOrphans(ctx context.Context) error {
	jobs, err := d.list(ctx, river.NewJobListParams().Kinds(ourKinds...).States(rivertype.JobStateRunning).
		Where("id > @after AND attempted_at < @before", river.NamedArgs{"after": d.checked, "before": time.Now().Add(-d.q.ttl())}))
	if d.checked = 0; len(jobs) == 0 {
		return err
	} else if len(jobs) == page {
		d.checked = jobs[page-1].ID
	}
	orphans, ids := map[int64]bool{}, make([]string, len(jobs))
	for i, j := range jobs {
		var args runJob
		_ = json.Unmarshal(j.EncodedArgs, &args) // a job that names no run is an orphan
		orphans[j.ID], ids[i] = true, args.Run
	}
	runs, err := d.table.find(ctx, Query{IDs: ids, Brief: true, Tasks: true})
	for _, run := range runs {
		if run.State == Ready || run.State.executing() {
			delete(orphans, run.Job)
		}
	}
	if err != nil || len(orphans) == 0 {
		return err
	}
	return Timed(ctx, d.q.Patience(), func(ctx context.Context) error {
		_, err := d.client.Insert(ctx, closeJob{slices.Collect(maps.Keys(orphans))}, &river.InsertOpts{Queue: buildQueue(d.q.build)})
		return err
	})
}

func (d *riverDispatcher) closeOrphans(ctx context.Context, j *river.Job[closeJob]) error {
	return Timed(ctx, d.q.Patience(), func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, d.table.pool, func(tx pgx.Tx) error {
			for _, id := range slices.Sorted(slices.Values(j.Args.Jobs)) {
				orphan := &river.Job[runJob]{JobRow: &rivertype.JobRow{ID: id, State: rivertype.JobStateRunning}}
				if _, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, orphan); err != nil && !errors.Is(err, rivertype.ErrNotFound) {
					return err
				}
			}
			return nil
		})
	})
}

func (d *riverDispatcher) drain() {
	_ = d.client.Stop(context.Background()) // it fails only when its context ends
}

// warningsOnly keeps River's routine chatter out of the log.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
