package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/queue"
)

// modes holds, for each stream mode, what makes the function that turns a run's events into that mode's.
var modes = map[string]func(*eventWriter) func(fermata.Event){
	wire.ModeValues:        valuesMode,
	wire.ModeUpdates:       updatesMode,
	wire.ModeCustom:        customMode,
	wire.ModeMessagesTuple: messagesTupleMode,
	wire.ModeMessages:      messagesMode,
	wire.ModeTasks:         tasksMode,
	wire.ModeCheckpoints:   checkpointsMode,
	wire.ModeTools:         toolsMode,
	wire.ModeDebug:         debugMode,
	wire.ModeCall:          callMode,
}

func checkModes(names []string) error {
	for _, name := range names {
		if modes[name] == nil {
			return unsupported("stream_mode %q is not supported; the modes are %s", name, strings.Join(slices.Sorted(maps.Keys(modes)), ", "))
		}
	}
	return nil
}

// eventWriter writes one attempt's events to its run's log, in the modes that the run asked for.
type eventWriter struct {
	view
	run   *queue.Run
	log   *queue.Log
	warn  func(message string, err error)
	modes []func(fermata.Event)
}

func newEventWriter(ctx context.Context, v view, run *queue.Run, log *queue.Log, logger *slog.Logger) *eventWriter {
	w := &eventWriter{view: v, run: run, log: log, warn: func(message string, err error) {
		logger.WarnContext(ctx, message, "run", run.ID, "error", err)
	}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(run.Request.StreamMode))) {
		if mode := modes[name]; mode != nil {
			w.modes = append(w.modes, mode(w))
		}
	}
	w.add(wire.EventMetadata, nil, wire.RunStarted{RunID: run.ID, ThreadID: run.Thread, Attempt: run.Attempt})
	return w
}

func (w *eventWriter) write(event fermata.Event) {
	if len(graphPath(event)) > 0 && !w.run.Request.StreamSubgraphs {
		return
	}
	for _, mode := range w.modes {
		mode(event)
	}
}

// graphPath leads to the graph that an event comes from.
func graphPath(event fermata.Event) fermata.Path {
	switch e := event.(type) {
	case fermata.TaskStartEvent:
		return above(e.Task)
	case fermata.UpdateEvent:
		return above(e.Task)
	case fermata.TaskEndEvent:
		return above(e.Task)
	case fermata.CustomEvent:
		return above(e.Task)
	case fermata.CheckpointEvent:
		return e.Checkpoint.Path
	default:
		return nil
	}
}

func above(task fermata.TaskInfo) fermata.Path { return task.Path[:max(len(task.Path)-1, 0)] }

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

// add logs an event of the graph at the path.
func (w *eventWriter) add(name string, path fermata.Path, data any) {
	encoded, err := json.Marshal(data)
	if err != nil {
		w.warn("dropped an event that is not JSON", err)
		return
	}
	if len(path) > 0 {
		name += "|" + lineBreaks.Replace(namespace(path))
	}
	w.log.Add(name, encoded)
}

// paused comes after the verb has returned, so that a client who answers at once finds the question stored.
func (w *eventWriter) paused(outcome queue.Outcome) {
	if slices.Contains(w.run.Request.StreamMode, wire.ModeUpdates) {
		w.add(wire.ModeUpdates, nil, withInterrupts(queue.Outcome{Paused: true, Interrupts: outcome.Interrupts}))
	}
	if slices.Contains(w.run.Request.StreamMode, wire.ModeValues) {
		w.add(wire.ModeValues, nil, withInterrupts(outcome))
	}
}

func valuesMode(w *eventWriter) func(fermata.Event) {
	sent := false
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.StateEvent[fermata.Values]:
			w.add(wire.ModeValues, nil, w.shapes.show(w.graph.Name(), e.State))
			sent = true
		case fermata.CheckpointEvent:
			if c := e.Checkpoint; len(c.Path) > 0 {
				w.add(wire.ModeValues, c.Path, w.shapes.show(c.Graph, c.Values()))
			}
		case fermata.ResultEvent[fermata.Values]:
			if !sent { // there was nothing to do, and clients still want the state
				w.add(wire.ModeValues, nil, w.values(e.Snapshot))
			}
		}
	}
}

func updatesMode(w *eventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.UpdateEvent:
			w.add(wire.ModeUpdates, above(e.Task), map[string]wire.Object{e.Task.Node: w.update(e)})
		case fermata.TaskEndEvent:
			if path := above(e.Task); len(path) > 0 && len(e.Interrupts) > 0 {
				w.add(wire.ModeUpdates, path, wire.Object{wire.KeyInterrupt: wire.Raw(interruptsOf(e.Interrupts))})
			}
		}
	}
}

func (w *eventWriter) update(e fermata.UpdateEvent) wire.Object {
	return w.shapes.show(e.Task.Graph, updateOf(e.Writes))
}

func customMode(w *eventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		if e, ok := event.(fermata.CustomEvent); ok {
			if _, token := e.Value.(llm.Chunk); !token {
				w.add(wire.ModeCustom, above(e.Task), e.Value)
			}
		}
	}
}

func tasksMode(w *eventWriter) func(fermata.Event) {
	return w.watchTasks(func(_ string, task fermata.TaskInfo, payload any) { w.add(wire.ModeTasks, above(task), payload) })
}

// watchTasks reports the start of each task as a "task", and its end as a "task_result".
func (w *eventWriter) watchTasks(report func(kind string, task fermata.TaskInfo, payload any)) func(fermata.Event) {
	id := func(task fermata.TaskInfo) string { return task.Path[len(task.Path)-1].Task }
	results := map[string]wire.Object{}
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.TaskStartEvent:
			report("task", e.Task, wire.TaskStarted{ID: id(e.Task), Name: e.Task.Node, Input: e.Task.Item, Attempt: e.Task.Attempt})
		case fermata.UpdateEvent:
			results[id(e.Task)] = w.update(e)
		case fermata.TaskEndEvent:
			ended := wire.TaskEnded{
				ID: id(e.Task), Name: e.Task.Node, Result: results[id(e.Task)], Interrupts: interruptsOf(e.Interrupts), Outcome: string(e.Outcome),
			}
			if delete(results, ended.ID); e.Err != nil {
				ended.Error = new(withoutStack(e.Err.Error()))
			}
			report("task_result", e.Task, ended)
		}
	}
}

func checkpointsMode(w *eventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		if e, ok := event.(fermata.CheckpointEvent); ok {
			w.add(wire.ModeCheckpoints, e.Checkpoint.Path, w.checkpoint(e.Checkpoint))
		}
	}
}

func (w *eventWriter) checkpoint(c fermata.Checkpoint) wire.CheckpointMade {
	made := wire.CheckpointMade{State: w.past(c)}
	made.Config = &wire.Configurable{Checkpoint: made.Checkpoint}
	if made.ParentCheckpoint != nil {
		made.ParentConfig = &wire.Configurable{Checkpoint: made.ParentCheckpoint}
	}
	return made
}

func debugMode(w *eventWriter) func(fermata.Event) {
	report := func(kind string, path fermata.Path, step int, payload any) {
		w.add(wire.ModeDebug, path, wire.Debug{Type: kind, Step: step, Timestamp: time.Now().UTC(), Payload: wire.Raw(payload)})
	}
	tasks := w.watchTasks(func(kind string, task fermata.TaskInfo, payload any) { report(kind, above(task), task.Step, payload) })
	return func(event fermata.Event) {
		if e, ok := event.(fermata.CheckpointEvent); ok {
			report("checkpoint", e.Checkpoint.Path, e.Checkpoint.Step-1, w.checkpoint(e.Checkpoint))
		}
		tasks(event)
	}
}
