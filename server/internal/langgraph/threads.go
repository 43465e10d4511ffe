package langgraph

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

func (api *API) threadRoutes() []web.Route {
	const one = "/threads/{thread_id}"
	return []web.Route{
		web.JSONRoute("POST /threads", "Create a thread", web.Once(api.createThread)),
		web.ListRoute("POST /threads/search", "Search threads", api.searchThreads),
		web.JSONRoute("POST /threads/count", "Count threads", api.countThreads),
		web.JSONRoute("POST /threads/prune", "Delete threads, or their past", web.Once(api.pruneThreads)),
		web.JSONRoute("GET "+one, "Get a thread", api.getThread),
		web.JSONRoute("PATCH "+one, "Change a thread's metadata or expiry", api.patchThread),
		web.JSONRoute("DELETE "+one, "Delete a thread, its runs and its crons", api.deleteThread),
		web.JSONRoute("POST "+one+"/copy", "Copy a thread", web.Once(api.copyThread)),
	}
}

func (api *API) createThread(c *web.Call, in wire.ThreadCreate) (wire.Thread, error) {
	updates, badSupersteps := api.updatesOf(in)
	if err := cmp.Or(checkIfExists(in.IfExists), badSupersteps); err != nil {
		return wire.Thread{}, err
	}
	id := cmp.Or(in.ThreadID, uuid.NewString())
	inserted, err := api.InsertThread(c.Ctx, c.Caller, id, in.ThreadPatch)
	if err != nil {
		return wire.Thread{}, err
	}
	thread, err := api.FindThread(c.Ctx, c.Caller, id)
	if !inserted && (in.IfExists != doNothing || errors.Is(err, store.ErrNotFound)) {
		return wire.Thread{}, wire.Errorf(wire.CodeExists, "thread %q already exists", id)
	} else if err != nil {
		return wire.Thread{}, err
	}
	if inserted && len(updates) > 0 {
		if err := api.seedThread(c, thread, updates); err != nil {
			return wire.Thread{}, errors.Join(err, api.RemoveThread(context.WithoutCancel(c.Ctx), id))
		}
		return api.reread(c, id)
	}
	return api.showThread(c.Ctx, thread, true)
}

func (api *API) reread(c *web.Call, id string) (wire.Thread, error) {
	thread, err := api.FindThread(c.Ctx, c.Caller, id)
	if err != nil {
		return wire.Thread{}, err
	}
	return api.showThread(c.Ctx, thread, true)
}

// showThread reads the thread's journal only if its values are wanted.
func (api *API) showThread(ctx context.Context, thread store.Thread, values bool) (wire.Thread, error) {
	shown := wire.Thread{
		ThreadID: thread.ID, Metadata: wire.Object(thread.Metadata), Interrupts: map[string][]wire.Interrupt{},
		CreatedAt: thread.Created.UTC(), UpdatedAt: thread.Updated.UTC(),
	}
	active, err := api.Queue.Active(ctx, thread.ID)
	if err != nil {
		return shown, err
	}
	if shown.Status, err = api.statusOf(ctx, thread, active != ""); err != nil {
		return shown, err
	}
	info, err := fermata.Describe(thread)
	for i, interrupt := range core.InterruptsOf(info.Interrupts) {
		task := info.Interrupts[i].Path[0].Task
		shown.Interrupts[task] = append(shown.Interrupts[task], interrupt)
	}
	if err != nil || !values || thread.Head == 0 {
		return shown, err
	}
	v := api.ViewOf(thread)
	head, err := v.State(ctx)
	shown.Values = v.Values(head)
	return shown, err
}

func (api *API) getThread(c *web.Call, _ web.None) (wire.Thread, error) {
	return api.reread(c, c.Request.PathValue("thread_id"))
}

func (api *API) patchThread(c *web.Call, patch wire.ThreadPatch) (wire.Thread, error) {
	thread, err := c.ThreadFor(core.VerbEdit)
	if err == nil && patch.TTL != nil {
		err = c.Permit(core.VerbDelete, thread)
	}
	if err == nil && thread.Graph == "" {
		err = api.PermitEarlyTTL(c.Caller, patch.TTL)
	}
	if err != nil {
		return wire.Thread{}, err
	}
	ttl, err := api.TTLOf(patch.TTL)
	if _, set := patch.Metadata[core.LabelOwner]; set && patch.Metadata.Text(core.LabelOwner) != core.OwnerOf(thread) {
		err = core.Invalid("metadata %q cannot be changed", core.LabelOwner)
	}
	if err == nil && len(patch.Metadata) > 0 {
		err = api.Store.Annotate(c.Ctx, thread.ID, store.Metadata(patch.Metadata))
	}
	if err == nil && patch.TTL != nil {
		err = api.SetExpiry(c.Ctx, thread.ID, ttl)
	}
	if err != nil {
		return wire.Thread{}, err
	}
	return api.reread(c, thread.ID)
}

func (api *API) copyThread(c *web.Call, _ web.None) (wire.Thread, error) {
	thread, err := c.ThreadFor(core.VerbFork)
	if err != nil {
		return wire.Thread{}, err
	}
	id := uuid.NewString()
	if err = fermata.Copy(c.Ctx, api.Store, thread.ID, id); err == nil && api.Config.ThreadTTL > 0 {
		err = api.SetExpiry(c.Ctx, id, api.Config.ThreadTTL)
	}
	if err != nil {
		return wire.Thread{}, err
	}
	return api.reread(c, id)
}

func (api *API) deleteThread(c *web.Call, _ web.None) (web.None, error) {
	thread, err := c.ThreadFor(core.VerbDelete)
	if err != nil {
		return web.None{}, err
	}
	return web.None{}, api.RemoveThread(c.Ctx, thread.ID)
}

// pruneThreads passes over threads that it does not find.
func (api *API) pruneThreads(c *web.Call, in wire.ThreadPrune) (pruned wire.Pruned, err error) {
	if len(in.ThreadIDs) > web.MaxPage {
		return pruned, core.Invalid("thread_ids may hold up to %d", web.MaxPage)
	}
	if err := core.OneOf("strategy", in.Strategy, "delete", "keep_latest"); err != nil {
		return pruned, err
	}
	for _, id := range in.ThreadIDs {
		thread, err := api.FindThread(c.Ctx, c.Caller, id)
		if err == nil {
			err = c.Permit(core.VerbDelete, thread)
		}
		switch {
		case errors.Is(err, store.ErrNotFound):
			continue
		case err == nil && in.Strategy == "keep_latest":
			err = fermata.Prune(c.Ctx, api.Store, id, 1)
		case err == nil:
			err = api.RemoveThread(c.Ctx, id)
		}
		if err != nil {
			return pruned, err
		}
		pruned.Count++
	}
	return pruned, nil
}
