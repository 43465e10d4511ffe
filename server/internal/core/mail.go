package core

import (
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// Sender is a handle by which a caller puts something in a thread's mailbox.
type Sender = *fermata.Thread[fermata.Values]

// Send has send post to a thread in the caller's name, and then sees to the thread. With
// a key, answers and cancellations can be sent again. It decides nothing about access.
func (s *Service) Send(ctx context.Context, caller Caller, thread store.Thread, key string, send func(Sender) error) error {
	graph := s.runnable[graphNameOf(thread)]
	if graph == nil {
		return wire.Errorf(wire.CodeIncompatible,
			"thread %q belongs to no graph that is served here; start a run on it, or set its metadata.graph_id", thread.ID)
	}
	handle := graph.Thread(s.Store, thread.ID).With(fermata.Options{By: s.NameOf(caller)})
	if err := send(link.With(handle, link.Control{Key: key})); err != nil {
		return err
	}
	s.Wake(ctx, thread.ID)
	return nil
}

// Wake has a thread that has just been sent something seen to at once. The poll would
// find it too, so a failure is no news to the sender.
func (s *Service) Wake(ctx context.Context, thread string) {
	if err := s.Queue.Wake(ctx, thread); err != nil && ctx.Err() == nil {
		s.Config.Logger.WarnContext(ctx, "could not wake a thread; the next poll will", "thread", thread, "error", err)
	}
}
