package nativeapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

func (api *API) readRoutes() []web.Route {
	const thread = "GET /fermata/threads/{thread_id}"
	return []web.Route{
		web.JSONRoute("GET /fermata/graphs", "List the graphs, each with its topology", api.listGraphs),
		web.JSONRoute("GET /fermata/graphs/{graph_id}", "Get a graph's topology", api.getTopology),
		web.JSONRoute("GET /fermata/inbox", "List open questions across threads", api.listInbox).WithQuery("assigned", "graph", "thread_id", "limit", "offset"),
		web.JSONRoute("GET /fermata/threads", "List threads without their states", api.listEntries).
			WithQuery("graph", "thread_id", "status", "parent", "prefix", "name", "after_id", "limit", "offset"),
		web.JSONRoute(thread, "Get a thread without its state", api.getEntry),
		web.JSONRoute(thread+"/snapshot", "Get a thread as it stands, or at a checkpoint", api.getSnapshot).WithQuery("checkpoint"),
		web.JSONRoute(thread+"/history", "List checkpoints without their states", api.listMoments).
			WithQuery("before", "limit", "all_branches", "subgraphs"),
		web.JSONRoute(thread+"/diff", "Compare the states of two checkpoints", api.getDiff).WithQuery("from", "to"),
		web.JSONRoute(thread+"/trace", "List every attempt at a task or a call", api.listActions).
			WithQuery("run_id", "action_id", "outcome", "limit", "offset"),
		web.JSONRoute(thread+"/answers", "List the answers that a thread has recorded", api.listAnswers).
			WithQuery("question_id", "limit", "offset"),
	}
}

const defaultNativePage = 100

func nativePage(c *web.Call) (limit, offset int, err error) {
	limit, badLimit := c.Number("limit")
	offset, badOffset := c.Number("offset")
	limit, badPage := web.CheckPage(cmp.Or(limit, defaultNativePage), offset)
	return limit, offset, cmp.Or(badLimit, badOffset, badPage)
}

// checkpoint reads a query parameter that names one. It is zero if left out.
func checkpoint(c *web.Call, name string) (fermata.CheckpointID, error) {
	if c.Query(name) == "" {
		return 0, nil
	}
	id, err := wire.ParseCheckpointID(c.Query(name))
	return fermata.CheckpointID(id), err
}

// nativeFilter selects a page of the caller's threads.
func nativeFilter(c *web.Call) (filter store.Filter, err error) {
	filter = store.Filter{Graph: c.Query("graph"), IDs: c.Request.URL.Query()["thread_id"], Order: store.ByUpdated}
	if !c.Caller.Admin {
		filter.Metadata = store.Metadata{core.LabelOwner: wire.Raw(c.Caller.ID)}
	}
	if len(filter.IDs) > web.MaxPage {
		return filter, core.Invalid("thread_id may be given up to %d times", web.MaxPage)
	}
	filter.Limit, filter.Offset, err = nativePage(c)
	return filter, cmp.Or(c.Permit(core.VerbRead, store.Thread{}), err)
}

func (api *API) listGraphs(c *web.Call, _ web.None) (graphs wire.List[wire.ServedGraph], err error) {
	for _, id := range slices.Sorted(maps.Keys(api.Graphs)) {
		inputs, guarded := api.Config.Guarded[id]
		graphs = append(graphs, wire.ServedGraph{
			GraphID: id, Topology: native.TopologyOf(api.Graphs[id].Topology),
			Guarded: guarded, Inputs: inputs, Restricted: guarded && !c.Caller.Admin,
		})
	}
	return graphs, nil
}

func (api *API) getTopology(c *web.Call, _ web.None) (wire.Topology, error) {
	graph, err := api.FindGraph(c.Request.PathValue("graph_id"))
	if err != nil {
		return wire.Topology{}, err
	}
	return native.TopologyOf(graph.Topology), nil
}

func (api *API) listEntries(c *web.Call, _ web.None) (wire.ThreadPage, error) {
	filter, err := nativeFilter(c)
	for _, status := range c.List("status") {
		filter.Statuses = append(filter.Statuses, fermata.Status(status))
		err = cmp.Or(err, oneOfThese("status", fermata.Status(status),
			fermata.StatusDone, fermata.StatusRunning, fermata.StatusPaused, fermata.StatusFailed, fermata.StatusStopped, fermata.StatusCancelled))
	}
	if err != nil {
		return wire.ThreadPage{}, err
	}
	if c.Request.URL.Query().Has("after_id") { // paging by ID skips no thread that changes meanwhile
		filter.Order, filter.AfterID = store.ByID, c.Query("after_id")
	}
	if parent := c.Query("parent"); parent != "" {
		filter = native.Labelled(filter, fermata.MetadataParent, parent)
	}
	if name := c.Query("name"); name != "" {
		return native.ThreadsNamed(c.Ctx, api.Store, filter, name)
	}
	if prefix := c.Query("prefix"); prefix != "" {
		return native.ThreadsWithPrefix(c.Ctx, api.Store, filter, prefix)
	}
	return native.Threads(c.Ctx, api.Store, filter)
}

func oneOfThese[T ~string](name string, value T, choices ...T) error {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return core.OneOf(name, string(value), words...)
}

func (api *API) getEntry(c *web.Call, _ web.None) (wire.ThreadEntry, error) {
	thread, err := c.Thread()
	return native.Describe(thread).Thread, err
}

// pathReader reads the thread in the path, with its graph if that is served.
func (api *API) pathReader(c *web.Call) (*native.Reader, error) {
	thread, err := c.Thread()
	if err != nil {
		return nil, err
	}
	if graph := api.GraphOf(thread); graph != nil {
		return &graph.Thread(api.Store, thread.ID).Reader, nil
	}
	return fermata.Inspect(api.Store, thread.ID), nil
}

func (api *API) getSnapshot(c *web.Call, _ web.None) (wire.Snapshot, error) {
	reader, err := api.pathReader(c)
	at, badAt := checkpoint(c, "checkpoint")
	if err := cmp.Or(err, badAt); err != nil {
		return wire.Snapshot{}, err
	}
	found, err := native.Snapshot(c.Ctx, reader, at)
	dropStacks(&found)
	return found, err
}

func dropStacks(s *wire.Snapshot) {
	s.Error = core.WithoutStack(s.Error)
	for i := range s.Waits {
		s.Waits[i].Error = core.WithoutStack(s.Waits[i].Error)
	}
	for i := range s.Tasks {
		task := &s.Tasks[i]
		task.Error = core.WithoutStack(task.Error)
		for j := range task.Subgraphs {
			dropStacks(&task.Subgraphs[j])
		}
	}
}

func (api *API) listMoments(c *web.Call, _ web.None) (wire.HistoryPage, error) {
	reader, err := api.pathReader(c)
	limit, _, badPage := nativePage(c)
	before, badBefore := checkpoint(c, "before")
	all, badAll := c.Flag("all_branches")
	subgraphs, badSubgraphs := c.Flag("subgraphs")
	if err := cmp.Or(err, badPage, badBefore, badAll, badSubgraphs); err != nil {
		return wire.HistoryPage{}, err
	}
	return native.History(c.Ctx, reader, fermata.HistoryOptions{Before: before, Limit: limit, AllBranches: all, Subgraphs: subgraphs})
}

func (api *API) getDiff(c *web.Call, _ web.None) (wire.Diff, error) {
	reader, err := api.pathReader(c)
	from, badFrom := checkpoint(c, "from")
	to, badTo := checkpoint(c, "to")
	if err := cmp.Or(err, badFrom, badTo); err != nil {
		return wire.Diff{}, err
	}
	if to == 0 {
		return wire.Diff{}, core.Invalid("to must name a checkpoint; from defaults to its parent")
	}
	return native.Diff(c.Ctx, reader, from, to)
}

func (api *API) listActions(c *web.Call, _ web.None) (wire.TracePage, error) {
	reader, err := api.pathReader(c)
	limit, offset, badPage := nativePage(c)
	outcome := fermata.Outcome(c.Query("outcome"))
	badOutcome := oneOfThese("outcome", outcome, fermata.OutcomeDone, fermata.OutcomePaused, fermata.OutcomeHeld, fermata.OutcomeFailed,
		fermata.OutcomeCancelled, fermata.OutcomeCached, fermata.OutcomeReused, fermata.OutcomeExpired)
	if err := cmp.Or(err, badPage, badOutcome); err != nil {
		return wire.TracePage{}, err
	}
	query := native.TraceQuery{
		RunID: c.Query("run_id"), Action: c.Query("action_id"), Outcome: outcome, Offset: offset, Limit: limit, Sources: c.Caller.Admin,
	}
	page, err := native.Trace(c.Ctx, reader, query)
	for i := range page.Actions {
		page.Actions[i].Error = core.WithoutStack(page.Actions[i].Error)
	}
	return page, err
}

func (api *API) listAnswers(c *web.Call, _ web.None) (wire.AnswerPage, error) {
	reader, err := api.pathReader(c)
	limit, offset, badPage := nativePage(c)
	if err := cmp.Or(err, badPage); err != nil {
		return wire.AnswerPage{}, err
	}
	page, err := native.Answers(c.Ctx, reader, native.AnswerQuery{Question: c.Query("question_id"), Offset: offset, Limit: limit})
	for i := range page.Answers {
		page.Answers[i].Error = core.WithoutStack(page.Answers[i].Error)
	}
	return page, err
}
