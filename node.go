package fermata

import (
	"context"
	"slices"
	"time"
)

// NodeConfig holds a node's policies. None of them ever sees a pause.
type NodeConfig[S any] struct {
	// Retry runs the node again when it fails. Calls of [Do], [Go] and [Ask] that
	// have a record return it, so only the rest is repeated.
	Retry Retry
	// Timeout cancels the context of an attempt that takes longer.
	Timeout time.Duration
	// Cache, if not nil, reuses the node's update in place of running it.
	Cache *Cache[S]
	// OnError stands in for the node once its retries have run out. It gets a
	// fresh draft and can do all that a node can, and if it returns nil the node
	// counts as finished. After a pause, a crash, or a failure that follows a call
	// of its own, it is the handler that starts again and not the node; err then has
	// the same text and matches the same sentinels, but has lost its type. To have
	// Continue try the node again, return err, wrapped or not.
	//
	// It does not run while the node has an open question, or for a subgraph that
	// this build of the program cannot carry on.
	OnError func(ctx context.Context, s *S, err error) error

	// Deferred holds the node back until nothing else is left to run.
	Deferred bool

	// Calls declares the graphs that the node runs with [Call] or [CallShared].
	// That is optional. It puts them in drawings, and lets verbs check and edit
	// what is paused inside them without entering the node.
	Calls []AnyGraph
}

func (c NodeConfig[S]) untyped() nodeConfig {
	config := nodeConfig{
		retry: c.Retry, timeout: c.Timeout, cache: c.Cache.untyped(),
		deferred: c.Deferred, declared: slices.Clone(c.Calls),
	}
	if c.OnError != nil {
		config.onError = func(ctx context.Context, draft any, err error) error { return c.OnError(ctx, draft.(*S), err) }
	}
	return config
}
