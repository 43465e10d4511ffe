package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// Host is what a server adds to a queue: its own form of request, and tasks.
type Host interface {
	// Execute makes one attempt at a run, by calling [Attempt.Do], or at a task. The
	// queue decides from the error whether that was the last.
	Execute(ctx context.Context, attempt *Attempt) (Outcome, error)
	// WakeUp returns the run that wakes a thread, with the settings of its last if it had
	// one. The queue fills in the ID, the thread and the graph.
	WakeUp(thread store.Thread, last *Run) Spec
	// Announce returns a task to add in the transaction that ends a run.
	Announce(run *Run) (task Spec, ok bool)
}

// Later is an error from [Host.Execute] that asks for another attempt.
type Later struct {
	After time.Duration
	Err   error
}

func (e *Later) Error() string { return e.Err.Error() }

// OutcomeOf returns what every host says of how a command left its thread.
func OutcomeOf(last Snapshot, err error) Outcome {
	return Outcome{Checkpoint: last.Checkpoint.ID, Paused: err == nil && (last.Status == fermata.StatusPaused || last.Status == fermata.StatusStopped)}
}

// commandHost runs plain commands, for a program with no server.
type commandHost struct{}

func (commandHost) Execute(ctx context.Context, attempt *Attempt) (Outcome, error) {
	var command Command
	if err := json.Unmarshal(attempt.Run.Request, &command); err != nil {
		return Outcome{}, fmt.Errorf("%w: the run's request: %w", store.ErrCorrupt, err)
	}
	last, err := attempt.Do(ctx, command, nil)
	return OutcomeOf(last, err), err
}

func (commandHost) WakeUp(_ store.Thread, last *Run) Spec {
	var was Command
	if last != nil && last.Dialect == "" {
		_ = json.Unmarshal(last.Request, &was) // one that cannot be read has no settings to pass on
	}
	request, _ := json.Marshal(Command{ //nolint:errchkjson // it holds only text and numbers
		Verb: VerbWake, Durability: was.Durability, StepLimit: was.StepLimit, Concurrency: was.Concurrency,
		BreakBefore: was.BreakBefore, BreakAfter: was.BreakAfter,
	})
	spec := Spec{Request: request}
	if last != nil {
		spec.Owner = last.Owner
	}
	return spec
}

func (commandHost) Announce(*Run) (Spec, bool) { return Spec{}, false }
