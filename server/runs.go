package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// runPaths are the two places where runs live: on a thread, and with none.
var runPaths = []string{"/threads/{thread_id}/runs", "/runs"}

func (s *Server) runRoutes() []route {
	routes := []route{
		jsonRoute("GET /threads/{thread_id}/runs", "List a thread's runs", s.listRuns).withQuery("limit", "offset", "status", "select"),
		jsonRoute("POST /runs/batch", "Start several runs with no thread", s.createRuns),
		jsonRoute("POST /runs/cancel", "Cancel several runs", once(s, s.cancelRuns)).withQuery("action"),
	}
	for _, runs := range runPaths {
		routes = append(routes,
			jsonRoute("POST "+runs, "Start a run", s.createRun),
			jsonRoute("GET "+runs+"/{run_id}", "Get a run", s.getRun),
			jsonRoute("DELETE "+runs+"/{run_id}", "Delete a run that has ended", s.deleteRun),
			jsonRoute("POST "+runs+"/{run_id}/cancel", "Cancel a run", s.cancelRun).withQuery("wait", "action"),
		)
	}
	return routes
}

// locate tells the client where its run is, and returns that path.
func (c *call) locate(run *queue.Run) string {
	path := "/runs/" + run.ID
	if c.r.PathValue("thread_id") != "" {
		path = "/threads/" + url.PathEscape(run.Thread) + path
	}
	c.w.Header().Set("Content-Location", path)
	return path
}

func (s *Server) createRun(c *call, in wire.RunCreate) (wire.Run, error) {
	run, err := s.submit(c.ctx, c.submission(streaming(in), ""))
	if err != nil {
		return wire.Run{}, err
	}
	c.locate(run)
	return run.Wire(), nil
}

// streaming gives a run the default stream mode, so that it keeps events.
func streaming(in wire.RunCreate) wire.RunCreate {
	if len(in.StreamMode) == 0 {
		in.StreamMode = wire.List[string]{wire.ModeValues}
	}
	return in
}

// createRuns checks every run before it starts any.
func (s *Server) createRuns(c *call, batch []wire.RunCreate) (wire.List[wire.Run], error) {
	if len(batch) == 0 || len(batch) > maxPage {
		return nil, invalid("a batch is an array of 1 to %d runs", maxPage)
	}
	for i, in := range batch {
		if _, _, err := s.prepareRun(c.ctx, c.caller, in); err != nil {
			refusal := *s.explain(c.ctx, err)
			refusal.Message = fmt.Sprintf("run %d: %s", i+1, refusal.Message)
			return nil, &refusal
		}
	}
	var runs wire.List[wire.Run]
	for i, in := range batch {
		run, err := s.submit(c.ctx, c.submission(streaming(in), strconv.Itoa(i)))
		switch {
		case err == nil:
			runs = append(runs, run.Wire())
		case i == 0:
			return nil, err
		default: // an error status would make clients send the earlier runs again
			runs = append(runs, wire.Run{AssistantID: in.AssistantID, Status: wire.RunError, Error: s.explain(c.ctx, err)})
		}
	}
	return runs, nil
}

// findRun also finds a hidden run, for those who were waiting for it.
func (s *Server) findRun(c *call, thread, id string) (*queue.Run, error) {
	if store.ValidateID(id) != nil {
		return nil, noRun(id)
	}
	run, err := s.queue.Get(c.ctx, id)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && (!c.caller.owns(run.Owner) || cmp.Or(thread, run.Thread) != run.Thread) {
		return nil, noRun(id)
	}
	return run, err
}

func noRun(id string) error { return wire.Errorf(wire.CodeNotFound, "there is no run %q", id) }

func (s *Server) pathRun(c *call) (*queue.Run, error) {
	run, err := s.findRun(c, c.r.PathValue("thread_id"), c.r.PathValue("run_id"))
	if err == nil && run.Hidden() {
		return nil, noRun(run.ID)
	}
	return run, err
}

func (s *Server) getRun(c *call, _ none) (wire.Run, error) {
	run, err := s.pathRun(c)
	if err != nil {
		return wire.Run{}, err
	}
	return run.Wire(), nil
}

func (s *Server) deleteRun(c *call, _ none) (none, error) {
	run, err := s.pathRun(c)
	if err != nil {
		return none{}, err
	}
	return none{}, s.queue.Hide(c.ctx, run.ID)
}

func (s *Server) listRuns(c *call, _ none) (wire.List[wire.Run], error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return nil, err
	}
	status := c.query("status")
	limit, badLimit := c.number("limit")
	offset, badOffset := c.number("offset")
	limit, badPage := checkPage(limit, offset)
	badStatus := oneOf("status", status, wire.RunPending, wire.RunRunning, wire.RunSuccess, wire.RunError, wire.RunInterrupted, "timeout")
	if err := cmp.Or(badLimit, badOffset, badPage, badStatus); err != nil {
		return nil, err
	}
	runs, err := s.queue.List(c.ctx, status, ledger.Query{Parent: thread.ID, Owner: c.caller.scope(), Newest: true, Limit: limit, Offset: offset})
	list := make(wire.List[wire.Run], len(runs))
	for i, run := range runs {
		list[i] = run.Wire()
	}
	c.members = c.list("select")
	return list, err
}

func (c *call) cancelAction() (string, error) {
	action := cmp.Or(c.query("action"), wire.StrategyInterrupt)
	return action, oneOf("action", action, wire.StrategyInterrupt, wire.StrategyRollback)
}

func checkCancel(run *queue.Run, action string) error {
	if run.Ended() && action == wire.StrategyRollback {
		return wire.Errorf(wire.CodeConflict, "run %s has ended and cannot be rolled back; run from an earlier checkpoint instead", run.ID)
	}
	return nil
}

func (s *Server) cancelRun(c *call, _ none) (none, error) {
	run, err := s.pathRun(c)
	action, badAction := c.cancelAction()
	wait, badWait := c.flag("wait")
	if err := cmp.Or(err, badAction, badWait); err != nil {
		return none{}, err
	}
	if err := checkCancel(run, action); err != nil {
		return none{}, err
	}
	if err := s.queue.Cancel(c.ctx, run, action); err != nil || !wait {
		c.status = http.StatusAccepted
		return none{}, err
	}
	_, err = s.queue.Wait(c.ctx, run.ID)
	return none{}, err
}

func (s *Server) cancelRuns(c *call, in wire.RunsCancel) (none, error) {
	action, err := c.cancelAction()
	if err != nil {
		return none{}, err
	}
	runs, err := s.runsToCancel(c, in)
	if err != nil {
		return none{}, err
	}
	for _, run := range runs {
		if err := checkCancel(run, action); err != nil {
			return none{}, err
		}
	}
	for _, run := range runs {
		if err := s.queue.Cancel(c.ctx, run, action); err != nil {
			return none{}, err
		}
	}
	return none{}, nil
}

func (s *Server) runsToCancel(c *call, in wire.RunsCancel) (runs []*queue.Run, err error) {
	if (in.Status == "") == (len(in.RunIDs) == 0) || len(in.RunIDs) > maxPage {
		return nil, invalid("give either status, or up to %d run_ids", maxPage)
	}
	if err := oneOf("status", in.Status, wire.RunPending, wire.RunRunning, "all"); err != nil {
		return nil, err
	}
	if in.ThreadID != "" && in.Status != "" {
		if _, err := s.findThread(c.ctx, c.caller, in.ThreadID); err != nil {
			return nil, err
		}
	}
	for _, id := range in.RunIDs {
		run, err := s.findRun(c, in.ThreadID, id)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	// Pending runs go first, or they would start as the running ones end.
	for _, status := range []string{wire.RunPending, wire.RunRunning} {
		if in.Status == status || in.Status == "all" {
			found, err := s.queue.List(c.ctx, status, ledger.Query{Parent: in.ThreadID, Owner: c.caller.scope(), Newest: true})
			if err != nil {
				return nil, err
			}
			runs = append(runs, found...)
		}
	}
	return runs, nil
}
