package runs

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/migrate/pgmigrate"
	"github.com/fermata/fermata/internal/seal"
)

// postgresTable is a table in PostgreSQL. A transaction takes an advisory lock for each
// of its threads, and sends each group of statements in one round trip.
type postgresTable struct {
	sqlTable
	*connections
	schema   string
	patience time.Duration
	// settings is the first statement of a transaction.
	settings string
	jobs     *riverDispatcher
	bus      *bus
}

func (q *Queue) openPostgres(ctx context.Context, s postgresStore) (b backend, err error) {
	conns, err := connect(ctx, s.Pool(), q.Patience())
	if err != nil {
		return b, err
	}
	named := func(table string) string { return pgx.Identifier{s.Schema(), table}.Sanitize() }
	t := &postgresTable{connections: conns, schema: s.Schema(), patience: q.Patience(), sqlTable: sqlTable{
		runs: named("fermata_runs"), logs: named("fermata_run_events"), probes: named("fermata_probe"), keys: seal.Of(q.config.Store),
		elements: "SELECT unnest(?::text[]) AS value", list: func(values []string) any { return values }, in: " = ANY (ARRAY(", endIn: "))",
	}}
	// A process that freezes inside a transaction must not keep its locks. And a plan made
	// while the table was small must not read all of it once it has grown.
	t.settings = fmt.Sprintf(`SELECT set_config('idle_in_transaction_session_timeout', '%d', true), %s`,
		(q.Patience() / 2).Milliseconds(), indexesOnly)
	t.outside = func(ctx context.Context, statements ...*statement) error {
		return Timed(ctx, t.patience, func(ctx context.Context) error {
			return send(ctx, t.pool, append([]*statement{sqlOf("SELECT " + indexesOnly)}, statements...))
		})
	}
	t.bus = newBus(q, conns, s.Schema())
	b = backend{table: t, dispatcher: newLocalDispatcher(nil), lasting: true, Pool: conns.pool, Schema: s.Schema()}
	if len(q.graphs) > 0 { // River checks the schema's name, before any table is made
		t.jobs, err = newRiverDispatcher(q, t)
		b.dispatcher = t.jobs
	}
	if err == nil {
		err = pgmigrate.Apply(ctx, conns.pool, s.Schema(), plan("postgres"))
	}
	if err == nil && t.jobs != nil {
		err = t.jobs.migrate(ctx)
	}
	if err != nil {
		conns.close()
		return b, err
	}
	if !conns.pooled {
		q.tasks.start(t.bus.listen)
	}
	return b, nil
}

const indexesOnly = `set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

// locking takes advisory locks until the transaction ends. Every transaction takes
// its threads' in one order and the limits' after them, so none deadlock.
func (t *postgresTable) locking(kind string, names ...string) *statement {
	keys := make([]int64, len(names))
	for i, name := range names {
		hash := fnv.New64a()
		hash.Write([]byte("fermata " + kind + "\x00" + t.schema + "\x00" + name))
		keys[i] = int64(hash.Sum64() >> 1)
	}
	slices.Sort(keys)
	return sqlOf("SELECT count(pg_advisory_xact_lock(key)) FROM unnest(?::bigint[]) AS key", keys)
}

// postgresTx keeps the transaction's context, which has its deadline.
type postgresTx struct {
	*postgresTable
	ctx context.Context
	tx  *pipeline
	// These were read together with the runs: the usage of some gates, and whether any has a queue.
	counted map[gate]*usage
	queued  bool
}

func (t postgresTx) run(_ context.Context, statements ...*statement) error {
	return t.tx.send(t.ctx, statements...)
}

// transact takes one round trip to read and one to write, and River two more to insert jobs.
func (t *postgresTable) transact(ctx context.Context, l load, body func(tx, []*Run) error) error {
	settings := t.settings
	if l.unsynced {
		settings += ", set_config('synchronous_commit', 'off', true)"
	}
	return Timed(ctx, t.patience, func(ctx context.Context) error {
		if err := t.keys.Prepare(ctx); err != nil {
			return err
		}
		return inPipeline(ctx, t.pool, func(p *pipeline) error {
			var runs []*Run
			tx := postgresTx{postgresTable: t, ctx: ctx, tx: p, counted: map[gate]*usage{}}
			usages, counting := t.counting(l.gates)
			for i, g := range l.gates {
				tx.counted[g] = &usages[i]
			}
			p.queue(sqlOf(settings), t.locking("thread", l.threads...))
			p.queue(sqlOf("SELECT EXISTS (SELECT FROM " + t.runs + " WHERE gate <> '')").scanning(func(row scanner) error { return row.Scan(&tx.queued) }))
			if err := p.send(ctx, append(t.loading(l, &runs), counting...)...); err != nil {
				return err
			}
			slices.SortFunc(runs, byCreated)
			return body(tx, runs)
		})
	})
}

func (t postgresTx) find(ctx context.Context, query Query) ([]*Run, error) {
	return t.findIn(ctx, t.run, query)
}

func (t postgresTx) mayHaveQueued() bool { return t.queued }

func (t postgresTx) usage(ctx context.Context, gates []gate, exact bool) ([]usage, error) {
	if !exact && !slices.ContainsFunc(gates, func(g gate) bool { return t.counted[g] == nil }) {
		return column(gates, func(g gate) usage { return *t.counted[g] }), nil
	}
	usages, statements := t.counting(gates)
	if exact {
		statements = slices.Insert(statements, 0, t.locking("limits", ""))
	}
	return usages, t.run(ctx, statements...)
}

func (t postgresTx) save(_ context.Context, w *writes) error {
	if len(w.handOut) > 0 {
		if err := t.jobs.insert(t.ctx, t.tx.lend(), w.handOut); err != nil {
			return fmt.Errorf("insert jobs: %w", err)
		}
	}
	inserted, updated, err := t.rows(w)
	if err != nil {
		return err
	}
	var statements []*statement
	if rows := inserted; len(rows) > 0 {
		statements = append(statements, sqlOf(`
			INSERT INTO `+t.runs+` (thread, graph, owner, limit_key, temporary, created, request, id, state, gate, updated, due, ended, started, progress)`,
		).add(`
			SELECT * FROM unnest(?::text[], ?::text[], ?::text[], ?::text[], ?::boolean[], ?::bigint[], ?::bytea[], `,
			column(rows, func(r row) string { return r.thread }), column(rows, func(r row) string { return r.graph }),
			column(rows, func(r row) string { return r.owner }), column(rows, func(r row) string { return r.limitKey }),
			column(rows, func(r row) bool { return r.temporary }), column(rows, func(r row) int64 { return r.created }),
			column(rows, func(r row) []byte { return r.request }),
		).changing(rows).add(")"))
	}
	if len(updated) > 0 {
		statements = append(statements, sqlOf(`
			UPDATE `+t.runs+` r SET
				state = new.state, gate = new.gate, updated = new.updated, due = new.due,
				ended = new.ended, started = new.started, progress = new.progress
			FROM unnest(`,
		).changing(updated).add(`) AS new (id, state, gate, updated, due, ended, started, progress)
			WHERE r.id = new.id AND r.id = ANY ($1)`))
	}
	t.tx.queue(slices.Concat(statements, t.appending(w.events), t.removing(w), t.bus.publishing(w.signals))...)
	return nil
}

// changing adds the IDs of the rows, and each column that can change, as arrays.
func (s *statement) changing(rows []row) *statement {
	return s.add("?::text[], ?::text[], ?::text[], ?::bigint[], ?::bigint[], ?::boolean[], ?::boolean[], ?::bytea[]",
		column(rows, func(r row) string { return r.id }), column(rows, func(r row) string { return r.state }),
		column(rows, func(r row) string { return r.gate }), column(rows, func(r row) int64 { return r.updated }),
		column(rows, func(r row) int64 { return r.due }), column(rows, func(r row) bool { return r.ended }),
		column(rows, func(r row) bool { return r.started }), column(rows, func(r row) []byte { return r.progress }))
}

func column[T, V any](rows []T, value func(T) V) []V {
	values := make([]V, len(rows))
	for i, r := range rows {
		values[i] = value(r)
	}
	return values
}

func (t *postgresTable) appending(chunks []chunk) []*statement {
	if len(chunks) == 0 {
		return nil
	}
	return []*statement{sqlOf("INSERT INTO "+t.logs+" (run, last_id, data)").add(`
		SELECT * FROM unnest(?::text[], ?::bigint[], ?::bytea[]) AS new (run, last_id, data)`,
		column(chunks, func(c chunk) string { return c.run }), column(chunks, chunk.last), column(chunks, t.chunkData),
	).add(`
		WHERE (SELECT true FROM ` + t.runs + ` WHERE id = new.run) ON CONFLICT DO NOTHING`)}
}

func (t *postgresTable) appendEvents(ctx context.Context, chunks []chunk, signals []string) error {
	return t.outside(ctx, append(t.appending(chunks), t.bus.publishing(signals)...)...)
}

// probe also writes through the store's own pool, whose connections can fail by themselves.
func (t *postgresTable) probe(ctx context.Context) error {
	return errors.Join(t.outside(ctx, t.probing()), Timed(ctx, t.patience, func(ctx context.Context) error {
		err := send(ctx, t.stores, []*statement{t.probing()})
		t.noticed(ctx, err)
		return err
	}))
}

func (t *postgresTable) listening() bool { return t.bus.listening.Load() }
