package server

import (
	"cmp"
	"context"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

func (s *Server) stateRoutes() []route {
	const thread = "/threads/{thread_id}"
	return []route{
		jsonRoute("GET "+thread+"/state", "Get a thread's state", s.getState).withQuery("subgraphs", "select"),
		jsonRoute("GET "+thread+"/state/{checkpoint_id}", "Get the state at a checkpoint", s.getState).withQuery("subgraphs", "select"),
		jsonRoute("POST "+thread+"/state/checkpoint", "Get the state at a checkpoint or of a subgraph", s.queryState),
		jsonRoute("POST "+thread+"/state", "Edit the state, or fork it at a checkpoint", once(s, s.updateState)),
		jsonRoute("GET "+thread+"/history", "List checkpoints, newest first", s.getHistory).withQuery("limit", "before", "select"),
		jsonRoute("POST "+thread+"/history", "Search checkpoints, newest first", s.queryHistory),
	}
}

func (s *Server) getState(c *call, _ none) (wire.State, error) {
	subgraphs, err := c.flag("subgraphs")
	if err != nil {
		return wire.State{}, err
	}
	at := &wire.Checkpoint{ID: c.r.PathValue("checkpoint_id")}
	return s.queryState(c, wire.StateQuery{Checkpoint: at, Subgraphs: subgraphs, Select: c.list("select")})
}

func (s *Server) queryState(c *call, query wire.StateQuery) (wire.State, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return wire.State{}, err
	}
	v := s.viewOf(thread)
	c.members = query.Select
	id, err := v.resolve(c.ctx, deref(query.Checkpoint))
	if err != nil || id == 0 {
		return v.origin(thread), err
	}
	found, err := v.at(c.ctx, id)
	return v.present(found, query.Subgraphs), err
}

func (s *Server) getHistory(c *call, _ none) (wire.List[wire.State], error) {
	limit, err := c.number("limit")
	if err != nil {
		return nil, err
	}
	return s.queryHistory(c, wire.HistoryQuery{Limit: limit, Before: &wire.Checkpoint{ID: c.query("before")}, Select: c.list("select")})
}

func (s *Server) queryHistory(c *call, query wire.HistoryQuery) (states wire.List[wire.State], err error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return nil, err
	}
	v, scope := s.viewOf(thread), deref(query.Checkpoint)
	c.members = query.Select
	limit, badLimit := checkPage(query.Limit, 0)
	before, badBefore := v.resolve(c.ctx, wire.Checkpoint{ID: deref(query.Before).ID})
	only, badOnly := v.resolve(c.ctx, wire.Checkpoint{ID: scope.ID})
	if err := cmp.Or(badLimit, badBefore, badOnly); err != nil || before == 0 {
		return nil, err
	}
	if only != latest { // as in LangGraph, naming a checkpoint selects it alone
		state, err := s.queryState(c, wire.StateQuery{Checkpoint: &scope, Select: query.Select})
		return append(states, state), err
	}
	head, err := v.State(c.ctx)
	if err != nil {
		return nil, err
	}

	options := fermata.HistoryOptions{Before: max(before, 0), AllBranches: true, Subgraphs: query.Subgraphs || scope.NS != ""}
	whole := before != latest && v.isFirst(c.ctx, before)
	for checkpoint, err := range v.History(c.ctx, options) {
		if err != nil {
			return nil, err
		}
		whole = checkpoint.Parent == 0
		if scope.NS != "" && !inNamespace(checkpoint.Path, scope.NS) || !hasAll(metadataOf(checkpoint), query.Metadata) {
			continue
		}
		if states = append(states, v.entry(head, checkpoint)); len(states) == limit {
			return states, nil
		}
	}
	if origin := v.origin(thread); whole && scope.NS == "" && hasAll(origin.Metadata, query.Metadata) {
		states = append(states, origin)
	}
	return states, nil
}

func (v view) isFirst(ctx context.Context, id fermata.CheckpointID) bool {
	found, err := v.StateAt(ctx, id)
	return err == nil && found.Checkpoint.Parent == 0
}

// entry shows the newest checkpoint with its open questions, since clients take it for the state.
func (v view) entry(head snapshot, checkpoint fermata.Checkpoint) wire.State {
	if current, ok := findSnapshot(head, func(c fermata.Checkpoint) bool { return c.ID == checkpoint.ID }); ok {
		return v.present(current, false)
	}
	return v.past(checkpoint)
}

func (s *Server) updateState(c *call, update wire.StateUpdate) (wire.StateUpdated, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return wire.StateUpdated{}, err
	}
	if err := s.checkIdle(c.ctx, thread.ID); err != nil {
		return wire.StateUpdated{}, err
	}
	edited, err := s.edit(c.ctx, thread, update, nil, c.work, link.Control{Once: c.retried, Retried: c.retried})
	return wire.StateUpdated{Checkpoint: edited, Configurable: edited}, err
}

func (s *Server) checkIdle(ctx context.Context, thread string) error {
	active, err := s.queue.Active(ctx, thread)
	if active != "" {
		return wire.Errorf(wire.CodeBusy, "thread %q is busy with run %s; wait for it or cancel it", thread, active)
	}
	return err
}

// edit changes a thread without running it, and returns the new checkpoint.
func (s *Server) edit(ctx context.Context, thread store.Thread, update wire.StateUpdate, next []string, runID string, control link.Control) (*wire.Checkpoint, error) {
	v := s.viewOf(thread)
	if v.graph == nil {
		return nil, wire.Errorf(wire.CodeIncompatible,
			"thread %q belongs to no graph that is served here; start a run on it, or set its metadata.graph_id", thread.ID)
	}
	from, err := v.departure(ctx, pointedAt(update.Checkpoint, update.CheckpointID))
	if err != nil {
		return nil, err
	}
	values, err := v.shapes.accept(cmp.Or(deref(from).Graph, v.graph.Name()), update.Values)
	if err != nil {
		return nil, err
	}
	options := fermata.EditOptions{As: update.AsNode, Next: next}
	switch options.As {
	case fermata.End:
		options = fermata.EditOptions{Next: []string{fermata.End}}
	case "__input__":
		options.As = fermata.Start
	}

	control.Hold = true
	handle := v.graph.Thread(s.store, thread.ID).With(fermata.Options{RunID: runID})
	var edited snapshot
	if from != nil && from.ID != 0 && update.AsNode == "" {
		edited, err = link.With(handle, control).Fork(ctx, from.ID, writing(values))
		// A fork inside a subgraph makes its checkpoint there.
		edited, _ = findSnapshot(edited, func(c fermata.Checkpoint) bool { return c.Parent == from.ID })
	} else {
		control.From = numberOf(from)
		edited, err = link.With(handle, control).EditWith(ctx, writing(values), options)
	}
	if errors.Is(err, link.ErrRepeated) {
		edited, err = v.State(ctx)
	}
	return v.pointer(edited.Checkpoint.Path, edited.Checkpoint.ID), err
}

func numberOf(checkpoint *fermata.Checkpoint) *int64 {
	if checkpoint == nil {
		return nil
	}
	return new(int64(checkpoint.ID))
}
