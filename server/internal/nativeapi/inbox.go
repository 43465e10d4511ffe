package nativeapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// listInbox lists the caller's own threads that ask, and all that ask one of its roles.
func (api *API) listInbox(c *web.Call, _ web.None) (wire.InboxPage, error) {
	own, err := nativeFilter(c)
	onlyAssigned, badFlag := c.Flag("assigned")
	if err := cmp.Or(err, badFlag); err != nil {
		return wire.InboxPage{}, err
	}
	own.Asking, own.Count = true, true
	assigned := own
	assigned.Metadata = nil
	assigned.Audience = slices.DeleteFunc(slices.Clone(c.Caller.Roles), func(role string) bool { return store.ValidateID(role) != nil })

	var page store.Page
	switch hasRoles := len(assigned.Audience) > 0; {
	case onlyAssigned && hasRoles:
		page, err = api.Store.List(c.Ctx, assigned)
	case onlyAssigned:
	case hasRoles && !c.Caller.Admin:
		page, err = api.listEither(c.Ctx, own, assigned)
	default:
		page, err = api.Store.List(c.Ctx, own)
	}
	inbox := wire.InboxPage{Total: page.Total}
	for _, thread := range page.Threads {
		inbox.Entries = append(inbox.Entries, api.inboxEntry(c.Caller, thread, onlyAssigned))
	}
	return inbox, err
}

// maxMerged bounds how far into two lists one request reads to merge them.
const maxMerged = 10_000

// listEither returns a page of the threads that match either filter, the last to change first.
func (api *API) listEither(ctx context.Context, own, assigned store.Filter) (merged store.Page, err error) {
	offset, end := own.Offset, own.Offset+own.Limit
	if offset > maxMerged-own.Limit {
		return merged, core.Invalid("this inbox pages through %d threads; narrow it with graph, or page on with assigned=true", maxMerged)
	}
	both := own
	both.Audience, both.Offset, both.Limit = assigned.Audience, 0, 1
	overlap, err := api.Store.List(ctx, both)
	if err != nil {
		return merged, err
	}
	seen := map[string]bool{}
	merged.Total = -overlap.Total
	for _, filter := range []store.Filter{own, assigned} {
		filter.Offset, filter.Limit = 0, end
		page, err := api.Store.List(ctx, filter)
		if err != nil {
			return store.Page{}, err
		}
		for _, thread := range page.Threads {
			if !seen[thread.ID] {
				seen[thread.ID], merged.Threads = true, append(merged.Threads, thread)
			}
		}
		merged.Total += page.Total
	}
	slices.SortFunc(merged.Threads, func(a, b store.Thread) int { return cmp.Or(b.Updated.Compare(a.Updated), cmp.Compare(a.ID, b.ID)) })
	merged.Threads = merged.Threads[min(offset, len(merged.Threads)):min(end, len(merged.Threads))]
	return merged, nil
}

// inboxEntry shows of another's thread only whose it is, and what it asks the caller's roles.
func (api *API) inboxEntry(caller core.Caller, thread store.Thread, onlyAssigned bool) wire.InboxEntry {
	entry := native.Describe(thread)
	entry.AnswerOnly, entry.Questions = !caller.Owns(core.OwnerOf(thread)), nil
	info, _ := fermata.Describe(thread) // the entry has the error
	for _, question := range info.Interrupts {
		if caller.InAudience(question.Audience) || !entry.AnswerOnly && !onlyAssigned {
			shown := native.QuestionOf(question)
			shown.ForOthers = !api.MayAnswer(caller, thread, question)
			entry.Questions = append(entry.Questions, shown)
		}
	}
	if entry.AnswerOnly {
		entry.Thread.Metadata = wire.Object{core.LabelOwner: wire.Raw(core.OwnerOf(thread))}
		entry.Thread.Questions, entry.Thread.Error = len(entry.Questions), ""
	}
	return entry
}
