package nativeapi

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// subgraphRoutes complete the extension by which package remote calls a graph
// here as a subgraph. [wire.Call] describes it.
func (api *API) subgraphRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("GET /fermata/threads/{thread_id}/exit", "Get what a remote call hands back to its caller", api.getExit).WithQuery("field", "rest"),
		web.JSONRoute("POST /fermata/threads/{thread_id}/settlements", "Settle the waits of a remote call whose run is at work", api.relay),
	}
}

// relay needs the right to run the thread, as an entry would that brought the same.
func (api *API) relay(c *web.Call, in wire.Relayed) (web.None, error) {
	thread, err := c.ThreadFor(core.VerbRun)
	if err != nil {
		return web.None{}, err
	}
	delivery, refusal := api.PermitDelivery(c.Caller, thread, link.Delivery{Settled: in.Settled})
	if err := cmp.Or(refusal, c.Permit(core.VerbAnswer, thread)); err != nil {
		return web.None{}, err
	}
	if _, err := api.called(c, thread); err != nil {
		return web.None{}, err
	}
	box, ok := store.As[store.Mailbox](api.Store)
	if !ok {
		return web.None{}, core.Unsupported("the store has no mailbox, so a call takes settlements only with its next run")
	}
	return web.None{}, link.Relay(c.Ctx, box, thread.ID, delivery.Settled)
}

// called reads a thread, which must be that of a remote call.
func (api *API) called(c *web.Call, thread store.Thread) (*journal.Machine, error) {
	m, err := journal.Reader{Store: api.Store, Thread: thread.ID}.Head(c.Ctx, thread)
	if err == nil && !m.Called() {
		err = wire.Errorf(wire.CodeConflict, "thread %q did not begin as the call of a remote graph", thread.ID)
	}
	return m, err
}

func (api *API) getExit(c *web.Call, _ web.None) (exit wire.Exit, err error) {
	thread, err := c.Thread()
	rest, badRest := c.Flag("rest")
	if err := cmp.Or(err, badRest); err != nil {
		return exit, err
	}
	m, err := api.called(c, thread)
	if err != nil {
		return exit, err
	}
	if m.Root.Unfinished() {
		return waitingExit(m), nil
	}
	fields := c.Request.URL.Query()["field"]
	exit = wire.Exit{Done: true, Goto: m.Root.Exit, Rest: wire.Object{}, Memory: wire.Object{}}
	for _, op := range delta.Only(m.Root.Handback, fields) {
		exit.Writes = append(exit.Writes, wire.Write{Field: op.Field, Op: string(op.Kind), Key: op.Key, Value: op.Value})
	}
	for key, memory := range m.Root.Memory {
		exit.Memory[key] = wire.Raw(memory)
	}
	if rest {
		others := slices.DeleteFunc(slices.Clone(m.Root.Shared), func(field string) bool { return slices.Contains(fields, field) })
		exit.Rest = m.Root.State.Only(others).Values()
	}
	return exit, nil
}

func waitingExit(m *journal.Machine) wire.Exit {
	exit := wire.Exit{Held: slices.ContainsFunc(m.Root.Tasks, func(task journal.Action) bool { return task.Outcome == "" })}
	exit.Waits, exit.Step = link.WaitsOf(m), m.Root.Step
	plain := slices.DeleteFunc(slices.Collect(m.Root.Open()), func(a *journal.Action) bool { return a.Question == nil })
	for _, open := range m.Interrupts(slices.Values(plain)) {
		question := wire.Question{ID: open.ID, Question: open.Value, Schema: open.Schema, Default: open.Default, Rejected: open.Rejected}
		question.Name, question.Audience, question.Excluded = open.Name, open.Audience, open.Excluded
		if open.Deadline != 0 {
			question.Deadline = time.UnixMicro(open.Deadline)
		}
		for _, hop := range open.Path {
			question.Path = append(question.Path, wire.Hop(hop))
		}
		exit.Questions = append(exit.Questions, question)
	}
	return exit
}

func callMode(w *core.EventWriter) func(fermata.Event) {
	send := func(task fermata.TaskInfo, e wire.CallEvent) {
		e.Graph, e.Step, e.Attempt, e.Item = task.Graph, task.Step, task.Attempt, task.Item
		for _, hop := range task.Path {
			e.Path = append(e.Path, wire.Hop(hop))
		}
		w.Add(wire.ModeCall, nil, e)
	}
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.TaskStartEvent:
			send(e.Task, wire.CallEvent{Kind: wire.CallTaskStart})
		case fermata.UpdateEvent:
			send(e.Task, wire.CallEvent{Kind: wire.CallUpdate, Writes: native.WritesOf(e.Writes)})
		case fermata.TaskEndEvent:
			end := wire.CallEvent{Kind: wire.CallTaskEnd, Outcome: string(e.Outcome)}
			if e.Err != nil {
				end.Error = core.WithoutStack(e.Err.Error())
			}
			send(e.Task, end)
		case fermata.CustomEvent:
			if _, waits := e.Value.(link.WaitsChanged); waits {
				w.Add(wire.EventWaits, nil, nil)
			} else if custom, err := customEvent(e.Value); err == nil {
				send(e.Task, custom)
			} else {
				w.Warn("dropped an event that is not JSON", err)
			}
		}
	}
}

func customEvent(value any) (event wire.CallEvent, err error) {
	event.Kind = wire.CallCustom
	if _, token := value.(llm.Chunk); token {
		event.Kind = wire.CallChunk
	}
	event.Value, err = json.Marshal(value)
	return event, err
}
