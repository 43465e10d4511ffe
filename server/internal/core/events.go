package core

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
)

// Mode is a stream mode. For each attempt at a run, it returns the function that
// turns the run's events into the mode's own.
type Mode func(*EventWriter) func(fermata.Event)

// readsStates reports whether a mode may look at [fermata.StateEvent]s. Making those
// costs the size of the thread at every step, so a run whose modes do not is spared them.
func readsStates(mode string) bool {
	return !slices.Contains([]string{wire.ModeUpdates, wire.ModeCustom, wire.ModeMessagesTuple}, mode)
}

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
	Run  *queue.Run
	log  *queue.Log
	Warn func(message string, err error)
	// modes get the root graph's events, and deepModes those of subgraphs.
	modes, deepModes []func(fermata.Event)
	// Ctx ends with the attempt.
	Ctx context.Context

	packer packer
	// logged counts the bytes given to the log.
	logged int
}

func (s *Service) newEventWriter(ctx context.Context, v View, run *queue.Run, log *queue.Log) *EventWriter {
	w := &EventWriter{Ctx: ctx, View: v, Run: run, log: log, Warn: func(message string, err error) {
		s.Config.Logger.WarnContext(ctx, message, "run", run.ID, "error", err)
	}}
	w.packer = packer{span: s.Config.Limits.StreamBytes / 4, base: sync.OnceValue(func() fermata.Checkpoint { return v.before(ctx, run.ID) })}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(run.Request.StreamMode))) {
		if s.modes[name] == nil {
			continue
		}
		mode := s.modes[name](w)
		w.modes = append(w.modes, mode)
		if run.Request.StreamSubgraphs || name == wire.ModeEvents { // which always covers every depth
			w.deepModes = append(w.deepModes, mode)
		}
	}
	w.Add(wire.EventMetadata, nil, wire.RunStarted{RunID: run.ID, ThreadID: run.Thread, Attempt: run.Attempt})
	return w
}

func (w *EventWriter) write(event fermata.Event) {
	modes := w.modes
	if len(graphPath(event)) > 0 {
		modes = w.deepModes
	}
	for _, mode := range modes {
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
	w.logged += len(name) + len(encoded)
	w.log.Add(name, encoded)
}

// AddState logs an event that holds a graph's whole state, at the cost of what has
// changed in it. Wrap returns the event's data, given the state as clients see it,
// and may add members to that; nil sends the state alone.
func (w *EventWriter) AddState(name string, path fermata.Path, graph string, state fermata.Values, wrap func(wire.Object) any) {
	if wrap == nil {
		wrap = func(shown wire.Object) any { return shown }
	}
	size, text := 0, true
	for _, value := range state {
		size, text = size+len(value), text && utf8.Valid(value)
	}
	if size < packFrom || !text {
		w.Add(name, path, wrap(w.Show(graph, state)))
		return
	}
	// The event is encoded around a stand-in, whose name nothing else in it can have.
	standIn, p := rand.Text(), packed{Thread: w.Run.Thread, Root: w.Run.Graph, Graph: graph}
	p.Before, p.After, _ = strings.Cut(string(wire.Raw(wrap(wire.Object{standIn: wire.Raw(0)}))), `"`+standIn+`":0`)
	w.packer.pack(&p, state, w.logged)
	if w.Add(packedMark+name, path, p); p.Fresh {
		w.packer.freshAt = w.logged
	}
}

// before returns the newest checkpoint that another run made, which a rollback of
// this one leaves in place. It returns the zero one if there is none, or on any error.
func (v View) before(ctx context.Context, run string) fermata.Checkpoint {
	for checkpoint, err := range v.History(ctx, fermata.HistoryOptions{}) {
		if err == nil && checkpoint.RunID != run {
			return checkpoint
		}
	}
	return fermata.Checkpoint{}
}

// PausedEvent is the last event of a run that paused. It comes after the verb has
// returned, so that a client who answers at once finds the question stored.
type PausedEvent struct {
	fermata.Event // always nil; it only makes this an event
	Outcome       queue.Outcome
	State         fermata.Values
}
