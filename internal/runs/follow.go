package runs

import (
	"context"
	"math"
	"slices"
	"time"
)

// Places from which to follow a run, besides the ID of an event.
const (
	// FromStart reads all the events that are still kept.
	FromStart = -1
	// NoEvents only waits for the end.
	NoEvents = math.MaxInt64
)

// chunksPerLook is how many chunks a follower holds at once.
const chunksPerLook = 8

// place is a point in a run's log.
type place struct {
	run   string
	after int64
}

// Follower reads a run's events until the run ends, wherever it is executed.
type Follower struct {
	*watcher
	place
	// behind means that the table may hold events after the place.
	behind bool
	// final is the run, once it is known to have ended.
	final *Run
}

// Follow returns a follower of the events after the given ID. The caller closes it.
func (q *Queue) Follow(run string, after int64) *Follower {
	if w := q.hub.adopt(runTopic + run); w != nil {
		return &Follower{watcher: w, place: place{run, after}}
	}
	return &Follower{watcher: q.watch(runTopic + run), place: place{run, after}, behind: after != NoEvents}
}

// Next returns more events, or else the run once it has ended and all its events
// have been returned, or else nothing at the next tick.
func (f *Follower) Next(ctx context.Context, tick <-chan time.Time) ([]Event, *Run, error) {
	for {
		events, err := f.read(ctx)
		switch {
		case err != nil || len(events) > 0:
			return events, nil, err
		case f.final != nil && f.after != FromStart && f.after < f.final.LastEvent:
			return nil, nil, ErrEventsExpired
		case f.final != nil:
			return nil, f.final, nil
		}
		if again, err := f.wait(ctx, tick); !again {
			return nil, nil, err
		}
	}
}

// read takes events from the attempt in this process if it can, and else from the table.
func (f *Follower) read(ctx context.Context) ([]Event, error) {
	stale, ended, log := f.news()
	if ended != nil {
		f.final = ended
	}
	if f.after == NoEvents && (f.final != nil || !stale) {
		return nil, nil
	}
	if log != nil && (!stale || ended != nil) {
		if events, has := log.after(f.after, false); has {
			return f.take(events)
		}
	}
	if stale || f.behind || log != nil {
		l, err := f.q.look(ctx, f.place, f.final == nil)
		if f.behind = err != nil || len(l.chunks) == chunksPerLook; err != nil {
			f.q.hub.wake(f.topic, true)
			return nil, err
		}
		if l.ended != nil {
			f.final = l.ended
		}
		if events, err := f.takeChunks(l.chunks); err != nil || len(events) > 0 {
			return events, err
		}
	}
	if log == nil || f.after == NoEvents {
		return nil, nil
	}
	events, _ := log.after(f.after, true)
	return f.take(events)
}

func (f *Follower) takeChunks(chunks []chunk) (events []Event, err error) {
	for _, c := range chunks {
		unseen := slices.IndexFunc(c.events, func(e Event) bool { return e.ID > f.after })
		if unseen < 0 {
			continue
		}
		more, err := f.take(c.events[unseen:])
		if err != nil {
			return nil, err
		}
		events = append(events, more...)
	}
	return events, nil
}

func (f *Follower) take(events []Event) ([]Event, error) {
	if len(events) == 0 {
		return nil, nil
	}
	if first := events[0].ID; f.after != FromStart && first != f.after+1 && first%attemptSpan != 0 {
		return nil, ErrEventsExpired
	}
	f.after = events[len(events)-1].ID
	return events, nil
}

// look is one follower's read of the table. Those of one moment share their statements.
type look struct {
	place
	wantsRun bool

	chunks []chunk
	ended  *Run
	done   chan error
}

func (q *Queue) look(ctx context.Context, at place, wantsRun bool) (*look, error) {
	l := &look{place: at, wantsRun: wantsRun, done: make(chan error, 1)}
	q.hub.looks.add(l)
	select {
	case err := <-l.done:
		return l, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *Queue) lookAt(looks []*look) {
	runs, err := q.readRuns(looks)
	// Events are stored no later than the end is, so reading them second misses none.
	reading := slices.DeleteFunc(slices.Clone(looks), func(l *look) bool { return l.after == NoEvents })
	if err == nil && len(reading) > 0 {
		places := make([]place, len(reading))
		for i, l := range reading {
			places[i] = l.place
		}
		var found [][]chunk
		found, err = q.table.events(q.life, places)
		for i, chunks := range found {
			reading[i].chunks = chunks
		}
	}
	if err != nil && q.life.Err() != nil {
		err = ErrStopped
	}
	for _, l := range looks {
		run := runs[l.run]
		if err == nil && l.wantsRun && run == nil {
			l.done <- noRun(l.run)
			continue
		}
		if run != nil && run.State.Ended() {
			l.ended = run
		}
		l.done <- err
	}
}

// readRuns returns the runs that the looks want, whole if they have ended.
func (q *Queue) readRuns(looks []*look) (map[string]*Run, error) {
	var ids []string
	for _, l := range looks {
		if l.wantsRun {
			ids = append(ids, l.run)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := q.table.find(q.life, Query{IDs: ids, briefUnlessEnded: true})
	runs := make(map[string]*Run, len(found))
	for _, run := range found {
		runs[run.ID] = run
	}
	return runs, err
}

// Wait returns a run once it has ended.
func (q *Queue) Wait(ctx context.Context, id string) (*Run, error) {
	f := q.Follow(id, NoEvents)
	defer f.Close()
	_, run, err := f.Next(ctx, nil)
	return run, err
}

// ThreadFollower yields the runs of one thread as they start.
type ThreadFollower struct {
	*watcher
	thread string
	since  time.Time
	// given holds the runs already returned, among the thread's latest.
	given map[string]bool
	// idle means that the last look found nothing.
	idle bool
}

// FollowThread returns a follower of the runs of a thread that have not ended by the
// given time. The caller closes it.
func (q *Queue) FollowThread(thread string, since time.Time) *ThreadFollower {
	return &ThreadFollower{watcher: q.watch(threadTopic + thread), thread: thread, since: since, given: map[string]bool{}}
}

// Next returns the next run, or nil at the next tick.
func (f *ThreadFollower) Next(ctx context.Context, tick <-chan time.Time) (*Run, error) {
	for {
		if f.idle {
			if again, err := f.wait(ctx, tick); !again {
				return nil, err
			}
		}
		run, err := f.next(ctx)
		if f.idle = run == nil && err == nil; !f.idle {
			return run, err
		}
	}
}

func (f *ThreadFollower) next(ctx context.Context) (*Run, error) {
	runs, err := f.q.List(ctx, Query{Threads: []string{f.thread}, States: Listed, Brief: true, Newest: true, Limit: 2 * f.q.config.Limits.PerThread})
	if err != nil {
		return nil, err
	}
	given := make(map[string]bool, len(runs))
	for _, run := range runs {
		given[run.ID] = f.given[run.ID]
	}
	f.given = given
	for _, run := range slices.Backward(runs) {
		if given[run.ID] || !run.State.Active() && (!run.State.Ended() || !run.Updated.After(f.since)) {
			continue
		}
		given[run.ID] = true
		if whole, err := f.q.List(ctx, Query{IDs: []string{run.ID}}); err != nil {
			return nil, err
		} else if len(whole) > 0 {
			return whole[0], nil
		}
	}
	return nil, nil
}
