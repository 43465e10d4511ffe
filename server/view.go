package server

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

type snapshot = fermata.Snapshot[fermata.Values]

// view reads one thread, and shows what it holds in the shapes that clients know.
type view struct {
	*fermata.Reader[fermata.Values]
	// graph is nil if the thread has none that is served.
	graph  *servedGraph
	shapes shapes
	// bundles is [Config.BundleApprovals].
	bundles bool
}

func (s *Server) viewOf(thread store.Thread) view { return s.view(s.graphOf(thread), thread.ID) }

func (s *Server) view(graph *servedGraph, thread string) view {
	if graph == nil {
		return view{Reader: fermata.Inspect(s.store, thread)}
	}
	return view{Reader: &graph.Thread(s.store, thread).Reader, graph: graph, shapes: graph.shapes, bundles: s.config.BundleApprovals}
}

func (v view) values(s snapshot) wire.Object {
	if s.Checkpoint.ID == 0 {
		return wire.Object{}
	}
	return v.shapes.show(s.Checkpoint.Graph, s.State)
}

// hops spells a path as LangGraph does.
func hops(path fermata.Path) []string {
	names := make([]string, len(path))
	for i, hop := range path {
		names[i] = hop.Node + ":" + hop.Task
	}
	return names
}

func namespace(path fermata.Path) string { return strings.Join(hops(path), "|") }

// inNamespace also takes a namespace that leaves out the IDs of tasks.
func inNamespace(path fermata.Path, ns string) bool {
	return namespace(path) == ns || slices.EqualFunc(path, strings.Split(ns, "|"), func(hop fermata.Hop, part string) bool {
		return part == hop.Node || part == hop.Node+":"+hop.Task
	})
}

func interruptsOf(open []fermata.Interrupt) wire.List[wire.Interrupt] {
	var shown wire.List[wire.Interrupt]
	for _, i := range open {
		interrupt := wire.Interrupt{
			ID: i.ID, Value: i.Question, Schema: i.Schema, NS: hops(i.Path),
			Deadline: i.Deadline.UTC(), Default: i.Default, Rejected: i.Rejected,
		}
		for _, hop := range i.Path {
			interrupt.Path = append(interrupt.Path, hop.Node)
		}
		shown = append(shown, interrupt)
	}
	return shown
}

func (v view) pointer(path fermata.Path, id fermata.CheckpointID) *wire.Checkpoint {
	return &wire.Checkpoint{ThreadID: v.ID(), NS: namespace(path), ID: wire.CheckpointID(int64(id))}
}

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
		parents[namespace(c.Path[:len(c.Path)-1])] = wire.CheckpointID(int64(c.Enclosing))
	}
	return wire.Object{
		"source": wire.Raw(source), "step": wire.Raw(c.Step - 1), "parents": wire.Raw(parents), "run_id": wire.Raw(c.RunID),
		"cause": wire.Raw(c.Source), "branch": wire.Raw(c.Branch), "graph": wire.Raw(c.Graph),
	}
}

// frame returns what all the states at a checkpoint have in common.
func (v view) frame(c fermata.Checkpoint) wire.State {
	state := wire.State{Checkpoint: v.pointer(c.Path, c.ID), Metadata: metadataOf(c), CreatedAt: new(c.Time.UTC())}
	if c.Parent != 0 || len(c.Path) == 0 {
		state.ParentCheckpoint = v.pointer(c.Path, c.Parent)
	}
	return state
}

// origin is the empty thread. Clients go back to it to change their first input.
func (v view) origin(thread store.Thread) wire.State {
	return wire.State{
		Next: []string{fermata.Start}, Checkpoint: v.pointer(nil, 0), CreatedAt: new(thread.Created.UTC()),
		Metadata: wire.Object{"source": wire.Raw("input"), "step": wire.Raw(-1), "parents": wire.Raw(wire.Object{})},
	}
}

func taskOf(hop fermata.Hop) wire.Task {
	return wire.Task{ID: hop.Task, Name: hop.Node, Path: []any{"__pregel_pull", hop.Node}}
}

func (v view) inside(path fermata.Path, hop fermata.Hop) *wire.Checkpoint {
	return &wire.Checkpoint{ThreadID: v.ID(), NS: namespace(append(slices.Clip(path), hop))}
}

// past shows a checkpoint as it was made, before any task of its step had run.
func (v view) past(c fermata.Checkpoint) wire.State {
	state := v.frame(c)
	state.Values, state.Next = v.shapes.show(c.Graph, c.Values()), c.Next
	for _, hop := range c.Tasks {
		task := taskOf(hop)
		if v.graph != nil && runsSubgraph(v.graph.topology, append(slices.Clip(c.Path), hop)) {
			task.Checkpoint = v.inside(c.Path, hop)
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
func (v view) present(s snapshot, subgraphs bool) wire.State {
	if s.Checkpoint.ID == 0 {
		return wire.State{Checkpoint: &wire.Checkpoint{ThreadID: v.ID()}} // Python's RemoteGraph fails on null
	}
	state := v.frame(s.Checkpoint)
	open := interruptsOf(s.Interrupts)
	bundle := v.bundler(open)
	state.Values, state.Next, state.Interrupts = v.values(s), s.Next, bundle(open)
	if s.Error != "" {
		state.Metadata["error"] = wire.Raw(withoutStack(s.Error))
	}
	for _, t := range s.Tasks {
		hop := fermata.Hop{Node: t.Node, Task: t.ID}
		task := taskOf(hop)
		task.Interrupts = bundle(interruptsOf(t.Interrupts))
		switch t.Outcome {
		case fermata.OutcomeFailed:
			task.Error = new(withoutStack(t.Error))
		case fermata.OutcomeDone:
			task.Result = wire.Raw(v.shapes.show(s.Checkpoint.Graph, updateOf(t.Writes)))
		}
		if len(t.Subgraphs) > 0 {
			if task.Checkpoint = v.inside(s.Checkpoint.Path, hop); subgraphs {
				task.State = new(v.present(foremost(t.Subgraphs), true))
			}
		}
		state.Tasks = append(state.Tasks, task)
	}
	return state
}

// foremost picks the one subgraph that a task can show: the first that is unfinished, or else the last.
func foremost(subgraphs []snapshot) snapshot {
	if i := slices.IndexFunc(subgraphs, func(s snapshot) bool { return s.Status != fermata.StatusDone }); i >= 0 {
		return subgraphs[i]
	}
	return subgraphs[len(subgraphs)-1]
}

// findSnapshot returns the snapshot, or the first of those inside it, that matches.
func findSnapshot(s snapshot, matches func(fermata.Checkpoint) bool) (snapshot, bool) {
	if matches(s.Checkpoint) {
		return s, true
	}
	for _, task := range s.Tasks {
		for _, inner := range task.Subgraphs {
			if found, ok := findSnapshot(inner, matches); ok {
				return found, true
			}
		}
	}
	return snapshot{}, false
}

// latest is the checkpoint number that stands for the thread as it is.
const latest fermata.CheckpointID = -1

// resolve returns the number of the checkpoint that a client points at.
func (v view) resolve(ctx context.Context, at wire.Checkpoint) (fermata.CheckpointID, error) {
	if at.ID != "" {
		id, err := wire.ParseCheckpointID(at.ID)
		return fermata.CheckpointID(id), err
	}
	if at.NS == "" {
		return latest, nil
	}
	for _, allBranches := range []bool{false, true} {
		for c, err := range v.History(ctx, fermata.HistoryOptions{Subgraphs: true, AllBranches: allBranches}) {
			if err != nil || inNamespace(c.Path, at.NS) {
				return c.ID, err
			}
		}
	}
	return 0, wire.Errorf(wire.CodeNotFound, "thread %q has no subgraph at %q", v.ID(), at.NS)
}

// at returns the state at a checkpoint. One that is still the newest of its
// graph comes with what its step has done since.
func (v view) at(ctx context.Context, id fermata.CheckpointID) (snapshot, error) {
	head, err := v.State(ctx)
	if id == latest {
		return head, err
	}
	if found, ok := findSnapshot(head, func(c fermata.Checkpoint) bool { return c.ID == id }); ok && err == nil {
		return found, nil
	}
	return v.StateAt(ctx, id)
}

// departure returns the checkpoint from which a write is to branch off, or nil
// if the client points at the thread as it is.
func (v view) departure(ctx context.Context, at wire.Checkpoint) (*fermata.Checkpoint, error) {
	id, err := v.resolve(ctx, at)
	if err != nil || id == latest {
		return nil, err
	}
	head, err := v.State(ctx)
	switch {
	case errors.Is(err, store.ErrNotFound) && id == 0 || err == nil && head.Checkpoint.ID == id:
		return nil, nil
	case err != nil || id == 0:
		return &fermata.Checkpoint{}, err
	}
	past, err := v.StateAt(ctx, id)
	return &past.Checkpoint, err
}

// head returns the newest checkpoint, for a branch that is to start there.
func (v view) head(ctx context.Context) (*fermata.Checkpoint, error) {
	now, err := v.State(ctx)
	return &now.Checkpoint, err
}

// pointedAt joins the two ways in which a request names a checkpoint.
func pointedAt(checkpoint *wire.Checkpoint, id string) wire.Checkpoint {
	at := deref(checkpoint)
	if at.ID == "" {
		at.ID = id
	}
	return at
}
