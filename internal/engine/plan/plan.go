// Package plan decides what runs next. It is pure: no I/O, clock or goroutines.
package plan

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Graph is the static wiring of a graph. End is left out of it.
type Graph struct {
	Edges    map[string][]string
	Joins    []Join
	Deferred map[string]bool
}

// Join runs To once every node in From has finished since it last fired.
type Join struct {
	From []string
	To   string
	// Nth tells apart the joins that have the same To.
	Nth int
}

// Task is one run of a node.
type Task struct {
	Node string `json:"node"`
	// Item is what was sent to a worker. It is nil for any other node.
	Item json.RawMessage `json:"item,omitempty"`
}

// Arrival is a source that has finished, for a join that has not yet fired.
type Arrival struct {
	From string `json:"from"`
	To   string `json:"to"`
	Nth  int    `json:"nth,omitempty"`
}

// Backlog is what waits beyond the current step.
type Backlog struct {
	Deferred []Task    `json:"deferred,omitempty"`
	Arrivals []Arrival `json:"arrivals,omitempty"`
}

// Position is where a graph stands at the start of a step.
type Position struct {
	// Tasks are in the order in which their updates apply.
	Tasks []Task `json:"next,omitempty"`
	Backlog
}

// Finished is a task that has finished, with the tasks that it chose itself.
type Finished struct {
	Node  string
	Chose []Task
}

// Next returns the position after a step. The tasks come in task order.
func (g *Graph) Next(backlog Backlog, finished []Finished) Position {
	if only := finished; len(only) == 1 && len(only[0].Chose) == 1 && len(g.Joins) == 0 &&
		len(g.Edges[only[0].Node]) == 0 && !g.Deferred[only[0].Chose[0].Node] {
		return Position{Tasks: only[0].Chose, Backlog: Backlog{Deferred: backlog.Deferred}} // a loop's usual step
	}
	next := Position{Backlog: Backlog{Deferred: slices.Clone(backlog.Deferred)}}
	for i, task := range finished {
		if i == 0 || task.Node != finished[i-1].Node {
			for _, to := range g.Edges[task.Node] {
				g.schedule(&next, Task{Node: to})
			}
		}
		next.Tasks = slices.Grow(next.Tasks, len(task.Chose))
		for _, chosen := range task.Chose {
			g.schedule(&next, chosen)
		}
	}
	for _, join := range g.Joins {
		g.advance(&next, join, backlog.Arrivals, finished)
	}
	next.Deferred = Order(next.Deferred)
	if len(next.Tasks) == 0 {
		next.Tasks, next.Deferred = next.Deferred, nil
	}
	next.Tasks = Order(next.Tasks)
	return next
}

func (g *Graph) schedule(next *Position, task Task) {
	if g.Deferred[task.Node] {
		next.Deferred = append(next.Deferred, task)
	} else {
		next.Tasks = append(next.Tasks, task)
	}
}

func (g *Graph) advance(next *Position, join Join, earlier []Arrival, finished []Finished) {
	var arrived []Arrival
	for _, from := range join.From {
		arrival := Arrival{from, join.To, join.Nth}
		if slices.Contains(earlier, arrival) || slices.ContainsFunc(finished, func(f Finished) bool { return f.Node == from }) {
			arrived = append(arrived, arrival)
		}
	}
	if len(arrived) == len(join.From) {
		g.schedule(next, Task{Node: join.To})
	} else {
		next.Arrivals = append(next.Arrivals, arrived...)
	}
}

// Arrive returns the backlog after a node has reached its joins, without firing any.
func (g *Graph) Arrive(backlog Backlog, node string) Backlog {
	for _, join := range g.Joins {
		if arrival := (Arrival{node, join.To, join.Nth}); slices.Contains(join.From, node) && !slices.Contains(backlog.Arrivals, arrival) {
			backlog.Arrivals = append(slices.Clip(backlog.Arrivals), arrival)
		}
	}
	return backlog
}

// Order sorts tasks in place into task order: each node once, by name, and then
// the sends as they were made.
func Order(tasks []Task) []Task {
	if len(tasks) < 2 || !slices.ContainsFunc(tasks, func(task Task) bool { return task.Item == nil }) {
		return tasks
	}
	slices.SortStableFunc(tasks, func(a, b Task) int {
		switch sentA, sentB := a.Item != nil, b.Item != nil; {
		case sentA && sentB:
			return 0
		case sentA:
			return 1
		case sentB:
			return -1
		default:
			return cmp.Compare(a.Node, b.Node)
		}
	})
	return slices.CompactFunc(tasks, func(a, b Task) bool {
		return a.Item == nil && b.Item == nil && a.Node == b.Node
	})
}

// Stuck returns a join that is half filled, and the sources that it lacks.
func (g *Graph) Stuck(arrivals []Arrival) (to string, missing []string) {
	first := arrivals[0]
	for _, join := range g.Joins {
		if join.To != first.To || join.Nth != first.Nth {
			continue
		}
		for _, from := range join.From {
			if !slices.Contains(arrivals, Arrival{from, join.To, join.Nth}) {
				missing = append(missing, from)
			}
		}
	}
	return first.To, missing
}
