package langgraph

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

func (api *API) cronRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("POST /runs/crons", "Run on a schedule, on a new thread each time", web.Once(api.createCron)),
		web.JSONRoute("POST /threads/{thread_id}/runs/crons", "Run on a schedule, on one thread", web.Once(api.createCron)),
		web.JSONRoute("POST /runs/crons/search", "Search crons", api.searchCrons),
		web.JSONRoute("POST /runs/crons/count", "Count crons", counting(api.matchCrons)),
		web.JSONRoute("PATCH /runs/crons/{cron_id}", "Change a cron", api.patchCron),
		web.JSONRoute("DELETE /runs/crons/{cron_id}", "Delete a cron", api.deleteCron),
	}
}

func (api *API) createCron(c *web.Call, in wire.CronCreate) (wire.Cron, error) {
	if made, err := api.Crons.Get(c.Ctx, c.Work); !errors.Is(err, ledger.ErrNotFound) {
		return core.Deref(made).Cron, err
	}
	j := &core.CronJob{Owner: c.Caller.ID, Cron: wire.Cron{CronID: c.Work, Enabled: true, CreatedAt: time.Now().UTC()}}
	if id := c.Request.PathValue("thread_id"); id != "" {
		thread, err := api.FindThread(c.Ctx, c.Caller, id)
		if err != nil {
			return wire.Cron{}, err
		}
		j.Cron.ThreadID, j.Owner = &id, core.OwnerOf(thread)
	}
	err := api.saveCron(c, j, in)
	return j.Cron, err
}

func (api *API) patchCron(c *web.Call, in wire.CronCreate) (wire.Cron, error) {
	return api.changeCron(c, func(j *core.CronJob) error { return api.saveCron(c, j, in) })
}

func (api *API) deleteCron(c *web.Call, _ web.None) (web.None, error) {
	_, err := api.changeCron(c, func(j *core.CronJob) error { return api.Crons.Delete(c.Ctx, j) })
	return web.None{}, err
}

func (api *API) changeCron(c *web.Call, change func(*core.CronJob) error) (changed wire.Cron, err error) {
	id := c.Request.PathValue("cron_id")
	err = ledger.Retry(c.Ctx, func() error {
		j, err := api.Crons.Get(c.Ctx, id)
		if errors.Is(err, ledger.ErrNotFound) || err == nil && !c.Caller.Owns(j.Owner) {
			return wire.Errorf(wire.CodeNotFound, "there is no cron %q", id)
		} else if err != nil {
			return err
		}
		if err := api.permitCron(c, j); err != nil {
			return err
		}
		err = change(j)
		changed = j.Cron
		return err
	})
	return changed, err
}

// permitCron decides a change to a cron as it is stored.
func (api *API) permitCron(c *web.Call, j *core.CronJob) error {
	a, err := api.Assistants.Get(c.Ctx, j.Cron.AssistantID)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	return api.PermitOn(c.Ctx, c.Caller, core.VerbConfigure, core.Deref(a).Current.GraphID, core.Deref(j.Cron.ThreadID))
}

// saveCron lays the members that are set over the cron, checks it and stores it.
func (api *API) saveCron(c *web.Call, j *core.CronJob, in wire.CronCreate) error {
	in.OnCompletion = cmp.Or(in.OnRunCompleted, in.OnCompletion)
	in.AssistantID = cmp.Or(in.AssistantID, j.Cron.AssistantID)
	in.Metadata = core.Merged(j.Cron.Metadata, in.Metadata)
	var given wire.Object
	_ = json.Unmarshal(c.Body, &given) // it has been decoded once already
	payload, err := overlay(j.Cron.Payload, given, in.RunCreate)
	if err != nil {
		return err
	}
	if _, err := core.Deref(in.EndTime).MarshalJSON(); err != nil {
		return core.Invalid("end_time must be a time as in RFC 3339: %v", err)
	}
	if end, named := given["end_time"]; named && wire.IsNull(end) {
		j.Cron.EndTime = nil
	}
	checked, graph, err := api.PrepareRun(c.Ctx, c.Caller, payload)
	if err == nil {
		err = api.PermitOn(c.Ctx, c.Caller, core.VerbConfigure, graph.ID, core.Deref(j.Cron.ThreadID))
	}
	if err == nil { // each of its runs is checked too, but nobody would see that refusal
		_, err = api.PermitRun(c.Ctx, c.Caller, graph, store.Thread{ID: core.Deref(j.Cron.ThreadID)}, checked)
	}
	if err != nil {
		return err
	}
	cron := &j.Cron
	cron.AssistantID, cron.Payload, cron.Metadata = checked.AssistantID, payload, payload.Metadata
	cron.Schedule, cron.EndTime = cmp.Or(in.Schedule, cron.Schedule), cmp.Or(in.EndTime, cron.EndTime)
	cron.Enabled, cron.UpdatedAt = *cmp.Or(in.Enabled, &cron.Enabled), time.Now().UTC()
	if in.Timezone != "" {
		cron.Timezone = &in.Timezone
	}
	if j.Version() == 0 || !c.Caller.Admin {
		j.Caller = c.Caller
	}
	if err := j.Plan(cron.UpdatedAt); err != nil {
		return err
	}
	return api.Crons.Save(c.Ctx, j)
}

// overlay also takes the members as they were given, since encoding the patch leaves out false and empty ones.
func overlay(base wire.RunCreate, given wire.Object, patch wire.RunCreate) (result wire.RunCreate, err error) {
	var members wire.Object
	given = maps.Clone(given)
	maps.DeleteFunc(given, func(_ string, value json.RawMessage) bool { return wire.IsNull(value) })
	for _, layer := range []json.RawMessage{wire.Raw(base), wire.Raw(given), wire.Raw(patch)} {
		if err := json.Unmarshal(layer, &members); err != nil {
			return result, err
		}
	}
	err = json.Unmarshal(wire.Raw(members), &result)
	return result, err
}

func (api *API) matchCrons(c *web.Call, search wire.CronSearch) ([]wire.Cron, error) {
	if graph := api.Graphs[search.AssistantID]; graph != nil {
		search.AssistantID = graph.AssistantID
	}
	owner, metadata, err := searchedOwner(c.Caller, search.Metadata)
	if err := cmp.Or(err, c.Permit(core.VerbRead, store.Thread{})); err != nil {
		return nil, err
	}
	jobs, err := api.Crons.List(c.Ctx, ledger.Query{Owner: owner})
	var matches []wire.Cron
	for _, j := range jobs {
		cron, thread := j.Cron, core.Deref(j.Cron.ThreadID)
		if cmp.Or(search.AssistantID, cron.AssistantID) == cron.AssistantID && cmp.Or(search.ThreadID, thread) == thread &&
			*cmp.Or(search.Enabled, &cron.Enabled) == cron.Enabled && core.HasAll(cron.Metadata, metadata) {
			matches = append(matches, cron)
		}
	}
	return matches, err
}

var cronOrders = map[string]func(a, b wire.Cron) int{
	"cron_id":       func(a, b wire.Cron) int { return cmp.Compare(a.CronID, b.CronID) },
	"assistant_id":  func(a, b wire.Cron) int { return cmp.Compare(a.AssistantID, b.AssistantID) },
	"thread_id":     func(a, b wire.Cron) int { return cmp.Compare(core.Deref(a.ThreadID), core.Deref(b.ThreadID)) },
	"next_run_date": func(a, b wire.Cron) int { return core.Deref(a.NextRunDate).Compare(core.Deref(b.NextRunDate)) },
	"end_time":      func(a, b wire.Cron) int { return core.Deref(a.EndTime).Compare(core.Deref(b.EndTime)) },
	"created_at":    func(a, b wire.Cron) int { return a.CreatedAt.Compare(b.CreatedAt) },
	"updated_at":    func(a, b wire.Cron) int { return a.UpdatedAt.Compare(b.UpdatedAt) },
}

func (api *API) searchCrons(c *web.Call, search wire.CronSearch) (wire.List[wire.Cron], error) {
	matches, err := api.matchCrons(c, search)
	if err != nil {
		return nil, err
	}
	return pageOf(c, matches, search.Paging, cronOrders)
}
