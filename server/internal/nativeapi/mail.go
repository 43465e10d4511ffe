package nativeapi

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// mailRoutes put things in a thread's mailbox. They need no lease, and no room in the queue.
func (api *API) mailRoutes() []web.Route {
	const thread = "POST /fermata/threads/{thread_id}"
	return []web.Route{
		web.JSONRoute(thread+"/answers", "Answer a thread's questions, with no run", api.acceptAnswers),
		web.JSONRoute(thread+"/signals/{topic}", "Send a thread a signal", api.sendSignal).WithQuery("graph"),
		web.JSONRoute(thread+"/cancel", "Cancel a thread's work, and have it undone", api.cancelThread),
	}
}

func (api *API) send(c *web.Call, thread store.Thread, send func(core.Sender) error) (web.None, error) {
	same := c.Submission(wire.RunCreate{}, "mail") // for what it makes of the Idempotency-Key
	c.Status = http.StatusAccepted
	return web.None{}, api.Send(c.Ctx, c.Caller, thread, same.ID+same.Fingerprint, send)
}

// acceptAnswers keeps a receipt, since an approver no longer finds a thread that it has answered.
func (api *API) acceptAnswers(c *web.Call, in wire.AnswersRequest) (web.None, error) {
	c.Status = http.StatusAccepted
	return web.Once(api.acceptNewAnswers)(c, in)
}

func (api *API) acceptNewAnswers(c *web.Call, in wire.AnswersRequest) (web.None, error) {
	thread, err := api.FindAsking(c.Ctx, c.Caller, c.Request.PathValue("thread_id"))
	if err == nil {
		err = api.PermitAnswers(c.Caller, thread, in.Answers)
	}
	if err != nil {
		return web.None{}, err
	}
	if len(in.Answers) == 0 {
		return web.None{}, core.Invalid("answers must hold at least one answer, under the ID of its question")
	}
	return api.send(c, thread, func(to core.Sender) error { return to.Accept(c.Ctx, runs.AsAnswers(in.Answers)) })
}

func (api *API) sendSignal(c *web.Call, value json.RawMessage) (web.None, error) {
	if len(value) == 0 {
		return web.None{}, core.Invalid("the body must be the signal, as JSON")
	}
	thread, err := c.ThreadFor(core.VerbSignal)
	if graph := c.Query("graph"); graph != "" && errors.Is(err, store.ErrNotFound) {
		thread, err = api.makeThread(c, graph)
	}
	if err == nil {
		err = api.PermitTopic(c.Caller, thread, c.Request.PathValue("topic"))
	}
	if err != nil {
		return web.None{}, err
	}
	options := fermata.SendOptions{Key: c.Request.Header.Get(wire.HeaderIdempotencyKey)}
	return api.send(c, thread, func(to core.Sender) error { return to.Signal(c.Ctx, c.Request.PathValue("topic"), value, options) })
}

// makeThread makes the thread in the path, for a signal that comes before its first run.
func (api *API) makeThread(c *web.Call, graph string) (store.Thread, error) {
	id := c.Request.PathValue("thread_id")
	_, err := api.FindGraph(graph)
	if err == nil {
		err = api.PermitOn(c.Ctx, c.Caller, core.VerbSignal, graph, id)
	}
	if err == nil {
		_, err = api.InsertThread(c.Ctx, c.Caller, id, wire.ThreadPatch{Metadata: wire.Object{core.LabelGraph: wire.Raw(graph)}})
	}
	if err != nil {
		return store.Thread{}, err
	}
	return c.ThreadFor(core.VerbSignal) // another may have made it first
}

func (api *API) cancelThread(c *web.Call, in wire.CancelRequest) (web.None, error) {
	thread, err := c.ThreadFor(core.VerbCancel)
	if err != nil {
		return web.None{}, err
	}
	return api.send(c, thread, func(to core.Sender) error { return to.Cancel(c.Ctx, in.Reason) })
}
