package langgraph

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

func (api *API) pathGraph(c *web.Call) (*core.Graph, error) {
	a, err := api.pathAssistant(c)
	if err != nil {
		return nil, err
	}
	return api.FindGraph(a.Current.GraphID)
}

func (api *API) getDrawing(c *web.Call, _ web.None) (drawing wire.Drawing, err error) {
	graph, err := api.pathGraph(c)
	if err != nil {
		return drawing, err
	}
	depth, err := strconv.Atoi(c.Query("xray"))
	if err != nil {
		all, err := c.Flag("xray")
		if err != nil {
			return drawing, err
		}
		if all {
			depth = fermata.MaxDepth
		}
	}
	draw(&drawing, graph.Topology, "", depth)
	return drawing, nil
}

// draw adds a graph, and draws a node that runs just one other graph as that graph.
func draw(d *wire.Drawing, t fermata.Topology, prefix string, depth int) {
	add := func(name, kind string, metadata wire.Object) {
		data := wire.Raw(map[string]string{"name": prefix + name})
		d.Nodes = append(d.Nodes, wire.DrawingNode{ID: prefix + name, Type: kind, Data: data, Metadata: metadata})
	}
	add(fermata.Start, "schema", nil)
	opened := map[string]bool{}
	for _, node := range t.Nodes {
		if opened[node.Name] = depth > 0 && len(node.Subgraphs) == 1; opened[node.Name] {
			draw(d, node.Subgraphs[0], prefix+node.Name+":", depth-1)
			continue
		}
		traits := wire.Object{}
		for trait, has := range map[string]bool{"worker": node.Worker, "defer": node.Deferred, "subgraph": len(node.Subgraphs) > 0} {
			if has {
				traits[trait] = wire.Raw(true)
			}
		}
		add(node.Name, "runnable", traits)
	}
	add(fermata.End, "schema", nil)

	port := func(node, end string) string {
		if opened[node] {
			return prefix + node + ":" + end
		}
		return prefix + node
	}
	edges := slices.Clone(t.Edges)
	for _, node := range t.Nodes {
		if !slices.ContainsFunc(t.Edges, func(e fermata.Edge) bool { return e.From == node.Name }) {
			edges = append(edges, fermata.Edge{From: node.Name, To: fermata.End, Kind: fermata.EdgeStatic})
		}
	}
	for _, e := range edges {
		d.Edges = append(d.Edges, wire.DrawingEdge{
			Source: port(e.From, fermata.End), Target: port(e.To, fermata.Start),
			Conditional: e.Kind != fermata.EdgeStatic && e.Kind != fermata.EdgeJoin,
		})
	}
}

func (api *API) getSchemas(c *web.Call, _ web.None) (wire.Schemas, error) {
	graph, err := api.pathGraph(c)
	if err != nil {
		return wire.Schemas{}, err
	}
	return schemasOf(graph.Topology), nil
}

func schemasOf(t fermata.Topology) wire.Schemas {
	properties := wire.Object{}
	for _, field := range t.Fields {
		if properties[field.Name] = field.Schema; core.IsHistory(field) {
			properties[field.Name] = historySchema
		}
	}
	state := wire.Raw(map[string]any{"title": t.Name, "type": "object", "properties": properties, "additionalProperties": false})
	anything := json.RawMessage(`{"type":"object"}`)
	return wire.Schemas{GraphID: t.Name, Input: state, Output: state, State: state, Config: anything, Context: anything}
}

func (api *API) getSubgraphs(c *web.Call, _ web.None) (map[string]wire.Schemas, error) {
	graph, err := api.pathGraph(c)
	recurse, badFlag := c.Flag("recurse")
	if err := cmp.Or(err, badFlag); err != nil {
		return nil, err
	}
	want, found := c.Request.PathValue("namespace"), map[string]wire.Schemas{}
	var visit func(t fermata.Topology, prefix string)
	visit = func(t fermata.Topology, prefix string) {
		for _, node := range t.Nodes {
			for _, child := range node.Subgraphs {
				path := prefix + node.Name
				below := want == "" || strings.HasPrefix(path, want+"|")
				if path == want || below && recurse || want == "" && prefix == "" {
					found[path] = schemasOf(child)
				}
				visit(child, path+"|")
			}
		}
	}
	visit(graph.Topology, "")
	if want != "" && len(found) == 0 {
		return nil, wire.Errorf(wire.CodeNotFound, "graph %q has no subgraph at %q", graph.ID, want)
	}
	return found, nil
}

// historySchema describes a conversation as it travels.
var historySchema = json.RawMessage(`{"type":"array","langgraph_type":"messages","items":{"type":"object","properties":` +
	`{"id":{"type":"string"},"type":{"enum":["human","ai","system","tool"]},"content":{"type":["string","array"]}}}}`)
