package langgraph

import (
	"cmp"
	"context"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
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
	limit, badLimit := web.CheckPage(query.Limit, 0)
	if err := cmp.Or(err, badLimit, checkFilters(query.Metadata)); err != nil {
		return err
	}
	scope := core.Deref(query.Checkpoint)
	if scope.ID != "" { // as in LangGraph, naming a checkpoint selects it alone
		state, err := api.queryState(c, wire.StateQuery{Checkpoint: &scope, Select: query.Select})
		if err != nil {
			return err
		}
		return yield(state)
	}
	page := historyPage{presenter: api.presenterOf(c.Ctx, thread), query: query, withValues: withValues, room: limit, yield: yield}
	if err := page.fill(c.Ctx); !errors.Is(err, errPageFull) {
		return err
	}
	return nil
}

var errPageFull = errors.New("the page is full")

// historyPage turns checkpoints into a page of history.
type historyPage struct {
	presenter
	query      wire.HistoryQuery
	withValues bool
	room       int
	yield      func(wire.State) error

	// last is the checkpoint before the one at hand, in the order of the page.
	last fermata.Checkpoint
}

func (h *historyPage) fill(ctx context.Context) error {
	before, err := h.start(ctx)
	if err != nil || before == 0 {
		return err
	}
	head, err := h.State(ctx)
	if err != nil {
		return err
	}
	// Subgraphs come before the step that called them, which so learns their checkpoints.
	for c, err := range h.History(ctx, fermata.HistoryOptions{Before: max(before, 0), AllBranches: true, Subgraphs: true}) {
		if err != nil {
			return err
		}
		if ns := core.Namespace(c.Path); ns != "" && h.newest[ns] == 0 {
			h.newest[ns] = c.ID
		}
		if !h.covers(c) {
			continue
		}
		if err := h.addArrival(ctx, c); err != nil {
			return err
		}
		if err := h.addCheckpoint(head, c); err != nil {
			return err
		}
	}
	if err := h.addArrival(ctx, fermata.Checkpoint{}); err != nil {
		return err
	}
	if h.last.ID == 0 || h.last.Parent != 0 || len(h.last.Path) > 0 {
		return nil
	}
	return h.add(h.origin(h.last.Time), nil)
}

// start returns the checkpoint before which the page begins.
func (h *historyPage) start(ctx context.Context) (fermata.CheckpointID, error) {
	id := core.Deref(h.query.Before).ID
	if seq, ok := wire.ParseInputID(id); ok {
		return fermata.CheckpointID(seq), nil
	}
	before, err := h.Resolve(ctx, wire.Checkpoint{ID: id})
	if err != nil || before <= 0 {
		return before, err
	}
	found, err := h.StateAt(ctx, before)
	if err == nil && h.covers(found.Checkpoint) {
		h.last = found.Checkpoint
	}
	if errors.Is(err, store.ErrNotFound) { // any number is a place to begin
		return before, nil
	}
	return before, err
}

func (h *historyPage) covers(c fermata.Checkpoint) bool {
	if ns := core.Deref(h.query.Checkpoint).NS; ns != "" {
		return core.InNamespace(c.Path, ns)
	}
	return len(c.Path) == 0 || h.query.Subgraphs
}

// addCheckpoint shows the newest checkpoint with its open questions, since clients take it for the state.
func (h *historyPage) addCheckpoint(head core.Snapshot, c fermata.Checkpoint) error {
	h.last = c
	if current, ok := core.FindSnapshot(head, func(other fermata.Checkpoint) bool { return other.ID == c.ID }); ok {
		return h.add(h.present(current, false), nil)
	}
	return h.add(h.past(c), func() (wire.Object, error) { return h.Show(c.Graph, c.Values()), nil })
}

// addArrival adds the arrival of the last checkpoint's input, if it has one. That
// waits for the next checkpoint, which is nearly always the one with its values.
func (h *historyPage) addArrival(ctx context.Context, next fermata.Checkpoint) error {
	if !hasArrival(h.last) {
		return nil
	}
	return h.add(h.arrival(h.last), func() (wire.Object, error) {
		if next.ID != 0 && next.ID == h.last.Parent {
			return h.Show(next.Graph, next.Values()), nil
		}
		values, err := h.before(ctx, h.last)
		return h.Show(h.last.Graph, values), err
	})
}

// add yields a state if the query matches it, and only then asks for its values.
func (h *historyPage) add(state wire.State, values func() (wire.Object, error)) (err error) {
	if !core.HasAll(state.Metadata, h.query.Metadata) {
		return nil
	}
	if h.withValues && values != nil {
		if state.Values, err = values(); err != nil {
			return err
		}
	}
	h.room--
	if err := h.yield(state); err != nil || h.room > 0 {
		return err
	}
	return errPageFull
}
