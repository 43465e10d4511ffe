package runs

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// crashes is what is known of the processes that died while they executed a run.
// Most such runs are bystanders, so one is blamed only for dying alone.
type crashes struct {
	// Count is how many died since the thread reached Checkpoint.
	Count      int                  `json:"count,omitempty"`
	Checkpoint fermata.CheckpointID `json:"checkpoint,omitempty"`
	// Alone is set while nothing else runs in its process. Strikes counts the deaths at such times.
	Alone   bool `json:"alone,omitempty"`
	Strikes int  `json:"strikes,omitempty"`
}

const (
	suspectAfter = 2
	maxStrikes   = 3
	// maxCrashes ends a run that has never been alone, as on a process that is always busy.
	maxCrashes = 20
)

func (c *crashes) fatal() bool   { return c.Strikes >= maxStrikes || c.Count >= maxCrashes }
func (c *crashes) suspect() bool { return c.Count >= suspectAfter && !c.fatal() }

func (c *crashes) add(at fermata.CheckpointID) {
	if at != c.Checkpoint { // it has got past whatever it died of before
		*c = crashes{Checkpoint: at}
	}
	if c.Alone {
		c.Strikes++
	}
	c.Count, c.Alone = c.Count+1, false
}

func (c *crashes) forgive() {
	c.Count = max(c.Count-1, 0)
	c.Strikes = min(c.Strikes, max(c.Count-suspectAfter, 0))
}

// solitude is how long a suspect has a process to itself. It starts short, since many
// bystanders may each need their turn, and grows until it covers a slow death.
func (q *Queue) solitude(run *Run) time.Duration {
	return max(q.Patience()/8, time.Second) << (2 * min(run.Crashes.Count-run.Crashes.Strikes-suspectAfter, 4))
}

// endSolitude lets other runs start once a suspect has survived its window.
func (q *Queue) endSolitude(a *Attempt, s *seat) (stop func() bool) {
	return time.AfterFunc(s.window, func() {
		defer s.reopen()
		q.warn("record that a run is no longer alone", q.changeEach(q.life, []*Run{a.Run}, func(l *lane, run *Run) {
			if run.Claim == a.Run.Claim && run.Crashes.Alone {
				run.Crashes.Alone = false
				l.touch(run)
			}
		}))
	}).Stop
}

// taskTime is the longest that a task may take. It holds no lease to show that it lives.
const taskTime = 20 * time.Second

// takeOver hands out again the runs whose workers show no life.
func (q *Queue) takeOver(ctx context.Context) error {
	old, err := q.table.find(ctx, Query{States: Executing, updatedBefore: time.Now().Add(-q.ttl()), Brief: true, Tasks: true})
	if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(run *Run) bool { return q.workers.has(run.ID) })
	var group errgroup.Group
	group.SetLimit(64)
	for runs := range slices.Chunk(old, page) {
		threads, err := q.threadsByID(ctx, threadsOf(runs))
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		for _, run := range runs {
			if q.isOrphan(run, threads[run.Thread]) {
				group.Go(func() error { return q.adopt(ctx, run) })
			}
		}
	}
	return group.Wait()
}

func (q *Queue) isOrphan(run *Run, thread store.Thread) bool {
	if run.IsTask() {
		return time.Since(run.Updated) > taskTime
	}
	// A worker that has let go of the thread in good order is given time to record that.
	return !thread.Leased && (thread.Status == fermata.StatusRunning || time.Since(thread.Updated) > q.ttl())
}

func (q *Queue) adopt(ctx context.Context, orphan *Run) error {
	var at fermata.CheckpointID
	if !orphan.IsTask() {
		state, err := fermata.Inspect(q.Store, orphan.Thread).State(ctx)
		if errors.Is(err, ErrUnavailable) {
			return err
		}
		at = state.Checkpoint.ID
	}
	adopted := false
	err := q.changeEach(ctx, []*Run{orphan}, func(l *lane, run *Run) {
		if adopted = run.Claim == orphan.Claim && run.State.executing(); !adopted {
			return
		}
		if run.Cancel == Interrupt && run.Delivery != Reserved { // which needs no graph, as there may be none any more
			l.end(run, Outcome{Status: Cancelled})
			return
		}
		run.Crashes.add(at)
		run.Reason = "its process died, or lost touch with the store"
		l.set(run, Retrying, time.Now())
	})
	if err == nil && adopted {
		q.metrics.retried(orphan, reasonCrash)
		q.config.Logger.Warn("taking over a run", "run", orphan.ID, "thread", orphan.Thread)
	}
	return err
}

func (q *Queue) threadsByID(ctx context.Context, ids []string) (map[string]store.Thread, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := q.Store.List(ctx, store.Filter{IDs: ids, Limit: len(ids)})
	threads := make(map[string]store.Thread, len(found.Threads))
	for _, thread := range found.Threads {
		threads[thread.ID] = thread
	}
	return threads, err
}
