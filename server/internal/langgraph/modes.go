package langgraph

import (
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
	wire.ModeEvents:        eventsMode,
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
	// A parent graph stops reading at the first question that it sees, so it is told only of them all, at the end.
	forParent := parentTask(w.Run.Request) != ""
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.UpdateEvent:
			w.Add(wire.ModeUpdates, core.Above(e.Task), map[string]wire.Object{e.Task.Node: update(w, e)})
		case core.PausedEvent:
			w.Add(wire.ModeUpdates, nil, core.WithInterrupts(queue.Outcome{Paused: true, Interrupts: e.Outcome.Interrupts}))
		case fermata.TaskEndEvent:
			if path := core.Above(e.Task); len(path) > 0 && len(e.Interrupts) > 0 && !forParent {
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
