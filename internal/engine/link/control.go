package link

import (
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/store"
)

// Control makes a verb do, under its one lease, what a server needs and the public
// verbs alone would take two steps for. [With] gives it to a thread's handle.
type Control struct {
	// Once refuses the verb with [ErrRepeated] if the thread's last run has its run ID.
	// With Retried it looks at all the runs, since others may have come between.
	Once, Retried bool
	// AsOf, unless zero, is when the request was accepted. Deadlines are judged by
	// it, so an answer that came in time counts however long it was queued.
	AsOf time.Time
	// From, if not nil, first starts a branch at a checkpoint of the root graph,
	// or at the empty thread if it is 0.
	From *int64
	// Keep names finished tasks of the step at which Fork or Replay branches. They stay
	// finished on the new branch, where the edit supersedes their writes as Edit's would.
	Keep []string
	// Hold writes what the verb brings, and runs no node.
	Hold bool
	// Reserve makes Accept close its questions, but leave the answers to the Resume that
	// has this run ID. store.Mailbox.Withdraw takes them back.
	Reserve string
	// NoStates has a stream leave out its StateEvents, each of which costs the size of the state in JSON.
	NoStates bool
	// Outline leaves the state out of the verb's result, for the same reason.
	Outline bool
	// ChildMetadata is given to the threads that the verb spawns.
	ChildMetadata store.Metadata
	// Key makes Accept and Cancel succeed, and do nothing, when they are repeated.
	Key string
	// Seed, unless empty, decides the idempotency keys of what Run starts, which are otherwise random.
	Seed string
	// Provisional means that the store may hold back the verb's first batch until it is given
	// another. It is then given one, if only an empty one, before any effect starts.
	Provisional bool
	// Entry, if not nil, is what Run starts from in place of its input.
	Entry *Entry
}

var (
	// ErrRepeated means that the thread has already accepted the verb.
	ErrRepeated = errors.New("the run has already begun")
	// ErrHeld is an [ErrRepeated] whose run got as far as a breakpoint, which
	// carrying on would pass.
	ErrHeld = fmt.Errorf("%w, and met a breakpoint", ErrRepeated)
	// ErrUnavailable marks a failure of the store after which a runner tries the verb again.
	ErrUnavailable = errors.New("the store is unavailable")
)

// Slot holds a handle's [Control]. A fermata.Thread embeds one, which lets this
// module control a thread while the public API shows nothing of it.
type Slot struct{ control Control }

func (s *Slot) slot() *Slot { return s }

// ControlOf returns what [With] put in a slot.
func ControlOf(s *Slot) Control { return s.control }

// With returns a copy of a *fermata.Thread whose verbs obey control.
func With[T any, Handle interface {
	*T
	slot() *Slot
}](thread Handle, control Control) Handle {
	controlled := Handle(new(*thread))
	controlled.slot().control = control
	return controlled
}
