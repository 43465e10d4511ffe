package runner

import (
	"context"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
)

// Status is where a [Run] stands.
type Status string

// The statuses of a run. One that paused its thread has succeeded.
const (
	StatusPending   Status = "pending"
	StatusRunning   Status = "running"
	StatusSucceeded Status = "succeeded"
	StatusFailed    Status = "failed"
	StatusCancelled Status = "cancelled"
)

// Run is a run's record. It lasts as long as its thread, which has the state.
type Run struct {
	ID, Graph, Thread, Caller string
	Status                    Status
	// Attempts counts the times that a process has begun it.
	Attempts int
	// Reason says why it was last put off, as after a crash, until it ends.
	Reason string
	// Error says why it failed.
	Error string
	// Checkpoint is where it left its thread, and Paused whether the thread then waited for something.
	Checkpoint fermata.CheckpointID
	Paused     bool

	Created, Updated time.Time
}

func runOf(r *runs.Run, err error) (Run, error) {
	if err != nil {
		return Run{}, err
	}
	run := Run{
		ID: r.ID, Graph: r.Graph, Thread: r.Thread, Caller: r.Owner, Status: StatusPending, Attempts: r.Attempt, Reason: r.Reason,
		Error: r.Outcome.Error, Checkpoint: r.Outcome.Checkpoint, Paused: r.Outcome.Paused, Created: r.Created, Updated: r.Updated,
	}
	if r.State.Ended() {
		run.Status = Status(r.Outcome.Status)
	} else if r.State == runs.Running || r.State == runs.Cancelling {
		run.Status = StatusRunning
	}
	return run, nil
}

// Get returns a run, or an error that matches [fermata.ErrNotFound].
func (r *Runner) Get(ctx context.Context, id string) (Run, error) {
	return runOf(r.queue.Get(ctx, id))
}

// Wait returns a run once it has ended, in whichever process. That it failed is in its
// Status, and is no error of Wait's.
func (r *Runner) Wait(ctx context.Context, id string) (Run, error) {
	return runOf(r.queue.Wait(ctx, id))
}

// Runs returns up to limit of a thread's runs, newest first, with those that woke it.
// A limit of zero means all.
func (r *Runner) Runs(ctx context.Context, thread string, limit int) ([]Run, error) {
	found, err := r.queue.List(ctx, runs.Query{Threads: []string{thread}, States: runs.Listed, Brief: true, Newest: true, Limit: max(limit, 0)})
	list := make([]Run, len(found))
	for i, run := range found {
		list[i], _ = runOf(run, nil)
	}
	return list, err
}

// CancelRun asks a run to end, and does nothing to one that has. What it has finished is
// kept, and the thread can be continued. [fermata.Thread.Cancel] ends the thread's work itself.
func (r *Runner) CancelRun(ctx context.Context, id string) error {
	run, err := r.queue.Get(ctx, id)
	if err != nil {
		return err
	}
	return r.queue.Cancel(ctx, run.Thread, id, runs.Interrupt)
}
