package server

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/store"
)

// nativeRoutes show threads and graphs as the library does, where LangGraph's API has no words for them.
func (s *Server) nativeRoutes() []route {
	const thread = "GET /fermata/threads/{thread_id}"
	return []route{
		jsonRoute("GET /fermata/graphs", "List the graphs, each with its topology", s.listGraphs),
		jsonRoute("GET /fermata/graphs/{graph_id}", "Get a graph's topology", s.getTopology),
		jsonRoute("GET /fermata/inbox", "List open questions across threads", s.listInbox).withQuery("graph", "thread_id", "limit", "offset"),
		jsonRoute("GET /fermata/threads", "List threads without their states", s.listEntries).
			withQuery("graph", "thread_id", "status", "prefix", "after_id", "limit", "offset"),
		jsonRoute(thread, "Get a thread without its state", s.getEntry),
		jsonRoute(thread+"/snapshot", "Get a thread as it stands, or at a checkpoint", s.getSnapshot).withQuery("checkpoint"),
		jsonRoute(thread+"/history", "List checkpoints without their states", s.listMoments).
			withQuery("before", "limit", "all_branches", "subgraphs"),
		jsonRoute(thread+"/diff", "Compare the states of two checkpoints", s.getDiff).withQuery("from", "to"),
		jsonRoute(thread+"/trace", "List every attempt at a task or a call", s.listActions).withQuery("run_id", "outcome", "limit", "offset"),
	}
}

const defaultNativePage = 100

func (c *call) nativePage() (limit, offset int, err error) {
	limit, badLimit := c.number("limit")
	offset, badOffset := c.number("offset")
	limit, badPage := checkPage(cmp.Or(limit, defaultNativePage), offset)
	return limit, offset, cmp.Or(badLimit, badOffset, badPage)
}

// checkpoint reads a query parameter that names one. It is zero if left out.
func (c *call) checkpoint(name string) (fermata.CheckpointID, error) {
	if c.query(name) == "" {
		return 0, nil
	}
	id, err := wire.ParseCheckpointID(c.query(name))
	return fermata.CheckpointID(id), err
}

// nativeFilter selects a page of the caller's threads.
func (c *call) nativeFilter() (filter store.Filter, err error) {
	filter = store.Filter{Graph: c.query("graph"), IDs: c.r.URL.Query()["thread_id"], Order: store.ByUpdated}
	if !c.caller.Admin {
		filter.Metadata = store.Metadata{labelOwner: wire.Raw(c.caller.ID)}
	}
	if len(filter.IDs) > maxPage {
		return filter, invalid("thread_id may be given up to %d times", maxPage)
	}
	filter.Limit, filter.Offset, err = c.nativePage()
	return filter, err
}

func (s *Server) listGraphs(*call, none) (graphs wire.List[wire.ServedGraph], err error) {
	for _, id := range slices.Sorted(maps.Keys(s.graphs)) {
		graphs = append(graphs, wire.ServedGraph{GraphID: id, Topology: native.TopologyOf(s.graphs[id].topology)})
	}
	return graphs, nil
}

func (s *Server) getTopology(c *call, _ none) (wire.Topology, error) {
	graph, err := s.findGraph(c.r.PathValue("graph_id"))
	if err != nil {
		return wire.Topology{}, err
	}
	return native.TopologyOf(graph.topology), nil
}

func (s *Server) listInbox(c *call, _ none) (wire.InboxPage, error) {
	filter, err := c.nativeFilter()
	if err != nil {
		return wire.InboxPage{}, err
	}
	return native.Inbox(c.ctx, s.store, filter)
}

func (s *Server) listEntries(c *call, _ none) (wire.ThreadPage, error) {
	filter, err := c.nativeFilter()
	for _, status := range c.list("status") {
		filter.Statuses = append(filter.Statuses, fermata.Status(status))
		err = cmp.Or(err, oneOfThese("status", fermata.Status(status),
			fermata.StatusDone, fermata.StatusRunning, fermata.StatusPaused, fermata.StatusFailed, fermata.StatusStopped))
	}
	if err != nil {
		return wire.ThreadPage{}, err
	}
	if c.r.URL.Query().Has("after_id") { // paging by ID skips no thread that changes meanwhile
		filter.Order, filter.AfterID = store.ByID, c.query("after_id")
	}
	if prefix := c.query("prefix"); prefix != "" {
		return native.ThreadsWithPrefix(c.ctx, s.store, filter, prefix)
	}
	return native.Threads(c.ctx, s.store, filter)
}

func oneOfThese[T ~string](name string, value T, choices ...T) error {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return oneOf(name, string(value), words...)
}

func (s *Server) getEntry(c *call, _ none) (wire.ThreadEntry, error) {
	thread, err := s.pathThread(c)
	return native.Describe(thread).Thread, err
}

// pathReader reads the thread in the path, with its graph if that is served.
func (s *Server) pathReader(c *call) (*native.Reader, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return nil, err
	}
	if graph := s.graphOf(thread); graph != nil {
		return &graph.Thread(s.store, thread.ID).Reader, nil
	}
	return fermata.Inspect(s.store, thread.ID), nil
}

func (s *Server) getSnapshot(c *call, _ none) (wire.Snapshot, error) {
	reader, err := s.pathReader(c)
	at, badAt := c.checkpoint("checkpoint")
	if err := cmp.Or(err, badAt); err != nil {
		return wire.Snapshot{}, err
	}
	found, err := native.Snapshot(c.ctx, reader, at)
	dropStacks(&found)
	return found, err
}

func dropStacks(s *wire.Snapshot) {
	s.Error = withoutStack(s.Error)
	for i := range s.Tasks {
		task := &s.Tasks[i]
		task.Error = withoutStack(task.Error)
		for j := range task.Subgraphs {
			dropStacks(&task.Subgraphs[j])
		}
	}
}

func (s *Server) listMoments(c *call, _ none) (wire.HistoryPage, error) {
	reader, err := s.pathReader(c)
	limit, _, badPage := c.nativePage()
	before, badBefore := c.checkpoint("before")
	all, badAll := c.flag("all_branches")
	subgraphs, badSubgraphs := c.flag("subgraphs")
	if err := cmp.Or(err, badPage, badBefore, badAll, badSubgraphs); err != nil {
		return wire.HistoryPage{}, err
	}
	return native.History(c.ctx, reader, fermata.HistoryOptions{Before: before, Limit: limit, AllBranches: all, Subgraphs: subgraphs})
}

func (s *Server) getDiff(c *call, _ none) (wire.Diff, error) {
	reader, err := s.pathReader(c)
	from, badFrom := c.checkpoint("from")
	to, badTo := c.checkpoint("to")
	if err := cmp.Or(err, badFrom, badTo); err != nil {
		return wire.Diff{}, err
	}
	if to == 0 {
		return wire.Diff{}, invalid("to must name a checkpoint; from defaults to its parent")
	}
	return native.Diff(c.ctx, reader, from, to)
}

func (s *Server) listActions(c *call, _ none) (wire.TracePage, error) {
	reader, err := s.pathReader(c)
	limit, offset, badPage := c.nativePage()
	outcome := fermata.Outcome(c.query("outcome"))
	badOutcome := oneOfThese("outcome", outcome, fermata.OutcomeDone, fermata.OutcomePaused, fermata.OutcomeHeld, fermata.OutcomeFailed,
		fermata.OutcomeCancelled, fermata.OutcomeCached, fermata.OutcomeReused, fermata.OutcomeExpired)
	if err := cmp.Or(err, badPage, badOutcome); err != nil {
		return wire.TracePage{}, err
	}
	page, err := native.Trace(c.ctx, reader, native.TraceQuery{RunID: c.query("run_id"), Outcome: outcome, Offset: offset, Limit: limit})
	for i := range page.Actions {
		page.Actions[i].Error = withoutStack(page.Actions[i].Error)
	}
	return page, err
}
