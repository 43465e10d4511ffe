package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// applyDeadlines makes a run for each thread with a question whose time is up.
func (s *Server) applyDeadlines(ctx context.Context) (failures error) {
	err := s.eachThread(ctx, store.Filter{DueBy: time.Now()}, func(thread store.Thread) (bool, error) {
		if graph := s.graphOf(thread); graph != nil && !thread.Leased {
			failures = errors.Join(failures, s.applyDeadline(ctx, graph, thread))
		}
		return true, ctx.Err()
	})
	return errors.Join(failures, err)
}

func (s *Server) applyDeadline(ctx context.Context, graph *servedGraph, thread store.Thread) error {
	owner := ownerOf(thread)
	sub := submission{
		// Every replica derives the same ID, so only the first makes the run.
		id:          derivedID("deadline", thread.ID, fmt.Sprint(thread.Created.UnixMicro(), thread.Head)),
		fingerprint: "deadline", thread: thread.ID, deadline: thread.Deadline,
		caller:  Caller{ID: owner, Admin: owner == ""},
		request: streaming(wire.RunCreate{AssistantID: graph.id}),
	}
	// The run goes on with the settings of the one that asked.
	last, err := s.queue.List(ctx, "", ledger.Query{Parent: thread.ID, Owner: owner, Newest: true, Limit: 1})
	if err != nil {
		return err
	}
	if len(last) > 0 {
		asked := last[0].Request
		sub.caller = callerOf(last[0])
		sub.request = streaming(wire.RunCreate{
			AssistantID: graph.id, Config: asked.Config, Context: asked.Context, Durability: asked.Durability,
			InterruptBefore: asked.InterruptBefore, InterruptAfter: asked.InterruptAfter,
			StreamMode: asked.StreamMode, StreamSubgraphs: asked.StreamSubgraphs,
		})
		if s.webhooks.Allow.Allows(asked.Webhook) {
			sub.request.Webhook = asked.Webhook
		}
		if _, err := s.findAssistant(ctx, sub.caller, asked.AssistantID); err == nil && last[0].Graph == graph.id {
			sub.request.AssistantID = asked.AssistantID
		}
	}
	sub.request.Metadata = wire.Object{"deadline": wire.Raw(thread.Deadline.UTC())}
	if active, err := s.queue.Active(ctx, thread.ID); active != "" || err != nil {
		return err // that run may answer the question
	}
	_, err = s.submit(ctx, sub)
	return err
}
