package core

import (
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// Erase deletes all that belongs to a caller. Each thing goes only after what is
// found through it, so a second call finishes what a failed one began.
func (s *Service) Erase(ctx context.Context, owner string) (erased wire.Erased, err error) {
	if store.ValidateID(owner) != nil { // a query for no owner would match everyone's
		return erased, Invalid("a caller's ID is 1 to 255 bytes of text, not %q", owner)
	}
	// Crons make runs, and runs spawn threads and write to memory, so they go in that order.
	for _, erase := range []func(context.Context, string, *wire.Erased) error{
		s.eraseCrons, s.eraseLooseRuns, s.eraseThreads, s.eraseAssistants, s.eraseItems,
	} {
		if err := erase(ctx, owner, &erased); err != nil {
			return erased, err
		}
	}
	return erased, s.eraseReceipts(ctx, owner)
}

func (s *Service) eraseCrons(ctx context.Context, owner string, erased *wire.Erased) (err error) {
	if erased.Crons, err = s.Crons.Count(ctx, ledger.Query{Owner: owner}); err != nil {
		return err
	}
	return s.Crons.DeleteAll(ctx, ledger.Query{Owner: owner})
}

// eraseThreads takes the newest first, so that no child reports to a parent that has
// gone. Children have their parent's owner, and it looks again for any spawned meanwhile.
func (s *Service) eraseThreads(ctx context.Context, owner string, erased *wire.Erased) error {
	for {
		page, err := s.Store.List(ctx, store.Filter{Metadata: store.Metadata{LabelOwner: wire.Raw(owner)}, Order: store.ByCreated})
		if err != nil || len(page.Threads) == 0 {
			return err
		}
		for _, thread := range page.Threads {
			if err := s.eraseThread(ctx, thread.ID); err != nil {
				return err
			}
			erased.Threads++
		}
	}
}

// eraseThread waits out a lease that none of the server's runs holds, such as a dead process's.
func (s *Service) eraseThread(ctx context.Context, id string) error {
	for patience := time.Now().Add(s.Config.Options.LeaseTTL + time.Minute); ; {
		if err := s.RemoveThread(ctx, id); !errors.Is(err, store.ErrBusy) || time.Now().After(patience) {
			return err
		}
		if err := Pause(ctx); err != nil {
			return err
		}
	}
}

// eraseLooseRuns deletes the runs and webhooks that were made with no thread. Such a
// run works on a thread with no owner, which is gone once the run has ended. Its
// children are the caller's.
func (s *Service) eraseLooseRuns(ctx context.Context, owner string, _ *wire.Erased) error {
	loose, err := s.Queue.Queue.List(ctx, runs.Query{Owner: owner, Brief: true, Tasks: true})
	if err != nil {
		return err
	}
	for _, run := range loose {
		thread, err := s.Store.Get(ctx, run.Thread)
		if errors.Is(err, store.ErrNotFound) || err == nil && OwnerOf(thread) == "" {
			err = s.eraseThread(ctx, run.Thread)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) eraseAssistants(ctx context.Context, owner string, erased *wire.Erased) error {
	return ledger.Retry(ctx, func() error {
		assistants, err := s.Assistants.List(ctx, ledger.Query{Owner: owner})
		if err != nil {
			return err
		}
		for _, a := range assistants {
			if err := s.RemoveAssistant(ctx, a); err != nil {
				return err
			}
			erased.Assistants++
		}
		return nil
	})
}

func (s *Service) eraseItems(ctx context.Context, owner string, erased *wire.Erased) error {
	items, found := store.As[store.Items](s.Store)
	for found {
		page, err := items.SearchItems(ctx, store.ItemQuery{Prefix: Caller{ID: owner}.Namespace(), WithExpired: true})
		if err != nil {
			return err
		}
		for _, item := range page {
			if err := items.DeleteItem(ctx, item.Namespace, item.Key); err != nil {
				return err
			}
			erased.Items++
		}
		found = len(page) > 0
	}
	return nil
}
