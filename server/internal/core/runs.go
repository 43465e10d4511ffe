package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// FindRun also finds a hidden run, for those who were waiting for it.
func (s *Service) FindRun(ctx context.Context, caller Caller, thread, id string) (*queue.Run, error) {
	if store.ValidateID(id) != nil {
		return nil, NoRun(id)
	}
	run, err := s.Queue.Get(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && (!caller.Owns(run.Owner) || cmp.Or(thread, run.Thread) != run.Thread) {
		return nil, NoRun(id)
	} else if err != nil {
		return nil, err
	}
	return run, s.PermitOn(ctx, caller, VerbRead, run.Graph, run.Thread)
}

// NoRun is the error for a run that does not exist, or is another caller's.
func NoRun(id string) error { return wire.Errorf(wire.CodeNotFound, "there is no run %q", id) }
