package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/fermata/fermata/internal/engine/codec"
)

// Wait is a race between things that have yet to happen. Most have one arm.
type Wait struct {
	ID   string `json:"id"`
	Arms []Arm  `json:"arms"`
	// Began is the time from which its timers run, and Since the record that opened it.
	Began int64 `json:"began,omitempty"`
	Since int64 `json:"since,omitempty"`
	// Within continues the wait's path inside a remote graph.
	Within []Hop `json:"within,omitempty"`
}

// Arm is one way in which a wait can end. A question with a deadline has an Until too.
type Arm struct {
	Question *Question `json:"question,omitempty"`
	Topic    string    `json:"topic,omitempty"`
	Until    int64     `json:"until,omitempty"`
	// Future is the key of a call beside the wait.
	Future string `json:"future,omitempty"`
}

// Settlement says how a wait or a question ended. By is empty if the clock ended it.
type Settlement struct {
	Won int    `json:"won,omitempty"`
	By  string `json:"by,omitempty"`
	At  int64  `json:"at,omitempty"`
	// Began is the wait's, if one was opened.
	Began int64 `json:"began,omitempty"`
}

// Awaited returns what the action waits for, or nil. A plain question is a wait of one arm.
func (a *Action) Awaited() *Wait {
	switch {
	case a.Outcome == Done:
		return nil
	case a.Question != nil:
		return &Wait{ID: a.Question.ID, Arms: []Arm{{Question: a.Question, Until: a.Question.Deadline}}}
	default:
		return a.Wait
	}
}

// PathOfWait is [Machine.Path] for an action that waits, perhaps on behalf of a remote graph.
func (m *Machine) PathOfWait(a *Action) []Hop {
	path := m.Path(a)
	if len(a.Wait.Within) == 0 {
		return path
	}
	return append(path[:len(path)-1], a.Wait.Within...) // the last hop only stands in
}

// Timer returns the arm whose time is up first, and when. That is 0 if none has a time.
func (w *Wait) Timer() (arm int, until int64) {
	for i, candidate := range w.Arms {
		if candidate.Until != 0 && (until == 0 || candidate.Until < until) {
			arm, until = i, candidate.Until
		}
	}
	return arm, until
}

// TakesMail reports whether an answer or a signal could end the wait.
func (w *Wait) TakesMail() bool {
	return slices.ContainsFunc(w.Arms, func(arm Arm) bool { return arm.Question != nil || arm.Topic != "" })
}

// armID is what the store and the mail call an arm.
func (w *Wait) armID(arm int) string {
	if q := w.Arms[arm].Question; q != nil {
		return q.ID
	}
	return w.ID + "/" + strconv.Itoa(arm)
}

// Future returns the call that an arm of a's races, or nil.
func (a *Action) Future(arm Arm) *Action {
	if a.parent == nil {
		return nil
	}
	return a.parent.Calls[arm.Future]
}

// BackingOff reports whether the action has failed, and waits to be tried again.
func (a *Action) BackingOff() bool { return a.Wait != nil && a.Tries > 0 }

func (a *Action) open(seq int64, wait *Wait) {
	a.Outcome, a.Wait = Paused, &Wait{ID: wait.ID, Arms: wait.Arms, Began: wait.Began, Since: seq, Within: wait.Within}
	for _, arm := range wait.Arms {
		if future := a.Future(arm); future != nil {
			future.Lost = false // the race is run again if its winner did not decode
		}
	}
}

// settle ends the action's wait, and wakes every action above it.
func (a *Action) settle(seq int64, r *Record) (err error) {
	wasOpen := a.Outcome == Paused
	if a.BackingOff() {
		a.Outcome = ""
	} else {
		a.Outcome, a.Settled = Done, &Settlement{Won: r.Won, By: r.By, At: r.Time}
		if a.Wait != nil {
			a.Settled.Began = a.Wait.Began
		}
		if len(r.Taken) == 1 {
			a.Settled.By, a.Settled.At = r.Taken[0].By, r.Taken[0].Sent
		}
		if a.Value, err = r.result(a); err != nil {
			return err
		}
	}
	if a.Question != nil {
		a.Given = Digest(a.Question.Value)
	}
	a.Wait = nil
	if a.Question != nil && a.Question.Failures == 0 {
		a.Question = nil
	}
	for _, key := range r.Lost {
		if future := a.Future(Arm{Future: key}); future != nil {
			future.Lost = true
		}
	}
	// An action that is backing off stays paused, and sees the news when its timer ends.
	for above := a; wasOpen && above != nil && !above.BackingOff(); above = above.Above() {
		above.Woken = seq
		if above.Outcome == Paused {
			above.Outcome = ""
		}
	}
	return nil
}

// result returns what a record that ends a's wait gives it. A signal's value is stored
// only with its letter.
func (r *Record) result(a *Action) (json.RawMessage, error) {
	switch {
	case len(r.Taken) == 0 || r.Value != nil:
		return r.Value, nil
	case ParseKey(a.Name).Kind != CallDrain:
		return r.Taken[0].Value, nil
	}
	values := make([]json.RawMessage, len(r.Taken))
	for i, letter := range r.Taken {
		values[i] = letter.Value
	}
	return codec.Encode(nil, values)
}

// wokenSince returns the last wake-up beneath an attempt that is ending, among the calls
// and tasks that it had already given up on.
func (a *Action) wokenSince(waiting []string) (woken int64) {
	for _, key := range waiting {
		if call := a.Calls[key]; call != nil {
			woken = max(woken, call.Woken)
		}
	}
	if a.Frame != nil {
		woken = max(woken, a.Frame.Woken())
	}
	return woken
}

// Woken returns the last wake-up that the frame's tasks have not seen, or 0.
func (f *Frame) Woken() (woken int64) {
	for i := range f.Tasks {
		woken = max(woken, f.Tasks[i].Woken)
	}
	return woken
}

// cancel closes every wait, and marks the frames that have work to undo.
func (m *Machine) cancel(r *Record) error {
	if len(r.Taken) == 0 {
		return errors.New("the cancellation is missing")
	}
	m.Cancellation, m.Failure, m.Root.Unwinding = new(r.Taken[0]), "", true
	m.Root.walk(func(a *Action) bool {
		if a.Outcome != Done {
			a.Outcome, a.Error, a.Question, a.Wait, a.Woken, a.Tries = "", "", nil, nil, 0, 0
		}
		return a.Outcome != Done
	})
	for _, at := range r.Unwind {
		call, err := m.locate(at)
		if err != nil || call == nil || call.Frame == nil {
			return fmt.Errorf("there is no graph at %q", at)
		}
		call.Frame.Unwinding = true
	}
	return nil
}

// MustUnwind reports whether a subgraph directly beneath the action has yet to be undone.
func (a *Action) MustUnwind() (must bool) {
	a.walk(func(call *Action) bool {
		f := call.Frame
		must = must || f != nil && (f.Unwinding || f.Cancelled && f.Unfinished())
		return f == nil && call.Outcome != Done
	})
	return must
}

// Abandoned reports a call that its task no longer comes to, and so cannot enter again.
func (a *Action) Abandoned() bool {
	return a != nil && (a.Withdrawn || a.Lost || a.parent.Abandoned())
}

// FirstFinished returns the arm of a's wait whose future finished first, and the record
// with which it did. The arm is -1 if none has.
func (a *Action) FirstFinished(wait *Wait) (arm int, ended int64) {
	arm = -1
	for i := range wait.Arms {
		if future := a.Future(wait.Arms[i]); future != nil && future.Outcome == Done && (arm < 0 || future.Ended < ended) {
			arm, ended = i, future.Ended
		}
	}
	return arm, ended
}
