package ours

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/server"
)

// Serve serves the graphs "loop", "chat", "tokens" and "timer" until ctx ends.
func Serve(ctx context.Context, storeURL, addr string) error {
	loop, badLoop := newLoop()
	chat, badChat := newChat()
	tokens, badTokens := newTokens()
	timer, badTimer := newTimer()
	if err := errors.Join(badLoop, badChat, badTokens, badTimer); err != nil {
		return err
	}
	s, err := storeurl.Open(ctx, storeURL, storeurl.Config{})
	if err != nil {
		return err
	}
	defer s.Close()
	api, err := server.New(ctx, server.Config{Graphs: []fermata.AnyGraph{loop, chat, tokens, timer}, Store: s})
	if err != nil {
		return err
	}
	listener, err := api.Listen(addr)
	if err != nil {
		return err
	}
	return api.Serve(ctx, listener)
}

// newTokens emits Limit tokens, 50 a second.
func newTokens() (*fermata.Graph[counter], error) {
	return fermata.Workflow("tokens", func(ctx context.Context, s *counter) error {
		pace := time.NewTicker(time.Second / 50)
		defer pace.Stop()
		for ; s.Count < s.Limit; s.Count++ {
			<-pace.C
			fermata.Emit(ctx, "token")
		}
		return nil
	})
}

type alarm struct {
	At time.Time `json:"at"`
	// Late holds the seconds by which each firing was late.
	Late fermata.List[float64] `json:"late"`
}

func newTimer() (*fermata.Graph[alarm], error) {
	return fermata.Workflow("timer", func(ctx context.Context, s *alarm) error {
		if err := fermata.Sleep(ctx, time.Until(s.At)); err != nil {
			return err
		}
		s.Late.Append(time.Since(s.At).Seconds())
		return nil
	})
}
