package langgraph

import (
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
		web.ListRoute("GET "+thread+"/history", "List checkpoints, newest first", api.getHistory).WithQuery("limit", "before", "select"),
		web.ListRoute("POST "+thread+"/history", "Search checkpoints, newest first", api.queryHistory),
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
	p, at := api.presenterOf(c.Ctx, thread), core.Deref(query.Checkpoint)
	c.Members = query.Select
	input, err := p.InputOf(c.Ctx, at.ID)
	if err != nil {
		return wire.State{}, err
	}
	if input != nil && hasArrival(*input) {
		state := p.arrival(*input)
		values, err := p.before(c.Ctx, *input)
		state.Values = p.Show(input.Graph, values)
		return state, err
	}
	id, err := p.Resolve(c.Ctx, at)
	if err != nil || id == 0 {
		return p.origin(thread.Created), err
	}
	found, err := p.At(c.Ctx, id)
	return p.present(found, query.Subgraphs), err
}

func (api *API) updateState(c *web.Call, update wire.StateUpdate) (wire.StateUpdated, error) {
	thread, err := c.Thread()
	if err != nil {
		return wire.StateUpdated{}, err
	}
	if err := api.CheckIdle(c.Ctx, thread.ID); err != nil {
		return wire.StateUpdated{}, err
	}
	edited, err := api.Edit(c.Ctx, c.Caller, thread, update, nil, c.Work, link.Control{Once: c.Retried, Retried: c.Retried})
	return wire.StateUpdated{Checkpoint: edited, Configurable: edited}, err
}
