package nativeapi

import (
	"cmp"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// verbRoutes make the same runs as LangGraph's routes, which can stream and cancel them.
func (api *API) verbRoutes() []web.Route {
	const runs = "/fermata/threads/{thread_id}/runs"
	return []web.Route{
		web.JSONRoute("POST "+runs, "Queue one of a thread's verbs as a run", api.submitVerb).WithQuery("wait"),
		web.JSONRoute("GET "+runs+"/{run_id}", "Get a run", api.getRun).WithQuery("wait"),
		web.JSONRoute("POST /fermata/threads/{thread_id}/preview", "Say what a replay or a fork would reuse", api.preview),
	}
}

func (api *API) submitVerb(c *web.Call, in wire.VerbRequest) (wire.RunEntry, error) {
	wait, badWait := c.Flag("wait")
	request, err := requestOf(in)
	if err := cmp.Or(badWait, err); err != nil {
		return wire.RunEntry{}, err
	}
	if request.AssistantID == "" {
		if request.AssistantID, err = api.assistantOf(c); err != nil {
			return wire.RunEntry{}, err
		}
	}
	sub := c.Submission(request, "")
	sub.KeepUnfinished = !in.Abandon
	run, err := api.Submit(c.Ctx, sub)
	return api.entryOf(c, run, wait, err)
}

// assistantOf returns what the thread was last run with.
func (api *API) assistantOf(c *web.Call) (string, error) {
	thread, err := c.Thread()
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	graph, labels := api.GraphOf(thread), wire.Object(thread.Metadata)
	switch {
	case graph == nil:
		return "", cmp.Or(err, core.Invalid("thread %q belongs to no graph that is served here; name one in graph", thread.ID))
	case labels.Text(core.LabelGraph) == graph.ID: // a child has the labels of its parent
		return cmp.Or(labels.Text(core.LabelAssistant), graph.ID), nil
	}
	return graph.ID, nil
}

// requestOf returns a verb in the form in which the server checks and stores every run.
func requestOf(in wire.VerbRequest) (wire.RunCreate, error) {
	r := wire.RunCreate{
		AssistantID: in.Graph, Context: in.Context, Metadata: in.Metadata, StreamMode: in.StreamMode, Webhook: in.Webhook,
		Durability: in.Durability, InterruptBefore: in.BreakBefore, InterruptAfter: in.BreakAfter,
		Reuse: in.Reuse, Strategy: in.WhenBusy, AfterSeconds: in.DelaySeconds, Config: wire.Object{},
	}
	for name, limit := range map[string]int{"recursion_limit": in.StepLimit, "max_concurrency": in.Concurrency} {
		if limit != 0 {
			r.Config[name] = wire.Raw(limit)
		}
	}
	switch in.Verb {
	case wire.VerbRun:
		r.Input, r.IfNotExists = in.Values, "create"
		if r.Input == nil { // which would mean to continue
			r.Input = wire.Object{}
		}
	case wire.VerbResume:
		r.Command = &wire.Command{Resume: wire.Raw(in.Answers), Update: wire.Update(in.Values)}
	case wire.VerbFork:
		r.Command = &wire.Command{Update: wire.Update(in.Values)}
	}
	if in.Checkpoint > 0 {
		r.CheckpointID, r.Branch = wire.CheckpointID(in.Checkpoint), true
	}
	return r, checkVerb(in, r)
}

func checkVerb(in wire.VerbRequest, r wire.RunCreate) error {
	branches := in.Verb == wire.VerbReplay || in.Verb == wire.VerbFork
	switch err := core.OneOf("verb", cmp.Or(in.Verb, "nothing"), wire.VerbRun, wire.VerbResume, wire.VerbContinue, wire.VerbReplay, wire.VerbFork); {
	case err != nil:
		return err
	case branches != (in.Checkpoint != 0) || in.Checkpoint < 0:
		return core.Invalid("replay and fork need a checkpoint, and no other verb takes one")
	case (in.Verb == wire.VerbResume) != (len(in.Answers) > 0):
		return core.Invalid("resume needs answers, by the IDs of their questions, and no other verb takes any")
	case len(in.Values) > 0 && (in.Verb == wire.VerbContinue || in.Verb == wire.VerbReplay):
		return core.Invalid("%s takes no values", in.Verb)
	case in.Reuse != "" && !branches:
		return core.Invalid("only replay and fork take reuse")
	case in.StepLimit < 0 || in.Concurrency < 0:
		return core.Invalid("step_limit and concurrency cannot be negative")
	case in.Verb == wire.VerbResume && r.Command.Answers() == nil: // it would be taken for one bare answer
		return wire.Errorf(wire.CodeUnknownInterrupt, "%v", fermata.ErrNotOpen)
	}
	return nil
}

func (api *API) getRun(c *web.Call, _ web.None) (wire.RunEntry, error) {
	wait, badWait := c.Flag("wait")
	run, err := api.FindRun(c.Ctx, c.Caller, c.Request.PathValue("thread_id"), c.Request.PathValue("run_id"))
	if err == nil && run.Hidden() {
		err = core.NoRun(run.ID)
	}
	return api.entryOf(c, run, wait, cmp.Or(err, badWait))
}

var runStatuses = map[string]string{wire.RunSuccess: "succeeded", wire.RunError: "failed", wire.RunInterrupted: "cancelled"}

func (api *API) entryOf(c *web.Call, run *queue.Run, wait bool, err error) (wire.RunEntry, error) {
	if err == nil && wait {
		run, err = api.Queue.Wait(c.Ctx, run.ID)
	}
	if err != nil {
		return wire.RunEntry{}, err
	}
	status := run.Wire().Status
	return wire.RunEntry{
		RunID: run.ID, ThreadID: run.Thread, Graph: run.Graph, Status: cmp.Or(runStatuses[status], status), Attempts: run.Attempt,
		Reason: run.Reason, Error: run.Outcome.Error, Checkpoint: run.Outcome.Checkpoint, Paused: run.Outcome.Paused,
		CreatedAt: run.Created, UpdatedAt: run.Updated,
	}, nil
}
