package langgraph

import (
	"cmp"
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

func (api *API) getHistory(c *web.Call, _ web.None, yield func(wire.State) error) error {
	limit, err := c.Number("limit")
	if err != nil {
		return err
	}
	return api.queryHistory(c, wire.HistoryQuery{Limit: limit, Before: &wire.Checkpoint{ID: c.Query("before")}, Select: c.List("select")}, yield)
}

func (api *API) queryHistory(c *web.Call, query wire.HistoryQuery, yield func(wire.State) error) error {
	c.Members = query.Select
	return api.history(c, query, c.Selects("values"), yield)
}

// history yields a page of states, newest first.
func (api *API) history(c *web.Call, query wire.HistoryQuery, withValues bool, yield func(wire.State) error) error {
	thread, err := c.Thread()
	if err != nil {
		return err
	}
	v, scope := api.ViewOf(thread), core.Deref(query.Checkpoint)
	limit, badLimit := web.CheckPage(query.Limit, 0)
	before, badBefore := v.Resolve(c.Ctx, wire.Checkpoint{ID: core.Deref(query.Before).ID})
	only, badOnly := v.Resolve(c.Ctx, wire.Checkpoint{ID: scope.ID})
	if err := cmp.Or(badLimit, badBefore, badOnly, checkFilters(query.Metadata)); err != nil || before == 0 {
		return err
	}
	if only != core.Latest { // as in LangGraph, naming a checkpoint selects it alone
		state, err := api.queryState(c, wire.StateQuery{Checkpoint: &scope, Select: query.Select})
		if err != nil {
			return err
		}
		return yield(state)
	}
	head, err := v.State(c.Ctx)
	if err != nil {
		return err
	}

	options := fermata.HistoryOptions{Before: max(before, 0), AllBranches: true, Subgraphs: query.Subgraphs || scope.NS != ""}
	whole := before != core.Latest && isFirst(c.Ctx, v, before)
	for checkpoint, err := range v.History(c.Ctx, options) {
		if err != nil {
			return err
		}
		whole = checkpoint.Parent == 0
		if scope.NS != "" && !core.InNamespace(checkpoint.Path, scope.NS) || !core.HasAll(metadataOf(checkpoint), query.Metadata) {
			continue
		}
		limit--
		if err := yield(entry(v, head, checkpoint, withValues)); err != nil || limit == 0 {
			return err
		}
	}
	if origin := origin(v, thread); whole && scope.NS == "" && core.HasAll(origin.Metadata, query.Metadata) {
		return yield(origin)
	}
	return nil
}

func isFirst(ctx context.Context, v core.View, id fermata.CheckpointID) bool {
	found, err := v.StateAt(ctx, id)
	return err == nil && found.Checkpoint.Parent == 0
}

// entry shows the newest checkpoint with its open questions, since clients take it for the state.
func entry(v core.View, head core.Snapshot, c fermata.Checkpoint, withValues bool) wire.State {
	if current, ok := core.FindSnapshot(head, func(other fermata.Checkpoint) bool { return other.ID == c.ID }); ok {
		return present(v, current, false)
	}
	state := past(v, c)
	if withValues {
		state.Values = v.Show(c.Graph, c.Values())
	}
	return state
}
