// Package journal is a thread as it is stored: the records, the [Machine] that
// they fold into, and the reading and writing of both. It needs none of the
// user's code. docs/format.md describes the format.
package journal

import (
	"encoding/json"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/plan"
)

// Format is the latest version of the records that this package reads. Each is
// written with the lowest that it can have: see [Record.format].
const Format = 2

// Kind says what a record does.
type Kind string

// The kinds of record.
const (
	KindRun      Kind = "run"      // a verb begins
	KindStep     Kind = "step"     // a checkpoint: one step ends and the next begins
	KindEdit     Kind = "edit"     // a checkpoint within a step
	KindEnd      Kind = "end"      // an attempt at an action ends
	KindAsk      Kind = "ask"      // a question opens
	KindAnswer   Kind = "answer"   // a question is answered
	KindBreak    Kind = "break"    // a step meets its breakpoint
	KindFail     Kind = "fail"     // a verb ends with an error
	KindBranch   Kind = "branch"   // the thread goes back to the checkpoint From
	KindRewind   Kind = "rewind"   // the thread is again as it was at From
	KindSnapshot Kind = "snapshot" // nothing changes

	KindWait   Kind = "wait"   // a wait opens
	KindSettle Kind = "settle" // a wait ends, or never had to open
	KindCancel Kind = "cancel" // the thread is cancelled
	KindAside  Kind = "aside"  // mail could not be used
)

// Source says what made a checkpoint.
type Source string

// The sources of a checkpoint. A step that ends in the usual way has none.
const (
	SourceInput    Source = "input"
	SourceEdit     Source = "edit"
	SourceRedirect Source = "redirect"
	SourceAbandon  Source = "abandon"
	SourceReplay   Source = "replay"
	SourceFork     Source = "fork"
	SourceMigrate  Source = "migrate"
	SourceCancel   Source = "cancel"
)

// Outcome is how an attempt ended.
type Outcome string

// The outcomes of an attempt.
const (
	Done      Outcome = "done"
	Paused    Outcome = "paused"    // it waits for an answer
	Held      Outcome = "held"      // it met a breakpoint, and goes on with the next verb
	Failed    Outcome = "failed"    // it is tried again with the next verb
	Cancelled Outcome = "cancelled" // likewise
	Cached    Outcome = "cached"    // it is done, with the writes of an earlier task
	Reused    Outcome = "reused"    // it was done before, and did not run
	Expired   Outcome = "expired"   // a question got its default answer
)

// Record is one entry of a journal. Which fields it has depends on its kind.
type Record struct {
	Format int  `json:"v"`
	Kind   Kind `json:"t"`
	// At locates the action that the record is about, or the call whose frame it
	// is about. It is empty for the root frame.
	At string `json:"at,omitempty"`
	// Time is in microseconds since 1970, and orders nothing.
	Time int64 `json:"ts,omitempty"`

	// Ops are a task's writes, or the input or edit that makes a checkpoint.
	Ops []delta.Op `json:"ops,omitempty"`

	Source Source `json:"source,omitempty"`
	// Merged are the results of the user's reducers. They apply last.
	Merged []delta.Op `json:"merged,omitempty"`
	plan.Position

	Outcome Outcome `json:"outcome,omitempty"`
	// Took is the length of an attempt in microseconds.
	Took int64 `json:"took,omitempty"`
	// Chose are the tasks that a task picked by route, Goto or send.
	Chose []plan.Task `json:"chose,omitempty"`
	// Value is a call's result, or an answer.
	Value json.RawMessage `json:"value,omitempty"`

	Extra
}

// Extra are the fields that the records of a plain step do without.
type Extra struct {
	Run *Run `json:"run,omitempty"`
	// Nonce is the random value that names the steps from here on.
	Nonce string `json:"nonce,omitempty"`
	From  int64  `json:"from,omitempty"`

	Enter    *Entry    `json:"enter,omitempty"`
	Rewrite  *Rewrite  `json:"rewrite,omitempty"`
	Question *Question `json:"question,omitempty"`

	Error string `json:"error,omitempty"`
	// Exit are the nodes of the parent graph that a task hands off to.
	Exit []string `json:"exit,omitempty"`
	// Waiting are the keys of the calls that a paused action waits for.
	Waiting []string `json:"waiting,omitempty"`
	// Reused are further calls whose records stood in for them in the attempt.
	Reused []Span `json:"reused,omitempty"`
	// Handling is the error that a task's handler is to be given, and then its causes.
	Handling []string                   `json:"handling,omitempty"`
	Notes    map[string]json.RawMessage `json:"notes,omitempty"`
	// Memory is what a task remembers on behalf of a remote graph.
	Memory Memories `json:"memory,omitempty"`

	// Wait is what opens. On a failed attempt it is the timer of a durable retry.
	Wait *Wait `json:"wait,omitempty"`
	// Won is the arm that ends a wait, and Lost are the keys of the futures that lose.
	Won  int      `json:"won,omitempty"`
	Lost []string `json:"lost,omitempty"`
	// Raced says that a future finished before its race's time was up.
	Raced bool `json:"raced,omitempty"`
	// Woken is a wake-up that came beneath an attempt too late for it. See [Action.Woken].
	Woken int64 `json:"woken,omitempty"`
	// Taken leaves the mailbox in the record's own commit. Aside was taken earlier, and
	// has turned out not to decode.
	Taken []Letter `json:"taken,omitempty"`
	Aside *Aside   `json:"aside,omitempty"`
	// By is who gave an answer, or for whom a signal has started a turn.
	By string `json:"by,omitempty"`
	// Senders sent what ends a wait, where the letters were taken by another thread or branch.
	Senders []string `json:"senders,omitempty"`
	// Given is what an effect was given.
	Given *Given `json:"given,omitempty"`
	// Unwind locates the subgraphs that a cancellation must undo.
	Unwind []string `json:"unwind,omitempty"`
	// Decisions are those of the records that pruning has dropped before this one.
	Decisions []Decision `json:"decisions,omitempty"`

	// Snapshot is the machine after this record, which makes all earlier records
	// unnecessary. Pruning adds one to a record of any kind.
	Snapshot *Machine `json:"snapshot,omitempty"`
}

// Run describes one call of a verb.
type Run struct {
	ID      string `json:"id"`
	Verb    string `json:"verb"`
	Graph   string `json:"graph"`
	Version int    `json:"version,omitempty"`
	// Link lets telemetry tie the next run to this one.
	Link string `json:"link,omitempty"`
	// By is who called the verb.
	By string `json:"by,omitempty"`
	// Reuse is set on a branch that takes results from the one that it leaves.
	Reuse *Reuse `json:"reuse,omitempty"`
	// Parent is set on the first run of a thread that Spawn made.
	Parent *Parent `json:"parent,omitempty"`
	// Senders are the [Machine.Senders] of the thread that spawned or calls this one.
	Senders []string `json:"senders,omitempty"`
}

// Reuse says where a branch finds its results, until the thread's next input.
type Reuse struct {
	// Head is the last record of the old branch.
	Head    int64 `json:"head"`
	Answers bool  `json:"answers,omitempty"`
}

// Parent is where a spawned thread reports its end.
type Parent struct {
	Thread string `json:"thread"`
	Topic  string `json:"topic"`
}

// VerbEdit is the one verb that leaves a thread's failure standing.
const VerbEdit = "edit"

// Entry starts a frame.
type Entry struct {
	Graph   string `json:"graph"`
	Version int    `json:"version,omitempty"`
	// Shared are the fields that the frame takes from its caller, and whose
	// writes it hands back.
	Shared []string `json:"shared,omitempty"`
	// Seed applies on top of those fields, and is not handed back.
	Seed []delta.Op `json:"seed,omitempty"`
	// Remember is the key under which the frame's state is recalled and kept.
	Remember string `json:"remember,omitempty"`
	// Undo means that the graph has work to do if its thread is cancelled.
	Undo bool `json:"undo,omitempty"`
	// Memory is what a caller on another server remembers for this thread.
	Memory Memories `json:"memory,omitempty"`
}

// Rewrite carries a frame's pending writes over a state migration.
type Rewrite struct {
	Version  int                `json:"version"`
	Writes   map[int][]delta.Op `json:"writes,omitempty"` // by task
	Handback []delta.Op         `json:"handback,omitempty"`
}

// Question is what an Ask wants answered.
type Question struct {
	ID       string          `json:"id"`
	Value    json.RawMessage `json:"value"`
	Schema   json.RawMessage `json:"schema"`
	Deadline int64           `json:"deadline,omitempty"` // like Record.Time
	Default  json.RawMessage `json:"default,omitempty"`
	Name     string          `json:"name,omitempty"`
	// Audience are those who may answer, if not anyone, and Excluded those who may not.
	Audience []string `json:"audience,omitempty"`
	Excluded []string `json:"excluded,omitempty"`
	// Formats means that an answer must also have the formats that Schema names. The first
	// release did not check them, and its questions still take every answer that they did.
	Formats bool `json:"formats,omitempty"`
	// Rejected says why the answer before could not be used.
	Rejected string `json:"rejected,omitempty"`
	// Failures counts the calls that had failed, in the same function, before it was asked.
	Failures int `json:"failures,omitempty"`
	// Within continues the question's path inside a remote graph.
	Within []Hop `json:"within,omitempty"`
}

// Hop is one task on the way down through nested graphs.
type Hop struct {
	Node string `json:"node"`
	Task string `json:"task"`
}

// Memory is the state with which a remembered subgraph last finished.
type Memory struct {
	Version int       `json:"version,omitempty"`
	State   delta.Doc `json:"state"`
	Typed   Typed     `json:"-"`
}

// Memories are keyed by a path of node names.
type Memories map[string]Memory

func (r *Record) isCheckpoint() bool { return r.Kind == KindStep || r.Kind == KindEdit }
func (r *Record) jumps() bool        { return r.Kind == KindBranch || r.Kind == KindRewind }

// isOrigin reports whether folding can start at r, without the record before it.
func (r *Record) isOrigin() bool { return r.Snapshot != nil || r.jumps() }

// known reports whether this release has the kind. A later one may add more.
func (k Kind) known() bool {
	switch k {
	case KindRun, KindStep, KindEdit, KindEnd, KindAsk, KindAnswer, KindBreak, KindFail, KindBranch, KindRewind, KindSnapshot,
		KindWait, KindSettle, KindCancel, KindAside:
		return true
	default:
		return false
	}
}
