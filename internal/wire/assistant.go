package wire

import (
	"encoding/json"
	"time"
)

// Assistant is a graph with a configuration.
type Assistant struct {
	AssistantID string    `json:"assistant_id"`
	GraphID     string    `json:"graph_id"`
	Name        string    `json:"name"`
	Description *string   `json:"description"`
	Version     int       `json:"version"`
	Config      Object    `json:"config"`
	Context     Object    `json:"context"`
	Metadata    Object    `json:"metadata"`
	CreatedAt   time.Time `json:"created_at"`
	UpdatedAt   time.Time `json:"updated_at"`
}

// AssistantPatch changes the members that it sets. Metadata is merged.
type AssistantPatch struct {
	GraphID     string  `json:"graph_id,omitempty"`
	Name        string  `json:"name,omitempty"`
	Description *string `json:"description,omitempty"`
	Config      Object  `json:"config,omitzero"`
	Context     Object  `json:"context,omitzero"`
	Metadata    Object  `json:"metadata,omitempty"`
}

// AssistantCreate asks for a new assistant.
type AssistantCreate struct {
	AssistantPatch
	AssistantID string `json:"assistant_id,omitempty"`
	IfExists    string `json:"if_exists,omitempty"`
}

// AssistantSearch selects assistants, or the versions of one.
type AssistantSearch struct {
	Paging
	GraphID  string `json:"graph_id,omitempty"`
	Name     string `json:"name,omitempty"`
	Metadata Object `json:"metadata,omitempty"`
}

// AssistantLatest picks the version in use.
type AssistantLatest struct {
	Version int `json:"version"`
}

// Drawing is the shape of a graph.
type Drawing struct {
	Nodes List[DrawingNode] `json:"nodes"`
	Edges List[DrawingEdge] `json:"edges"`
}

// DrawingNode is a node of a [Drawing]. Inside a subgraph its ID is "outer:inner".
type DrawingNode struct {
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Data     json.RawMessage `json:"data"`
	Metadata Object          `json:"metadata,omitempty"`
}

// DrawingEdge is an edge of a [Drawing]. Clients allow it no other members.
type DrawingEdge struct {
	Source      string `json:"source"`
	Target      string `json:"target"`
	Conditional bool   `json:"conditional"`
}

// Schemas holds the JSON Schemas of a graph.
type Schemas struct {
	GraphID string          `json:"graph_id"`
	Input   json.RawMessage `json:"input_schema"`
	Output  json.RawMessage `json:"output_schema"`
	State   json.RawMessage `json:"state_schema"`
	Config  json.RawMessage `json:"config_schema"`
	Context json.RawMessage `json:"context_schema"`
}
