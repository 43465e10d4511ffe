package fermata

import (
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
)

type (
	rename    struct{ from, to string }
	migration struct {
		to      int
		migrate func(Values) error
	}
)

// Renamed declares that the node now called to was once called from. A thread
// that is unfinished at the old name carries on at the new one, with its
// questions and recorded calls as they were. Declare each rename of a chain,
// and keep it for as long as a thread remembers a subgraph under the node.
func (b *Builder[S]) Renamed(from, to string) {
	b.draft.renames = append(b.draft.renames, rename{from, to})
}

// Migrate declares a version of the graph, and how a stored state of the version
// before becomes one of this version. A graph starts at version 0, versions count
// up from 1, and the highest declared is the graph's own. A nil function changes
// nothing. An older graph refuses a thread that a newer one has written to.
//
// Fields can be added and removed with no migration. The function gets only the
// fields that have been written, and is also used to carry over the writes that
// are pending in an unfinished step, so it may be called several times.
func (b *Builder[S]) Migrate(to int, migrate func(state Values) error) {
	b.draft.migrations = append(b.draft.migrations, migration{to, migrate})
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

// currentName returns what a node is called now.
func (p *program) currentName(name string) string {
	if n := p.nodes[name]; n != nil {
		return n.name
	}
	return name
}

func (p *program) currentTasks(tasks []plan.Task) []plan.Task {
	if p.renamed {
		tasks = slices.Clone(tasks)
		for i := range tasks {
			tasks[i].Node = p.currentName(tasks[i].Node)
		}
	}
	return tasks
}

func (p *program) currentBacklog(backlog plan.Backlog) plan.Backlog {
	if p.renamed {
		backlog = plan.Backlog{Deferred: p.currentTasks(backlog.Deferred), Arrivals: slices.Clone(backlog.Arrivals)}
		for i, arrival := range backlog.Arrivals {
			backlog.Arrivals[i].From, backlog.Arrivals[i].To = p.currentName(arrival.From), p.currentName(arrival.To)
		}
	}
	return backlog
}

// checkNodes reports a node that the frame needs and the graph lacks. It looks
// inside the subgraphs that the graph declares.
func (p *program) checkNodes(f *journal.Frame) error {
	var needed []string
	for _, task := range f.Deferred {
		needed = append(needed, task.Node)
	}
	for _, arrival := range f.Arrivals {
		needed = append(needed, arrival.From, arrival.To)
	}
	for i := range f.Tasks {
		needed = append(needed, f.Tasks[i].Name)
		for _, chosen := range f.Tasks[i].Chose {
			needed = append(needed, chosen.Node)
		}
	}
	for _, name := range needed {
		if _, err := p.node(name); err != nil {
			return err
		}
	}
	return p.checkSubgraphs(f)
}

func (p *program) checkSubgraphs(f *journal.Frame) error {
	for i := range f.Tasks {
		n := p.nodes[f.Tasks[i].Name]
		for _, inner := range f.Tasks[i].Frames() {
			at := slices.IndexFunc(n.calls, func(child *program) bool { return child.name == inner.Graph })
			if at < 0 && n.shared {
				return fmt.Errorf("%w: node %q is inside graph %q, but now runs %q", ErrIncompatible, n.name, inner.Graph, n.calls[0].name)
			} else if at < 0 {
				continue
			}
			if err := n.calls[at].accepts(inner.Graph, inner.Version); err != nil {
				return err
			}
			if err := n.calls[at].checkNodes(inner); err != nil {
				return err
			}
		}
	}
	return nil
}

// accepts reports whether p can carry on what a graph of this name and version began.
func (p *program) accepts(name string, version int) error {
	switch {
	case name != p.name:
		return fmt.Errorf("%w: it was written by graph %q, not %q", ErrIncompatible, name, p.name)
	case version > p.version:
		return fmt.Errorf("%w: it was written by version %d of graph %q, and this is version %d", ErrIncompatible, version, name, p.version)
	}
	return nil
}
