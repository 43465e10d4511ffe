package langgraph

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// report logs what a mode has to say of a task or a checkpoint. Kind is the name
// that the mode debug gives it, and wrap puts the payload in the mode's own form.
type report struct {
	name string
	wrap func(kind string, step int, payload any) any
}

func bare(mode string) report {
	return report{mode, func(_ string, _ int, payload any) any { return payload }}
}

func tasksMode(w *core.EventWriter) func(fermata.Event) { return watchTasks(w, bare(wire.ModeTasks)) }

func checkpointsMode(w *core.EventWriter) func(fermata.Event) {
	return watchCheckpoints(w, bare(wire.ModeCheckpoints))
}

func debugMode(w *core.EventWriter) func(fermata.Event) {
	debug := report{wire.ModeDebug, func(kind string, step int, payload any) any {
		return wire.Debug{Type: kind, Step: step, Timestamp: time.Now().UTC(), Payload: wire.Raw(payload)}
	}}
	checkpoints, tasks := watchCheckpoints(w, debug), watchTasks(w, debug)
	return func(event fermata.Event) {
		checkpoints(event)
		tasks(event)
	}
}

func taskID(task fermata.TaskInfo) string { return task.Path[len(task.Path)-1].Task }

// states follows the state of each graph in a run, by namespace, to tell what a task starts from.
type states map[string]func() fermata.Values

func (s states) note(event fermata.Event) {
	switch e := event.(type) {
	case fermata.StateEvent[fermata.Values]:
		s[""] = func() fermata.Values { return e.State }
	case fermata.CheckpointEvent:
		s[core.Namespace(e.Checkpoint.Path)] = sync.OnceValue(e.Checkpoint.Values)
	case fermata.TaskEndEvent:
		delete(s, core.Namespace(e.Task.Path))
	}
}

// addInput logs an event that holds a task's input: a worker's item, or else its
// graph's state. That is null in a subgraph that was resumed in mid-step.
func (s states) addInput(w *core.EventWriter, name string, path fermata.Path, task fermata.TaskInfo, wrap func(input json.RawMessage) any) {
	state := s[core.Namespace(core.Above(task))]
	if state == nil || task.Item != nil {
		w.Add(name, path, wrap(task.Item))
		return
	}
	w.AddState(name, path, task.Graph, state(), func(shown wire.Object) any { return wrap(wire.Raw(shown)) })
}

func watchTasks(w *core.EventWriter, r report) func(fermata.Event) {
	inputs, results := states{}, map[string]wire.Object{}
	commanded := isCommanded(w.Run) // which logs every mode, whether or not anyone wants the state again
	return func(event fermata.Event) {
		if !commanded {
			inputs.note(event)
		}
		switch e := event.(type) {
		case fermata.TaskStartEvent:
			started := wire.TaskStarted{ID: taskID(e.Task), Name: e.Task.Node, Triggers: []string{"branch:to:" + e.Task.Node}, Attempt: e.Task.Attempt}
			if e.Task.Item != nil {
				started.Triggers[0] = wire.TriggerSend
			}
			inputs.addInput(w, r.name, core.Above(e.Task), e.Task, func(input json.RawMessage) any {
				started.Input = input
				return r.wrap("task", e.Task.Step, started)
			})
		case fermata.UpdateEvent:
			results[taskID(e.Task)] = update(w, e)
		case fermata.TaskEndEvent:
			id := taskID(e.Task)
			ended := wire.TaskEnded{ID: id, Name: e.Task.Node, Result: results[id], Interrupts: core.InterruptsOf(e.Interrupts), Outcome: string(e.Outcome)}
			delete(results, id)
			if e.Err != nil {
				ended.Error = new(core.WithoutStack(e.Err.Error()))
			}
			w.Add(r.name, core.Above(e.Task), r.wrap("task_result", e.Task.Step, ended))
		}
	}
}

func watchCheckpoints(w *core.EventWriter, r report) func(fermata.Event) {
	p := presenterIn(w)
	add := func(c fermata.Checkpoint, step int, state wire.State, values fermata.Values) {
		made := wire.CheckpointMade{State: state, Config: &wire.Configurable{Checkpoint: state.Checkpoint}}
		if state.ParentCheckpoint != nil {
			made.ParentConfig = &wire.Configurable{Checkpoint: state.ParentCheckpoint}
		}
		w.AddState(r.name, c.Path, c.Graph, values, func(shown wire.Object) any {
			made.Values = shown
			return r.wrap("checkpoint", step, made)
		})
	}
	var last fermata.Checkpoint
	return func(event fermata.Event) {
		// A run that carries on begins with the checkpoint at which it finds the thread.
		if _, started := event.(fermata.StateEvent[fermata.Values]); started && last.ID == 0 && !isCommanded(w.Run) {
			head, err := p.State(w.Ctx)
			if err != nil {
				w.Warn("could not read the checkpoint that a run begins at", err)
				return
			}
			last = head.Checkpoint
			add(last, last.Step-1, p.past(last), last.Values())
		}
		e, ok := event.(fermata.CheckpointEvent)
		if !ok {
			return
		}
		// The thread-centric protocol shows checkpoints without states, and so has no use for an arrival.
		c, state := e.Checkpoint, p.past(e.Checkpoint)
		arrives := c.Source == fermata.SourceInput && !isCommanded(w.Run)
		if arrives {
			state.Metadata["source"] = wire.Raw("loop") // a stream tells of each input once
		}
		switch {
		case !arrives:
		case !hasArrival(c):
			add(c, c.Step-2, p.origin(c.Time), p.Shapes.Empty(c.Graph))
		case c.Parent != 0 && c.Parent == last.ID: // which may not be stored yet
			add(c, c.Step-2, p.arrival(c), last.Values())
		default:
			values, err := p.before(w.Ctx, c)
			if err != nil {
				w.Warn("could not read the state before a run's input", err)
			}
			add(c, c.Step-2, p.arrival(c), values)
		}
		add(c, c.Step-1, state, c.Values())
		last = c
	}
}
