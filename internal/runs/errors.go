package runs

import (
	"errors"
	"fmt"

	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

// Errors that a [Queue] wraps.
var (
	// ErrStopped means that this process is shutting down.
	ErrStopped = errors.New("the runner is shutting down; try again")
	// ErrUnavailable wraps a failure of the store that may pass.
	ErrUnavailable = link.ErrUnavailable
	// ErrFull means that too many runs are waiting.
	ErrFull = errors.New("the queue is full")
	// ErrKeyReused means that one idempotency key came with two different requests.
	ErrKeyReused = errors.New("this key was used for a different request; give each request its own")
	// ErrUnfinished means that a run has not ended.
	ErrUnfinished = errors.New("has not ended; cancel it first")
	// ErrEventsExpired means that the events that a follower needs next are gone.
	ErrEventsExpired = errors.New("the run's events from that point on are no longer kept")
)

func noRun(id string) error { return fmt.Errorf("run %q: %w", id, store.ErrNotFound) }
