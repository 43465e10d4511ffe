package langgraph

import (
	"cmp"
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

func (api *API) stateRoutes() []web.Route {
	const thread = "/threads/{thread_id}"
	return []web.Route{
		web.JSONRoute("GET "+thread+"/state", "Get a thread's state", api.getState).WithQuery("subgraphs", "select"),
		web.JSONRoute("GET "+thread+"/state/{checkpoint_id}", "Get the state at a checkpoint", api.getState).WithQuery("subgraphs", "select"),
		web.JSONRoute("POST "+thread+"/state/checkpoint", "Get the state at a checkpoint or of a subgraph", api.queryState),
		web.JSONRoute("POST "+thread+"/state", "Edit the state, or fork it at a checkpoint", web.Once(api.updateState)),
		web.JSONRoute("GET "+thread+"/history", "List checkpoints, newest first", api.getHistory).WithQuery("limit", "before", "select"),
		web.JSONRoute("POST "+thread+"/history", "Search checkpoints, newest first", api.queryHistory),
	}
}

func (api *API) getState(c *web.Call, _ web.None) (wire.State, error) {
	subgraphs, err := c.Flag("subgraphs")
	if err != nil {
		return wire.State{}, err
	}
	at := &wire.Checkpoint{ID: c.Request.PathValue("checkpoint_id")}
	return api.queryState(c, wire.StateQuery{Checkpoint: at, Subgraphs: subgraphs, Select: c.List("select")})
}

func (api *API) queryState(c *web.Call, query wire.StateQuery) (wire.State, error) {
	thread, err := c.Thread()
	if err != nil {
		return wire.State{}, err
	}
	v := api.ViewOf(thread)
	c.Members = query.Select
	id, err := v.Resolve(c.Ctx, core.Deref(query.Checkpoint))
	if err != nil || id == 0 {
		return origin(v, thread), err
	}
	found, err := v.At(c.Ctx, id)
	return present(v, found, query.Subgraphs), err
}

func (api *API) getHistory(c *web.Call, _ web.None) (wire.List[wire.State], error) {
	limit, err := c.Number("limit")
	if err != nil {
		return nil, err
	}
	return api.queryHistory(c, wire.HistoryQuery{Limit: limit, Before: &wire.Checkpoint{ID: c.Query("before")}, Select: c.List("select")})
}

func (api *API) queryHistory(c *web.Call, query wire.HistoryQuery) (states wire.List[wire.State], err error) {
	thread, err := c.Thread()
	if err != nil {
		return nil, err
	}
	v, scope := api.ViewOf(thread), core.Deref(query.Checkpoint)
	c.Members = query.Select
	limit, badLimit := web.CheckPage(query.Limit, 0)
	before, badBefore := v.Resolve(c.Ctx, wire.Checkpoint{ID: core.Deref(query.Before).ID})
	only, badOnly := v.Resolve(c.Ctx, wire.Checkpoint{ID: scope.ID})
	if err := cmp.Or(badLimit, badBefore, badOnly); err != nil || before == 0 {
		return nil, err
	}
	if only != core.Latest { // as in LangGraph, naming a checkpoint selects it alone
		state, err := api.queryState(c, wire.StateQuery{Checkpoint: &scope, Select: query.Select})
		return append(states, state), err
	}
	head, err := v.State(c.Ctx)
	if err != nil {
		return nil, err
	}

	options := fermata.HistoryOptions{Before: max(before, 0), AllBranches: true, Subgraphs: query.Subgraphs || scope.NS != ""}
	whole := before != core.Latest && isFirst(v, c.Ctx, before)
	for checkpoint, err := range v.History(c.Ctx, options) {
		if err != nil {
			return nil, err
		}
		whole = checkpoint.Parent == 0
		if scope.NS != "" && !core.InNamespace(checkpoint.Path, scope.NS) || !core.HasAll(metadataOf(checkpoint), query.Metadata) {
			continue
		}
		if states = append(states, entry(v, head, checkpoint)); len(states) == limit {
			return states, nil
		}
	}
	if origin := origin(v, thread); whole && scope.NS == "" && core.HasAll(origin.Metadata, query.Metadata) {
		states = append(states, origin)
	}
	return states, nil
}

func isFirst(v core.View, ctx context.Context, id fermata.CheckpointID) bool {
	found, err := v.StateAt(ctx, id)
	return err == nil && found.Checkpoint.Parent == 0
}

// entry shows the newest checkpoint with its open questions, since clients take it for the state.
func entry(v core.View, head core.Snapshot, checkpoint fermata.Checkpoint) wire.State {
	if current, ok := core.FindSnapshot(head, func(c fermata.Checkpoint) bool { return c.ID == checkpoint.ID }); ok {
		return present(v, current, false)
	}
	return past(v, checkpoint)
}

func (api *API) updateState(c *web.Call, update wire.StateUpdate) (wire.StateUpdated, error) {
	thread, err := c.Thread()
	if err != nil {
		return wire.StateUpdated{}, err
	}
	if err := api.CheckIdle(c.Ctx, thread.ID); err != nil {
		return wire.StateUpdated{}, err
	}
	edited, err := api.Edit(c.Ctx, thread, update, nil, c.Work, link.Control{Once: c.Retried, Retried: c.Retried})
	return wire.StateUpdated{Checkpoint: edited, Configurable: edited}, err
}
