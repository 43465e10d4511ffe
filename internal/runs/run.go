package runs

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/fermata/fermata"
)

// State is where a run stands.
type State string

// The states of a run that does not yet hold its thread. Later runs may pass the first two.
const (
	// Held belongs to a request that is still accepting or withdrawing the run's
	// answers. If that request dies, the run goes on by itself at its Due.
	Held State = "held"
	// Delayed waits for its Due, and Waiting for the runs before it.
	Delayed State = "delayed"
	Waiting State = "waiting"
)

// The states of the one run whose turn it is on its thread.
const (
	// Queued waits for room under a limit.
	Queued State = "queued"
	// Ready has a job, and Running has been claimed.
	Ready   State = "ready"
	Running State = "running"
	// Cancelling is Running, and its worker is to stop.
	Cancelling State = "cancelling"
	// Retrying waits for its Due after a passing failure.
	Retrying State = "retrying"
	// Unfit waits for a replica whose graph fits the thread.
	Unfit State = "unfit"
)

// The states of a run that has ended.
const (
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	// Hidden was rolled back or deleted. It is kept a while for those who waited for it.
	Hidden State = "hidden"
)

// Sets of states, for a [Query].
var (
	Pending   = []State{Delayed, Waiting, Queued, Ready, Retrying, Unfit}
	Executing = []State{Running, Cancelling}
	Active    = []State{Queued, Ready, Running, Cancelling, Retrying, Unfit}
	Listed    = slices.Concat(Pending, Executing, []State{Succeeded, Failed, Cancelled})
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled || s == Hidden }

// Active reports whether it is the turn of a run in this state.
func (s State) Active() bool { return slices.Contains(Active, s) }

func (s State) executing() bool { return s == Running || s == Cancelling }

// Strategy is what a new run does about the unfinished runs of its thread.
// Interrupt and Rollback are also the two ways to cancel.
type Strategy string

// The strategies. The zero value is Enqueue.
const (
	Enqueue   Strategy = "enqueue"
	Reject    Strategy = "reject"
	Interrupt Strategy = "interrupt"
	Rollback  Strategy = "rollback"
)

// KeyTTL is the least time for which a repeated request is recognised.
const KeyTTL = 24 * time.Hour

// Spec is what a run is to do. The members that JSON leaves out have columns.
type Spec struct {
	ID     string `json:"-"`
	Thread string `json:"-"`
	// Graph is empty for a task: work for the [Host] that takes no turn on the thread,
	// is not listed, and is forgotten when it ends.
	Graph string `json:"-"`
	// Owner is whose share and limit the run counts against.
	Owner string `json:"-"`
	// Of the runs with one LimitKey, at most Limit are handed out at once.
	LimitKey string `json:"-"`
	Limit    int    `json:"limit,omitempty"`
	// Temporary means that the thread is deleted when the run ends.
	Temporary bool `json:"-"`

	// Request is a [Command] as JSON, unless Dialect names a [Host] that reads it.
	Request []byte `json:"-"`
	Dialect string `json:"dialect,omitempty"`
	// By is for [fermata.Options].
	By string `json:"by,omitempty"`
	// Fingerprint is set when the ID is derived from a key, so that the same run may
	// be submitted again. It stands for the request.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Awaited means that the request that made the run waits for its result.
	Awaited bool `json:"awaited,omitempty"`
	// Logged means that the host keeps events of the run.
	Logged bool `json:"logged,omitempty"`
	// Announced means that [Host.Announce] has something to say about its end.
	Announced bool `json:"announced,omitempty"`
	// AsOf is when the request was accepted. Deadlines are judged by it.
	AsOf time.Time `json:"as_of,omitzero"`
}

// IsTask reports whether the spec is of a task, and not of a graph's run.
func (s *Spec) IsTask() bool { return s.Graph == "" }

// isOneOff reports whether the run has a thread to itself that nothing has had before.
// The thread of a keyed run has the same ID each time that the key is used.
func (s *Spec) isOneOff() bool { return s.Temporary && s.Fingerprint == "" }

// Delivery says how a run's answers reach its thread.
type Delivery string

// The ways to deliver answers.
const (
	// Carried answers are known to the run alone, so deadlines must wait for it.
	Carried Delivery = "carried"
	// Reserved answers have closed their questions, and only this run delivers them.
	Reserved Delivery = "reserved"
	// Live answers are in the mailbox, for whichever verb holds the thread.
	Live Delivery = "live"
)

// Outcome is how a run ended.
type Outcome struct {
	// Status is Succeeded, Failed or Cancelled.
	Status State  `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
	// Crashed marks a run that was given up for killing its process.
	Crashed bool `json:"crashed,omitempty"`
	// Checkpoint is where the run left its thread, and Paused whether work remained.
	Checkpoint fermata.CheckpointID `json:"checkpoint,omitempty"`
	Paused     bool                 `json:"paused,omitempty"`
	// Detail is the host's. So is Local, which only those who wait in this process see.
	Detail json.RawMessage `json:"detail,omitempty"`
	Local  any             `json:"-"`
}

// Run is a run's record. A copy shares nothing that is changed in place.
type Run struct {
	Spec
	State   State     `json:"-"`
	Created time.Time `json:"-"`
	Updated time.Time `json:"-"`
	// Due is when the poll is to look at the run, if ever.
	Due time.Time `json:"-"`
	// Gate names the limit that a Queued run waits for.
	Gate gate `json:"-"`

	// Build is that of the process that took the request.
	Build    string   `json:"build,omitempty"`
	Delivery Delivery `json:"delivery,omitempty"`
	// Accepted is set once the request that made the run has been told so.
	Accepted bool `json:"accepted,omitempty"`
	// Cancel is what was asked for, if anything.
	Cancel Strategy `json:"cancel,omitempty"`

	// Attempt counts claims. Claim tells one from another, and Job is its River job.
	Attempt int   `json:"attempt,omitempty"`
	Claim   int64 `json:"claim,omitempty"`
	Job     int64 `json:"job,omitempty"`
	// Retries counts the attempts that were put off, and Reason says why the last was.
	Retries int    `json:"retries,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// UnfitFor lists the builds that could not run it.
	UnfitFor []string `json:"unfit_for,omitempty"`
	Crashes  crashes  `json:"crashes,omitzero"`

	Outcome Outcome `json:"outcome,omitzero"`
	// LastEvent is the ID of the last event of the final attempt.
	LastEvent int64 `json:"last_event,omitempty"`
	// EventsUntil and KeepUntil are when the events and the record expire, if they do.
	EventsUntil time.Time `json:"events_until,omitzero"`
	KeepUntil   time.Time `json:"keep_until,omitzero"`
}

func (r *Run) copy() *Run { return new(*r) }

// earlier takes the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func isDue(due, now time.Time) bool { return !due.IsZero() && due.UnixMicro() <= now.UnixMicro() }
