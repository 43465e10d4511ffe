package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// executor is the server as its queue sees it.
type executor struct{ *Service }

// maxTries is how often a run is executed while the store fails under it.
const maxTries = 5

// Execute implements [queue.Executor].
func (e executor) Execute(ctx context.Context, run *queue.Run, log *queue.Log) (outcome queue.Outcome) {
	ctx = runContext(ctx, run)
	logger := e.Config.Logger
	defer func() {
		// Nodes' panics are caught below. This is for a value that panics when it is emitted.
		if value := recover(); value != nil {
			logger.ErrorContext(ctx, "run panicked", "run", run.ID, "panic", value, "stack", string(debug.Stack()))
			outcome = queue.Outcome{Status: wire.RunError, Error: wire.Errorf(wire.CodeInternal, "the run panicked; the server's log says where")}
		}
	}()
	outcome, err := e.execute(ctx, run, log)
	switch {
	case err == nil:
		outcome.Status = wire.RunSuccess
		logger.DebugContext(ctx, "run ended", "run", run.ID, "thread", run.Thread, "open", len(outcome.Interrupts))
	case ctx.Err() != nil:
		outcome.Status = wire.RunInterrupted
	case (errors.Is(err, store.ErrLeaseLost) || Classify(err) == nil) && run.Attempt-run.Crashes < maxTries:
		logger.WarnContext(ctx, "run was cut short; trying again", "run", run.ID, "thread", run.Thread, "error", err)
		sleep(ctx, time.Duration(run.Attempt-run.Crashes)*e.Queue.Tick())
		outcome.Again = true
	default:
		logger.WarnContext(ctx, "run failed", "run", run.ID, "thread", run.Thread, "error", err)
		outcome.Status, outcome.Error = wire.RunError, e.Explain(ctx, err)
	}
	return outcome
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (e executor) execute(ctx context.Context, run *queue.Run, log *queue.Log) (queue.Outcome, error) {
	graph, err := e.FindGraph(run.Graph)
	if err != nil {
		return queue.Outcome{}, err
	}
	thread, err := e.threadOf(ctx, run)
	if err != nil {
		return queue.Outcome{}, err
	}
	options, err := optionsOf(run.Request)
	if err != nil {
		return queue.Outcome{}, err
	}
	// The lease of a worker that died, or of an edit, may still have to end.
	options.RunID, options.Wait, options.Abandon = run.ID, true, true
	v := e.view(graph, run.Thread)
	d := &driver{run: run, graph: graph, thread: graph.Thread(e.Store, run.Thread).With(options)}
	if len(run.Request.StreamMode) > 0 {
		d.events = e.newEventWriter(ctx, v, run, log)
	}

	var last Snapshot
	if run.Deadline.IsZero() || run.Attempt > 1 || isDue(thread, run.AsOf) {
		last, err = d.drive(ctx, thread)
	} else { // the question was answered in time after all
		last, err = v.State(ctx)
	}
	open := InterruptsOf(last.Interrupts)
	outcome := queue.Outcome{Checkpoint: int64(last.Checkpoint.ID), Interrupts: v.Bundler(open)(open)}
	if last.Status != "" {
		outcome.Values = v.Values(last)
	}
	if outcome.Paused = err == nil && last.Status != fermata.StatusDone; outcome.Paused && d.events != nil {
		d.events.paused(outcome, last)
	}
	return outcome, err
}

func isDue(thread store.Thread, at time.Time) bool {
	return !thread.Deadline.IsZero() && !thread.Deadline.After(at)
}

// threadOf makes sure that the thread has not been deleted, and perhaps made again by another caller.
func (e executor) threadOf(ctx context.Context, run *queue.Run) (store.Thread, error) {
	if run.Temporary {
		return store.Thread{}, nil
	}
	thread, err := e.Store.Get(ctx, run.Thread)
	if errors.Is(err, store.ErrNotFound) || err == nil && OwnerOf(thread) != run.Owner {
		return thread, fmt.Errorf("thread %q: %w", run.Thread, store.ErrNotFound)
	}
	return thread, err
}

// Undo implements [queue.Executor]. A run may have been several verbs, each of which is rolled back.
func (e executor) Undo(ctx context.Context, run *queue.Run) error {
	graph, err := e.FindGraph(run.Graph)
	if err != nil {
		return err
	}
	thread := graph.Thread(e.Store, run.Thread).With(fermata.Options{Wait: true})
	for err == nil {
		_, err = thread.Rollback(ctx, run.ID)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if refusal := Classify(err); refusal != nil {
		return refusal
	}
	return err
}

// Announce implements [queue.Executor].
func (e executor) Announce(run *queue.Run) []ledger.Write {
	if run.Request.Webhook == "" {
		return nil
	}
	body := wire.Webhook{Run: run.Wire(), Values: run.Outcome.Values, Interrupts: run.Outcome.Interrupts}
	id := DerivedID("webhook", run.ID, run.Created.String()) // a keyed run's ID can come again once it is deleted
	return []ledger.Write{e.webhooks.Post(id, run.Request.Webhook, wire.Raw(body))}
}

// Cleanup implements [queue.Executor].
func (e executor) Cleanup(ctx context.Context, run *queue.Run) error {
	if run.Request.Webhook != "" {
		e.webhooks.Wake()
	}
	if !run.Temporary {
		return nil
	}
	thread, err := e.Store.Get(ctx, run.Thread)
	if err == nil && thread.Created.After(run.Updated) {
		// Unless clocks differ, someone has made a thread of their own with this ID since.
		if last, err := fermata.Inspect(e.Store, run.Thread).State(ctx); err != nil || last.RunID != run.ID {
			return err
		}
	}
	if err == nil {
		err = fermata.Delete(ctx, e.Store, run.Thread)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// Result is the reply to those who wait for a run. It fails only if the store does,
// which must not pass for a failure of the run.
func (s *Service) Result(ctx context.Context, run *queue.Run) (wire.Object, error) {
	outcome, err := run.Outcome, error(nil)
	if outcome.Error == nil && outcome.Values == nil && !run.Temporary {
		outcome.Values, err = s.valuesAfter(ctx, run)
	}
	if err != nil {
		if outcome.Error = Classify(err); outcome.Error == nil {
			return nil, err
		}
	}
	if outcome.Error != nil {
		return wire.Object{wire.KeyError: wire.Raw(outcome.Error)}, nil
	}
	return WithInterrupts(outcome), nil
}

// WithInterrupts returns a run's last values, with its open questions if it paused.
func WithInterrupts(outcome queue.Outcome) wire.Object {
	if !outcome.Paused {
		return outcome.Values
	}
	return Merged(outcome.Values, wire.Object{wire.KeyInterrupt: wire.Raw(wire.List[wire.Interrupt](outcome.Interrupts))})
}

func (s *Service) valuesAfter(ctx context.Context, run *queue.Run) (wire.Object, error) {
	thread, err := executor{s}.threadOf(ctx, run)
	if err != nil {
		return nil, err
	}
	v := s.ViewOf(thread)
	found, err := v.At(ctx, cmp.Or(fermata.CheckpointID(run.Outcome.Checkpoint), Latest))
	return v.Values(found), err
}
