package queue

import (
	"context"
	"time"

	"github.com/fermata/fermata/internal/runs"
)

// Places from which to follow a run, besides the ID of an event.
const (
	FromStart = runs.FromStart
	NoEvents  = runs.NoEvents
)

// Log takes one attempt's events.
type Log = runs.Log

// Follower reads a run's events until the run ends, wherever it is executed.
type Follower struct {
	*runs.Follower
	q *Queue
}

// Follow returns a follower of the events after the given ID. The caller closes it.
func (q *Queue) Follow(run string, after int64) *Follower {
	return &Follower{q.Queue.Follow(run, after), q}
}

// Next returns more events, or else the run once it has ended and all its
// events have been returned, or else nothing at the next tick.
func (f *Follower) Next(ctx context.Context, tick <-chan time.Time) ([]runs.Event, *Run, error) {
	events, ended, err := f.Follower.Next(ctx, tick)
	run, err := f.q.decoded(ended, err)
	return events, run, err
}

// ThreadFollower yields the runs of one thread as they start.
type ThreadFollower struct {
	*runs.ThreadFollower
	q *Queue
}

// FollowThread returns a follower of the runs of a thread that have not ended
// by the given time. The caller closes it.
func (q *Queue) FollowThread(thread string, since time.Time) *ThreadFollower {
	return &ThreadFollower{q.Queue.FollowThread(thread, since), q}
}

// Next returns the next run, or nil at the next tick.
func (f *ThreadFollower) Next(ctx context.Context, tick <-chan time.Time) (*Run, error) {
	return f.q.decoded(f.ThreadFollower.Next(ctx, tick))
}
