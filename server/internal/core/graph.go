package core

import (
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// Graph is a graph with the server's options.
type Graph struct {
	*fermata.Graph[fermata.Values]
	ID, AssistantID string
	Topology        fermata.Topology
	Shapes          Shapes
	inputs          []fermata.Field
}

func newServedGraph(graph *fermata.Graph[fermata.Values], ignoredInput []string) *Graph {
	g := &Graph{Graph: graph, ID: graph.Name(), AssistantID: builtInID(graph.Name()), Topology: graph.Topology()}
	g.Shapes = Shapes{fields: map[string]map[string]bool{}, empty: map[string]fermata.Values{}, ignored: ignoredInput}
	g.Shapes.learn(g.Topology)
	g.inputs = g.Topology.Fields
	return g
}

// GraphOf returns the graph that a thread belongs to, or nil if it has none or that is not served.
func (s *Service) GraphOf(thread store.Thread) *Graph {
	return s.Graphs[graphNameOf(thread)]
}

func (s *Service) graphNames() string {
	if len(s.Graphs) == 0 {
		return "this server has no graphs"
	}
	return "the graphs are " + strings.Join(slices.Sorted(maps.Keys(s.Graphs)), ", ")
}

// FindGraph returns a served graph, or an error that lists them.
func (s *Service) FindGraph(id string) (*Graph, error) {
	if graph := s.Graphs[id]; graph != nil {
		return graph, nil
	}
	return nil, wire.Errorf(wire.CodeNotFound, "there is no graph %q; %s", id, s.graphNames())
}
