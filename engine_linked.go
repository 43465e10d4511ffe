package fermata

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/fermata/fermata/internal/engine/journal"
)

// linkedCalls implements link.Calls.
type linkedCalls struct{}

func (linkedCalls) Poll(ctx context.Context, topic string, take func(json.RawMessage) error) error {
	return drain(ctx, arm{topic: topic, decode: take}, false, func() {})
}

// Barrier takes an address, and has the guarantees, of a Do, but saves the
// commit that the Do's record would take.
func (linkedCalls) Barrier(ctx context.Context, name string) (key string, err error) {
	c, err := beginCall(ctx, journal.CallDo, name)
	if err != nil {
		return "", err
	}
	defer c.release()
	g := c.graph()
	if err := cmp.Or(g.log.Flush(), g.lease.Confirm()); err != nil {
		return "", c.from.fail(err)
	}
	if ctx.Err() != nil {
		return "", errStopped(ctx)
	}
	return journal.IdempotencyKey(g.thread.id, g.log.Machine.Address(c.from.action)+"/"+c.key.String()), nil
}
