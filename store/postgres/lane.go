package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/fermata/fermata/store"
)

const (
	// laneWidth is how many statements of one kind may be under way before callers gather.
	laneWidth = 2
	// A group sets off regardless when it is this large or this old, so neither a crowd nor
	// a statement that hangs holds it up.
	maxGroup     = 64
	maxGathering = 20 * time.Millisecond
	// linger is how long a lane that has just served a crowd waits for the next to gather.
	linger = 500 * time.Microsecond

	// groupSettings has a group give up on a row that is locked, and its members try alone.
	groupSettings = "SELECT set_config('lock_timeout', '100ms', true), " + planSettings
)

// lane runs one kind of statement, for one thread or for many at once. While the lane has
// room a caller runs its own, and waits for nobody. Callers that find it full gather, and
// share the next statement and its commit. Those who shared one tend to come back together,
// so while there are crowds the first of each waits a moment for the rest.
type lane struct {
	store *Store
	// alone and together are the statement for one call and for a group.
	alone, together string
	// scan reads a row, which begins with the ID of a thread that the statement has served.
	scan func(pgx.Row) (store.Thread, error)

	mu        sync.Mutex
	underWay  int
	gathering *group
	// crowd is the size of the last group.
	crowd int
}

type group struct {
	calls []*call
	timer *time.Timer
	// lingered is set once it waits only for room.
	lingered bool
	done     chan struct{}
	err      error

	// ctx ends once no caller is waiting.
	ctx     context.Context
	cancel  context.CancelFunc
	waiting atomic.Int32
}

type call struct {
	thread string
	args   []any
	// result is the caller's to read once its group is done.
	result outcome
}

type outcome struct {
	thread store.Thread
	served bool // the statement returned a row for the thread
	err    error
	// skipped means that the statement was not run for the call.
	skipped bool
}

// or returns the thread, or else what it means that the statement returned no row.
func (o outcome) or(unserved error) (store.Thread, error) {
	if o.err == nil && !o.served {
		return store.Thread{}, unserved
	}
	return o.thread, o.err
}

// newLane makes a lane for a statement that reads its arguments from "{calls}", a table
// named c with these columns. Each is a name and a type, and the first is "id text".
// "{ids}" compares with their IDs, which holds the planner to an index as a join does not.
func (s *Store) newLane(columns, statement string, scan func(pgx.Row) (store.Thread, error)) *lane {
	var names, values, arrays []string
	for i, column := range strings.Split(columns, ",") {
		name, kind, _ := strings.Cut(strings.TrimSpace(column), " ")
		value := fmt.Sprintf("$%d::%s", i+1, kind)
		names, values, arrays = append(names, name), append(values, value), append(arrays, value+"[]")
	}
	expand := func(source string, parameters []string, ids string) string {
		calls := source + strings.Join(parameters, ", ") + ") AS c (" + strings.Join(names, ", ") + ")"
		return strings.NewReplacer("{calls}", calls, "{ids}", ids).Replace(statement)
	}
	return &lane{store: s, alone: expand("(SELECT ", values, "= $1::text"), together: expand("unnest(", arrays, "= ANY($1::text[])"), scan: scan}
}

func scanID(row pgx.Row) (t store.Thread, err error) {
	err = row.Scan(&t.ID)
	return t, err
}

// do runs the statement for a thread, with args for the columns after its ID.
func (l *lane) do(ctx context.Context, thread string, args ...any) outcome {
	return l.doOr(ctx, func() outcome { return l.runAlone(ctx, thread, args) }, thread, args)
}

// doOr is do for a caller with a cheaper statement to run if it is alone.
func (l *lane) doOr(ctx context.Context, alone func() outcome, thread string, args []any) outcome {
	if err := ctx.Err(); err != nil {
		return outcome{err: err}
	}
	if !l.store.groups {
		return alone()
	}
	own := &call{thread: thread, args: args}
	g := l.enter(own)
	if g == nil {
		defer l.leave()
		return alone()
	}
	select {
	case <-g.done:
	case <-ctx.Done():
		l.withdraw(g, own)
		return outcome{err: ctx.Err()}
	}
	// What the server refuses it has rolled back, and the fault may be another member's.
	if _, refused := errors.AsType[*pgconn.PgError](g.err); refused || own.result.skipped {
		return alone()
	}
	if g.err != nil {
		return outcome{err: g.err}
	}
	return own.result
}

func (l *lane) runAlone(ctx context.Context, thread string, args []any) outcome {
	found, err := l.scan(l.store.pool.QueryRow(ctx, l.store.sql(l.alone), append([]any{l.store.fixed, thread}, args...)...))
	return outcome{thread: found, served: err == nil, err: ifNoRows(err, nil)}
}

// enter takes a place in the lane and returns nil, or else adds the call to a group.
func (l *lane) enter(own *call) *group {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.underWay < laneWidth && l.crowd <= 1 && l.gathering == nil {
		l.underWay++
		return nil
	}
	g := l.gathering
	if g == nil {
		g = l.gatherLocked()
	}
	g.waiting.Add(1)
	g.calls = append(g.calls, own)
	l.checkLocked()
	return g
}

func (l *lane) gatherLocked() *group {
	g := &group{done: make(chan struct{})}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.timer = time.AfterFunc(linger, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch {
		case l.gathering != g:
		case g.lingered || l.underWay < laneWidth:
			l.setOffLocked()
		default:
			g.lingered = true
			g.timer.Reset(maxGathering)
		}
	})
	l.gathering = g
	return g
}

// checkLocked sets the gathering group off if it has no more to wait for.
func (l *lane) checkLocked() {
	g := l.gathering
	if g != nil && (len(g.calls) == maxGroup || l.underWay < laneWidth && (g.lingered || len(g.calls) >= l.crowd)) {
		l.setOffLocked()
	}
}

// leave gives up a place in the lane.
func (l *lane) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.underWay--
	l.checkLocked()
}

// withdraw is for a caller that stops waiting. Once its group has set off the call may
// still take effect, like any statement that is cancelled.
func (l *lane) withdraw(g *group, own *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := g.waiting.Add(-1) == 0
	if l.gathering == g {
		g.calls = slices.DeleteFunc(g.calls, func(c *call) bool { return c == own })
		if last {
			l.gathering = nil
			g.timer.Stop()
		}
	}
	if last {
		g.cancel()
	}
}

func (l *lane) setOffLocked() {
	g := l.gathering
	l.gathering, l.crowd = nil, len(g.calls)
	l.underWay++
	g.timer.Stop()
	go func() {
		g.err = l.runTogether(g.ctx, g.calls)
		g.cancel()
		l.leave()
		close(g.done)
	}()
}

// runTogether runs the statement for each thread's first call, in order of ID so that
// two groups never deadlock.
func (l *lane) runTogether(ctx context.Context, calls []*call) error {
	slices.SortStableFunc(calls, func(a, b *call) int { return strings.Compare(a.thread, b.thread) })
	byThread := make(map[string]*call, len(calls))
	columns := make([][]any, 1+len(calls[0].args))
	for _, c := range calls {
		if c.result.skipped = byThread[c.thread] != nil; c.result.skipped {
			continue
		}
		byThread[c.thread], columns[0] = c, append(columns[0], c.thread)
		for i, arg := range c.args {
			columns[1+i] = append(columns[1+i], arg)
		}
	}
	var batch pgx.Batch // one transaction
	batch.Queue(groupSettings)
	each(batch.Queue(l.store.sql(l.together), column(columns, func(values *[]any) any { return *values })...), func(row pgx.Row) error {
		found, err := l.scan(row)
		if c := byThread[found.ID]; c != nil {
			c.result = outcome{thread: found, served: true, err: err}
			return nil
		}
		return err
	})
	return l.store.pool.SendBatch(ctx, &batch).Close()
}
