package core

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// Snapshot is a thread's state as the server has it, each field in JSON.
type Snapshot = fermata.Snapshot[fermata.Values]

// View reads one thread, and shows what it holds in the shapes that clients know.
// It is for one goroutine at a time.
type View struct {
	*fermata.Reader[fermata.Values]
	// Graph is nil if the thread has none that is served.
	Graph  *Graph
	Shapes Shapes
	// bundles is [Config].BundleApprovals.
	bundles bool
	// conversations holds the last that was shown of each field.
	conversations map[string]*conversation
}

// ViewOf reads a thread through its graph, if that is served.
func (s *Service) ViewOf(thread store.Thread) View { return s.view(s.GraphOf(thread), thread.ID) }

func (s *Service) view(graph *Graph, thread string) View {
	if graph == nil {
		return View{Reader: fermata.Inspect(s.Store, thread), conversations: map[string]*conversation{}}
	}
	return View{
		Reader: &graph.Thread(s.Store, thread).Reader, Graph: graph, Shapes: graph.Shapes, bundles: s.Config.BundleApprovals,
		conversations: map[string]*conversation{},
	}
}

// Values returns a snapshot's state as clients see it.
func (v View) Values(s Snapshot) wire.Object {
	if s.Checkpoint.ID == 0 {
		return wire.Object{}
	}
	return v.Show(s.Checkpoint.Graph, s.State)
}

// Show is [Shapes.Show] for a whole state. After the first, it costs what has changed.
func (v View) Show(graph string, state fermata.Values) wire.Object {
	shown := make(wire.Object, len(state))
	for field, value := range state {
		if shown[field] = value; v.Shapes.HoldsMessages(graph, field, value) {
			key := graph + "/" + field
			if v.conversations[key] == nil {
				v.conversations[key] = new(conversation)
			}
			shown[field] = v.conversations[key].show(value)
		}
	}
	return shown
}

// Hops spells a path as LangGraph does.
func Hops(path fermata.Path) []string {
	names := make([]string, len(path))
	for i, hop := range path {
		names[i] = hop.Node + ":" + hop.Task
	}
	return names
}

// Namespace spells a path in one string, as "node:task|node:task".
func Namespace(path fermata.Path) string { return strings.Join(Hops(path), "|") }

// InNamespace also takes a namespace that leaves out the IDs of tasks.
func InNamespace(path fermata.Path, ns string) bool {
	return Namespace(path) == ns || slices.EqualFunc(path, strings.Split(ns, "|"), func(hop fermata.Hop, part string) bool {
		return part == hop.Node || part == hop.Node+":"+hop.Task
	})
}

// InterruptsOf returns open questions as clients see them.
func InterruptsOf(open []fermata.Interrupt) wire.List[wire.Interrupt] {
	var shown wire.List[wire.Interrupt]
	for _, i := range open {
		interrupt := wire.Interrupt{
			ID: i.ID, Value: i.Question, Schema: i.Schema, NS: Hops(i.Path),
			Deadline: i.Deadline.UTC(), Default: i.Default, Rejected: i.Rejected,
		}
		for _, hop := range i.Path {
			interrupt.Path = append(interrupt.Path, hop.Node)
		}
		shown = append(shown, interrupt)
	}
	return shown
}

// Pointer names a checkpoint of the thread.
func (v View) Pointer(path fermata.Path, id fermata.CheckpointID) *wire.Checkpoint {
	return &wire.Checkpoint{ThreadID: v.ID(), NS: Namespace(path), ID: wire.CheckpointID(int64(id))}
}

// FindSnapshot returns the snapshot, or the first of those inside it, that matches.
func FindSnapshot(s Snapshot, matches func(fermata.Checkpoint) bool) (Snapshot, bool) {
	if matches(s.Checkpoint) {
		return s, true
	}
	for _, task := range s.Tasks {
		for _, inner := range task.Subgraphs {
			if found, ok := FindSnapshot(inner, matches); ok {
				return found, true
			}
		}
	}
	return Snapshot{}, false
}

// Latest is the checkpoint number that stands for the thread as it is.
const Latest fermata.CheckpointID = -1

// InputOf returns the checkpoint that a [wire.InputID] belongs to, or nil for any other ID.
func (v View) InputOf(ctx context.Context, id string) (*fermata.Checkpoint, error) {
	seq, ok := wire.ParseInputID(id)
	if !ok {
		return nil, nil
	}
	found, err := v.StateAt(ctx, fermata.CheckpointID(seq))
	if err == nil && found.Checkpoint.Source != fermata.SourceInput {
		_, err = wire.ParseCheckpointID(id) // which refuses it
	}
	return &found.Checkpoint, err
}

// Resolve returns the number of the checkpoint that a client points at. For a
// [wire.InputID] that is the one before the input or, in a subgraph, its first.
func (v View) Resolve(ctx context.Context, at wire.Checkpoint) (fermata.CheckpointID, error) {
	switch input, err := v.InputOf(ctx, at.ID); {
	case err != nil:
		return 0, err
	case input != nil && len(input.Path) > 0:
		return input.ID, nil
	case input != nil:
		return input.Parent, nil
	}
	if at.ID != "" {
		id, err := wire.ParseCheckpointID(at.ID)
		return fermata.CheckpointID(id), err
	}
	if at.NS == "" {
		return Latest, nil
	}
	for _, allBranches := range []bool{false, true} {
		for c, err := range v.History(ctx, fermata.HistoryOptions{Subgraphs: true, AllBranches: allBranches}) {
			if err != nil || InNamespace(c.Path, at.NS) {
				return c.ID, err
			}
		}
	}
	return 0, wire.Errorf(wire.CodeNotFound, "thread %q has no subgraph at %q", v.ID(), at.NS)
}

// At returns the state at a checkpoint. One that is still the newest of its
// graph comes with what its step has done since.
func (v View) At(ctx context.Context, id fermata.CheckpointID) (Snapshot, error) {
	head, err := v.State(ctx)
	if id == Latest {
		return head, err
	}
	if found, ok := FindSnapshot(head, func(c fermata.Checkpoint) bool { return c.ID == id }); ok && err == nil {
		return found, nil
	}
	return v.StateAt(ctx, id)
}

// departure returns the checkpoint from which a write is to branch off, or nil
// if the client points at the thread as it is.
func (v View) departure(ctx context.Context, at wire.Checkpoint) (*fermata.Checkpoint, error) {
	id, err := v.Resolve(ctx, at)
	if err != nil || id == Latest {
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
func (v View) head(ctx context.Context) (*fermata.Checkpoint, error) {
	now, err := v.State(ctx)
	return &now.Checkpoint, err
}

// pointedAt joins the two ways in which a request names a checkpoint.
func pointedAt(checkpoint *wire.Checkpoint, id string) wire.Checkpoint {
	at := Deref(checkpoint)
	if at.ID == "" {
		at.ID = id
	}
	return at
}
