package link

import (
	"context"
	"errors"
)

// Barrier is a call of fermata.Do that has no function and leaves no record. It
// returns the call's key once all that came before it is durable. That suits a node
// whose own update is the record of the one effect that follows.
type Barrier func(ctx context.Context, name string) (key string, err error)

// BarrierKey is the context key under which a running node's context gives its [Barrier].
type BarrierKey struct{}

// PassBarrier calls the context's [Barrier].
func PassBarrier(ctx context.Context, name string) (key string, err error) {
	barrier, ok := ctx.Value(BarrierKey{}).(Barrier)
	if !ok {
		return "", errors.New("this needs the context of a running node")
	}
	return barrier(ctx, name)
}
