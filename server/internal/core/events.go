package core

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
)

// Mode is a stream mode. For each attempt at a run, it returns the function that
// turns the run's events into the mode's own.
type Mode func(*EventWriter) func(fermata.Event)

// AddModes lets runs ask for more stream modes. Dialects call it before [Service.Start].
func (s *Service) AddModes(modes map[string]Mode) { maps.Copy(s.modes, modes) }

// CheckModes refuses a stream mode that no dialect has added.
func (s *Service) CheckModes(names []string) error {
	for _, name := range names {
		if s.modes[name] == nil {
			return Unsupported("stream_mode %q is not supported; the modes are %s", name, strings.Join(slices.Sorted(maps.Keys(s.modes)), ", "))
		}
	}
	return nil
}

// EventWriter writes one attempt's events to its run's log, in the modes that the run asked for.
type EventWriter struct {
	View
	Run   *queue.Run
	log   *queue.Log
	Warn  func(message string, err error)
	modes []func(fermata.Event)
}

func (s *Service) newEventWriter(ctx context.Context, v View, run *queue.Run, log *queue.Log) *EventWriter {
	w := &EventWriter{View: v, Run: run, log: log, Warn: func(message string, err error) {
		s.Config.Logger.WarnContext(ctx, message, "run", run.ID, "error", err)
	}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(run.Request.StreamMode))) {
		if mode := s.modes[name]; mode != nil {
			w.modes = append(w.modes, mode(w))
		}
	}
	w.Add(wire.EventMetadata, nil, wire.RunStarted{RunID: run.ID, ThreadID: run.Thread, Attempt: run.Attempt})
	return w
}

func (w *EventWriter) write(event fermata.Event) {
	if len(graphPath(event)) > 0 && !w.Run.Request.StreamSubgraphs {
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
		return Above(e.Task)
	case fermata.UpdateEvent:
		return Above(e.Task)
	case fermata.TaskEndEvent:
		return Above(e.Task)
	case fermata.CustomEvent:
		return Above(e.Task)
	case fermata.CheckpointEvent:
		return e.Checkpoint.Path
	default:
		return nil
	}
}

// Above returns the path of the graph that a task belongs to.
func Above(task fermata.TaskInfo) fermata.Path { return task.Path[:max(len(task.Path)-1, 0)] }

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

// Add logs an event of the graph at the path.
func (w *EventWriter) Add(name string, path fermata.Path, data any) {
	encoded, err := json.Marshal(data)
	if err != nil {
		w.Warn("dropped an event that is not JSON", err)
		return
	}
	if len(path) > 0 {
		name += "|" + lineBreaks.Replace(Namespace(path))
	}
	w.log.Add(name, encoded)
}

// PausedEvent is the last event of a run that paused. It comes after the verb has
// returned, so that a client who answers at once finds the question stored.
type PausedEvent struct {
	fermata.Event // always nil; it only makes this an event
	Outcome       queue.Outcome
}

func (w *EventWriter) paused(outcome queue.Outcome) { w.write(PausedEvent{Outcome: outcome}) }
