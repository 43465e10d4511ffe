package core

import (
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// WakeUp implements [runs.Host]. The run goes on with the caller and the settings of the one before.
func (h host) WakeUp(thread store.Thread, last *runs.Run) runs.Spec {
	owner := OwnerOf(thread)
	spec := queue.Spec{
		Wake: true, Owner: owner, Caller: wire.Raw(Caller{ID: owner, Admin: owner == ""}),
		Request: wire.RunCreate{AssistantID: h.runnable[thread.Graph].AssistantID},
	}
	if last != nil && last.Owner == owner && last.Graph == thread.Graph {
		if before, err := h.Queue.Decode(last); err == nil {
			asked := before.Request
			spec.Caller, spec.Request = before.Caller, wire.RunCreate{
				AssistantID: asked.AssistantID, Config: asked.Config, Context: asked.Context, Durability: asked.Durability,
				InterruptBefore: asked.InterruptBefore, InterruptAfter: asked.InterruptAfter,
				StreamMode: asked.StreamMode, StreamSubgraphs: asked.StreamSubgraphs,
			}
			if h.webhooks.Allow.Allows(asked.Webhook) {
				spec.Request.Webhook = asked.Webhook
			}
		}
	}
	spec.Request = Streaming(spec.Request)
	spec.Request.Strategy, spec.Request.Metadata = wire.StrategyEnqueue, wire.Object{"wake": wire.Raw(true)}
	if !thread.Deadline.IsZero() && !thread.Deadline.After(h.Queue.Time()) {
		spec.Request.Metadata = wire.Object{"deadline": wire.Raw(thread.Deadline.UTC())}
	}
	return spec.Encode()
}
