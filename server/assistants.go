package server

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

func (s *Server) assistantRoutes() []route {
	const one = "/assistants/{assistant_id}"
	return []route{
		jsonRoute("POST /assistants", "Create an assistant", once(s, s.createAssistant)),
		jsonRoute("POST /assistants/search", "Search assistants", s.searchAssistants),
		jsonRoute("POST /assistants/count", "Count assistants", counting(s.matchAssistants)),
		jsonRoute("GET "+one, "Get an assistant", s.getAssistant),
		jsonRoute("PATCH "+one, "Make a new version of an assistant", once(s, s.patchAssistant)),
		jsonRoute("DELETE "+one, "Delete an assistant and its crons", s.deleteAssistant).withQuery("delete_threads"),
		jsonRoute("POST "+one+"/versions", "List an assistant's versions", s.listVersions),
		jsonRoute("POST "+one+"/latest", "Choose an assistant's version", s.chooseVersion),
		jsonRoute("GET "+one+"/graph", "Draw an assistant's graph", s.getDrawing).withQuery("xray"),
		jsonRoute("GET "+one+"/schemas", "Get the JSON Schemas of an assistant's graph", s.getSchemas),
		jsonRoute("GET "+one+"/subgraphs", "Get the schemas of subgraphs", s.getSubgraphs).withQuery("recurse"),
		jsonRoute("GET "+one+"/subgraphs/{namespace}", "Get the schemas of one subgraph", s.getSubgraphs).withQuery("recurse"),
	}
}

// assistant holds the version in use. Each graph has a built-in one, which every caller may run.
type assistant struct {
	ledger.Versioned `json:"-"`
	Current          wire.Assistant `json:"current"`
	Versions         int            `json:"versions"`
	Owner            string         `json:"owner,omitempty"`
	BuiltIn          bool           `json:"built_in,omitempty"`
}

const stateBuiltIn = "built-in"

func (a *assistant) Index() ledger.Index {
	index := ledger.Index{ID: a.Current.AssistantID, Owner: a.Owner, Created: a.Current.CreatedAt}
	if a.BuiltIn {
		index.State = stateBuiltIn
	}
	return index
}

func (a *assistant) Copy() *assistant { return new(*a) }

type assistantVersion struct {
	ledger.Versioned `json:"-"`
	Assistant        wire.Assistant `json:"assistant"`
}

func (v *assistantVersion) Index() ledger.Index {
	a := v.Assistant
	return ledger.Index{ID: versionID(a.AssistantID, a.Version), Parent: a.AssistantID, Created: a.UpdatedAt}
}

func versionID(assistant string, version int) string { return assistant + "/" + strconv.Itoa(version) }

// builtInID is the ID that LangGraph's servers give a graph's own assistant.
func builtInID(graph string) string {
	return uuid.NewSHA1(uuid.MustParse("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), []byte(graph)).String()
}

func (s *Server) seedAssistants(ctx context.Context) error {
	for id, graph := range s.graphs {
		a := &assistant{BuiltIn: true, Current: wire.Assistant{
			AssistantID: graph.assistantID, GraphID: id, Name: id, Metadata: wire.Object{"created_by": wire.Raw("system")},
		}}
		if err := s.saveVersion(ctx, a); err != nil && !errors.Is(err, ledger.ErrConflict) {
			return err
		}
	}
	return nil
}

func (s *Server) saveVersion(ctx context.Context, a *assistant) error {
	a.Versions++
	a.Current.Version, a.Current.UpdatedAt = a.Versions, time.Now().UTC()
	a.Current.CreatedAt = cmp.Or(a.Current.CreatedAt, a.Current.UpdatedAt)
	return s.backend.ledger.Commit(ctx, s.assistants.Put(a), s.versions.Put(&assistantVersion{Assistant: a.Current}))
}

// findAssistant takes an assistant's ID or a graph's.
func (s *Server) findAssistant(ctx context.Context, caller Caller, name string) (*assistant, error) {
	id, err := uuid.Parse(name)
	key := id.String()
	if graph := s.graphs[name]; graph != nil {
		key, err = graph.assistantID, nil
	}
	if err == nil {
		a, err := s.assistants.Get(ctx, key)
		if err == nil && s.visible(caller, a) || err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return a, err
		}
	}
	return nil, wire.Errorf(wire.CodeNotFound, "there is no assistant or graph %q; %s", name, s.graphNames())
}

func (s *Server) visible(caller Caller, a *assistant) bool {
	if a.BuiltIn {
		return s.graphs[a.Current.GraphID] != nil
	}
	return caller.owns(a.Owner)
}

func (s *Server) graphNames() string {
	if len(s.graphs) == 0 {
		return "this server has no graphs"
	}
	return "the graphs are " + strings.Join(slices.Sorted(maps.Keys(s.graphs)), ", ")
}

func (s *Server) findGraph(id string) (*servedGraph, error) {
	if graph := s.graphs[id]; graph != nil {
		return graph, nil
	}
	return nil, wire.Errorf(wire.CodeNotFound, "there is no graph %q; %s", id, s.graphNames())
}

func (s *Server) pathAssistant(c *call) (*assistant, error) {
	return s.findAssistant(c.ctx, c.caller, c.r.PathValue("assistant_id"))
}

// changeAssistant calls change until nobody else has changed the assistant meanwhile.
func (s *Server) changeAssistant(c *call, change func(*assistant) error) (changed wire.Assistant, err error) {
	err = ledger.Retry(c.ctx, func() error {
		a, err := s.pathAssistant(c)
		if err != nil {
			return err
		}
		if a.BuiltIn && !c.caller.Admin {
			return wire.Errorf(wire.CodeForbidden, "every caller shares a graph's own assistant; create another to change")
		}
		err = change(a)
		changed = a.Current
		return err
	})
	return changed, err
}

func (s *Server) applyPatch(a *assistant, patch wire.AssistantPatch) error {
	current := &a.Current
	if a.BuiltIn && cmp.Or(patch.GraphID, current.GraphID) != current.GraphID {
		return invalid("a graph's own assistant cannot move to another graph")
	}
	current.GraphID, current.Name = cmp.Or(patch.GraphID, current.GraphID), cmp.Or(patch.Name, current.Name)
	current.Description = cmp.Or(patch.Description, current.Description)
	current.Metadata = merged(current.Metadata, patch.Metadata)
	if patch.Config != nil {
		current.Config = patch.Config
	}
	if patch.Context != nil {
		current.Context = patch.Context
	}
	_, err := s.findGraph(current.GraphID)
	return err
}

func (s *Server) createAssistant(c *call, in wire.AssistantCreate) (wire.Assistant, error) {
	id, err := uuid.Parse(cmp.Or(in.AssistantID, uuid.NewString()))
	// Version 5 is kept for graphs, or a caller could take the ID of one deployed later.
	if err != nil || id.Version() == 5 && !c.caller.Admin {
		return wire.Assistant{}, invalid("assistant_id must be a random UUID, not %q", in.AssistantID)
	}
	a := &assistant{Owner: c.caller.ID, Current: wire.Assistant{AssistantID: id.String(), Name: "Untitled"}}
	if err := cmp.Or(checkIfExists(in.IfExists), s.applyPatch(a, in.AssistantPatch)); err != nil {
		return wire.Assistant{}, err
	}
	if err := s.saveVersion(c.ctx, a); !errors.Is(err, ledger.ErrConflict) {
		return a.Current, err
	}
	if a, err = s.findAssistant(c.ctx, c.caller, id.String()); err != nil || in.IfExists != doNothing {
		return wire.Assistant{}, wire.Errorf(wire.CodeExists, "assistant %s already exists", id)
	}
	return a.Current, nil
}

const doNothing = "do_nothing"

func checkIfExists(value string) error { return oneOf("if_exists", value, "raise", doNothing) }

func (s *Server) getAssistant(c *call, _ none) (wire.Assistant, error) {
	a, err := s.pathAssistant(c)
	if err != nil {
		return wire.Assistant{}, err
	}
	return a.Current, nil
}

func (s *Server) patchAssistant(c *call, patch wire.AssistantPatch) (wire.Assistant, error) {
	return s.changeAssistant(c, func(a *assistant) error {
		if err := s.applyPatch(a, patch); err != nil {
			return err
		}
		return s.saveVersion(c.ctx, a)
	})
}

func (s *Server) chooseVersion(c *call, in wire.AssistantLatest) (wire.Assistant, error) {
	return s.changeAssistant(c, func(a *assistant) error {
		v, err := s.versions.Get(c.ctx, versionID(a.Current.AssistantID, in.Version))
		if errors.Is(err, ledger.ErrNotFound) {
			return wire.Errorf(wire.CodeNotFound, "there is no version %d; the newest is %d", in.Version, a.Versions)
		} else if err != nil {
			return err
		}
		a.Current = v.Assistant
		return s.assistants.Save(c.ctx, a)
	})
}

func (s *Server) deleteAssistant(c *call, _ none) (none, error) {
	if threads, err := c.flag("delete_threads"); threads || err != nil {
		return none{}, cmp.Or(err, unsupported("delete_threads is not supported; search threads by metadata.assistant_id and delete those"))
	}
	_, err := s.changeAssistant(c, func(a *assistant) error {
		if a.BuiltIn {
			return wire.Errorf(wire.CodeConflict, "a graph's own assistant lasts as long as the graph is served")
		}
		id := a.Current.AssistantID
		if err := cmp.Or(s.crons.DeleteAll(c.ctx, ledger.Query{Holder: id}), s.versions.DeleteAll(c.ctx, ledger.Query{Parent: id})); err != nil {
			return err
		}
		return s.assistants.Delete(c.ctx, a)
	})
	return none{}, err
}

func (s *Server) matchAssistants(c *call, search wire.AssistantSearch) ([]wire.Assistant, error) {
	all, err := s.assistants.List(c.ctx, ledger.Query{Owner: c.caller.scope()})
	if err == nil && !c.caller.Admin {
		var builtIn []*assistant
		builtIn, err = s.assistants.List(c.ctx, ledger.Query{States: []string{stateBuiltIn}})
		all = append(builtIn, all...)
	}
	var matches []wire.Assistant
	for _, a := range all {
		if s.visible(c.caller, a) && matchesAssistant(a.Current, search) {
			matches = append(matches, a.Current)
		}
	}
	return matches, err
}

func matchesAssistant(a wire.Assistant, search wire.AssistantSearch) bool {
	return cmp.Or(search.GraphID, a.GraphID) == a.GraphID && hasAll(a.Metadata, search.Metadata) &&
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

func (s *Server) searchAssistants(c *call, search wire.AssistantSearch) (wire.List[wire.Assistant], error) {
	matches, err := s.matchAssistants(c, search)
	if err != nil {
		return nil, err
	}
	return pageOf(c, matches, search.Paging, assistantOrders)
}

func (s *Server) listVersions(c *call, search wire.AssistantSearch) (wire.List[wire.Assistant], error) {
	a, err := s.pathAssistant(c)
	if err != nil {
		return nil, err
	}
	versions, err := s.versions.List(c.ctx, ledger.Query{Parent: a.Current.AssistantID})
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
