package langgraph

import (
	"cmp"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/web"
)

func (api *API) assistantRoutes() []web.Route {
	const one = "/assistants/{assistant_id}"
	return []web.Route{
		web.JSONRoute("POST /assistants", "Create an assistant", web.Once(api.createAssistant)),
		web.JSONRoute("POST /assistants/search", "Search assistants", api.searchAssistants),
		web.JSONRoute("POST /assistants/count", "Count assistants", counting(api.matchAssistants)),
		web.JSONRoute("GET "+one, "Get an assistant", api.getAssistant),
		web.JSONRoute("PATCH "+one, "Make a new version of an assistant", web.Once(api.patchAssistant)),
		web.JSONRoute("DELETE "+one, "Delete an assistant and its crons", api.deleteAssistant).WithQuery("delete_threads"),
		web.JSONRoute("POST "+one+"/versions", "List an assistant's versions", api.listVersions),
		web.JSONRoute("POST "+one+"/latest", "Choose an assistant's version", api.chooseVersion),
		web.JSONRoute("GET "+one+"/graph", "Draw an assistant's graph", api.getDrawing).WithQuery("xray"),
		web.JSONRoute("GET "+one+"/schemas", "Get the JSON Schemas of an assistant's graph", api.getSchemas),
		web.JSONRoute("GET "+one+"/subgraphs", "Get the schemas of subgraphs", api.getSubgraphs).WithQuery("recurse"),
		web.JSONRoute("GET "+one+"/subgraphs/{namespace}", "Get the schemas of one subgraph", api.getSubgraphs).WithQuery("recurse"),
	}
}

func (api *API) pathAssistant(c *web.Call) (*core.Assistant, error) {
	a, err := api.FindAssistant(c.Ctx, c.Caller, c.Request.PathValue("assistant_id"))
	if err != nil {
		return nil, err
	}
	return a, api.PermitOn(c.Ctx, c.Caller, core.VerbRead, a.Current.GraphID, "")
}

func (api *API) permitConfigure(c *web.Call, a *core.Assistant) error {
	return api.PermitOn(c.Ctx, c.Caller, core.VerbConfigure, a.Current.GraphID, "")
}

// changeAssistant calls change until nobody else has changed the assistant meanwhile.
func (api *API) changeAssistant(c *web.Call, change func(*core.Assistant) error) (changed wire.Assistant, err error) {
	err = ledger.Retry(c.Ctx, func() error {
		a, err := api.pathAssistant(c)
		if err != nil {
			return err
		}
		if a.BuiltIn && !c.Caller.Admin {
			return wire.Errorf(wire.CodeForbidden, "every caller shares a graph's own assistant; create another to change")
		}
		if err := api.permitConfigure(c, a); err != nil {
			return err
		}
		err = change(a)
		changed = a.Current
		return err
	})
	return changed, err
}

func (api *API) applyPatch(c *web.Call, a *core.Assistant, patch wire.AssistantPatch) error {
	current := &a.Current
	if a.BuiltIn && cmp.Or(patch.GraphID, current.GraphID) != current.GraphID {
		return core.Invalid("a graph's own assistant cannot move to another graph")
	}
	current.GraphID, current.Name = cmp.Or(patch.GraphID, current.GraphID), cmp.Or(patch.Name, current.Name)
	current.Description = cmp.Or(patch.Description, current.Description)
	current.Metadata = core.Merged(current.Metadata, patch.Metadata)
	if patch.Config != nil {
		current.Config = patch.Config
	}
	if patch.Context != nil {
		current.Context = patch.Context
	}
	if _, err := api.FindGraph(current.GraphID); err != nil {
		return err
	}
	return api.permitConfigure(c, a) // of the graph that it now has
}

func (api *API) createAssistant(c *web.Call, in wire.AssistantCreate) (wire.Assistant, error) {
	id, err := uuid.Parse(cmp.Or(in.AssistantID, uuid.NewString()))
	// Version 5 is kept for graphs, or a caller could take the ID of one deployed later.
	if err != nil || id.Version() == 5 && !c.Caller.Admin {
		return wire.Assistant{}, core.Invalid("assistant_id must be a random UUID, not %q", in.AssistantID)
	}
	a := &core.Assistant{Owner: c.Caller.ID, Current: wire.Assistant{AssistantID: id.String(), Name: "Untitled"}}
	if err := cmp.Or(checkIfExists(in.IfExists), api.applyPatch(c, a, in.AssistantPatch)); err != nil {
		return wire.Assistant{}, err
	}
	if err := api.SaveVersion(c.Ctx, a); !errors.Is(err, ledger.ErrConflict) {
		return a.Current, err
	}
	if a, err = api.FindAssistant(c.Ctx, c.Caller, id.String()); err != nil || in.IfExists != doNothing {
		return wire.Assistant{}, wire.Errorf(wire.CodeExists, "assistant %s already exists", id)
	}
	return a.Current, nil
}

const doNothing = "do_nothing"

func checkIfExists(value string) error { return core.OneOf("if_exists", value, "raise", doNothing) }

func (api *API) getAssistant(c *web.Call, _ web.None) (wire.Assistant, error) {
	a, err := api.pathAssistant(c)
	if err != nil {
		return wire.Assistant{}, err
	}
	return a.Current, nil
}

func (api *API) patchAssistant(c *web.Call, patch wire.AssistantPatch) (wire.Assistant, error) {
	return api.changeAssistant(c, func(a *core.Assistant) error {
		if err := api.applyPatch(c, a, patch); err != nil {
			return err
		}
		return api.SaveVersion(c.Ctx, a)
	})
}

func (api *API) chooseVersion(c *web.Call, in wire.AssistantLatest) (wire.Assistant, error) {
	return api.changeAssistant(c, func(a *core.Assistant) error {
		v, err := api.Versions.Get(c.Ctx, core.VersionID(a.Current.AssistantID, in.Version))
		if errors.Is(err, ledger.ErrNotFound) {
			return wire.Errorf(wire.CodeNotFound, "there is no version %d; the newest is %d", in.Version, a.Versions)
		} else if err != nil {
			return err
		}
		a.Current = v.Assistant
		return api.Assistants.Save(c.Ctx, a)
	})
}

func (api *API) deleteAssistant(c *web.Call, _ web.None) (web.None, error) {
	if threads, err := c.Flag("delete_threads"); threads || err != nil {
		return web.None{}, cmp.Or(err, core.Unsupported("delete_threads is not supported; search threads by metadata.assistant_id and delete those"))
	}
	_, err := api.changeAssistant(c, func(a *core.Assistant) error {
		if a.BuiltIn {
			return wire.Errorf(wire.CodeConflict, "a graph's own assistant lasts as long as the graph is served")
		}
		return api.RemoveAssistant(c.Ctx, a)
	})
	return web.None{}, err
}

func (api *API) matchAssistants(c *web.Call, search wire.AssistantSearch) ([]wire.Assistant, error) {
	owner, metadata, err := searchedOwner(c.Caller, search.Metadata)
	if err := cmp.Or(err, api.PermitOn(c.Ctx, c.Caller, core.VerbRead, "", "")); err != nil {
		return nil, err
	}
	byOwner := len(metadata) < len(search.Metadata)
	search.Metadata = metadata
	all, err := api.Assistants.List(c.Ctx, ledger.Query{Owner: owner})
	if err == nil && !c.Caller.Admin && !byOwner {
		var builtIn []*core.Assistant
		builtIn, err = api.Assistants.List(c.Ctx, ledger.Query{States: []string{core.StateBuiltIn}})
		all = append(builtIn, all...)
	}
	var matches []wire.Assistant
	for _, a := range all {
		if api.Visible(c.Caller, a) && matchesAssistant(a.Current, search) {
			matches = append(matches, a.Current)
		}
	}
	return matches, err
}

func matchesAssistant(a wire.Assistant, search wire.AssistantSearch) bool {
	return cmp.Or(search.GraphID, a.GraphID) == a.GraphID && core.HasAll(a.Metadata, search.Metadata) &&
		strings.Contains(strings.ToLower(a.Name), strings.ToLower(search.Name))
}

var assistantOrders = map[string]func(a, b wire.Assistant) int{
	"assistant_id": func(a, b wire.Assistant) int { return cmp.Compare(a.AssistantID, b.AssistantID) },
	"graph_id":     func(a, b wire.Assistant) int { return cmp.Compare(a.GraphID, b.GraphID) },
	"name":         func(a, b wire.Assistant) int { return cmp.Compare(a.Name, b.Name) },
	"version":      func(a, b wire.Assistant) int { return cmp.Compare(a.Version, b.Version) },
	"created_at":   func(a, b wire.Assistant) int { return a.CreatedAt.Compare(b.CreatedAt) },
	"updated_at":   func(a, b wire.Assistant) int { return a.UpdatedAt.Compare(b.UpdatedAt) },
}

func (api *API) searchAssistants(c *web.Call, search wire.AssistantSearch) (wire.List[wire.Assistant], error) {
	matches, err := api.matchAssistants(c, search)
	if err != nil {
		return nil, err
	}
	return pageOf(c, matches, search.Paging, assistantOrders)
}

func (api *API) listVersions(c *web.Call, search wire.AssistantSearch) (wire.List[wire.Assistant], error) {
	a, err := api.pathAssistant(c)
	if err != nil {
		return nil, err
	}
	versions, err := api.Versions.List(c.Ctx, ledger.Query{Parent: a.Current.AssistantID})
	if err != nil {
		return nil, err
	}
	var matches []wire.Assistant
	for _, v := range versions {
		if matchesAssistant(v.Assistant, search) {
			matches = append(matches, v.Assistant)
		}
	}
	search.SortBy = cmp.Or(search.SortBy, "version")
	return pageOf(c, matches, search.Paging, assistantOrders)
}
