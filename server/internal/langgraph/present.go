package langgraph

import (
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/store"
)

var sources = map[fermata.Source]string{
	fermata.SourceInput: "input", fermata.SourceStep: "loop", fermata.SourceReplay: "fork", fermata.SourceFork: "fork",
}

func metadataOf(c fermata.Checkpoint) wire.Object {
	source, known := sources[c.Source]
	if !known {
		source = "update"
	}
	parents := map[string]string{}
	if len(c.Path) > 0 {
		parents[core.Namespace(c.Path[:len(c.Path)-1])] = wire.CheckpointID(int64(c.Enclosing))
	}
	return wire.Object{
		"source": wire.Raw(source), "step": wire.Raw(c.Step - 1), "parents": wire.Raw(parents), "run_id": wire.Raw(c.RunID),
		"cause": wire.Raw(c.Source), "branch": wire.Raw(c.Branch), "graph": wire.Raw(c.Graph),
	}
}

// frame returns what all the states at a checkpoint have in common.
func frame(v core.View, c fermata.Checkpoint) wire.State {
	state := wire.State{Checkpoint: v.Pointer(c.Path, c.ID), Metadata: metadataOf(c), CreatedAt: new(c.Time.UTC())}
	if c.Parent != 0 || len(c.Path) == 0 {
		state.ParentCheckpoint = v.Pointer(c.Path, c.Parent)
	}
	return state
}

// origin is the empty thread. Clients go back to it to change their first input.
func origin(v core.View, thread store.Thread) wire.State {
	return wire.State{
		Next: []string{fermata.Start}, Checkpoint: v.Pointer(nil, 0), CreatedAt: new(thread.Created.UTC()),
		Metadata: wire.Object{"source": wire.Raw("input"), "step": wire.Raw(-1), "parents": wire.Raw(wire.Object{})},
	}
}

func taskOf(hop fermata.Hop) wire.Task {
	return wire.Task{ID: hop.Task, Name: hop.Node, Path: []any{"__pregel_pull", hop.Node}}
}

func inside(v core.View, path fermata.Path, hop fermata.Hop) *wire.Checkpoint {
	return &wire.Checkpoint{ThreadID: v.ID(), NS: core.Namespace(append(slices.Clip(path), hop))}
}

// past shows a checkpoint as it was made, before any task of its step had run, but with no values.
func past(v core.View, c fermata.Checkpoint) wire.State {
	state := frame(v, c)
	state.Next = c.Next
	for _, hop := range c.Tasks {
		task := taskOf(hop)
		if v.Graph != nil && runsSubgraph(v.Graph.Topology, append(slices.Clip(c.Path), hop)) {
			task.Checkpoint = inside(v, c.Path, hop)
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
func present(v core.View, s core.Snapshot, subgraphs bool) wire.State {
	if s.Checkpoint.ID == 0 {
		return wire.State{Checkpoint: &wire.Checkpoint{ThreadID: v.ID()}} // Python's RemoteGraph fails on null
	}
	state := frame(v, s.Checkpoint)
	open := core.InterruptsOf(s.Interrupts)
	bundle := v.Bundler(open)
	state.Values, state.Next, state.Interrupts = v.Values(s), s.Next, bundle(open)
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
			task.Result = wire.Raw(v.Shapes.Show(s.Checkpoint.Graph, updateOf(t.Writes)))
		}
		if len(t.Subgraphs) > 0 {
			if task.Checkpoint = inside(v, s.Checkpoint.Path, hop); subgraphs {
				task.State = new(present(v, foremost(t.Subgraphs), true))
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
