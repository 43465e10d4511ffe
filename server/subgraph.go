package server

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
)

// subgraphRoutes complete the extension by which package remote calls a graph
// here as a subgraph. [wire.Call] describes it.
func (s *Server) subgraphRoutes() []route {
	return []route{
		jsonRoute("GET /fermata/threads/{thread_id}/exit", "Get what a remote call hands back to its caller", s.getExit).withQuery("field", "rest"),
	}
}

func checkCall(r wire.RunCreate) error {
	if r.Call == nil {
		return nil
	}
	if r.Input != nil || r.Command != nil || r.Checkpoint != nil || r.CheckpointID != "" {
		return invalid("fermata_call goes with no input, command or checkpoint")
	}
	_, err := entryOf(r.Call)
	return err
}

func entryOf(call *wire.Call) (*link.Entry, error) {
	entry := &link.Entry{State: call.State, Answers: call.Answers}
	if err := json.Unmarshal(wire.Raw(call.Memory), &entry.Memory); err != nil {
		return nil, invalid("fermata_call.memory is not that of an earlier exit: %v", err)
	}
	return entry, nil
}

func (s *Server) getExit(c *call, _ none) (exit wire.Exit, err error) {
	thread, err := s.pathThread(c)
	rest, badRest := c.flag("rest")
	if err := cmp.Or(err, badRest); err != nil {
		return exit, err
	}
	m, err := journal.Reader{Store: s.store, Thread: thread.ID}.Head(c.ctx, thread)
	if err != nil {
		return exit, err
	}
	if !m.Called() {
		return exit, wire.Errorf(wire.CodeConflict, "thread %q did not begin as the call of a remote graph", thread.ID)
	}
	if m.Root.Unfinished() {
		return waitingExit(m), nil
	}
	fields := c.r.URL.Query()["field"]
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

func callMode(w *eventWriter) func(fermata.Event) {
	send := func(task fermata.TaskInfo, e wire.CallEvent) {
		e.Graph, e.Step, e.Attempt, e.Item = task.Graph, task.Step, task.Attempt, task.Item
		for _, hop := range task.Path {
			e.Path = append(e.Path, wire.Hop(hop))
		}
		w.add(wire.ModeCall, nil, e)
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
				end.Error = withoutStack(e.Err.Error())
			}
			send(e.Task, end)
		case fermata.CustomEvent:
			if custom, err := customEvent(e.Value); err == nil {
				send(e.Task, custom)
			} else {
				w.warn("dropped an event that is not JSON", err)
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
