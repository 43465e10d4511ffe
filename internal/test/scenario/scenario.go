// Package scenario plays the scenarios in testdata, which state the rules of
// the engine as data, through the public API alone. testdata/README.md
// describes their format.
package scenario

import "encoding/json"

// Scenario is a graph and the operations done to one thread of it.
type Scenario struct {
	ID    string   `json:"id"`
	Tags  []string `json:"tags,omitempty"`
	Graph Graph    `json:"graph"`
	Ops   []Op     `json:"ops"`
}

// Graph is the wiring of a scenario's graph, or of a subgraph.
type Graph struct {
	Nodes  map[string]Node `json:"nodes"`
	Edges  [][2]string     `json:"edges"`
	Joins  []Join          `json:"joins,omitempty"`
	Routes []Route         `json:"routes,omitempty"`
	Sends  []Send          `json:"sends,omitempty"`
}

// Node is a leaf that does actions, or a subgraph.
type Node struct {
	Do    []Action `json:"do,omitempty"`
	Goto  string   `json:"goto,omitempty"`
	Defer bool     `json:"defer,omitempty"`
	Graph *Graph   `json:"graph,omitempty"`
	Mode  string   `json:"mode,omitempty"`
}

// Action is one thing that a leaf does.
type Action struct {
	Ask   string `json:"ask,omitempty"`
	Tasks []Task `json:"tasks,omitempty"`
	Fail  string `json:"fail,omitempty"`
	// Sleep is in hours.
	Sleep   *int   `json:"sleep,omitempty"`
	Receive string `json:"receive,omitempty"`
	Drain   string `json:"drain,omitempty"`
	// First races questions, topics and timers.
	First []Action `json:"first,omitempty"`
}

// Task is a durable call inside a leaf.
type Task struct {
	Name string `json:"name"`
	Ask  bool   `json:"ask,omitempty"`
}

// Join runs To when all of From have finished.
type Join struct {
	From []string `json:"from"`
	To   string   `json:"to"`
}

// Route goes to Then while the sum is below a bound, and to Else after that.
type Route struct {
	From  string `json:"from"`
	Below int    `json:"below"`
	Then  string `json:"then"`
	Else  string `json:"else"`
}

// Send gives each item to a worker.
type Send struct {
	From  string   `json:"from"`
	To    string   `json:"to"`
	Items []string `json:"items"`
}

// Op is one verb, a signal, or a move of the clock.
type Op struct {
	Op      string                     `json:"op"`
	Note    *string                    `json:"note,omitempty"`
	Abandon bool                       `json:"abandon,omitempty"`
	Answers map[string]json.RawMessage `json:"answers,omitempty"`
	Before  string                     `json:"before,omitempty"`
	Topic   string                     `json:"topic,omitempty"`
	Value   string                     `json:"value,omitempty"`
	Key     string                     `json:"key,omitempty"`
	Hours   int                        `json:"hours,omitempty"`
}

// Observation is how the thread stands after an operation.
type Observation struct {
	Result    string         `json:"result"`
	Log       []string       `json:"log"`
	N         int            `json:"n"`
	Next      []string       `json:"next"`
	Questions []string       `json:"questions"`
	Entered   map[string]int `json:"entered"`
	// Mail holds the values of the signals that have not been taken.
	Mail []string `json:"mail,omitempty"`
}
