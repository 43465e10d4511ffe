package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/webhook"
	"github.com/fermata/fermata/store"
)

// host is the server as its queue sees it.
type host struct{ *Service }

// Execute implements [runs.Host].
func (h host) Execute(ctx context.Context, attempt *runs.Attempt) (runs.Outcome, error) {
	if attempt.Run.IsTask() {
		return runs.Outcome{}, h.deliver(ctx, attempt.Run)
	}
	run, err := h.Queue.Decode(attempt.Run)
	if err != nil {
		return runs.Outcome{}, err
	}
	ctx = runContext(ctx, run)
	attempt.Check = func(thread store.Thread) error { return checkThread(run, thread) }
	graph := h.runnable[run.Graph]
	attempt.NoStates = !slices.ContainsFunc(run.Request.StreamMode, readsStates)
	attempt.WantsResult = needsValues(run) || !attempt.NoStates
	if run.Temporary && run.Owner != "" { // its own thread has no owner to pass on
		attempt.ChildMetadata = store.Metadata{LabelOwner: wire.Raw(run.Owner)}
	}
	v := h.view(graph, run.Thread)
	var observe func(fermata.Event)
	if len(run.Request.StreamMode) > 0 {
		observe = h.newEventWriter(ctx, v, run, attempt.Log).write
	}

	var last Snapshot
	command, err := v.commandOf(ctx, graph, run)
	if err == nil {
		last, err = attempt.Do(ctx, command, observe)
	}
	ended, open := runs.OutcomeOf(last, err), InterruptsOf(last.Interrupts)
	outcome := queue.Outcome{Checkpoint: int64(ended.Checkpoint), Paused: ended.Paused, Interrupts: v.Bundler(open)(open)}
	if err != nil {
		outcome.Error = Classify(err)
	}
	if last.Status != "" && needsValues(run) {
		outcome.Values = v.Values(last)
	}
	if outcome.Paused && observe != nil {
		observe(PausedEvent{Outcome: outcome, State: last.State})
	}
	return outcome.Encode(run, ended), err
}

// needsValues reports whether anyone is sure to want a run's last values, which on a
// long thread cost more than the run.
func needsValues(run *queue.Run) bool {
	return run.Awaited || run.Temporary || run.Request.Webhook != ""
}

// checkThread makes sure that a run's thread has not been deleted, and perhaps made again by another caller.
func checkThread(run *queue.Run, thread store.Thread) error {
	if run.Temporary || run.Command != nil || !thread.Created.IsZero() && OwnerOf(thread) == run.Owner {
		return nil
	}
	return fmt.Errorf("thread %q: %w", run.Thread, store.ErrNotFound)
}

// Announce implements [runs.Host].
func (h host) Announce(ended *runs.Run) (runs.Spec, bool) {
	run, err := h.Queue.Decode(ended)
	if err != nil {
		h.Config.Logger.Error("could not make a run's webhook", "run", ended.ID, "error", err)
		return runs.Spec{}, false
	}
	body := wire.Webhook{Run: run.Wire(), Values: run.Outcome.Values, Interrupts: run.Outcome.Interrupts}
	id := DerivedID("webhook", run.ID, run.Created.String()) // a keyed run's ID can come again once it is deleted
	return webhook.Task(id, run.Request.Webhook, wire.Raw(body)), true
}

// deliver sends a webhook, unless its thread has been deleted since.
func (h host) deliver(ctx context.Context, task *runs.Run) error {
	if !task.Temporary {
		if _, err := h.Store.Get(ctx, task.Thread); errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return h.webhooks.Deliver(ctx, task, h.Queue.Tick())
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
	thread, err := s.Store.Get(ctx, run.Thread)
	if err == nil {
		err = checkThread(run, thread)
	}
	if err != nil {
		return nil, err
	}
	v := s.ViewOf(thread)
	found, err := v.At(ctx, cmp.Or(fermata.CheckpointID(run.Outcome.Checkpoint), Latest))
	return v.Values(found), err
}
