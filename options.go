package fermata

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata/store"
)

// Limits on a run.
const (
	// DefaultStepLimit applies when [Options.StepLimit] is zero.
	DefaultStepLimit = 10_000
	// MaxDepth is how deep subgraphs and calls of [Do] and [Go] can be nested.
	MaxDepth = 64
)

// Durability says when a run's records reach the store. It never changes which
// records those are.
//
// In every mode, input and answers are durable before a node sees them, [Do] and
// [Go] start only once all before them is durable and return only once their
// result is, and everything is durable before a verb returns.
type Durability string

// The durability modes. The zero value is Async.
const (
	// Sync writes records before any work that depends on them. A crash loses the
	// tasks in flight.
	Sync Durability = "sync"
	// Async writes in batches, about 10 ms behind the run. A crash also loses
	// what has not been written yet.
	Async Durability = "async"
	// Exit writes when the run ends, pauses or fails. A crash loses the run's
	// progress.
	Exit Durability = "exit"
)

// Options say how verbs run. Give them to [Graph.With] or [Thread.With]. The
// zero value is ready to use.
//
// A subgraph runs under the options of the run that it is in, but keeps a
// StepLimit of its own.
type Options struct {
	Durability Durability

	// StepLimit is how many steps a graph may take in one verb. Each call of a
	// subgraph counts its own. Zero means [DefaultStepLimit].
	StepLimit int
	// Concurrency is how many nodes may run at once, at all depths together. Zero
	// means no limit.
	Concurrency int

	// BreakBefore and BreakAfter stop the run before or after a step that has one
	// of these nodes, until the next Continue. "team/review" names a node inside a
	// subgraph, and "*" every node of the root graph.
	BreakBefore, BreakAfter []string

	// Abandon lets Run give up an unfinished step, and its open questions with it.
	// What State showed is kept. Set it for one call: thread.With(…).Run(…).
	Abandon bool

	// Reuse has Replay and Fork take results from the branch that they leave.
	Reuse Reuse

	// Wait makes a verb wait for a busy thread, where it would fail with [ErrBusy].
	Wait bool
	// LeaseTTL is how long the thread stays busy if this process dies. Zero means
	// 15 seconds.
	LeaseTTL time.Duration

	// RunID names the run in checkpoints and traces. Empty means a random one.
	// Verbs in a row that have the same ID are one run, also to Rollback.
	RunID string
	// By names who is acting. It is recorded with every verb, answer, signal and
	// cancellation: see [Reader.Decisions]. A server sets it to its caller.
	By string
	// Clock tells the time. Nil means the system's.
	Clock Clock
	// Metadata is merged into the thread's.
	Metadata store.Metadata

	// Interceptors wrap every run, step, task and call. The first is outermost.
	Interceptors []Interceptor
}

// with returns o with the fields that are set in more.
func (o Options) with(more Options) Options {
	o.Durability = cmp.Or(more.Durability, o.Durability)
	o.StepLimit = cmp.Or(more.StepLimit, o.StepLimit)
	o.Concurrency = cmp.Or(more.Concurrency, o.Concurrency)
	o.LeaseTTL = cmp.Or(more.LeaseTTL, o.LeaseTTL)
	o.RunID = cmp.Or(more.RunID, o.RunID)
	o.Reuse = cmp.Or(more.Reuse, o.Reuse)
	o.By = cmp.Or(more.By, o.By)
	if more.Clock != nil {
		o.Clock = more.Clock
	}
	o.Abandon, o.Wait = o.Abandon || more.Abandon, o.Wait || more.Wait
	o.Interceptors = slices.Concat(o.Interceptors, more.Interceptors)
	if more.BreakBefore != nil {
		o.BreakBefore = slices.Clone(more.BreakBefore)
	}
	if more.BreakAfter != nil {
		o.BreakAfter = slices.Clone(more.BreakAfter)
	}
	if len(more.Metadata) > 0 {
		merged := store.Metadata{}
		maps.Copy(merged, o.Metadata)
		maps.Copy(merged, more.Metadata)
		o.Metadata = merged
	}
	return o
}

func (o *Options) clock() Clock {
	if o.Clock == nil {
		return systemClock{}
	}
	return o.Clock
}

func (o *Options) validateBy() error {
	if o.By != "" && store.ValidateID(o.By) != nil {
		return misuse("By must be UTF-8 text of at most %d bytes", store.MaxIDBytes)
	}
	return nil
}

func (o *Options) validate(p *program) error {
	switch {
	case !slices.Contains([]Durability{"", Sync, Async, Exit}, o.Durability):
		return misuse("durability %q is not sync, async or exit", o.Durability)
	case o.Reuse != "" && o.Reuse != ReuseResults && o.Reuse != ReuseAnswers:
		return misuse("Reuse is %q, and must be results or answers", o.Reuse)
	case o.StepLimit < 0 || o.Concurrency < 0 || o.LeaseTTL < 0:
		return misuse("StepLimit, Concurrency and LeaseTTL cannot be negative")
	case o.LeaseTTL > 0 && o.LeaseTTL < time.Millisecond:
		return misuse("a LeaseTTL of %v is too short to hold; give it a unit, as in 15*time.Second", o.LeaseTTL)
	case o.RunID != "" && store.ValidateID(o.RunID) != nil:
		return misuse("RunID must be UTF-8 text of at most %d bytes", store.MaxIDBytes)
	}
	for _, path := range slices.Concat(o.BreakBefore, o.BreakAfter) {
		if !p.mayHave(path) {
			return misuse("the breakpoint %q names no node of graph %q", path, p.name)
		}
	}
	return cmp.Or(o.validateBy(), o.Metadata.Validate())
}
