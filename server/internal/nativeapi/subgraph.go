package nativeapi

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

// subgraphRoutes complete the extension by which package remote calls a graph
// here as a subgraph. [wire.Call] describes it.
func (api *API) subgraphRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("GET /fermata/threads/{thread_id}/exit", "Get what a remote call hands back to its caller", api.getExit).WithQuery("field", "rest"),
	}
}

func (api *API) getExit(c *web.Call, _ web.None) (exit wire.Exit, err error) {
	thread, err := c.Thread()
	rest, badRest := c.Flag("rest")
	if err := cmp.Or(err, badRest); err != nil {
		return exit, err
	}
	m, err := journal.Reader{Store: api.Store, Thread: thread.ID}.Head(c.Ctx, thread)
	if err != nil {
		return exit, err
	}
	if !m.Called() {
		return exit, wire.Errorf(wire.CodeConflict, "thread %q did not begin as the call of a remote graph", thread.ID)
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
	for _, open := range m.Interrupts(m.Root.Open()) {
		question := wire.Question{ID: open.ID, Question: open.Value, Schema: open.Schema, Default: open.Default, Rejected: open.Rejected}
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
			if custom, err := customEvent(e.Value); err == nil {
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
