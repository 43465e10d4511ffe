// Package a2aapi serves each graph as an agent of the Agent2Agent protocol, under /a2a.
//
// A context is a thread, and a task is one turn on it, from an input to the graph's
// end. The SDK carries the requests. Its own executor and task store are not used,
// since runs already outlive a process and the thread already says how a task stands.
package a2aapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/web"
)

// API serves the dialect.
type API struct {
	*core.Service
	tasks ledger.Table[*task]
	// authenticates says whether cards are to ask for credentials.
	authenticates bool
}

// Routes adds the dialect to a service that has not started, and returns its routes.
func Routes(service *core.Service, authenticates bool) []web.Route {
	api := &API{Service: service, tasks: ledger.Table[*task]{Ledger: service.Ledger, Kind: "a2a_task"}, authenticates: authenticates}
	delegate.AddModes(service)
	service.OnDelete(func(ctx context.Context, thread string) error {
		return api.tasks.DeleteAll(ctx, ledger.Query{Parent: thread})
	})
	const card = a2asrv.WellKnownAgentCardPath
	return []web.Route{
		web.HandlerRoute("POST /a2a/{graph_id}", "Talk to a graph as an A2A agent", api.handler),
		web.HandlerRoute("POST /a2a", "Talk to the only graph as an A2A agent", api.handler),
		web.JSONRoute("GET /a2a/{graph_id}"+card, "Get a graph's agent card", api.getCard),
		web.JSONRoute("GET /a2a"+card, "Get the only graph's agent card", api.getCard),
		web.JSONRoute("GET "+card, "Get the only graph's agent card", api.getCard).WithQuery("assistant_id"),
	}
}

// pathGraph also takes the query by which LangGraph's server is asked for a card.
func (api *API) pathGraph(c *web.Call) (*core.Graph, error) {
	name, served := cmp.Or(c.Request.PathValue("graph_id"), c.Query("assistant_id")), slices.Sorted(maps.Keys(api.Graphs))
	switch {
	case name == "" && len(served) == 1:
		name = served[0]
	case name == "" && len(served) > 1:
		return nil, wire.Errorf(wire.CodeNotFound, "each graph is an agent of its own, at /a2a/NAME; the graphs are %s", strings.Join(served, ", "))
	}
	return api.FindGraph(name)
}

func (api *API) handler(c *web.Call) (http.Handler, error) {
	graph, err := api.pathGraph(c)
	return a2asrv.NewJSONRPCHandler(agent{API: api, call: c, graph: graph}, a2asrv.WithTransportKeepAlive(web.HeartbeatEvery)), err
}

func (api *API) getCard(c *web.Call, _ web.None) (any, error) {
	graph, err := api.pathGraph(c)
	if err != nil {
		return nil, err
	}
	about, modes := delegate.Describe(api.Service, graph), []string{"text/plain", "application/json"}
	card := &a2a.AgentCard{
		Name: graph.ID, Description: about, Version: strconv.Itoa(graph.Topology.Version),
		SupportedInterfaces: []*a2a.AgentInterface{
			a2a.NewAgentInterface(baseURL(c.Request)+"/a2a/"+url.PathEscape(graph.ID), a2a.TransportProtocolJSONRPC),
		},
		Capabilities:      a2a.AgentCapabilities{Streaming: true},
		DefaultInputModes: modes, DefaultOutputModes: modes,
		Skills: []a2a.AgentSkill{{ID: graph.ID, Name: graph.ID, Description: about, Tags: []string{"graph"}}},
	}
	if api.authenticates {
		card.SecuritySchemes = a2a.NamedSecuritySchemes{
			"bearer": a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"},
			"apiKey": a2a.APIKeySecurityScheme{Location: a2a.APIKeySecuritySchemeLocationHeader, Name: wire.HeaderAPIKey},
		}
		card.SecurityRequirements = a2a.SecurityRequirementsOptions{{"bearer": {}}, {"apiKey": {}}}
	}
	return card, nil
}

// baseURL is where the sender of a request reaches the server, which may be mounted
// under a prefix. The reply goes to that sender alone, so its headers can be believed.
func baseURL(r *http.Request) string {
	base := url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil || strings.HasPrefix(r.Header.Get("X-Forwarded-Proto"), "https") {
		base.Scheme = "https"
	}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil && strings.HasSuffix(sent.Path, r.URL.Path) {
		base.Path = strings.TrimSuffix(sent.Path, r.URL.Path)
	}
	return base.String()
}
