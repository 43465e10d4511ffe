package queue

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// Places from which to follow a run, besides the ID of an event.
const (
	// FromStart reads all the events that are still kept.
	FromStart = -1
	// NoEvents only waits for the end.
	NoEvents = math.MaxInt64
)

// eventPage is how many events a follower holds at once.
const eventPage = 64

// ErrEventsExpired means that the events a follower needs next are gone.
var ErrEventsExpired = wire.Errorf(wire.CodeEventsExpired, "the run's events from that point on are no longer kept; read the thread's state instead")

// Follower reads a run's events until the run ends, wherever it is executed.
type Follower struct {
	*watcher
	run   string
	after int64
	// idle means that there was nothing new at the last look.
	idle bool
}

// Follow returns a follower of the events after the given ID. The caller closes it.
func (q *Queue) Follow(run string, after int64) *Follower {
	return &Follower{watcher: q.watch(runSignal + run), run: run, after: after}
}

// Next returns more events, or else the run once it has ended and all its
// events have been returned, or else nothing at the next tick.
func (f *Follower) Next(ctx context.Context, tick <-chan time.Time) ([]ledger.Event, *Run, error) {
	for {
		if f.idle {
			if look, err := f.wait(ctx, tick); !look {
				return nil, nil, err
			}
		}
		events, ended, err := f.look(ctx)
		if f.idle = len(events) == 0; !f.idle || ended != nil || err != nil {
			return events, ended, err
		}
	}
}

func (f *Follower) look(ctx context.Context) ([]ledger.Event, *Run, error) {
	if events, err := f.events(ctx); len(events) > 0 || err != nil {
		return events, nil, err
	}
	run := f.ended.Load()
	if run == nil {
		var err error
		if run, err = f.q.Get(ctx, f.run); err != nil || !run.Ended() {
			return nil, nil, err
		}
	}
	// Events are written before the end is, so this second read misses none.
	if events, err := f.events(ctx); len(events) > 0 || err != nil {
		return events, nil, err
	}
	if f.after != FromStart && f.after < run.LastEvent {
		return nil, nil, ErrEventsExpired
	}
	return nil, run, nil
}

func (f *Follower) events(ctx context.Context) ([]ledger.Event, error) {
	if f.after == NoEvents {
		return nil, nil
	}
	events, err := f.q.Ledger.Events(ctx, f.run, f.after, eventPage)
	if err != nil || len(events) == 0 {
		return nil, err
	}
	if first := events[0].ID; f.after != FromStart && first != f.after+1 && first%attemptSpan != 0 {
		return nil, ErrEventsExpired
	}
	f.after, f.delay = events[len(events)-1].ID, 0
	return events, nil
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
}

// FollowThread returns a follower of the runs of a thread that have not ended
// by the given time. The caller closes it.
func (q *Queue) FollowThread(thread string, since time.Time) *ThreadFollower {
	return &ThreadFollower{watcher: q.watch(threadSignal + thread), thread: thread, since: since, given: map[string]bool{}}
}

// Next returns the next run, or nil at the next tick.
func (f *ThreadFollower) Next(ctx context.Context, tick <-chan time.Time) (*Run, error) {
	for {
		runs, err := f.q.List(ctx, "", ledger.Query{Parent: f.thread, Newest: true, Limit: 2 * f.q.MaxPerThread})
		if err != nil {
			return nil, err
		}
		given := make(map[string]bool, len(runs))
		for _, run := range runs {
			given[run.ID] = f.given[run.ID]
		}
		f.given = given
		for _, run := range slices.Backward(runs) {
			if !given[run.ID] && run.Phase != waiting && (!run.Ended() || run.Updated.After(f.since)) {
				given[run.ID], f.delay = true, 0
				return run, nil
			}
		}
		if look, err := f.wait(ctx, tick); !look {
			return nil, err
		}
	}
}
