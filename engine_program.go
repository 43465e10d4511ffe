package fermata

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/lru"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/engine/state"
)

// program is a compiled graph without its type parameter. It never changes.
type program struct {
	name   string
	schema *state.Schema
	// nodes also holds Start, and each node under its former names.
	nodes     map[string]*node
	order     []*node
	edges     []Edge
	wiring    plan.Graph
	onAbandon abandonHooks
	labels    []label
	onCancel  []string
	// topics has the schema of each declared topic.
	topics  map[string]json.RawMessage
	startOn []string

	version    int
	migrations map[int]func(Values) error
	renamed    bool

	zeros  func() (state.Values, error)
	recent *lru.Cache[*keptThread]
}

func newProgram(name string, schema *state.Schema) *program {
	return &program{
		name:   name,
		schema: schema,
		nodes:  map[string]*node{Start: {name: Start}},
		wiring: plan.Graph{Edges: map[string][]string{}, Deferred: map[string]bool{}},
		zeros:  sync.OnceValues(func() (state.Values, error) { return schema.Encode(schema.Zero()) }),
		recent: lru.New[*keptThread](keptThreads, keptThreadBytes),
	}
}

func (p *program) node(name string) (*node, error) {
	if n := p.nodes[name]; n != nil {
		return n, nil
	}
	return nil, &UnknownNodeError{Graph: p.name, Node: name}
}

// mayHave reports whether a path of node names could lead somewhere.
func (p *program) mayHave(path string) bool {
	first, rest, nested := strings.Cut(path, "/")
	n := p.nodes[first]
	switch {
	case p.isRemote():
		return true
	case n == nil || n.name != first || first == Start:
		return first == "*" && !nested
	case nested && n.shared:
		return n.calls[0].mayHave(rest)
	default:
		return true // a node can call any graph
	}
}

// find returns the graph that runs in a frame, if the nodes above it declare it.
func (p *program) find(f *journal.Frame) *program {
	call := f.Caller()
	if call == nil {
		return p
	}
	parent := p.find(call.Owner())
	if parent == nil || parent.nodes[call.Task().Name] == nil {
		return nil
	}
	for _, child := range parent.nodes[call.Task().Name].calls {
		if child.name == f.Graph {
			return child
		}
	}
	return nil
}

// sharedFields returns the JSON names that a subgraph has in common with p.
func (p *program) sharedFields(child *program) ([]string, error) {
	var names []string
	for _, theirs := range child.schema.Fields {
		ours := p.schema.Field(theirs.Name)
		if ours == nil {
			continue
		}
		if ours.Kind != theirs.Kind {
			return nil, misuse("the field %q is %s in graph %q but %s in its subgraph %q; a shared field must merge the same way in both",
				ours.Name, ours.Kind, p.name, theirs.Kind, child.name)
		}
		names = append(names, ours.Name)
	}
	if names == nil && len(child.schema.Fields) > 0 {
		return nil, misuse("graph %q shares no field with its subgraph %q; give the fields the same JSON names, or run it with Call",
			p.name, child.name)
	}
	return names, nil
}

// node is a compiled node. Start is one too, with routes and no function.
type node struct {
	name string
	// firstName is its name before any renames. Remembered state is kept under it.
	firstName string
	run       nodeFunc
	worker    bool
	shared    bool // it was added by Builder.Subgraph
	calls     []*program
	routes    []route
	targets   []string
	nodeConfig
}

type nodeFunc func(ctx context.Context, draft any, item json.RawMessage) error

type nodeConfig struct {
	retry    Retry
	timeout  time.Duration
	cache    *nodeCache
	onError  func(ctx context.Context, draft any, err error) error
	deferred bool
	declared []AnyGraph
}

func (n *node) mayReach(target string) error {
	if slices.Contains(n.targets, target) {
		return nil
	}
	return misuse("node %q may not go to %q; declare it with Builder.Targets(%[1]q, %[2]q)", n.name, target)
}

// choose runs the node's routes and fan-outs.
func (n *node) choose(draft any, chosen []plan.Task) (_ []plan.Task, err error) {
	defer catch(&err)
	for _, route := range n.routes {
		if chosen, err = route(draft, chosen); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

func (p *program) topology() Topology {
	t := Topology{Name: p.name, Version: p.version, Edges: slices.Clone(p.edges), OnCancel: slices.Clone(p.onCancel)}
	for _, name := range slices.Sorted(maps.Keys(p.topics)) {
		t.Topics = append(t.Topics, TopicInfo{Name: name, Schema: p.topics[name]})
	}
	for _, field := range p.schema.Fields {
		t.Fields = append(t.Fields, Field{field.Name, FieldKind(field.Kind), schema.For(field.JSONType)})
	}
	for _, n := range p.order {
		described := Node{Name: n.name, Worker: n.worker, Deferred: n.deferred}
		for _, child := range n.calls {
			described.Subgraphs = append(described.Subgraphs, child.topology())
		}
		t.Nodes = append(t.Nodes, described)
	}
	return t
}
