package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// CheckIdle refuses a thread that has a run under way.
func (s *Service) CheckIdle(ctx context.Context, thread string) error {
	active, err := s.Queue.Active(ctx, thread)
	if active != "" {
		return wire.Errorf(wire.CodeBusy, "thread %q is busy with run %s; wait for it or cancel it", thread, active)
	}
	return err
}

// Edit changes a thread without running it, and returns the new checkpoint.
func (s *Service) Edit(ctx context.Context, caller Caller, thread store.Thread, update wire.StateUpdate, next []string, runID string, control link.Control) (*wire.Checkpoint, error) {
	v := s.ViewOf(thread)
	if v.Graph == nil {
		return nil, wire.Errorf(wire.CodeIncompatible,
			"thread %q belongs to no graph that is served here; start a run on it, or set its metadata.graph_id", thread.ID)
	}
	from, err := v.departure(ctx, pointedAt(update.Checkpoint, update.CheckpointID))
	if err != nil {
		return nil, err
	}
	verbs := []Verb{VerbEdit}
	if next != nil || update.AsNode != "" {
		verbs = append(verbs, VerbGoto)
	}
	if from != nil {
		verbs = append(verbs, VerbFork)
	}
	for _, verb := range verbs {
		if err := s.Permit(ctx, caller, verb, thread); err != nil {
			return nil, err
		}
	}
	values, err := v.Shapes.accept(cmp.Or(Deref(from).Graph, v.Graph.Name()), update.Values)
	if err != nil {
		return nil, err
	}
	options := fermata.EditOptions{As: update.AsNode, Next: next}
	switch options.As {
	case fermata.End:
		options = fermata.EditOptions{Next: []string{fermata.End}}
	case "__input__":
		options.As = fermata.Start
	}

	control.Hold = true
	handle := v.Graph.Thread(s.Store, thread.ID).With(fermata.Options{RunID: runID, By: s.NameOf(caller)})
	var edited Snapshot
	if from != nil && from.ID != 0 && update.AsNode == "" {
		edited, err = link.With(handle, control).Fork(ctx, from.ID, writing(values))
		// A fork inside a subgraph makes its checkpoint there.
		edited, _ = FindSnapshot(edited, func(c fermata.Checkpoint) bool { return c.Parent == from.ID })
	} else {
		control.From = numberOf(from)
		edited, err = link.With(handle, control).EditWith(ctx, writing(values), options)
	}
	if errors.Is(err, link.ErrRepeated) {
		edited, err = v.State(ctx)
	}
	return v.Pointer(edited.Checkpoint.Path, edited.Checkpoint.ID), err
}

func numberOf(checkpoint *fermata.Checkpoint) *int64 {
	if checkpoint == nil {
		return nil
	}
	return new(int64(checkpoint.ID))
}
