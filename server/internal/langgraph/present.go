package langgraph

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/store"
)

// presenter shows one thread's checkpoints as LangGraph's states.
type presenter struct {
	core.View
	// assistant is the thread's latest.
	assistant string
	// request returns what a run was asked, or nil if the server has no such run.
	request func(run string) *wire.RunCreate
	// newest holds, by namespace, the newest checkpoint that has been seen of each subgraph.
	newest map[string]fermata.CheckpointID
}

func (api *API) presenterOf(ctx context.Context, thread store.Thread) presenter {
	requests := map[string]*wire.RunCreate{}
	return presenter{
		View: api.ViewOf(thread), assistant: wire.Object(thread.Metadata).Text(core.LabelAssistant),
		newest: map[string]fermata.CheckpointID{},
		request: func(id string) *wire.RunCreate {
			if _, known := requests[id]; known {
				return requests[id]
			}
			requests[id] = nil
			// A copy of a thread names the original's runs, and a program may name any.
			if run, err := api.Queue.Get(ctx, id); err == nil && !run.Hidden() && run.Owner == core.OwnerOf(thread) {
				requests[id] = &wire.RunCreate{AssistantID: run.Request.AssistantID, Metadata: run.Request.Metadata}
			}
			return requests[id]
		},
	}
}

// presenterIn is for the checkpoints that a run makes.
func presenterIn(w *core.EventWriter) presenter {
	return presenter{View: w.View, request: func(string) *wire.RunCreate { return &w.Run.Request }}
}

var sources = map[fermata.Source]string{
	fermata.SourceInput: "input", fermata.SourceStep: "loop", fermata.SourceReplay: "fork", fermata.SourceFork: "fork",
}

// metadata has the run's own metadata too, so that history can be searched by it.
func (p presenter) metadata(c fermata.Checkpoint) wire.Object {
	parents := map[string]string{}
	if len(c.Path) > 0 {
		parents[core.Namespace(c.Path[:len(c.Path)-1])] = wire.CheckpointID(int64(c.Enclosing))
	}
	var request wire.RunCreate
	if c.RunID != "" {
		request = core.Deref(p.request(c.RunID))
	}
	graph := core.Deref(p.Graph)
	return core.Merged(request.Metadata, wire.Object{
		"source": wire.Raw(cmp.Or(sources[c.Source], "update")), "step": wire.Raw(c.Step - 1), "parents": wire.Raw(parents),
		"run_id": wire.Raw(c.RunID), "thread_id": wire.Raw(p.ID()), "graph_id": wire.Raw(cmp.Or(graph.ID, c.Graph)),
		"assistant_id": wire.Raw(cmp.Or(request.AssistantID, p.assistant, graph.AssistantID)),
		"cause":        wire.Raw(c.Source), "branch": wire.Raw(c.Branch), "graph": wire.Raw(c.Graph),
	})
}

// frame returns what all the states at a checkpoint have in common.
func (p presenter) frame(c fermata.Checkpoint) wire.State {
	state := wire.State{Checkpoint: p.Pointer(c.Path, c.ID), Metadata: p.metadata(c), CreatedAt: new(c.Time.UTC())}
	if c.Parent != 0 || len(c.Path) == 0 {
		state.ParentCheckpoint = p.Pointer(c.Path, c.Parent)
	}
	if hasArrival(c) {
		state.ParentCheckpoint = p.Pointer(c.Path, c.ID)
		state.ParentCheckpoint.ID = wire.InputID(int64(c.ID))
	}
	return state
}

// hasArrival reports whether clients are shown a state just before a checkpoint.
// Fermata takes input and applies it in one checkpoint, where LangGraph makes two.
// For a thread's first input, the state before is the [presenter.origin].
func hasArrival(c fermata.Checkpoint) bool {
	return c.Source == fermata.SourceInput && (c.Parent != 0 || len(c.Path) > 0)
}

// arrival shows the moment before a checkpoint's input was applied, with no values.
func (p presenter) arrival(c fermata.Checkpoint) wire.State {
	state := p.frame(c)
	state.Next, state.Checkpoint, state.ParentCheckpoint = []string{fermata.Start}, state.ParentCheckpoint, nil
	state.Metadata["step"] = wire.Raw(c.Step - 2)
	if c.Parent != 0 {
		state.ParentCheckpoint = p.Pointer(c.Path, c.Parent)
	}
	return state
}

// before returns the state that a checkpoint's input was applied to. If that has been pruned, it is empty.
func (p presenter) before(ctx context.Context, c fermata.Checkpoint) (fermata.Values, error) {
	if c.Parent == 0 {
		return p.Shapes.Empty(c.Graph), nil
	}
	parent, err := p.StateAt(ctx, c.Parent)
	if errors.Is(err, store.ErrNotFound) {
		return p.Shapes.Empty(c.Graph), nil
	}
	return parent.Checkpoint.Values(), err
}

// origin is the empty thread. Clients go back to it to change their first input.
func (p presenter) origin(made time.Time) wire.State {
	graph := core.Deref(p.Graph).ID
	metadata := p.metadata(fermata.Checkpoint{Graph: graph, Source: fermata.SourceInput})
	delete(metadata, "run_id")
	return wire.State{
		Values: wire.Object(p.Shapes.Empty(graph)), Next: []string{fermata.Start}, Checkpoint: p.Pointer(nil, 0),
		CreatedAt: new(made.UTC()), Metadata: metadata,
	}
}

func taskOf(hop fermata.Hop) wire.Task {
	return wire.Task{ID: hop.Task, Name: hop.Node, Path: []any{"__pregel_pull", hop.Node}}
}

// inside leads into the subgraph at a path, whose newest checkpoint is 0 if it is not known.
func (p presenter) inside(path fermata.Path, newest fermata.CheckpointID) *wire.Checkpoint {
	if newest == 0 {
		return &wire.Checkpoint{ThreadID: p.ID(), NS: core.Namespace(path)}
	}
	return p.Pointer(path, newest).Following()
}

// past shows a checkpoint as it was made, before any task of its step had run, but with no values.
func (p presenter) past(c fermata.Checkpoint) wire.State {
	state := p.frame(c)
	state.Next = c.Next
	for _, hop := range c.Tasks {
		task, path := taskOf(hop), append(slices.Clip(c.Path), hop)
		if newest := p.newest[core.Namespace(path)]; newest != 0 || p.Graph != nil && runsSubgraph(p.Graph.Topology, path) {
			task.Checkpoint = p.inside(path, newest)
		}
		state.Tasks = append(state.Tasks, task)
	}
	return state
}

func runsSubgraph(t fermata.Topology, path fermata.Path) bool {
	return len(path) == 0 || slices.ContainsFunc(t.Nodes, func(node fermata.Node) bool {
		return node.Name == path[0].Node &&
			slices.ContainsFunc(node.Subgraphs, func(child fermata.Topology) bool { return runsSubgraph(child, path[1:]) })
	})
}

// present shows a snapshot, with its subgraphs' states or only the way to them.
func (p presenter) present(s core.Snapshot, subgraphs bool) wire.State {
	if s.Checkpoint.ID == 0 {
		return wire.State{Checkpoint: &wire.Checkpoint{ThreadID: p.ID()}} // Python's RemoteGraph fails on null
	}
	state := p.frame(s.Checkpoint)
	open := core.InterruptsOf(s.Interrupts)
	bundle := p.Bundler(open)
	state.Values, state.Next, state.Interrupts = p.Values(s), s.Next, bundle(open)
	if s.Error != "" {
		state.Metadata["error"] = wire.Raw(core.WithoutStack(s.Error))
	}
	for _, t := range s.Tasks {
		hop := fermata.Hop{Node: t.Node, Task: t.ID}
		task := taskOf(hop)
		task.Interrupts = bundle(core.InterruptsOf(t.Interrupts))
		switch t.Outcome {
		case fermata.OutcomeFailed:
			task.Error = new(core.WithoutStack(t.Error))
		case fermata.OutcomeDone:
			task.Result = wire.Raw(p.Shapes.Show(s.Checkpoint.Graph, updateOf(t.Writes)))
		}
		if len(t.Subgraphs) > 0 {
			inner := foremost(t.Subgraphs)
			task.Checkpoint = p.inside(append(slices.Clip(s.Checkpoint.Path), hop), inner.Checkpoint.ID)
			if subgraphs {
				task.State = new(p.present(inner, true))
			}
		}
		state.Tasks = append(state.Tasks, task)
	}
	return state
}

// foremost picks the one subgraph that a task can show: the first that is unfinished, or else the last.
func foremost(subgraphs []core.Snapshot) core.Snapshot {
	if i := slices.IndexFunc(subgraphs, func(s core.Snapshot) bool { return s.Status != fermata.StatusDone }); i >= 0 {
		return subgraphs[i]
	}
	return subgraphs[len(subgraphs)-1]
}
