package verdict_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/verdict"
)

var errOwn, errCall, errFatal = errors.New("own"), errors.New("call"), errors.New("fatal")

func TestAnAttemptIsJudgedByItsCalls(t *testing.T) {
	failures := []error{errCall}
	for name, c := range map[string]struct {
		attempt verdict.Attempt
		outcome journal.Outcome
		err     error
	}{
		"it returned nil":              {verdict.Attempt{}, journal.Done, nil},
		"it returned an error":         {verdict.Attempt{Err: errOwn}, journal.Failed, errOwn},
		"it handled a failure":         {verdict.Attempt{Failures: failures}, journal.Done, nil},
		"it ignored a future's":        {verdict.Attempt{Ignored: errCall, Paused: true}, journal.Failed, errCall},
		"it swallowed a pause":         {verdict.Attempt{Paused: true}, journal.Paused, nil},
		"it replaced a pause":          {verdict.Attempt{Err: errOwn, Paused: true}, journal.Paused, nil},
		"it made a pause up":           {verdict.Attempt{Err: errOwn, ErrIsPause: true}, journal.Failed, verdict.ErrFalsePause},
		"it both failed and paused":    {verdict.Attempt{Err: fmt.Errorf("x: %w", errCall), Failures: failures, Paused: true}, journal.Failed, errCall},
		"it met a breakpoint as well":  {verdict.Attempt{Paused: true, Held: true}, journal.Held, nil},
		"it hid a mistake, and paused": {verdict.Attempt{Fatal: errFatal, Paused: true}, journal.Failed, errFatal},
	} {
		if outcome, err := c.attempt.Verdict(); outcome != c.outcome || !errors.Is(err, c.err) {
			t.Errorf("%s: %s, %v; want %s, %v", name, outcome, err, c.outcome, c.err)
		}
	}
}

func TestAStepHasTheWorstOfItsOutcomes(t *testing.T) {
	var step verdict.Step
	stopped := func() error { return errOwn }
	for _, worse := range []journal.Outcome{journal.Done, journal.Paused, journal.Held, journal.Cancelled, journal.Failed} {
		step.Add(worse, errCall)
		step.Add(journal.Done, nil)
		if outcome, _ := step.Verdict(stopped); outcome != worse {
			t.Errorf("with a task that is %s, the step is %s", worse, outcome)
		}
	}
	if _, err := step.Verdict(stopped); !errors.Is(err, errCall) || !errors.Is(err, errOwn) {
		t.Errorf("the error is %v, want both the failure and why the rest stopped", err)
	}
}
