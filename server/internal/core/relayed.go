package core

import (
	"context"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// permitRelayed holds an admin to what an owner may do, for a request that it only passes
// on. A LangGraph parent with an API key sends whatever its own users wrote and answered, and
// knows nothing of audiences, so its key would otherwise let any of them approve.
func (s *Service) permitRelayed(ctx context.Context, caller Caller, graph *Graph, thread store.Thread, r wire.RunCreate) (wire.RunCreate, error) {
	info, err := fermata.Describe(thread)
	if err != nil {
		return r, err
	}
	thread.Graph = graph.ID
	command := Deref(r.Command)
	for id := range command.Answers() {
		i := slices.IndexFunc(info.Interrupts, func(open fermata.Interrupt) bool { return open.ID == id })
		if i < 0 { // it may open, with an audience, before the answer is offered
			return r, &fermata.AnswerError{ID: id, Err: fermata.ErrNotOpen}
		}
		if audience := info.Interrupts[i].Audience; len(audience) > 0 && !caller.InAudience(audience) {
			return r, Forbidden("question %s is for %q to answer, and a LangGraph parent answers only for the roles that it has itself, "+
				"even as an admin; have it answered on this server, and then resume the parent", id, audience)
		}
	}
	if !s.guards(thread) {
		return r, nil
	}
	for _, verb := range verbsOf(r) {
		if !slices.Contains(ownersVerbs, verb) {
			return r, Forbidden("graph %q is guarded, so a LangGraph parent may not %s, even as an admin", graph.ID, verb)
		}
	}
	return s.guardInput(ctx, graph, thread, r)
}
