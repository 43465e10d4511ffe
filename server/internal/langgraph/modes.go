package langgraph

import (
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
)

// modes are the stream modes of LangGraph's API.
var modes = map[string]core.Mode{
	wire.ModeValues:        valuesMode,
	wire.ModeUpdates:       updatesMode,
	wire.ModeCustom:        customMode,
	wire.ModeMessagesTuple: messagesTupleMode,
	wire.ModeMessages:      messagesMode,
	wire.ModeTasks:         tasksMode,
	wire.ModeCheckpoints:   checkpointsMode,
	wire.ModeTools:         toolsMode,
	wire.ModeDebug:         debugMode,
}

func valuesMode(w *core.EventWriter) func(fermata.Event) {
	sent := false
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.StateEvent[fermata.Values]:
			w.AddState(wire.ModeValues, nil, w.Graph.ID, e.State, nil)
			sent = true
		case fermata.CheckpointEvent:
			if c := e.Checkpoint; len(c.Path) > 0 {
				w.AddState(wire.ModeValues, c.Path, c.Graph, c.Values(), nil)
			}
		case fermata.ResultEvent[fermata.Values]:
			if !sent { // there was nothing to do, and clients still want the state
				w.AddState(wire.ModeValues, nil, w.Graph.ID, e.State, nil)
			}
		case core.PausedEvent:
			w.AddState(wire.ModeValues, nil, w.Graph.ID, e.State, func(state wire.Object) any {
				return core.WithInterrupts(queue.Outcome{Paused: true, Values: state, Interrupts: e.Outcome.Interrupts})
			})
		}
	}
}

func updatesMode(w *core.EventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.UpdateEvent:
			w.Add(wire.ModeUpdates, core.Above(e.Task), map[string]wire.Object{e.Task.Node: update(w, e)})
		case core.PausedEvent:
			w.Add(wire.ModeUpdates, nil, core.WithInterrupts(queue.Outcome{Paused: true, Interrupts: e.Outcome.Interrupts}))
		case fermata.TaskEndEvent:
			if path := core.Above(e.Task); len(path) > 0 && len(e.Interrupts) > 0 {
				w.Add(wire.ModeUpdates, path, wire.Object{wire.KeyInterrupt: wire.Raw(core.InterruptsOf(e.Interrupts))})
			}
		}
	}
}

func update(w *core.EventWriter, e fermata.UpdateEvent) wire.Object {
	return w.Shapes.Show(e.Task.Graph, updateOf(e.Writes))
}

func customMode(w *core.EventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		if e, ok := event.(fermata.CustomEvent); ok {
			if _, token := e.Value.(llm.Chunk); !token {
				w.Add(wire.ModeCustom, core.Above(e.Task), e.Value)
			}
		}
	}
}

func tasksMode(w *core.EventWriter) func(fermata.Event) {
	return watchTasks(w, func(_ string, task fermata.TaskInfo, payload any) { w.Add(wire.ModeTasks, core.Above(task), payload) })
}

// watchTasks reports the start of each task as a "task", and its end as a "task_result".
func watchTasks(w *core.EventWriter, report func(kind string, task fermata.TaskInfo, payload any)) func(fermata.Event) {
	id := func(task fermata.TaskInfo) string { return task.Path[len(task.Path)-1].Task }
	results := map[string]wire.Object{}
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.TaskStartEvent:
			report("task", e.Task, wire.TaskStarted{ID: id(e.Task), Name: e.Task.Node, Input: e.Task.Item, Attempt: e.Task.Attempt})
		case fermata.UpdateEvent:
			results[id(e.Task)] = update(w, e)
		case fermata.TaskEndEvent:
			ended := wire.TaskEnded{
				ID: id(e.Task), Name: e.Task.Node, Result: results[id(e.Task)], Interrupts: core.InterruptsOf(e.Interrupts), Outcome: string(e.Outcome),
			}
			if delete(results, ended.ID); e.Err != nil {
				ended.Error = new(core.WithoutStack(e.Err.Error()))
			}
			report("task_result", e.Task, ended)
		}
	}
}

func checkpointsMode(w *core.EventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		if e, ok := event.(fermata.CheckpointEvent); ok {
			c := e.Checkpoint
			w.AddState(wire.ModeCheckpoints, c.Path, c.Graph, c.Values(), func(state wire.Object) any { return checkpoint(w, c, state) })
		}
	}
}

func checkpoint(w *core.EventWriter, c fermata.Checkpoint, state wire.Object) wire.CheckpointMade {
	made := wire.CheckpointMade{State: past(w.View, c)}
	made.Values, made.Config = state, &wire.Configurable{Checkpoint: made.Checkpoint}
	if made.ParentCheckpoint != nil {
		made.ParentConfig = &wire.Configurable{Checkpoint: made.ParentCheckpoint}
	}
	return made
}

func debugMode(w *core.EventWriter) func(fermata.Event) {
	debug := func(kind string, step int, payload any) any {
		return wire.Debug{Type: kind, Step: step, Timestamp: time.Now().UTC(), Payload: wire.Raw(payload)}
	}
	tasks := watchTasks(w, func(kind string, task fermata.TaskInfo, payload any) {
		w.Add(wire.ModeDebug, core.Above(task), debug(kind, task.Step, payload))
	})
	return func(event fermata.Event) {
		if e, ok := event.(fermata.CheckpointEvent); ok {
			c := e.Checkpoint
			w.AddState(wire.ModeDebug, c.Path, c.Graph, c.Values(), func(state wire.Object) any {
				return debug("checkpoint", c.Step-1, checkpoint(w, c, state))
			})
		}
		tasks(event)
	}
}
