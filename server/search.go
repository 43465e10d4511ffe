package server

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// statusOf gives LangGraph's name for how a thread stands.
func (s *Server) statusOf(ctx context.Context, thread store.Thread, hasRun bool) (string, error) {
	switch status := thread.Status; {
	case hasRun || status == fermata.StatusRunning && thread.Leased:
		return wire.ThreadBusy, nil
	case status == fermata.StatusFailed:
		return wire.ThreadError, nil
	case status == fermata.StatusPaused:
		return wire.ThreadInterrupted, nil
	case status != fermata.StatusStopped:
		return wire.ThreadIdle, nil
	}
	// A breakpoint leaves a thread interrupted, and a cancellation leaves it idle.
	last, err := s.queue.List(ctx, "", ledger.Query{Parent: thread.ID, Newest: true, Limit: 1})
	if len(last) > 0 && last[0].Outcome.Status == wire.RunInterrupted {
		return wire.ThreadIdle, err
	}
	return wire.ThreadInterrupted, err
}

// storedAs narrows a search by status to the threads that may have it.
var storedAs = map[string][]fermata.Status{
	wire.ThreadInterrupted: {fermata.StatusPaused, fermata.StatusStopped},
	wire.ThreadError:       {fermata.StatusFailed},
}

var threadOrders = map[string]store.Order{
	"created_at": store.ByCreated, "updated_at": store.ByUpdated, "state_updated_at": store.ByUpdated, "thread_id": store.ByID,
}

// filterOf returns the part of a search that the store does.
func (c *call) filterOf(search *wire.ThreadSearch) (store.Filter, error) {
	badPaging := c.usePaging(&search.Paging, "created_at", "updated_at", "state_updated_at", "thread_id")
	badStatus := oneOf("status", search.Status, wire.ThreadIdle, wire.ThreadBusy, wire.ThreadInterrupted, wire.ThreadError)
	switch {
	case len(search.Extract) > 0:
		return store.Filter{}, unsupported("extract is not supported; select values instead")
	case len(search.IDs) > maxPage:
		return store.Filter{}, invalid("ids may hold up to %d", maxPage)
	case !c.caller.Admin:
		if _, set := search.Metadata[labelOwner]; set && search.Metadata.Text(labelOwner) != c.caller.ID {
			return store.Filter{}, wire.Errorf(wire.CodeForbidden, "only an admin can search by owner")
		}
		search.Metadata = merged(search.Metadata, wire.Object{labelOwner: wire.Raw(c.caller.ID)})
	}
	order := threadOrders[search.SortBy]
	return store.Filter{
		IDs: search.IDs, Metadata: store.Metadata(search.Metadata), Statuses: storedAs[search.Status],
		Order: order, Reverse: (order == store.ByID) == (search.SortOrder == "desc"),
	}, cmp.Or(badPaging, badStatus)
}

func (s *Server) searchThreads(c *call, search wire.ThreadSearch) (wire.List[wire.Thread], error) {
	filter, err := c.filterOf(&search)
	if err != nil {
		return nil, err
	}
	var page store.Page
	if search.Status == "" && len(search.Values) == 0 {
		filter.Offset, filter.Limit, filter.Count = search.Offset, search.Limit, true
		page, err = s.store.List(c.ctx, filter)
		c.setTotal(search.Paging, page.Total)
	} else {
		page.Threads, err = s.scanPage(c, filter, search)
	}
	if err != nil {
		return nil, err
	}
	threads := make(wire.List[wire.Thread], len(page.Threads))
	for i, thread := range page.Threads {
		if threads[i], err = s.showThread(c.ctx, thread, len(search.Select) == 0 || slices.Contains(search.Select, "values")); err != nil {
			if threads[i].Error = classify(err); threads[i].Error == nil {
				return nil, err
			}
		}
	}
	return threads, nil
}

// scanPage stops once it knows that there is another page, and so may not learn the total.
func (s *Server) scanPage(c *call, filter store.Filter, search wire.ThreadSearch) (threads []store.Thread, err error) {
	end := min(search.Offset, math.MaxInt32) + search.Limit
	matches := 0
	err = s.scan(c.ctx, filter, search, func(thread store.Thread) bool {
		if matches++; matches > search.Offset && matches <= end {
			threads = append(threads, thread)
		}
		return matches <= end
	})
	if matches > end {
		c.w.Header().Set(wire.HeaderNext, strconv.Itoa(end))
	} else {
		c.setTotal(search.Paging, matches)
	}
	return threads, err
}

func (s *Server) countThreads(c *call, search wire.ThreadSearch) (count int, err error) {
	filter, err := c.filterOf(&search)
	if c.members = nil; err != nil {
		return 0, err
	}
	if search.Status == "" && len(search.Values) == 0 {
		filter.Limit, filter.Count = 1, true
		page, err := s.store.List(c.ctx, filter)
		return page.Total, err
	}
	filter.Order, filter.Reverse = store.ByID, false
	err = s.scan(c.ctx, filter, search, func(store.Thread) bool {
		count++
		return true
	})
	return count, err
}

// scan yields the threads that also have the status and the values, which no store can search by.
func (s *Server) scan(ctx context.Context, filter store.Filter, search wire.ThreadSearch, yield func(store.Thread) bool) error {
	busy, err := s.queue.Busy(ctx)
	if err != nil {
		return err
	}
	slices.Sort(busy)
	return s.eachThread(ctx, filter, func(thread store.Thread) (bool, error) {
		_, hasRun := slices.BinarySearch(busy, thread.ID)
		if status, err := s.statusOf(ctx, thread, hasRun); err != nil || cmp.Or(search.Status, status) != status {
			return true, err
		}
		if len(search.Values) > 0 {
			v := s.viewOf(thread)
			head, err := v.State(ctx)
			if err != nil && classify(err) == nil {
				return false, err
			}
			if !hasAll(v.values(head), search.Values) {
				return true, nil
			}
		}
		return yield(thread), nil
	})
}

// eachThread visits the matching threads until visit says to stop, or fails.
func (s *Server) eachThread(ctx context.Context, filter store.Filter, visit func(store.Thread) (bool, error)) error {
	for filter.Limit = maxPage; ; {
		page, err := s.store.List(ctx, filter)
		if err != nil {
			return err
		}
		for _, thread := range page.Threads {
			if more, err := visit(thread); !more || err != nil {
				return err
			}
		}
		switch {
		case len(page.Threads) < filter.Limit:
			return nil
		case filter.Order == store.ByID && !filter.Reverse:
			filter.AfterID = page.Threads[filter.Limit-1].ID
		default:
			filter.Offset += filter.Limit
		}
	}
}
