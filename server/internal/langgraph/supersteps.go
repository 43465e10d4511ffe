package langgraph

import (
	"cmp"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// seed is one edit that a new thread starts with.
type seed struct {
	update wire.StateUpdate
	// next, if set, names the nodes that run next.
	next []string
}

// updatesOf checks a new thread's supersteps, and returns their edits in order.
func (api *API) updatesOf(in wire.ThreadCreate) (seeds []seed, err error) {
	graph := core.Deref(api.Graphs[in.Metadata.Text(core.LabelGraph)])
	var messages core.MessageCount
	for _, step := range in.Supersteps {
		for _, u := range step.Updates {
			command := core.Deref(u.Command)
			s := seed{update: wire.StateUpdate{Values: core.Merged(u.Values, wire.Object(command.Update)), AsNode: u.AsNode}}
			s.next, err = core.TargetsOf(command)
			switch {
			case len(command.Resume) > 0:
				err = core.Invalid("a new thread has no question to resume")
			case len(seeds) == web.MaxPage:
				err = core.Invalid("supersteps may hold up to %d updates", web.MaxPage)
			}
			if err := cmp.Or(err, messages.Add(graph.Shapes, graph.ID, s.update.Values)); err != nil {
				return nil, err
			}
			if s.next != nil {
				s.update.AsNode = ""
			}
			// LangGraph has two updates for one input: its arrival, and its being applied.
			if last := len(seeds) - 1; last >= 0 && seeds[last].update.AsNode == "__input__" && u.AsNode == fermata.Start {
				s.update.Values, seeds = core.Merged(seeds[last].update.Values, s.update.Values), seeds[:last]
			}
			seeds = append(seeds, s)
		}
	}
	return seeds, nil
}

func (api *API) seedThread(c *web.Call, thread store.Thread, seeds []seed) error {
	for _, s := range seeds {
		if _, err := api.Edit(c.Ctx, c.Caller, thread, s.update, s.next, uuid.NewString(), link.Control{}); err != nil {
			return err
		}
	}
	return nil
}
