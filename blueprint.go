package fermata

import (
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/plan"
)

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
	onAbandon  func(draft any, results []Recorded) error
	problems   []error
}

type (
	// route appends the tasks that it chooses, given a finished task's draft.
	route      func(draft any, chosen []plan.Task) ([]plan.Task, error)
	namedRoute struct {
		from  string
		route route
	}
	namedConfig struct {
		node string
		nodeConfig
	}
)

func (b *blueprint) addEdges(from string, targets []string, kind EdgeKind) {
	for _, to := range targets {
		b.edges = append(b.edges, Edge{from, to, kind})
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
