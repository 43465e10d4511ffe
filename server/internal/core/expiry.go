package core

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// expiry deletes a thread once it has not changed for TTL.
type expiry struct {
	ledger.Versioned `json:"-"`
	Thread           string        `json:"thread"`
	TTL              time.Duration `json:"ttl"`
	// Created tells the thread from a later one with its ID.
	Created time.Time `json:"created"`
	// Due is the earliest that the thread can have expired.
	Due time.Time `json:"due"`
}

func (e *expiry) Index() ledger.Index { return ledger.Index{ID: e.Thread, Created: e.Due, Due: e.Due} }

// longest bounds the times that clients give, well within what a [time.Duration] holds.
const longest = 100 * 365 * 24 * time.Hour

// Minutes checks and converts a time to live that a client gave.
func Minutes(n float64) (time.Duration, error) {
	if n < 0 || n > longest.Minutes() {
		return 0, Invalid("ttl must be from 0 to %.0f minutes", longest.Minutes())
	}
	return time.Duration(n * float64(time.Minute)), nil
}

// TTLOf returns how long to keep a thread, where zero is for good.
func (s *Service) TTLOf(ttl *wire.TTL) (time.Duration, error) {
	switch {
	case ttl == nil:
		return s.Config.ThreadTTL, nil
	case ttl.Strategy != "" && ttl.Strategy != "delete":
		return 0, Unsupported("the ttl strategy %q is not supported; use delete, or POST /threads/prune", ttl.Strategy)
	case ttl.Minutes == 0:
		return s.Config.ThreadTTL, nil
	}
	return Minutes(ttl.Minutes)
}

// SetExpiry with a ttl of zero keeps the thread for good.
func (s *Service) SetExpiry(ctx context.Context, id string, ttl time.Duration) error {
	return ledger.Retry(ctx, func() error {
		e, err := s.expiries.Get(ctx, id)
		switch {
		case err == nil && ttl == 0:
			return s.expiries.Delete(ctx, e)
		case errors.Is(err, ledger.ErrNotFound) && ttl == 0:
			return nil
		case errors.Is(err, ledger.ErrNotFound):
			e = &expiry{Thread: id}
		case err != nil:
			return err
		}
		thread, err := s.Store.Get(ctx, id)
		if err != nil {
			return err
		}
		e.TTL, e.Created, e.Due = ttl, thread.Created, time.Now().Add(ttl)
		return s.expiries.Save(ctx, e)
	})
}

func (s *Service) expireThreads(ctx context.Context) error {
	for {
		due, err := s.expiries.List(ctx, ledger.Query{DueBy: time.Now(), Limit: store.DefaultLimit})
		for _, e := range due {
			if failure := s.expireThread(ctx, e); !errors.Is(failure, ledger.ErrConflict) {
				err = errors.Join(err, failure)
			}
		}
		if err != nil || len(due) < store.DefaultLimit {
			return err
		}
	}
}

func (s *Service) expireThread(ctx context.Context, e *expiry) error {
	thread, err := s.Store.Get(ctx, e.Thread)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return err
	case err != nil || !thread.Created.Equal(e.Created):
		return s.expiries.Delete(ctx, e)
	}
	unfinished, err := s.Queue.List(ctx, wire.RunPending, ledger.Query{Parent: e.Thread, Limit: 1})
	if err != nil {
		return err
	}
	now := time.Now()
	if e.Due = thread.Updated.Add(e.TTL); e.Due.After(now) {
		return s.expiries.Save(ctx, e)
	}
	if len(unfinished) > 0 || thread.Leased || s.CheckIdle(ctx, e.Thread) != nil {
		e.Due = now.Add(min(e.TTL, time.Minute))
		return s.expiries.Save(ctx, e)
	}
	// Putting it off makes the work this replica's, and has it tried again after a failure.
	e.Due = now.Add(time.Minute)
	if err := s.expiries.Save(ctx, e); err != nil {
		return err
	}
	s.Config.Logger.InfoContext(ctx, "deleting a thread that has expired", "thread", e.Thread)
	return s.RemoveThread(ctx, e.Thread)
}
