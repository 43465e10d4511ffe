package langgraph

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// statusOf gives LangGraph's name for how a thread stands.
func (api *API) statusOf(ctx context.Context, thread store.Thread, hasRun bool) (string, error) {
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
	last, err := api.Queue.List(ctx, "", ledger.Query{Parent: thread.ID, Newest: true, Limit: 1})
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
func filterOf(c *web.Call, search *wire.ThreadSearch) (store.Filter, error) {
	badPaging := usePaging(c, &search.Paging, "created_at", "updated_at", "state_updated_at", "thread_id")
	badStatus := core.OneOf("status", search.Status, wire.ThreadIdle, wire.ThreadBusy, wire.ThreadInterrupted, wire.ThreadError)
	switch {
	case len(search.Extract) > 0:
		return store.Filter{}, core.Unsupported("extract is not supported; select values instead")
	case len(search.IDs) > web.MaxPage:
		return store.Filter{}, core.Invalid("ids may hold up to %d", web.MaxPage)
	case !c.Caller.Admin:
		if _, set := search.Metadata[core.LabelOwner]; set && search.Metadata.Text(core.LabelOwner) != c.Caller.ID {
			return store.Filter{}, wire.Errorf(wire.CodeForbidden, "only an admin can search by owner")
		}
		search.Metadata = core.Merged(search.Metadata, wire.Object{core.LabelOwner: wire.Raw(c.Caller.ID)})
	}
	order := threadOrders[search.SortBy]
	return store.Filter{
		IDs: search.IDs, Metadata: store.Metadata(search.Metadata), Statuses: storedAs[search.Status],
		Order: order, Reverse: (order == store.ByID) == (search.SortOrder == "desc"),
	}, cmp.Or(badPaging, badStatus)
}

func (api *API) searchThreads(c *web.Call, search wire.ThreadSearch) (wire.List[wire.Thread], error) {
	filter, err := filterOf(c, &search)
	if err != nil {
		return nil, err
	}
	var page store.Page
	if search.Status == "" && len(search.Values) == 0 {
		filter.Offset, filter.Limit, filter.Count = search.Offset, search.Limit, true
		page, err = api.Store.List(c.Ctx, filter)
		setTotal(c, search.Paging, page.Total)
	} else {
		page.Threads, err = api.scanPage(c, filter, search)
	}
	if err != nil {
		return nil, err
	}
	threads := make(wire.List[wire.Thread], len(page.Threads))
	for i, thread := range page.Threads {
		if threads[i], err = api.showThread(c.Ctx, thread, len(search.Select) == 0 || slices.Contains(search.Select, "values")); err != nil {
			if threads[i].Error = core.Classify(err); threads[i].Error == nil {
				return nil, err
			}
		}
	}
	return threads, nil
}

// scanPage stops once it knows that there is another page, and so may not learn the total.
func (api *API) scanPage(c *web.Call, filter store.Filter, search wire.ThreadSearch) (threads []store.Thread, err error) {
	end := min(search.Offset, math.MaxInt32) + search.Limit
	matches := 0
	err = api.scan(c.Ctx, filter, search, func(thread store.Thread) bool {
		if matches++; matches > search.Offset && matches <= end {
			threads = append(threads, thread)
		}
		return matches <= end
	})
	if matches > end {
		c.Writer.Header().Set(wire.HeaderNext, strconv.Itoa(end))
	} else {
		setTotal(c, search.Paging, matches)
	}
	return threads, err
}

func (api *API) countThreads(c *web.Call, search wire.ThreadSearch) (count int, err error) {
	filter, err := filterOf(c, &search)
	if c.Members = nil; err != nil {
		return 0, err
	}
	if search.Status == "" && len(search.Values) == 0 {
		filter.Limit, filter.Count = 1, true
		page, err := api.Store.List(c.Ctx, filter)
		return page.Total, err
	}
	filter.Order, filter.Reverse = store.ByID, false
	err = api.scan(c.Ctx, filter, search, func(store.Thread) bool {
		count++
		return true
	})
	return count, err
}

// scan yields the threads that also have the status and the values, which no store can search by.
func (api *API) scan(ctx context.Context, filter store.Filter, search wire.ThreadSearch, yield func(store.Thread) bool) error {
	busy, err := api.Queue.Busy(ctx)
	if err != nil {
		return err
	}
	slices.Sort(busy)
	return api.EachThread(ctx, filter, func(thread store.Thread) (bool, error) {
		_, hasRun := slices.BinarySearch(busy, thread.ID)
		if status, err := api.statusOf(ctx, thread, hasRun); err != nil || cmp.Or(search.Status, status) != status {
			return true, err
		}
		if len(search.Values) > 0 {
			v := api.ViewOf(thread)
			head, err := v.State(ctx)
			if err != nil && core.Classify(err) == nil {
				return false, err
			}
			if !core.HasAll(v.Values(head), search.Values) {
				return true, nil
			}
		}
		return yield(thread), nil
	})
}
