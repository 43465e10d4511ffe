package link

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/fermata/fermata/internal/engine/codec"
)

// Calls are two cheaper forms of public calls, for package agent. They are not public
// because each is safe only in a node that is written around it. See [Barrier] and [Poll].
type Calls interface {
	Barrier(ctx context.Context, name string) (key string, err error)
	// Poll gives take each signal. One for which take fails is set aside.
	Poll(ctx context.Context, topic string, take func(json.RawMessage) error) error
}

// CallsKey is the context key under which a node's context gives its [Calls].
type CallsKey struct{}

var errNoNode = errors.New("this needs the context of a running node")

// Barrier is a fermata.Do that has no function and leaves no record: it returns the
// call's key once all that came before it is durable. It saves a commit in a node whose
// own update is record enough of the one effect that follows.
func Barrier(ctx context.Context, name string) (key string, err error) {
	calls, ok := ctx.Value(CallsKey{}).(Calls)
	if !ok {
		return "", errNoNode
	}
	return calls.Barrier(ctx, name)
}

// Poll is fermata.Topic.Drain, but finding none leaves no record, so a later entry of the
// node looks again. Use it only where nothing recorded after it depends on there being
// none. In a remote graph it finds none.
func Poll[T any](ctx context.Context, topic string) (values []T, err error) {
	calls, ok := ctx.Value(CallsKey{}).(Calls)
	if !ok {
		return nil, errNoNode
	}
	err = calls.Poll(ctx, topic, func(data json.RawMessage) error {
		var value T
		err := codec.Unmarshal(data, &value)
		if err == nil {
			values = append(values, value)
		}
		return err
	})
	return values, err
}
