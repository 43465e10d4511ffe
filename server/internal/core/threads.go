package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// The keys that the server sets in a thread's metadata.
const (
	LabelGraph     = "graph_id"
	LabelAssistant = "assistant_id"
	LabelOwner     = "fermata:owner"
)

// OwnerOf returns the ID of the caller that a thread belongs to, or "" if only admins reach it.
func OwnerOf(thread store.Thread) string { return wire.Object(thread.Metadata).Text(LabelOwner) }

// FindThread does not tell another caller's thread from one that does not exist.
func (s *Service) FindThread(ctx context.Context, caller Caller, id string) (store.Thread, error) {
	if err := store.ValidateID(id); err != nil {
		return store.Thread{}, err
	}
	thread, err := s.Store.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.Owns(OwnerOf(thread)) {
		return store.Thread{}, fmt.Errorf("thread %q: %w", id, store.ErrNotFound)
	} else if err != nil {
		return store.Thread{}, err
	}
	return thread, s.Permit(ctx, caller, VerbRead, thread)
}

// InsertThread makes a thread that belongs to the caller, unless the ID is taken.
func (s *Service) InsertThread(ctx context.Context, caller Caller, id string, in wire.ThreadPatch) (inserted bool, err error) {
	return s.insertThread(ctx, caller, id, in, s.claimThread)
}

// threadMaker makes a thread with these labels, and reports whether the ID was free.
type threadMaker func(ctx context.Context, id string, labels store.Metadata) (bool, error)

func (s *Service) insertThread(ctx context.Context, caller Caller, id string, in wire.ThreadPatch, claim threadMaker) (inserted bool, err error) {
	ttl, err := s.TTLOf(in.TTL)
	if err := cmp.Or(err, s.PermitEarlyTTL(caller, in.TTL)); err != nil {
		return false, err
	}
	labels := in.Metadata
	if given, set := labels[LabelOwner]; set && (!caller.Owns(labels.Text(LabelOwner)) || store.ValidateID(labels.Text(LabelOwner)) != nil) {
		return false, Invalid("metadata %q cannot be %s", LabelOwner, given)
	} else if !set && caller.ID != "" {
		labels = Merged(labels, wire.Object{LabelOwner: wire.Raw(caller.ID)})
	}
	if inserted, err = claim(ctx, id, store.Metadata(labels)); !inserted || ttl == 0 {
		return inserted, err
	}
	return true, s.SetExpiry(ctx, id, ttl)
}

// labelThread makes a thread whose ID is random and has not been told to anyone.
func (s *Service) labelThread(ctx context.Context, id string, labels store.Metadata) (bool, error) {
	err := s.Store.Annotate(ctx, id, labels)
	return err == nil, err
}

// claimThread holds the lease while it looks, so that of two callers who race for an ID one gets it.
func (s *Service) claimThread(ctx context.Context, id string, labels store.Metadata) (bool, error) {
	if err := cmp.Or(store.ValidateID(id), labels.Validate()); err != nil {
		return false, err
	}
	lease := store.Lease{Thread: id, Token: uuid.NewString(), TTL: 2 * time.Second}
	for {
		thread, err := s.Store.Acquire(ctx, lease)
		switch {
		case errors.Is(err, store.ErrBusy):
			if _, err := s.Store.Get(ctx, id); !errors.Is(err, store.ErrNotFound) {
				return false, err
			}
			err = Pause(ctx)
		case err == nil && thread.Created.IsZero():
			if err = s.Store.Append(ctx, lease, store.Batch{Metadata: labels, Release: true}); !errors.Is(err, store.ErrLeaseLost) {
				return err == nil, err
			}
			continue
		case err == nil:
			return false, s.Store.Release(ctx, lease)
		}
		if err != nil {
			return false, err
		}
	}
}

// RemoveThread deletes the thread last, so that it can be called again if it fails.
func (s *Service) RemoveThread(ctx context.Context, id string) error {
	if err := s.Crons.DeleteAll(ctx, ledger.Query{Parent: id}); err != nil {
		return err
	}
	if err := s.Queue.Clear(ctx, id); err != nil {
		return err
	}
	if err := s.Receipts.DeleteAll(ctx, ledger.Query{Parent: id}); err != nil {
		return err
	}
	for _, forget := range s.onDelete {
		if err := forget(ctx, id); err != nil {
			return err
		}
	}
	if err := fermata.Delete(ctx, s.Store, id); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return s.SetExpiry(ctx, id, 0)
}

// EachThread visits the matching threads until visit says to stop, or fails.
func (s *Service) EachThread(ctx context.Context, filter store.Filter, visit func(store.Thread) (bool, error)) error {
	for filter.Limit = listPage; ; {
		page, err := s.Store.List(ctx, filter)
		if err != nil {
			return err
		}
		for _, thread := range page.Threads {
			if more, err := visit(thread); !more || err != nil {
				return err
			}
		}
		switch {
		case len(page.Threads) < filter.Limit:
			return nil
		case filter.Order == store.ByID && !filter.Reverse:
			filter.AfterID = page.Threads[filter.Limit-1].ID
		default:
			filter.Offset += filter.Limit
		}
	}
}

// listPage is how many threads are asked of the store at once.
const listPage = 1000

// OnDelete has a dialect drop what it keeps about a thread whenever one is
// deleted. Dialects call it before [Service.Start].
func (s *Service) OnDelete(forget func(ctx context.Context, thread string) error) {
	s.onDelete = append(s.onDelete, forget)
}
