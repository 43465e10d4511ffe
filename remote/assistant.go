package remote

import (
	"context"
	"encoding/json"
	"iter"
	"net/url"
	"time"

	"github.com/fermata/fermata/internal/wire"
)

// Assistant is a graph with a configuration. Every graph has one, and wherever an
// assistant is named, the graph's ID stands for that one.
type Assistant struct {
	ID          string         `json:"assistant_id"`
	Graph       string         `json:"graph_id"`
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Version     int            `json:"version"`
	Config      map[string]any `json:"config"`
	Context     map[string]any `json:"context"`
	Metadata    map[string]any `json:"metadata"`
	Created     time.Time      `json:"created_at"`
	Updated     time.Time      `json:"updated_at"`
}

// AssistantFilter selects assistants. The zero value selects all.
type AssistantFilter struct {
	Graph    string
	Metadata map[string]any
	// Limit is the most to yield. Zero means all.
	Limit int
}

// Assistants iterates over the assistants that match a filter.
func (c *Client) Assistants(ctx context.Context, filter AssistantFilter) iter.Seq2[Assistant, error] {
	return pages(filter.Limit, func(page wire.Paging) ([]Assistant, error) {
		body := members{"graph_id": filter.Graph, "metadata": filter.Metadata, "limit": page.Limit, "offset": page.Offset}
		return fetch[[]Assistant](ctx, c, post(body, "assistants", "search"))
	})
}

// Assistant returns an assistant, or [fermata.ErrNotFound].
func (c *Client) Assistant(ctx context.Context, id string) (Assistant, error) {
	return fetch[Assistant](ctx, c, get("assistants", id))
}

// CreateAssistant adds an assistant. Only its Graph is required, and the server
// sets its version and times.
func (c *Client) CreateAssistant(ctx context.Context, a Assistant) (Assistant, error) {
	return fetch[Assistant](ctx, c, post(members{
		"assistant_id": a.ID, "graph_id": a.Graph, "name": a.Name, "description": a.Description,
		"config": a.Config, "context": a.Context, "metadata": a.Metadata,
	}, "assistants").once(""))
}

// DeleteAssistant removes an assistant.
func (c *Client) DeleteAssistant(ctx context.Context, id string) error {
	return c.do(ctx, remove("assistants", id))
}

// Schemas are the JSON Schemas of an assistant's graph.
type Schemas struct {
	Input  json.RawMessage `json:"input_schema"`
	Output json.RawMessage `json:"output_schema"`
	State  json.RawMessage `json:"state_schema"`
}

// Schemas returns the schemas of an assistant's graph.
func (c *Client) Schemas(ctx context.Context, assistant string) (Schemas, error) {
	return fetch[Schemas](ctx, c, get("assistants", assistant, "schemas"))
}

// Drawing is the shape of a graph. A node inside a subgraph is "outer:inner".
type Drawing struct {
	Nodes []string
	Edges []Edge
}

// Edge is an edge of a [Drawing].
type Edge struct {
	From string `json:"source"`
	To   string `json:"target"`
	// Conditional means that a run may or may not take it.
	Conditional bool `json:"conditional"`
}

// Drawing returns the shape of an assistant's graph, with its subgraphs opened up.
func (c *Client) Drawing(ctx context.Context, assistant string) (Drawing, error) {
	r := get("assistants", assistant, "graph")
	r.query = url.Values{"xray": {"true"}}
	shape, err := fetch[struct {
		Nodes []wire.DrawingNode `json:"nodes"`
		Edges []Edge             `json:"edges"`
	}](ctx, c, r)
	drawing := Drawing{Edges: shape.Edges}
	for _, node := range shape.Nodes {
		drawing.Nodes = append(drawing.Nodes, node.ID)
	}
	return drawing, err
}
