package fermata

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/lru"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/engine/state"
)

// This file turns what a builder was told, a blueprint, into a program: the graph that runs.

// blueprint is what a builder has been told, without its type parameter.
type blueprint struct {
	name       string
	nodes      []node
	edges      []Edge
	joins      []plan.Join
	routes     []namedRoute
	configs    []namedConfig
	renames    []rename
	migrations []migration
	onAbandon  abandonHooks
	labels     []label
	onCancel   []string
	topics     []AnyTopic
	startOn    []string
	problems   []error
}

type (
	// chosenTasks are what a task picks for the next step: by route, Goto or send.
	chosenTasks = []plan.Task
	// route appends the tasks that it chooses, given a finished task's draft.
	route      func(draft any, chosen chosenTasks) (chosenTasks, error)
	namedRoute struct {
		from  string
		route route
	}
	namedConfig struct {
		node string
		nodeConfig
	}
	rename    struct{ from, to string }
	migration struct {
		to      int
		migrate func(Values) error
	}
)

func (b *blueprint) addEdges(from string, targets []string, kind EdgeKind) {
	for _, to := range targets {
		b.edges = append(b.edges, Edge{from, to, kind})
	}
}

func (b *blueprint) addJoin(from []string, to string) {
	b.joins = append(b.joins, plan.Join{From: slices.Clone(from), To: to})
	for _, source := range from {
		b.edges = append(b.edges, Edge{source, to, EdgeJoin})
	}
}

func (b *blueprint) addRoute(from string, r route) {
	b.routes = append(b.routes, namedRoute{from, r})
}

func (b *blueprint) problemf(format string, args ...any) {
	b.problems = append(b.problems, fmt.Errorf(format, args...))
}

// declareRoute adds a route's edges, and returns a copy of its targets.
func (b *blueprint) declareRoute(from string, hasFunction bool, targets []string) []string {
	if !hasFunction || len(targets) == 0 {
		b.problemf("the route from %q needs a function and the targets that it may return", from)
	}
	b.addEdges(from, targets, EdgeRoute)
	return slices.Clone(targets)
}

func appendRouted(chosen []plan.Task, targets []string, picks ...string) ([]plan.Task, error) {
	for _, to := range picks {
		if !slices.Contains(targets, to) {
			return nil, misuse("the route returned %q, which is not among its targets %q", to, targets)
		}
		if to != End {
			chosen = append(chosen, plan.Task{Node: to})
		}
	}
	return chosen, nil
}

const maxNameBytes = 200

// compiler turns a blueprint into a program, gathering every problem on the way.
type compiler struct {
	*program
	problems []error
}

func compile[S any](b *blueprint) (*program, error) {
	fields, problems := state.NewSchema[S](reducerOf)
	c := compiler{program: newProgram(b.name, fields), problems: slices.Clone(b.problems)}
	for _, problem := range problems {
		c.problems = append(c.problems, stateError("", problem))
	}
	c.onAbandon = b.onAbandon
	c.checkName("graph", b.name)
	c.addNodes(b.nodes)
	c.configure(b.configs)
	c.addEdges(b.edges)
	c.addJoins(b.joins)
	for _, r := range b.routes {
		if n := c.nodes[r.from]; n != nil {
			n.routes = append(n.routes, r.route)
		}
	}
	c.addUndo(b.onCancel)
	c.addTopics(b.topics)
	c.startOn = slices.Compact(slices.Sorted(slices.Values(b.startOn)))
	c.checkReachable()
	c.addLabels(b.labels)
	c.addRenames(b.renames)
	c.addMigrations(b.migrations)
	if len(c.problems) > 0 {
		return nil, &CompileError{Graph: b.name, Problems: c.problems}
	}
	return c.program, nil
}

func (c *compiler) problemf(format string, args ...any) {
	problem := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(c.problems, func(known error) bool { return known.Error() == problem.Error() }) {
		c.problems = append(c.problems, problem)
	}
}

func (c *compiler) checkName(what, name string) {
	switch {
	case name == Start || name == End || name == "*":
		c.problemf("the %s name %q is reserved", what, name)
	case name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) ||
		strings.ContainsRune(name, '/') || strings.ContainsFunc(name, unicode.IsControl):
		c.problemf("the %s name %q must be 1 to %d bytes of text with no slash or control character", what, name, maxNameBytes)
	}
}

func (c *compiler) addNodes(nodes []node) {
	for _, n := range nodes {
		c.checkName("node", n.name)
		if n.name == Start || n.name == End {
			continue
		}
		if c.nodes[n.name] != nil {
			c.problemf("node %q is added twice", n.name)
			continue
		}
		if n.run == nil {
			c.problemf("node %q has no function or graph", n.name)
		} else if n.shared {
			if _, err := c.sharedFields(n.calls[0]); err != nil {
				c.problemf("node %q: %w", n.name, err)
			}
		}
		n.firstName = n.name
		c.nodes[n.name] = &n
		c.order = append(c.order, &n)
	}
}

func (c *compiler) configure(configs []namedConfig) {
	seen := map[string]bool{}
	for _, config := range configs {
		n := c.nodes[config.node]
		switch {
		case n == nil || n.name == Start:
			c.problemf("Configure names %q, which is not a node", config.node)
			continue
		case seen[n.name]:
			c.problemf("node %q is configured twice; put its policies in one NodeConfig", n.name)
		case config.timeout < 0 || !config.retry.valid() || config.cache != nil && config.cache.ttl < 0:
			c.problemf("node %q has a negative timeout, retry setting or cache TTL", n.name)
		}
		seen[n.name] = true
		n.nodeConfig = config.nodeConfig
		if n.deferred {
			c.wiring.Deferred[n.name] = true
		}
		for _, graph := range config.declared {
			if child := programOf(graph); child != nil {
				n.calls = append(slices.Clip(n.calls), child)
			} else {
				c.problemf("node %q declares a call of a nil graph", n.name)
			}
		}
	}
}

func (c *compiler) addEdges(edges []Edge) {
	for _, edge := range edges {
		if !c.checkEdge(edge) || slices.Contains(c.edges, edge) {
			continue
		}
		c.edges = append(c.edges, edge)
		switch from := c.nodes[edge.From]; {
		case edge.Kind == EdgeGoto:
			from.targets = append(from.targets, edge.To)
		case edge.Kind == EdgeStatic && edge.To != End:
			c.wiring.Edges[edge.From] = append(c.wiring.Edges[edge.From], edge.To)
		}
	}
}

func noNode(name string) string {
	problem := fmt.Sprintf("there is no node %q", name)
	if strings.EqualFold(name, "start") || strings.EqualFold(name, "end") {
		problem += "; the ends of a graph are the constants fermata.Start and fermata.End"
	}
	return problem
}

func (c *compiler) checkEdge(edge Edge) bool {
	from, to := c.nodes[edge.From], c.nodes[edge.To]
	var problem string
	switch {
	case edge.From == End:
		problem = "nothing comes after End"
	case edge.To == Start:
		problem = "nothing leads back to Start"
	case from == nil:
		problem = noNode(edge.From)
	case to == nil && edge.To != End:
		problem = noNode(edge.To)
	case edge.From == Start && (edge.Kind == EdgeJoin || edge.Kind == EdgeGoto):
		problem = "Start is not a node that runs"
	case to == nil && edge.Kind == EdgeJoin:
		problem = "a join must lead to a node"
	case to != nil && to.worker && edge.Kind != EdgeSend && edge.Kind != EdgeGoto:
		problem = "a worker needs an item; reach it with FanOut or Send"
	default:
		return true
	}
	c.problemf("the %s from %q to %q: %s", edge.Kind, edge.From, edge.To, problem)
	return false
}

func (c *compiler) addJoins(joins []plan.Join) {
	count := map[string]int{}
	for _, join := range joins {
		if len(join.From) == 0 {
			c.problemf("the join into %q has no sources", join.To)
		}
		join.From, join.Nth = slices.Compact(slices.Sorted(slices.Values(join.From))), count[join.To]
		count[join.To]++
		c.wiring.Joins = append(c.wiring.Joins, join)
	}
}

func (c *compiler) checkReachable() {
	next := map[string][]string{}
	for _, edge := range c.edges {
		next[edge.From] = append(next[edge.From], edge.To)
	}
	if len(next[Start]) == 0 {
		c.problemf("nothing leads out of Start; add an edge, a route or a fan-out")
		return
	}
	reached := map[string]bool{}
	for queue := append([]string{Start}, c.onCancel...); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !reached[name] {
			reached[name] = true
			queue = append(queue, next[name]...)
		}
	}
	for _, n := range c.order {
		if !reached[n.name] {
			c.problemf("node %q cannot be reached from Start; if a Goto leads to it, declare that with Targets", n.name)
		}
	}
}

func (c *compiler) addRenames(renames []rename) {
	for left := slices.Clone(renames); len(left) > 0; {
		i := slices.IndexFunc(left, func(r rename) bool { return c.nodes[r.to] != nil && r.to != Start })
		if i < 0 {
			c.problemf("%q is renamed to %q, which is not a node", left[0].from, left[0].to)
			left = left[1:]
			continue
		}
		r := left[i]
		left = slices.Delete(left, i, i+1)
		if c.nodes[r.from] != nil {
			c.problemf("%q is renamed to %q, but the name is still in use", r.from, r.to)
			continue
		}
		n := c.nodes[r.to]
		if c.nodes[r.from], c.renamed = n, true; n.firstName == r.to {
			n.firstName = r.from
		}
	}
}

func (c *compiler) addMigrations(migrations []migration) {
	c.migrations = map[int]func(Values) error{}
	for _, m := range migrations {
		if _, twice := c.migrations[m.to]; twice || m.to < 1 || m.to > len(migrations) {
			c.problemf("version %d is out of place; declare versions 1, 2, 3 and so on, once each", m.to)
		}
		c.migrations[m.to] = m.migrate
	}
	c.version = len(migrations)
}

func (c *compiler) addUndo(nodes []string) {
	for _, name := range nodes {
		if n := c.nodes[name]; n == nil || n.worker || name == Start {
			c.problemf("OnCancel names %q, which is not a node, or is a worker that needs an item", name)
		}
	}
	c.onCancel = slices.Compact(slices.Sorted(slices.Values(nodes)))
}

func (c *compiler) addTopics(topics []AnyTopic) {
	c.topics = map[string]json.RawMessage{}
	declare := func(name string, valueSchema json.RawMessage) {
		if known, twice := c.topics[name]; twice && !bytes.Equal(known, valueSchema) {
			c.problemf("the topic %q is declared with two different types", name)
		}
		c.topics[name] = valueSchema
	}
	for _, topic := range topics {
		if err := checkTopic(topic); err != nil {
			c.problemf("%w", err)
		} else {
			declare(topic.Name(), schema.Bounded(topic.valueType()))
		}
	}
	for _, n := range c.order {
		for _, child := range n.calls {
			for name, valueSchema := range child.topics {
				declare(name, valueSchema)
			}
		}
	}
}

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
