package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// applyDeadlines makes a run for each thread with a question whose time is up.
func (s *Service) applyDeadlines(ctx context.Context) (failures error) {
	// An answer that was accepted at the last moment may still be on its way to the queue.
	err := s.EachThread(ctx, store.Filter{DueBy: time.Now().Add(-s.Queue.Tick() / 4)}, func(thread store.Thread) (bool, error) {
		if graph := s.GraphOf(thread); graph != nil && !thread.Leased {
			failures = errors.Join(failures, s.applyDeadline(ctx, graph, thread))
		}
		return true, ctx.Err()
	})
	return errors.Join(failures, err)
}

func (s *Service) recentRuns(ctx context.Context, thread store.Thread) ([]*queue.Run, error) {
	const recent = 20
	return s.Queue.List(ctx, "", ledger.Query{Parent: thread.ID, Owner: OwnerOf(thread), Newest: true, Limit: recent})
}

func holdsAnAnswer(run *queue.Run) bool {
	return !run.Ended() && Deref(run.Request.Command).Resume != nil
}

// answeredAsOf returns the time by which a new run judges deadlines: now, unless that
// would apply a default in place of an answer that came in time and is still waiting.
func (s *Service) answeredAsOf(ctx context.Context, thread store.Thread, now time.Time) (time.Time, error) {
	if !isDue(thread, now) {
		return now, nil
	}
	runs, err := s.recentRuns(ctx, thread)
	for _, run := range runs {
		if holdsAnAnswer(run) && run.AsOf.Before(now) {
			now = run.AsOf
		}
	}
	return now, err
}

func (s *Service) applyDeadline(ctx context.Context, graph *Graph, thread store.Thread) error {
	owner := OwnerOf(thread)
	runs, err := s.recentRuns(ctx, thread)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(runs, holdsAnAnswer) {
		return nil // an answer that came in time is waiting for its turn
	}
	last := new(queue.Run)
	if len(runs) > 0 {
		last = runs[0]
	}
	// A run for this deadline may have been cancelled or refused. Tries then grow rarer.
	if wait := max(5*s.Queue.Tick(), last.Updated.Sub(thread.Deadline)); last.Deadline.Equal(thread.Deadline) && time.Since(last.Updated) < wait {
		return nil
	}
	sub := Submission{
		// Every replica derives the same ID, so only the first makes the run.
		ID:          DerivedID("deadline", thread.ID, last.ID, fmt.Sprint(thread.Created.UnixMicro(), thread.Head)),
		Fingerprint: "deadline", Thread: thread.ID, deadline: thread.Deadline,
		Caller:  Caller{ID: owner, Admin: owner == ""},
		Request: Streaming(wire.RunCreate{AssistantID: graph.ID}),
	}
	// The run goes on with the settings of the one that asked.
	if i := slices.IndexFunc(runs, func(run *queue.Run) bool { return run.Outcome.Checkpoint != 0 }); i >= 0 {
		asked := runs[i].Request
		sub.Caller = CallerOf(runs[i])
		sub.Request = Streaming(wire.RunCreate{
			AssistantID: graph.ID, Config: asked.Config, Context: asked.Context, Durability: asked.Durability,
			InterruptBefore: asked.InterruptBefore, InterruptAfter: asked.InterruptAfter,
			StreamMode: asked.StreamMode, StreamSubgraphs: asked.StreamSubgraphs,
		})
		if s.webhooks.Allow.Allows(asked.Webhook) {
			sub.Request.Webhook = asked.Webhook
		}
		if _, err := s.FindAssistant(ctx, sub.Caller, asked.AssistantID); err == nil && runs[i].Graph == graph.ID {
			sub.Request.AssistantID = asked.AssistantID
		}
	}
	sub.Request.Metadata = wire.Object{"deadline": wire.Raw(thread.Deadline.UTC())}
	if active, err := s.Queue.Active(ctx, thread.ID); active != "" || err != nil {
		return err // that run may answer the question
	}
	for {
		run, err := s.Submit(ctx, sub)
		if err != nil || !run.Hidden() {
			return err
		}
		sub.ID = DerivedID("deadline", run.ID) // that try was rolled back or deleted, so it was not listed
	}
}
