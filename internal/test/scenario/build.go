package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata"
)

// State is the state of every graph in a scenario.
type State struct {
	Log fermata.List[string] `json:"log"`
	N   fermata.Sum[int]     `json:"n"`
}

// world is what a scenario's nodes do outside their state. It outlives the graphs.
type world struct {
	mu      sync.Mutex
	entered map[string]int
	failed  map[string]bool
	// host, unless nil, serves the subgraphs.
	host *host
}

var errScripted = errors.New("the scenario says to fail here")

func (w *world) enter(label string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entered[label]++
}

// takeEntries returns the entries counted since it was last called.
func (w *world) takeEntries() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	entered := w.entered
	w.entered = map[string]int{}
	return entered
}

func (w *world) failOnce(label string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed[label] {
		return nil
	}
	w.failed[label] = true
	return errScripted
}

// prefixKey holds the label of the task that called a subgraph, and a slash.
type prefixKey struct{}

// build compiles a graph. Its name is its path of node names.
func (w *world) build(name string, spec *Graph) (*fermata.Graph[State], error) {
	b := fermata.NewBuilder[State](name)
	workers := map[string]fermata.Worker[State, string]{}
	for nodeName, node := range spec.Nodes {
		run, config, err := w.node(name+"."+nodeName, node)
		if err != nil {
			return nil, err
		}
		labelled := func(ctx context.Context, s *State, own string) error {
			if err := run(ctx, s, prefixOf(ctx)+own); err != nil || node.Goto == "" {
				return err
			}
			return fermata.Goto(ctx, endpoint(node.Goto))
		}
		if slices.ContainsFunc(spec.Sends, func(send Send) bool { return send.To == nodeName }) {
			workers[nodeName] = fermata.NewWorker(b, nodeName, func(ctx context.Context, s *State, item string) error {
				return labelled(ctx, s, nodeName+":"+item)
			})
		} else {
			b.Node(nodeName, func(ctx context.Context, s *State) error { return labelled(ctx, s, nodeName) })
		}
		b.Configure(nodeName, config)
		if node.Goto != "" {
			b.Targets(nodeName, endpoint(node.Goto))
		}
	}
	for _, send := range spec.Sends {
		worker, ok := workers[send.To]
		if !ok {
			return nil, fmt.Errorf("a send leads to %q, which is not a node", send.To)
		}
		worker.FanOut(endpoint(send.From), func(*State) []string { return send.Items })
	}
	wire(b, spec)
	return b.Compile()
}

func wire(b *fermata.Builder[State], spec *Graph) {
	for _, edge := range spec.Edges {
		b.Edge(endpoint(edge[0]), endpoint(edge[1]))
	}
	for _, join := range spec.Joins {
		b.Join(join.From, endpoint(join.To))
	}
	for _, route := range spec.Routes {
		then, otherwise := endpoint(route.Then), endpoint(route.Else)
		b.Route(endpoint(route.From), func(s *State) string {
			if s.N.Value() < route.Below {
				return then
			}
			return otherwise
		}, then, otherwise)
	}
}

func endpoint(name string) string {
	switch name {
	case "START":
		return fermata.Start
	case "END":
		return fermata.End
	default:
		return name
	}
}

type nodeFunc func(ctx context.Context, s *State, label string) error

func (w *world) node(path string, node Node) (nodeFunc, fermata.NodeConfig[State], error) {
	config := fermata.NodeConfig[State]{Deferred: node.Defer}
	if node.Graph == nil {
		return func(ctx context.Context, s *State, label string) error { return w.leaf(ctx, s, label, node.Do) }, config, nil
	}
	if !slices.Contains([]string{"shared", "own", "remembered"}, node.Mode) {
		return nil, config, fmt.Errorf("subgraph %q has the unknown mode %q", path, node.Mode)
	}
	child, err := w.build(path, node.Graph)
	if err == nil && w.host != nil {
		child, err = w.host.add(child)
	}
	config.Calls = []fermata.AnyGraph{child}
	return func(ctx context.Context, s *State, label string) error {
		return call(context.WithValue(ctx, prefixKey{}, label+"/"), s, label, child, node.Mode)
	}, config, err
}

func call(ctx context.Context, s *State, label string, child *fermata.Graph[State], mode string) error {
	if mode == "shared" {
		return fermata.CallShared(ctx, child)
	}
	final, err := fermata.CallWith(ctx, child, nil, fermata.CallOptions{Remember: mode == "remembered"})
	if err != nil {
		return err
	}
	last := ""
	for _, entry := range final.Log.All() {
		last = entry
	}
	s.N.Add(1)
	s.Log.Append(fmt.Sprintf("%s[%d|%s]", label, final.Log.Len(), last))
	return nil
}

func (w *world) leaf(ctx context.Context, s *State, label string, actions []Action) error {
	w.enter(label)
	var values []string
	for _, action := range actions {
		more, err := w.act(ctx, label, action)
		if err != nil {
			return err
		}
		values = append(values, more...)
	}
	entry := fmt.Sprintf("%s#%d", label, s.Log.Len())
	if len(values) > 0 {
		entry += "=" + strings.Join(values, ",")
	}
	s.N.Add(1)
	s.Log.Append(entry)
	return nil
}

func (w *world) act(ctx context.Context, label string, action Action) ([]string, error) {
	switch {
	case action.Ask != "":
		answer, err := fermata.Ask[string](ctx, label+"?"+action.Ask)
		return []string{answer}, err
	case action.Fail != "":
		return nil, w.failOnce(label)
	case action.Sleep != nil || action.Receive != "" || action.Drain != "" || action.First != nil:
		value, err := wait(ctx, label, action)
		return []string{value}, err
	}
	futures := make([]*fermata.Future[string], len(action.Tasks))
	for i, task := range action.Tasks {
		futures[i] = fermata.Go(ctx, task.Name, func(ctx context.Context, _ string) (string, error) {
			if w.enter(label + "." + task.Name); task.Ask {
				return fermata.Ask[string](ctx, label+"."+task.Name+"?")
			}
			return task.Name, nil
		})
	}
	return fermata.WaitAll(futures...)
}
