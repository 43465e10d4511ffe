package runs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

var (
	errCancelled = errors.New("the run was cancelled")
	errTakenOver = errors.New("the run has passed to another worker")
)

// Attempt is one try at a run in this process.
type Attempt struct {
	Run *Run
	Log *Log
	// Check, if the host sets it, sees the thread each time that its lease is taken,
	// and can refuse it.
	Check func(store.Thread) error
	// NoStates, if the host sets it, spares its observer the StateEvents.
	NoStates bool
	// WantsResult has [Attempt.Do] return the thread with its state.
	WantsResult bool
	// ChildMetadata, if the host sets it, is given to the threads that the run spawns.
	ChildMetadata store.Metadata

	q      *Queue
	cancel context.CancelCauseFunc
	// claimed is no later than the claim.
	claimed time.Time
	// asked are the nodes that the request itself names.
	asked []string
	// graphOfThread is the graph that had written the thread when its lease was taken.
	graphOfThread string
	// scratch is set if the thread need not reach the store.
	scratch *scratchStore
}

// work claims a run and executes it. It returns false if the job is for another process.
func (q *Queue) work(j job) bool {
	ctx, cancel := context.WithCancelCause(q.life)
	defer cancel(nil)
	a := &Attempt{q: q, cancel: cancel}
	seat, ok := q.workers.enter(j, a)
	if !ok {
		return false
	}
	defer seat.leave()

	suspect, err := q.claim(a, j, nil)
	if suspect != nil {
		if !seat.isolate(q.solitude(suspect)) {
			return false
		}
		_, err = q.claim(a, j, seat)
	}
	if a.Run == nil {
		return err == nil
	}
	a.Log = q.newLog(a.Run)
	if suspect != nil {
		defer q.endSolitude(a, seat)()
	}
	q.finish(a, q.execute(ctx, a))
	return true
}

// claim makes the run this attempt's, if it is Ready. A run that is suspected of killing
// its process is returned instead, unless a seat has been isolated for it.
func (q *Queue) claim(a *Attempt, j job, isolated *seat) (suspect *Run, err error) {
	token := rand.Int64() | 1
	a.claimed = time.Now()
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		var claimed, found *Run
		// A claim that a crash of the database loses leaves the run Ready, and the poll hands it out again.
		c := change{thread: j.Thread, request: j.Run, unsynced: true}
		c.edit = func(l *lane) error {
			switch run := l.runs[j.Run]; {
			case run == nil || run.Thread != j.Thread || run.State.Ended():
			case run.Claim == token: // an earlier try took effect, and its reply was lost
				claimed = run.copy()
			case run.State != Ready:
			case run.Crashes.suspect() && isolated == nil:
				found = run.copy()
			default:
				run.Attempt, run.Claim, run.Job = run.Attempt+1, token, j.ID
				run.Crashes.Alone = isolated != nil && isolated.alone
				l.set(run, Running, time.Time{})
				claimed = run.copy()
			}
			return nil
		}
		err := q.change(context.WithoutCancel(q.life), &c)
		if err == nil {
			a.Run = claimed
			return found, nil
		}
		q.warn("claim a run", err)
		if !sleep(q.life, delay) {
			return nil, err
		}
	}
}

// verdict is what came of an attempt: an outcome, or else a reason for another.
type verdict struct {
	Outcome
	again retryReason
	cause error
	after time.Duration
}

// retryReason is also an attribute of a metric.
type retryReason string

const (
	reasonShutdown retryReason = "shutdown"
	reasonStore    retryReason = "store"
	reasonGraph    retryReason = "graph"
	reasonCrash    retryReason = "crash"
	reasonTask     retryReason = "task"
)

func (q *Queue) execute(ctx context.Context, a *Attempt) verdict {
	run := a.Run
	switch {
	case run.Cancel != "":
		return verdict{Outcome: Outcome{Status: Cancelled}}
	case run.Crashes.fatal():
		return verdict{Outcome: Outcome{Status: Failed, Crashed: true,
			Error: fmt.Sprintf("the process died %d times during this run; continue the thread to try again", run.Crashes.Count)}}
	case run.Dialect != "" && run.Dialect != q.config.Dialect:
		return verdict{again: reasonGraph, cause: errors.New("the run was made by a server, and only a server can execute it")}
	}
	outcome, err := q.call(ctx, a)
	v := a.judge(ctx, err)
	if v.again == "" {
		outcome.Status, outcome.Error = v.Status, v.Error
		v.Outcome = outcome
	}
	return v
}

func (q *Queue) call(ctx context.Context, a *Attempt) (_ Outcome, err error) {
	defer func() {
		// The engine catches the panics of nodes. This is for a value that panics when it is encoded.
		if value := recover(); value != nil {
			q.config.Logger.ErrorContext(ctx, "run panicked", "run", a.Run.ID, "panic", value, "stack", string(debug.Stack()))
			err = errors.New("the run panicked; the log says where")
		}
	}()
	return q.config.Host.Execute(ctx, a)
}

// judge ends a run only for its own outcome, or because it was cancelled.
func (a *Attempt) judge(ctx context.Context, err error) verdict {
	later, isLater := errors.AsType[*Later](err)
	_, inNode := errors.AsType[*fermata.NodeError](err)
	switch {
	case err == nil:
		return verdict{Outcome: Outcome{Status: Succeeded}}
	case errors.Is(context.Cause(ctx), errCancelled):
		return verdict{Outcome: Outcome{Status: Cancelled}}
	case ctx.Err() != nil:
		return verdict{again: reasonShutdown, cause: ErrStopped}
	case isLater:
		return verdict{again: reasonTask, cause: later.Err, after: later.After}
	case errors.Is(err, ErrUnavailable), errors.Is(err, errTakenOver), errors.Is(err, store.ErrLeaseLost) && !inNode:
		return verdict{again: reasonStore, cause: err}
	case a.isUnfit(err):
		return verdict{again: reasonGraph, cause: err}
	}
	text, _, _ := strings.Cut(err.Error(), "\n\ngoroutine ") // a panic's stack is in the thread's trace
	return verdict{Outcome: Outcome{Status: Failed, Error: text}}
}

// isUnfit reports whether a verb was refused for what another build of the graph wrote.
func (a *Attempt) isUnfit(err error) bool {
	if errors.Is(err, store.ErrNewerFormat) {
		return true
	}
	if !errors.Is(err, fermata.ErrRefused) {
		return false
	}
	if unknown, ok := errors.AsType[*fermata.UnknownNodeError](err); ok && !slices.Contains(a.asked, unknown.Node) {
		return true
	}
	if errors.Is(err, fermata.ErrIncompatible) && a.graphOfThread == a.Run.Graph {
		return true
	}
	// The process that took the request may know a field or a node that this one does not.
	_, badField := errors.AsType[*fermata.StateError](err)
	_, badNode := errors.AsType[*fermata.UnknownNodeError](err)
	return (badField || badNode) && a.Run.Build != "" && a.Run.Build != a.q.build && time.Since(a.Run.Created) < deployTime
}

// deployTime is how long a request that this build refuses waits for the build that took it.
const deployTime = 5 * time.Minute

// thread returns the run's thread. Its verbs wait for the lease, which a worker that
// died, or an edit, may still hold.
func (a *Attempt) thread() *fermata.Thread[fermata.Values] {
	var s store.Store = checkedStore{a.q.Store, a}
	if a.scratch != nil {
		a.scratch.Store, s = s, a.scratch
	}
	return a.q.graphs[a.Run.Graph].Thread(s, a.Run.Thread).With(a.Run.options())
}

func (s *Spec) options() fermata.Options { return fermata.Options{RunID: s.ID, By: s.By, Wait: true} }

// checkedStore gives up a lease that its attempt should not use.
type checkedStore struct {
	store.Store
	attempt *Attempt
}

func (s checkedStore) Unwrap() store.Store { return s.Store }

func (s checkedStore) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	thread, err := s.Store.Acquire(ctx, lease)
	if err != nil || lease.Thread != s.attempt.Run.Thread { // a node may spawn a child
		return thread, err
	}
	return thread, s.attempt.check(ctx, thread) // the engine releases the lease after an error
}

// mayBeLate reports whether the process may have frozen with no lease, and so lost the
// run, which others then finished.
func (a *Attempt) mayBeLate() bool { return time.Since(a.claimed) > a.q.ttl()/2 }

func (a *Attempt) check(ctx context.Context, thread store.Thread) error {
	a.graphOfThread = thread.Graph
	// A first attempt takes a scratch thread to be empty, so none is written under a claim
	// that a crash of the database has lost. A crash after this look loses the lease too.
	if a.mayBeLate() || a.scratch != nil {
		found, err := a.q.List(ctx, Query{IDs: []string{a.Run.ID}, Brief: true})
		if err != nil {
			return err
		}
		if len(found) == 0 || found[0].Claim != a.Run.Claim || !found[0].State.executing() {
			return errTakenOver
		}
	}
	if a.Check != nil {
		return a.Check(thread)
	}
	return nil
}
