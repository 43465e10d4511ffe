package runs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

var errUndoFirst = errors.New("the run must be undone before it ends")

// finish records what came of an attempt, however long the store takes to come back.
func (q *Queue) finish(a *Attempt, v verdict) {
	defer a.Log.detach()
	events := a.Log.close()
	var ended *Run
	undone := false
	record := func(l *lane) error {
		run := l.runs[a.Run.ID]
		switch {
		case run == nil || run.Claim != a.Run.Claim || run.State.Ended():
			return nil // another attempt has it now, or an earlier try took effect
		case v.again != "":
			l.retry(run, v)
		case run.needsRollback() && !undone:
			return errUndoFirst
		default:
			run.Request, run.LastEvent = a.Run.Request, a.Log.last()
			l.end(run, v.Outcome)
			ended = run
		}
		l.writes.events = append(l.writes.events, events...)
		return nil
	}
	err := q.persist(q.life, "record the end of a run", func(ctx context.Context) error {
		for {
			if v.again == "" && v.Status != Succeeded {
				if err := q.withdraw(ctx, a.Run); err != nil {
					return err
				}
			}
			if err := q.change(ctx, &change{thread: a.Run.Thread, edit: record}); !errors.Is(err, errUndoFirst) {
				return err
			}
			v, undone = a.undo(ctx), true
		}
	})
	if err != nil {
		return
	}
	q.report(a.Run, v)
	switch {
	case ended == nil || ended.IsTask():
	case !ended.Temporary:
		q.nudge() // the run may have left its own thread due, or a child, or its parent
	case a.scratch == nil || a.scratch.leftThread():
		q.spent.add(ended.Thread)
	}
}

func (q *Queue) report(run *Run, v verdict) {
	switch {
	case v.again == reasonShutdown:
		q.metrics.retried(run, v.again)
	case v.again != "":
		q.metrics.retried(run, v.again)
		q.config.Logger.Warn("run was put off", "run", run.ID, "thread", run.Thread, "reason", v.again, "error", v.cause)
	case v.Status == Failed:
		q.config.Logger.Warn("run failed", "run", run.ID, "thread", run.Thread, "error", v.Error)
	default:
		q.config.Logger.Debug("run ended", "run", run.ID, "thread", run.Thread, "status", v.Status)
	}
}

const (
	maxBackoff     = 30 * time.Second
	maxReasonBytes = 1024
	maxUnfitBuilds = 8
)

// retry puts a run off. It keeps its turn on its thread.
func (l *lane) retry(run *Run, v verdict) {
	if !run.State.executing() { // the poll took this worker for dead, and has seen to the run
		run.Crashes.forgive()
		l.touch(run)
		return
	}
	run.Crashes.Alone = false
	if v.again == reasonShutdown {
		l.set(run, Retrying, time.Now())
		return
	}
	reason := v.cause.Error()
	if v.again == reasonStore { // the error may describe the database, and is in the log
		reason = "the store did not answer, or the thread's lease was lost"
	}
	run.Reason = strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
	backoff := min(l.q.Tick()<<min(run.Retries, 16), maxBackoff)
	run.Retries++
	switch v.again {
	case reasonGraph:
		if !slices.Contains(run.UnfitFor, l.q.build) {
			run.UnfitFor = append(slices.Clone(run.UnfitFor[max(len(run.UnfitFor)-maxUnfitBuilds, 0):]), l.q.build)
		}
		l.set(run, Unfit, time.Now().Add(min(5*backoff, maxBackoff)))
	case reasonTask:
		l.set(run, Retrying, time.Now().Add(v.after))
	default:
		l.set(run, Retrying, time.Now().Add(backoff/4))
	}
}

// undo takes back what a run has written. It may have been several verbs.
func (a *Attempt) undo(ctx context.Context) verdict {
	thread := a.q.graphs[a.Run.Graph].Thread(a.q.Store, a.Run.Thread).With(fermata.Options{By: a.Run.By, Wait: true})
	var err error
	for err == nil {
		_, err = thread.Rollback(ctx, a.Run.ID)
	}
	if errors.Is(err, store.ErrNotFound) {
		return verdict{Outcome: Outcome{Status: Cancelled}}
	}
	a.graphOfThread = a.Run.Graph
	return a.judge(ctx, err)
}
