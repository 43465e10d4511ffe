package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

func (s *Server) threadRoutes() []route {
	const one = "/threads/{thread_id}"
	return []route{
		jsonRoute("POST /threads", "Create a thread", once(s, s.createThread)),
		jsonRoute("POST /threads/search", "Search threads", s.searchThreads),
		jsonRoute("POST /threads/count", "Count threads", s.countThreads),
		jsonRoute("POST /threads/prune", "Delete threads, or their past", once(s, s.pruneThreads)),
		jsonRoute("GET "+one, "Get a thread", s.getThread),
		jsonRoute("PATCH "+one, "Change a thread's metadata or expiry", s.patchThread),
		jsonRoute("DELETE "+one, "Delete a thread, its runs and its crons", s.deleteThread),
		jsonRoute("POST "+one+"/copy", "Copy a thread", once(s, s.copyThread)),
	}
}

// The keys that the server sets in a thread's metadata.
const (
	labelGraph     = "graph_id"
	labelAssistant = "assistant_id"
	labelOwner     = "fermata:owner"
)

func ownerOf(thread store.Thread) string { return wire.Object(thread.Metadata).Text(labelOwner) }

// findThread does not tell another caller's thread from one that does not exist.
func (s *Server) findThread(ctx context.Context, caller Caller, id string) (store.Thread, error) {
	if err := store.ValidateID(id); err != nil {
		return store.Thread{}, err
	}
	thread, err := s.store.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.owns(ownerOf(thread)) {
		return store.Thread{}, fmt.Errorf("thread %q: %w", id, store.ErrNotFound)
	}
	return thread, err
}

func (s *Server) pathThread(c *call) (store.Thread, error) {
	return s.findThread(c.ctx, c.caller, c.r.PathValue("thread_id"))
}

// insertThread makes a thread that belongs to the caller, unless the ID is taken.
func (s *Server) insertThread(ctx context.Context, caller Caller, id string, in wire.ThreadPatch) (inserted bool, err error) {
	ttl, err := s.ttlOf(in.TTL)
	if err != nil {
		return false, err
	}
	labels := in.Metadata
	if given, set := labels[labelOwner]; set && (!caller.owns(labels.Text(labelOwner)) || store.ValidateID(labels.Text(labelOwner)) != nil) {
		return false, invalid("metadata %q cannot be %s", labelOwner, given)
	} else if !set && caller.ID != "" {
		labels = merged(labels, wire.Object{labelOwner: wire.Raw(caller.ID)})
	}
	if inserted, err = s.claimThread(ctx, id, store.Metadata(labels)); !inserted || ttl == 0 {
		return inserted, err
	}
	return true, s.setExpiry(ctx, id, ttl)
}

// claimThread holds the lease while it looks, so that of two callers who race for an ID one gets it.
func (s *Server) claimThread(ctx context.Context, id string, labels store.Metadata) (bool, error) {
	if err := cmp.Or(store.ValidateID(id), labels.Validate()); err != nil {
		return false, err
	}
	lease := store.Lease{Thread: id, Token: uuid.NewString(), TTL: 2 * time.Second}
	for {
		if _, err := s.store.Get(ctx, id); !errors.Is(err, store.ErrNotFound) {
			return false, err
		}
		thread, err := s.store.Acquire(ctx, lease)
		switch {
		case errors.Is(err, store.ErrBusy):
			err = pause(ctx)
		case err == nil && thread.Created.IsZero():
			if err = s.store.Append(ctx, lease, store.Batch{Metadata: labels, Release: true}); !errors.Is(err, store.ErrLeaseLost) {
				return err == nil, err
			}
			continue
		case err == nil:
			err = s.store.Release(ctx, lease)
		}
		if err != nil {
			return false, err
		}
	}
}

func (s *Server) createThread(c *call, in wire.ThreadCreate) (wire.Thread, error) {
	if err := checkIfExists(in.IfExists); err != nil {
		return wire.Thread{}, err
	}
	id := cmp.Or(in.ThreadID, uuid.NewString())
	inserted, err := s.insertThread(c.ctx, c.caller, id, in.ThreadPatch)
	if err != nil {
		return wire.Thread{}, err
	}
	thread, err := s.findThread(c.ctx, c.caller, id)
	if !inserted && (in.IfExists != doNothing || errors.Is(err, store.ErrNotFound)) {
		return wire.Thread{}, wire.Errorf(wire.CodeExists, "thread %q already exists", id)
	} else if err != nil {
		return wire.Thread{}, err
	}
	if inserted && len(in.Supersteps) > 0 {
		if err := s.seedThread(c.ctx, thread, in.Supersteps); err != nil {
			return wire.Thread{}, errors.Join(err, s.removeThread(context.WithoutCancel(c.ctx), id))
		}
		return s.reread(c, id)
	}
	return s.showThread(c.ctx, thread, true)
}

func (s *Server) seedThread(ctx context.Context, thread store.Thread, steps []wire.Superstep) error {
	var updates []wire.SuperstepUpdate
	for _, step := range steps {
		updates = append(updates, step.Updates...)
	}
	if len(updates) > maxPage {
		return invalid("supersteps may hold up to %d updates", maxPage)
	}
	for _, u := range updates {
		command := deref(u.Command)
		next, err := targetsOf(command)
		if len(command.Resume) > 0 {
			err = invalid("a new thread has no question to resume")
		}
		if err != nil {
			return err
		}
		update := wire.StateUpdate{Values: merged(u.Values, wire.Object(command.Update)), AsNode: u.AsNode}
		if next != nil {
			update.AsNode = ""
		}
		if _, err := s.edit(ctx, thread, update, next, uuid.NewString(), link.Control{}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) reread(c *call, id string) (wire.Thread, error) {
	thread, err := s.findThread(c.ctx, c.caller, id)
	if err != nil {
		return wire.Thread{}, err
	}
	return s.showThread(c.ctx, thread, true)
}

// showThread reads the thread's journal only if its values are wanted.
func (s *Server) showThread(ctx context.Context, thread store.Thread, values bool) (wire.Thread, error) {
	shown := wire.Thread{
		ThreadID: thread.ID, Metadata: wire.Object(thread.Metadata), Interrupts: map[string][]wire.Interrupt{},
		CreatedAt: thread.Created.UTC(), UpdatedAt: thread.Updated.UTC(),
	}
	active, err := s.queue.Active(ctx, thread.ID)
	if err != nil {
		return shown, err
	}
	if shown.Status, err = s.statusOf(ctx, thread, active != ""); err != nil {
		return shown, err
	}
	info, err := fermata.Describe(thread)
	for i, interrupt := range interruptsOf(info.Interrupts) {
		task := info.Interrupts[i].Path[0].Task
		shown.Interrupts[task] = append(shown.Interrupts[task], interrupt)
	}
	if err != nil || !values || thread.Head == 0 {
		return shown, err
	}
	v := s.viewOf(thread)
	head, err := v.State(ctx)
	shown.Values = v.values(head)
	return shown, err
}

func (s *Server) getThread(c *call, _ none) (wire.Thread, error) {
	return s.reread(c, c.r.PathValue("thread_id"))
}

func (s *Server) patchThread(c *call, patch wire.ThreadPatch) (wire.Thread, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return wire.Thread{}, err
	}
	ttl, err := s.ttlOf(patch.TTL)
	if _, set := patch.Metadata[labelOwner]; set && patch.Metadata.Text(labelOwner) != ownerOf(thread) {
		err = invalid("metadata %q cannot be changed", labelOwner)
	}
	if err == nil && len(patch.Metadata) > 0 {
		err = s.store.Annotate(c.ctx, thread.ID, store.Metadata(patch.Metadata))
	}
	if err == nil && patch.TTL != nil {
		err = s.setExpiry(c.ctx, thread.ID, ttl)
	}
	if err != nil {
		return wire.Thread{}, err
	}
	return s.reread(c, thread.ID)
}

func (s *Server) copyThread(c *call, _ none) (wire.Thread, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return wire.Thread{}, err
	}
	id := uuid.NewString()
	if err = fermata.Copy(c.ctx, s.store, thread.ID, id); err == nil && s.config.ThreadTTL > 0 {
		err = s.setExpiry(c.ctx, id, s.config.ThreadTTL)
	}
	if err != nil {
		return wire.Thread{}, err
	}
	return s.reread(c, id)
}

func (s *Server) deleteThread(c *call, _ none) (none, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return none{}, err
	}
	return none{}, s.removeThread(c.ctx, thread.ID)
}

// removeThread deletes the thread last, so that it can be called again if it fails.
func (s *Server) removeThread(ctx context.Context, id string) error {
	if err := s.crons.DeleteAll(ctx, ledger.Query{Parent: id}); err != nil {
		return err
	}
	if err := s.queue.Clear(ctx, id); err != nil {
		return err
	}
	if err := s.queue.Purge(ctx, id); err != nil {
		return err
	}
	if err := s.turnTable().DeleteAll(ctx, ledger.Query{Parent: id}); err != nil {
		return err
	}
	if err := fermata.Delete(ctx, s.store, id); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return s.setExpiry(ctx, id, 0)
}

// pruneThreads passes over threads that it does not find.
func (s *Server) pruneThreads(c *call, in wire.ThreadPrune) (pruned wire.Pruned, err error) {
	if len(in.ThreadIDs) > maxPage {
		return pruned, invalid("thread_ids may hold up to %d", maxPage)
	}
	if err := oneOf("strategy", in.Strategy, "delete", "keep_latest"); err != nil {
		return pruned, err
	}
	for _, id := range in.ThreadIDs {
		switch _, err = s.findThread(c.ctx, c.caller, id); {
		case errors.Is(err, store.ErrNotFound):
			continue
		case err == nil && in.Strategy == "keep_latest":
			err = fermata.Prune(c.ctx, s.store, id, 1)
		case err == nil:
			err = s.removeThread(c.ctx, id)
		}
		if err != nil {
			return pruned, err
		}
		pruned.Count++
	}
	return pruned, nil
}
