package core

import (
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// Preview says what a replay or a fork by an assistant would reuse. It writes nothing.
func (s *Service) Preview(ctx context.Context, caller Caller, thread store.Thread, assistant string, asked wire.PreviewRequest) (fermata.Preview, error) {
	request, graph, err := s.PrepareRun(ctx, caller, wire.RunCreate{AssistantID: assistant, Context: asked.Context, Reuse: asked.Reuse})
	if err != nil {
		return fermata.Preview{}, err
	}
	handle := graph.Thread(s.Store, thread.ID).With(fermata.Options{Reuse: fermata.Reuse(asked.Reuse), By: s.NameOf(caller)})
	from, err := handle.StateAt(ctx, fermata.CheckpointID(asked.Checkpoint))
	if err != nil {
		return fermata.Preview{}, err
	}
	values, err := graph.Shapes.accept(from.Checkpoint.Graph, asked.Values)
	if err != nil {
		return fermata.Preview{}, err
	}
	// The nodes are entered, and must find the caller and the settings that a real run would give them.
	run := &queue.Run{Spec: queue.Spec{Thread: thread.ID, Graph: graph.ID, Caller: wire.Raw(caller), Request: request}}
	return handle.Preview(runContext(ctx, run), from.Checkpoint.ID, writing(values))
}
