package langgraph

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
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

// storedAs gives, for each of LangGraph's statuses but busy, the stored statuses of
// the threads that have it unless a run is under way, and of those that may have it.
var storedAs = map[string]struct{ surely, maybe []fermata.Status }{
	wire.ThreadIdle:        {[]fermata.Status{"", fermata.StatusDone, fermata.StatusCancelled}, []fermata.Status{fermata.StatusRunning, fermata.StatusStopped}},
	wire.ThreadInterrupted: {[]fermata.Status{fermata.StatusPaused}, []fermata.Status{fermata.StatusStopped}},
	wire.ThreadError:       {[]fermata.Status{fermata.StatusFailed}, nil},
}

// maxInspected is how many threads one search may read one by one, for what no index has.
const maxInspected = 10_000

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
		IDs: search.IDs, Metadata: store.Metadata(search.Metadata),
		Statuses: slices.Concat(storedAs[search.Status].surely, storedAs[search.Status].maybe),
		Order:    order, Reverse: (order == store.ByID) == (search.SortOrder == "desc"),
	}, cmp.Or(c.Permit(core.VerbRead, store.Thread{}), badPaging, badStatus, checkFilters(search.Metadata, search.Values))
}

func (api *API) searchThreads(c *web.Call, search wire.ThreadSearch, yield func(wire.Thread) error) error {
	filter, err := filterOf(c, &search)
	if err != nil {
		return err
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
		return err
	}
	for _, thread := range page.Threads {
		shown, err := api.showThread(c.Ctx, thread, c.Selects("values"))
		if err != nil {
			if shown.Error = core.Classify(err); shown.Error == nil {
				return err
			}
		}
		if err := yield(shown); err != nil {
			return err
		}
	}
	return nil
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
	filter.Order, filter.Reverse = store.ByID, false
	if stored, indexed := storedAs[search.Status]; len(search.Values) == 0 && search.Status == "" {
		return api.total(c.Ctx, filter)
	} else if len(search.Values) == 0 && indexed {
		filter.Statuses = stored.surely
		if count, err = api.totalWithNoRun(c.Ctx, filter); err != nil || stored.maybe == nil {
			return count, err
		}
		filter.Statuses = stored.maybe
	}
	err = api.scan(c.Ctx, filter, search, func(store.Thread) bool {
		count++
		return true
	})
	return count, err
}

func (api *API) total(ctx context.Context, filter store.Filter) (int, error) {
	filter.Limit, filter.Count = 1, true
	page, err := api.Store.List(ctx, filter)
	return page.Total, err
}

func (api *API) totalWithNoRun(ctx context.Context, filter store.Filter) (int, error) {
	withRuns, err := api.Queue.Busy(ctx)
	if err != nil {
		return 0, err
	}
	all, err := api.total(ctx, filter)
	if filter.IDs = among(withRuns, filter); err != nil || len(filter.IDs) == 0 {
		return all, err
	}
	busy, err := api.total(ctx, filter)
	return max(all-busy, 0), err
}

// among returns those of the IDs that a filter's own IDs allow.
func among(ids []string, filter store.Filter) []string {
	if len(filter.IDs) == 0 {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !slices.Contains(filter.IDs, id) })
}

// mayBeBusy returns the filter's threads that have a run here, or a verb at work in some other program.
func (api *API) mayBeBusy(ctx context.Context, filter store.Filter, withRuns []string) ([]string, error) {
	ids := slices.Clone(among(withRuns, filter))
	filter.Statuses, filter.Order, filter.Reverse = []fermata.Status{fermata.StatusRunning}, store.ByID, false
	err := api.EachThread(ctx, filter, func(thread store.Thread) (bool, error) {
		ids = append(ids, thread.ID)
		return true, nil
	})
	return slices.Compact(slices.Sorted(slices.Values(ids))), err
}

// scan yields the threads that also have the status and the values, which no store can search by.
func (api *API) scan(ctx context.Context, filter store.Filter, search wire.ThreadSearch, yield func(store.Thread) bool) error {
	withRuns, err := api.Queue.Busy(ctx)
	if err != nil {
		return err
	}
	slices.Sort(withRuns)
	if search.Status == wire.ThreadBusy {
		if filter.IDs, err = api.mayBeBusy(ctx, filter, withRuns); err != nil || len(filter.IDs) == 0 {
			return err
		}
	}
	inspected := 0
	return api.EachThread(ctx, filter, func(thread store.Thread) (bool, error) {
		if len(search.Values) > 0 || thread.Status == fermata.StatusStopped {
			inspected++
		}
		if inspected > maxInspected {
			return false, core.Invalid("this search would have to read over %d threads one by one; narrow it by ids or metadata, "+
				"where a graph's labels are too", maxInspected)
		}
		_, hasRun := slices.BinarySearch(withRuns, thread.ID)
		if matches, err := api.matches(ctx, thread, hasRun, search); !matches || err != nil {
			return true, err
		}
		return yield(thread), nil
	})
}

func (api *API) matches(ctx context.Context, thread store.Thread, hasRun bool, search wire.ThreadSearch) (bool, error) {
	if search.Status != "" {
		if status, err := api.statusOf(ctx, thread, hasRun); err != nil || status != search.Status {
			return false, err
		}
	}
	if len(search.Values) == 0 || thread.Head == 0 {
		return len(search.Values) == 0, nil
	}
	v := api.ViewOf(thread)
	head, err := v.State(ctx)
	if err != nil && core.Classify(err) == nil {
		return false, err
	}
	maps.DeleteFunc(head.State, func(field string, _ json.RawMessage) bool { return search.Values[field] == nil })
	return core.HasAll(v.Values(head), search.Values), nil
}
