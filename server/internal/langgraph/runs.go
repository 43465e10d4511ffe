package langgraph

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
)

// runPaths are the two places where runs live: on a thread, and with none.
var runPaths = []string{"/threads/{thread_id}/runs", "/runs"}

func (api *API) runRoutes() []web.Route {
	routes := []web.Route{
		web.JSONRoute("GET /threads/{thread_id}/runs", "List a thread's runs", api.listRuns).WithQuery("limit", "offset", "status", "select"),
		web.JSONRoute("POST /runs/batch", "Start several runs with no thread", api.createRuns),
		web.JSONRoute("POST /runs/cancel", "Cancel several runs", web.Once(api.cancelRuns)).WithQuery("action"),
	}
	for _, runs := range runPaths {
		routes = append(routes,
			web.JSONRoute("POST "+runs, "Start a run", api.createRun),
			web.JSONRoute("GET "+runs+"/{run_id}", "Get a run", api.getRun),
			web.JSONRoute("DELETE "+runs+"/{run_id}", "Delete a run that has ended", api.deleteRun),
			web.JSONRoute("POST "+runs+"/{run_id}/cancel", "Cancel a run", api.cancelRun).WithQuery("wait", "action"),
		)
	}
	return routes
}

// locate tells the client where its run is, and returns that path.
func locate(c *web.Call, run *queue.Run) string {
	path := "/runs/" + run.ID
	if c.Request.PathValue("thread_id") != "" {
		path = "/threads/" + url.PathEscape(run.Thread) + path
	}
	c.Writer.Header().Set("Content-Location", path)
	return path
}

func (api *API) createRun(c *web.Call, in wire.RunCreate) (wire.Run, error) {
	run, err := api.submit(c.Ctx, c.Submission(core.Streaming(in), ""))
	if err != nil {
		return wire.Run{}, err
	}
	locate(c, run)
	return run.Wire(), nil
}

// createRuns checks every run before it starts any.
func (api *API) createRuns(c *web.Call, batch []wire.RunCreate) (wire.List[wire.Run], error) {
	if len(batch) == 0 || len(batch) > web.MaxPage {
		return nil, core.Invalid("a batch is an array of 1 to %d runs", web.MaxPage)
	}
	var messages core.MessageCount
	for i, in := range batch {
		_, graph, err := api.PrepareRun(c.Ctx, c.Caller, in)
		if err == nil {
			err = messages.Add(graph.Shapes, graph.ID, core.Merged(in.Input, wire.Object(core.Deref(in.Command).Update)))
		}
		if err != nil {
			refusal := *api.Explain(c.Ctx, err)
			refusal.Message = fmt.Sprintf("run %d: %s", i+1, refusal.Message)
			return nil, &refusal
		}
	}
	var runs wire.List[wire.Run]
	for i, in := range batch {
		run, err := api.submit(c.Ctx, c.Submission(core.Streaming(in), strconv.Itoa(i)))
		switch {
		case err == nil:
			runs = append(runs, run.Wire())
		case i == 0:
			return nil, err
		default: // an error status would make clients send the earlier runs again
			runs = append(runs, wire.Run{AssistantID: in.AssistantID, Status: wire.RunError, Error: api.Explain(c.Ctx, err)})
		}
	}
	return runs, nil
}

func (api *API) pathRun(c *web.Call) (*queue.Run, error) {
	run, err := api.FindRun(c.Ctx, c.Caller, c.Request.PathValue("thread_id"), c.Request.PathValue("run_id"))
	if err == nil && run.Hidden() {
		return nil, core.NoRun(run.ID)
	}
	return run, err
}

func (api *API) getRun(c *web.Call, _ web.None) (wire.Run, error) {
	run, err := api.pathRun(c)
	if err != nil {
		return wire.Run{}, err
	}
	return run.Wire(), nil
}

func (api *API) deleteRun(c *web.Call, _ web.None) (web.None, error) {
	run, err := api.pathRun(c)
	if err == nil {
		err = api.PermitOn(c.Ctx, c.Caller, core.VerbDelete, run.Graph, run.Thread)
	}
	if err != nil {
		return web.None{}, err
	}
	return web.None{}, api.Queue.Hide(c.Ctx, run)
}

func (api *API) listRuns(c *web.Call, _ web.None) (wire.List[wire.Run], error) {
	thread, err := c.Thread()
	if err != nil {
		return nil, err
	}
	status := c.Query("status")
	limit, badLimit := c.Number("limit")
	offset, badOffset := c.Number("offset")
	limit, badPage := web.CheckPage(limit, offset)
	badStatus := core.OneOf("status", status, wire.RunPending, wire.RunRunning, wire.RunSuccess, wire.RunError, wire.RunInterrupted, "timeout")
	if err := cmp.Or(badLimit, badOffset, badPage, badStatus); err != nil {
		return nil, err
	}
	runs, err := api.Queue.List(c.Ctx, status, ledger.Query{Parent: thread.ID, Owner: c.Caller.Scope(), Newest: true, Limit: limit, Offset: offset})
	list := make(wire.List[wire.Run], len(runs))
	for i, run := range runs {
		list[i] = run.Wire()
	}
	c.Members = c.List("select")
	return list, err
}

func cancelAction(c *web.Call) (string, error) {
	action := cmp.Or(c.Query("action"), wire.StrategyInterrupt)
	return action, core.OneOf("action", action, wire.StrategyInterrupt, wire.StrategyRollback)
}

func (api *API) checkCancel(c *web.Call, run *queue.Run, action string) error {
	if err := api.PermitCancel(c.Ctx, c.Caller, run, action); err != nil {
		return err
	}
	if run.Ended() && action == wire.StrategyRollback {
		return wire.Errorf(wire.CodeConflict, "run %s has ended and cannot be rolled back; run from an earlier checkpoint instead", run.ID)
	}
	return nil
}

func (api *API) cancelRun(c *web.Call, _ web.None) (web.None, error) {
	run, err := api.pathRun(c)
	action, badAction := cancelAction(c)
	wait, badWait := c.Flag("wait")
	if err := cmp.Or(err, badAction, badWait); err != nil {
		return web.None{}, err
	}
	if err := api.checkCancel(c, run, action); err != nil {
		return web.None{}, err
	}
	if err := api.Queue.Cancel(c.Ctx, run, action); err != nil || !wait {
		c.Status = http.StatusAccepted
		return web.None{}, err
	}
	_, err = api.Queue.Wait(c.Ctx, run.ID)
	return web.None{}, err
}

func (api *API) cancelRuns(c *web.Call, in wire.RunsCancel) (web.None, error) {
	action, err := cancelAction(c)
	if err != nil {
		return web.None{}, err
	}
	runs, err := api.runsToCancel(c, in)
	if err != nil {
		return web.None{}, err
	}
	for _, run := range runs {
		if err := api.checkCancel(c, run, action); err != nil {
			return web.None{}, err
		}
	}
	for _, run := range runs {
		if err := api.Queue.Cancel(c.Ctx, run, action); err != nil {
			return web.None{}, err
		}
	}
	return web.None{}, nil
}

func (api *API) runsToCancel(c *web.Call, in wire.RunsCancel) (runs []*queue.Run, err error) {
	if (in.Status == "") == (len(in.RunIDs) == 0) || len(in.RunIDs) > web.MaxPage {
		return nil, core.Invalid("give either status, or up to %d run_ids", web.MaxPage)
	}
	if err := core.OneOf("status", in.Status, wire.RunPending, wire.RunRunning, "all"); err != nil {
		return nil, err
	}
	if in.ThreadID != "" && in.Status != "" {
		if _, err := api.FindThread(c.Ctx, c.Caller, in.ThreadID); err != nil {
			return nil, err
		}
	}
	for _, id := range in.RunIDs {
		run, err := api.FindRun(c.Ctx, c.Caller, in.ThreadID, id)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	// Pending runs go first, or they would start as the running ones end.
	for _, status := range []string{wire.RunPending, wire.RunRunning} {
		if in.Status == status || in.Status == "all" {
			found, err := api.Queue.List(c.Ctx, status, ledger.Query{Parent: in.ThreadID, Owner: c.Caller.Scope(), Newest: true})
			if err != nil {
				return nil, err
			}
			runs = append(runs, found...)
		}
	}
	return runs, nil
}
