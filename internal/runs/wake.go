package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// minThreadPoll is the least time between two looks for due threads, however many runs end.
const minThreadPoll = 50 * time.Millisecond

func (q *Queue) nudge() {
	select {
	case q.nudged <- struct{}{}:
	default:
	}
}

// pollThreads makes a run for each thread that has something to deliver, and for each
// whose process died outside any run.
func (q *Queue) pollThreads() {
	ctx := q.workers.draining
	defer context.AfterFunc(q.life, q.workers.drain)()
	deadAt := time.Now().Add(q.Tick())
	for {
		began := time.Now()
		next, err := q.wakeDue(ctx)
		if began.After(deadAt) {
			deadAt = began.Add(q.ttl() / 3)
			dead := store.Filter{Statuses: []fermata.Status{fermata.StatusRunning}, UpdatedBefore: began.Add(-q.ttl())}
			err = errors.Join(err, q.eachPage(ctx, dead, func(threads []store.Thread) error { return q.wake(ctx, threads) }))
		}
		if ctx.Err() == nil {
			q.warn("wake the threads that are due", err)
		}
		// With many threads due, looking must not crowd out running them.
		if !sleep(ctx, min(max(minThreadPoll, 2*time.Since(began)), q.Tick())) {
			return
		}
		select {
		case <-time.After(next.Sub(q.Time())):
		case <-q.nudged:
		case <-ctx.Done():
			return
		}
	}
}

// Time is by the clock that timers and deadlines follow.
func (q *Queue) Time() time.Time {
	if clock := q.config.Options.Clock; clock != nil {
		return clock.Now()
	}
	return time.Now()
}

// wakeDue returns when to look again: after a tick, or sooner for a timer that ends sooner.
func (q *Queue) wakeDue(ctx context.Context) (next time.Time, err error) {
	next = q.Time().Add(q.Tick())
	err = q.eachPage(ctx, store.Filter{DueBy: next}, func(threads []store.Thread) error {
		now := q.Time()
		var due []store.Thread
		for _, thread := range threads {
			if at := DueAt(thread); isDue(at, now) {
				due = append(due, thread)
			} else {
				next = earlier(next, at)
			}
		}
		return q.wake(ctx, due)
	})
	return next, err
}

// DueAt returns when a thread next has something to deliver, on any store.
func DueAt(thread store.Thread) time.Time {
	if thread.Due.IsZero() && thread.LastMail == 0 {
		return thread.Deadline
	}
	return thread.Due
}

func (q *Queue) eachPage(ctx context.Context, filter store.Filter, visit func([]store.Thread) error) (failures error) {
	for filter.Limit = page; ; {
		found, err := q.Store.List(ctx, filter)
		if err != nil {
			return errors.Join(failures, err)
		}
		if failures = errors.Join(failures, visit(found.Threads)); len(found.Threads) < page {
			return failures
		}
		filter.AfterID = found.Threads[page-1].ID
	}
}

// Wake makes a run for a thread now if it is due, as the poll would within a tick.
func (q *Queue) Wake(ctx context.Context, id string) error {
	if q.guest {
		return nil // its process is about to end
	}
	thread, err := q.Store.Get(ctx, id)
	if err != nil || !isDue(DueAt(thread), q.Time()) {
		return err
	}
	return q.wake(ctx, []store.Thread{thread})
}

// wake makes a run for each of the threads that no verb holds and no run is about to.
func (q *Queue) wake(ctx context.Context, threads []store.Thread) error {
	wanted := map[string]store.Thread{}
	var ids []string
	for _, thread := range threads {
		if !thread.Leased && q.graphs[thread.Graph] != nil {
			wanted[thread.ID], ids = thread, append(ids, thread.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	unfinished, err := q.table.find(ctx, Query{Threads: ids, States: slices.Concat([]State{Held, Delayed, Waiting}, Active), Brief: true})
	if err != nil {
		return err
	}
	for _, run := range unfinished {
		if run.forestallsWake() {
			delete(wanted, run.Thread)
		}
	}
	if ids = slices.DeleteFunc(ids, func(id string) bool { return wanted[id].ID == "" }); len(ids) == 0 {
		return nil
	}
	latest, err := q.table.latest(ctx, ids)
	if err != nil {
		return err
	}
	last := map[string]*Run{}
	for _, run := range latest {
		last[run.Thread] = run
	}
	var group errgroup.Group
	group.SetLimit(changesPerCommit)
	for _, id := range ids {
		if thread := wanted[id]; !q.isLeftAlone(thread, last[id]) {
			spec := q.config.Host.WakeUp(thread, last[id])
			group.Go(func() error { return q.addWake(ctx, thread, spec, last[id]) })
		}
	}
	return group.Wait()
}

// forestallsWake reports whether a run will deliver what is due, or holds an answer that
// came in time and that a deadline must not overtake.
func (r *Run) forestallsWake() bool {
	return !r.IsTask() && (r.State != Delayed || r.Delivery == Carried)
}

// isLeftAlone reports whether a thread is as its last run meant to leave it. That run
// was cancelled while no worker lived, or was given up for killing its process.
func (q *Queue) isLeftAlone(thread store.Thread, last *Run) bool {
	if last != nil && last.Temporary && !thread.Created.After(last.Updated) {
		return true // it is about to be deleted
	}
	if last == nil || thread.Updated.After(last.Updated) {
		return false
	}
	return last.Outcome.Crashed || !isDue(DueAt(thread), q.Time())
}

// addWake gives the run an ID that follows from the thread as it was seen, so that of
// all the processes that saw it so, only the first makes one.
func (q *Queue) addWake(ctx context.Context, thread store.Thread, spec Spec, last *Run) error {
	due := DueAt(thread)
	spec.Thread, spec.Graph = thread.ID, thread.Graph
	spec.Fingerprint = fmt.Sprint("wake ", due.UnixMicro(), thread.LastMail, thread.Unread)
	spec.ID = fmt.Sprintln(spec.Fingerprint, thread.Created.UnixMicro(), thread.Head, thread.ID)
	if last != nil {
		if last.Fingerprint == spec.Fingerprint && time.Since(last.Updated) < 5*q.Tick() {
			return nil // that run left the thread as due as it found it
		}
		spec.LimitKey, spec.Limit = last.LimitKey, last.Limit
	}
	// An earlier try may have been cancelled, or have failed. Later ones then grow rarer.
	for wait, again := 5*q.Tick(), true; again; wait = min(2*wait, time.Hour) {
		spec.ID = uuid.NewSHA1(uuid.NameSpaceURL, []byte(spec.ID)).String()
		added := false
		err := q.change(ctx, &change{thread: thread.ID, run: spec.ID, edit: func(l *lane) error {
			tried := l.runs[spec.ID]
			again = tried != nil && tried.State.Ended() && time.Since(tried.Updated) > wait
			if added = tried == nil && !slices.ContainsFunc(l.unfinished, (*Run).forestallsWake); added {
				l.add(&Run{Spec: spec, Accepted: true}, Waiting, time.Time{})
			}
			return nil
		}})
		if err != nil {
			return err
		}
		if added && due.After(thread.Created) { // mail is due from long ago, and is no timer
			q.metrics.woke(thread.Graph, q.Time().Sub(due))
		}
	}
	return nil
}
