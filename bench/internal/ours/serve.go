package ours

import (
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/server"
)

// Serve serves the loop, as the graph "loop", until ctx ends.
func Serve(ctx context.Context, storeURL, addr string) error {
	graph, err := newLoop()
	if err != nil {
		return err
	}
	s, err := storeurl.Open(ctx, storeURL, storeurl.Config{})
	if err != nil {
		return err
	}
	defer s.Close()
	api, err := server.New(ctx, server.Config{Graphs: []fermata.AnyGraph{graph}, Store: s})
	if err != nil {
		return err
	}
	listener, err := api.Listen(addr)
	if err != nil {
		return err
	}
	return api.Serve(ctx, listener)
}
