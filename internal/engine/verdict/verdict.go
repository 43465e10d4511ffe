// Package verdict decides how an attempt or a step has ended. It is pure: no I/O,
// clock or goroutines.
package verdict

import (
	"errors"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
)

// ErrFalsePause is the verdict on a function that returned a pause with nothing to wait for.
var ErrFalsePause = errors.New("ErrPaused was returned, but no question is open here")

// Attempt is what is known of a function once it, and every call that it made, has returned.
type Attempt struct {
	// Err is what it returned, and ErrIsPause whether that matches ErrPaused.
	Err        error
	ErrIsPause bool
	// Fatal is a mistake that fails it whatever it returned.
	Fatal error
	// Failures are the errors of its calls, and Ignored is one that it never looked at.
	Failures []error
	Ignored  error
	// Paused means that one of its calls waits, and Held that one must be entered
	// again by the next verb.
	Paused, Held bool
}

// Verdict goes by what happened to the calls, more than by what the function made of
// it: a pause counts even when it is swallowed or turned into another error.
func (a *Attempt) Verdict() (journal.Outcome, error) {
	stopped := a.Paused || a.Held
	switch {
	case a.Fatal != nil:
		return journal.Failed, a.Fatal
	case a.Err != nil && CausedBy(a.Err, a.Failures):
		return journal.Failed, a.Err
	case a.ErrIsPause && !stopped:
		return journal.Failed, ErrFalsePause
	case a.Err != nil && !stopped:
		return journal.Failed, a.Err
	case a.Ignored != nil:
		return journal.Failed, a.Ignored
	case a.Held:
		return journal.Held, nil
	case a.Paused:
		return journal.Paused, nil
	default:
		return journal.Done, nil
	}
}

// CausedBy reports whether err passes on one of the failures.
func CausedBy(err error, failures []error) bool {
	return slices.ContainsFunc(failures, func(failure error) bool { return errors.Is(err, failure) })
}

// Step gathers the outcomes of a step's tasks. The zero value has none.
type Step struct {
	failures                []error
	cancelled, held, paused bool
}

// Add counts a task. Only one that failed has an error.
func (s *Step) Add(outcome journal.Outcome, err error) {
	switch outcome {
	case journal.Failed:
		s.failures = append(s.failures, err)
	case journal.Cancelled:
		s.cancelled = true
	case journal.Held:
		s.held = true
	case journal.Paused:
		s.paused = true
	}
}

// Verdict returns the worst of the outcomes. stopped says why tasks were cancelled.
func (s *Step) Verdict(stopped func() error) (journal.Outcome, error) {
	switch {
	case len(s.failures) > 0 && s.cancelled:
		return journal.Failed, errors.Join(append(s.failures, stopped())...)
	case len(s.failures) == 1:
		return journal.Failed, s.failures[0]
	case len(s.failures) > 0:
		return journal.Failed, errors.Join(s.failures...)
	case s.cancelled:
		return journal.Cancelled, stopped()
	case s.held:
		return journal.Held, nil
	case s.paused:
		return journal.Paused, nil
	default:
		return journal.Done, nil
	}
}
