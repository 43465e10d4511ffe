package queue

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// page is how many records a sweep handles at once.
const page = 200

// worker is a process's heartbeat. Others watch its version change, so no two
// clocks are ever compared.
type worker struct {
	ledger.Versioned `json:"-"`
	ID               string `json:"id"`
	Left             bool   `json:"left,omitempty"`
}

func (w *worker) Index() ledger.Index { return ledger.Index{ID: w.ID} }

func (q *Queue) beat(ctx context.Context, leaving bool) error {
	return ledger.Retry(ctx, func() error {
		self, err := q.workers.Get(ctx, q.Worker)
		if errors.Is(err, ledger.ErrNotFound) {
			self = &worker{ID: q.Worker}
		} else if err != nil {
			return err
		}
		self.Left = leaving
		return q.workers.Save(ctx, self)
	})
}

func (q *Queue) heartbeat() {
	for last := time.Now(); sleep(q.life, q.Silence/4); last = time.Now() {
		if q.persist("write the heartbeat", func(ctx context.Context) error { return q.beat(ctx, false) }) != nil {
			return
		}
		if time.Since(last) > q.Silence { // others may have taken this worker for dead
			for _, e := range q.executions() {
				q.check(e.run)
			}
		}
	}
}

func (q *Queue) sweep() {
	seen, reminded := map[string]sighting{}, time.Now()
	for ctx := q.life; ; {
		err := errors.Join(q.adopt(ctx, seen), q.settleDoubt(ctx), q.noticeCancels(ctx),
			q.startDelayed(ctx), q.expireDue(ctx), q.countPending(ctx))
		if time.Since(reminded) > q.Silence {
			err, reminded = errors.Join(err, q.remind(ctx)), time.Now()
		}
		if err != nil && ctx.Err() == nil {
			q.Logger.Warn("could not look after the queue", "error", err)
		}
		if !sleep(ctx, q.Tick()) {
			return
		}
	}
}

// sighting is when a worker's heartbeat was first seen at its present version.
type sighting struct {
	version int64
	at      time.Time
}

// adopt takes over from workers that have left or fallen silent.
func (q *Queue) adopt(ctx context.Context, seen map[string]sighting) error {
	asked := time.Now()
	workers, err := q.workers.List(ctx, ledger.Query{})
	if err != nil || q.Draining() {
		clear(seen) // nobody could write while the database was away
		return err
	}
	for id := range seen {
		if !slices.ContainsFunc(workers, func(w *worker) bool { return w.ID == id }) {
			delete(seen, id)
		}
	}
	var errs []error
	for _, w := range workers {
		if seen[w.ID].version != w.Version() {
			seen[w.ID] = sighting{w.Version(), time.Now()}
		}
		if silence := asked.Sub(seen[w.ID].at); w.ID != q.Worker && (w.Left || silence > q.Silence) {
			errs = append(errs, q.bury(ctx, w, silence))
		}
	}
	return errors.Join(errs...)
}

// bury takes a worker's runs. Its record stays a while, since a worker that is
// only slow may yet claim another.
func (q *Queue) bury(ctx context.Context, w *worker, silence time.Duration) error {
	left, err := q.reclaim(ctx, w.ID)
	if err = errors.Join(err, q.Transport.Recover(ctx, w.ID)); err != nil {
		return err
	}
	if left > 0 || !w.Left && silence < 10*q.Silence {
		return nil
	}
	return ignoreConflict(q.workers.Delete(ctx, w))
}

// reclaim makes ready again the runs that a worker holds but is not executing.
// It returns how many it left for a worker with other graphs.
func (q *Queue) reclaim(ctx context.Context, holder string) (left int, err error) {
	held, err := q.runs.List(ctx, ledger.Query{Holder: holder})
	if err != nil {
		return 0, err
	}
	for _, found := range held {
		if holder != q.Worker && !slices.Contains(q.Graphs, found.Graph) && found.Cancel != wire.StrategyInterrupt {
			left++
			continue
		}
		err := q.change(ctx, found.Thread, func(c *change) error {
			run, err := c.get(ctx, found.ID)
			if err != nil || run.Holder != holder || holder == q.Worker && q.execution(run.ID) != nil {
				return err
			}
			if run.Cancel == wire.StrategyInterrupt { // which needs no graph, as there may be none any more
				c.end(run, Outcome{Status: wire.RunInterrupted})
				return nil
			}
			if run.Phase != ready {
				run.Crashes++
				q.Logger.Warn("taking over a run", "run", run.ID, "thread", run.Thread, "from", holder)
			}
			c.set(run, ready, q.Worker)
			return nil
		})
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return left, err
		}
	}
	return left, nil
}

func (q *Queue) settleDoubt(ctx context.Context) error {
	if !q.doubt.Swap(false) {
		return nil
	}
	_, err := q.reclaim(ctx, q.Worker)
	if err != nil {
		q.doubt.Store(true)
	}
	return err
}

// remind dispatches again this worker's oldest runs that nobody has claimed, in
// case a dispatch was lost. It takes only a few, since a backlog looks the same;
// a run that is stranded comes to be the oldest.
func (q *Queue) remind(ctx context.Context) error {
	const few = 16
	runs, err := q.runs.List(ctx, ledger.Query{Holder: q.Worker, States: []string{ready}, Limit: few})
	for _, run := range runs {
		if time.Since(run.Updated) > q.Silence && slices.Contains(q.Graphs, run.Graph) {
			err = errors.Join(err, q.dispatch(run))
		}
	}
	return err
}

// noticeCancels catches the cancellations whose signal did not arrive.
func (q *Queue) noticeCancels(ctx context.Context) error {
	runs, err := q.runs.List(ctx, ledger.Query{Holder: q.Worker, States: []string{cancelling}})
	for _, run := range runs {
		q.check(run.ID)
	}
	return err
}

func (q *Queue) startDelayed(ctx context.Context) error {
	if q.Draining() {
		return nil
	}
	lanes, err := q.lanes.List(ctx, ledger.Query{DueBy: time.Now()})
	for _, l := range lanes {
		err = errors.Join(err, q.change(ctx, l.Thread, func(*change) error { return nil }))
	}
	return err
}

func (q *Queue) countPending(ctx context.Context) error {
	n, err := q.runs.Count(ctx, ledger.Query{States: phases[wire.RunPending]})
	if err == nil {
		q.pending.Store(int64(n))
	}
	return err
}

func (q *Queue) expireDue(ctx context.Context) error {
	now := time.Now()
	due := func(t time.Time) bool { return !t.IsZero() && t.UnixMicro() <= now.UnixMicro() }
	for time.Since(now) < q.Tick() { // takeovers must not wait behind a backlog
		runs, err := q.runs.List(ctx, ledger.Query{DueBy: now, Limit: page})
		if err != nil || len(runs) == 0 {
			return err
		}
		if err := q.expire(ctx, runs, due); err != nil {
			return ignoreConflict(err)
		}
	}
	return nil
}

// expire drops the events of ended runs, and the records that are due too.
func (q *Queue) expire(ctx context.Context, runs []*Run, due func(time.Time) bool) error {
	writes := make([]ledger.Write, len(runs))
	for i, run := range runs {
		if !run.EventsUntil.IsZero() {
			if err := q.Ledger.DropEvents(ctx, run.ID, math.MaxInt64); err != nil {
				return err
			}
			run.EventsUntil = time.Time{}
		}
		if !due(run.KeepUntil) {
			writes[i] = q.runs.Put(run)
			continue
		}
		if err := q.Executor.Cleanup(ctx, run); err != nil {
			return err
		}
		writes[i] = q.runs.Remove(run)
	}
	return q.Ledger.Commit(ctx, writes...)
}

// ignoreConflict is for work that another worker has just done instead.
func ignoreConflict(err error) error {
	if errors.Is(err, ledger.ErrConflict) {
		return nil
	}
	return err
}
