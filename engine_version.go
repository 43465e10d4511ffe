package fermata

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// This file carries stored threads over to a graph that has changed: nodes that
// were renamed, and state that needs migrating.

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

// migrated returns what a document of an older version becomes, in both forms.
func (p *program) migrated(doc delta.Doc, version int) (typed any, values Values, err error) {
	values = doc.Values()
	for version++; version <= p.version; version++ {
		if migrate := p.migrations[version]; migrate != nil {
			if err := protect(func() error { return migrate(values) }); err != nil {
				return nil, nil, fmt.Errorf("%w: migrating graph %q to version %d: %w", ErrIncompatible, p.name, version, err)
			}
		}
	}
	if typed, err = p.schema.DecodeValues(values); err != nil {
		return nil, nil, errOldShape(err)
	}
	return typed, values, nil
}

// migration returns the checkpoint that brings a frame up to the graph's version.
func (p *program) migration(f *journal.Frame) (record journal.Record, typed any, err error) {
	rewrite := &journal.Rewrite{Version: p.version, Writes: map[int][]delta.Op{}}
	for i := range f.Tasks {
		if writes := f.Tasks[i].Writes; len(writes) > 0 {
			if rewrite.Writes[i], err = p.migratedWrites(f.State, writes, f.Version, false); err != nil {
				return record, nil, err
			}
		}
	}
	if len(f.Handback) > 0 {
		// What the graph started from is gone, so the fields that it wrote start empty.
		written := delta.Fields(f.Handback)
		others := slices.DeleteFunc(delta.Fields(f.State.Ops()), func(field string) bool { return slices.Contains(written, field) })
		if rewrite.Handback, err = p.migratedWrites(f.State.Only(others), f.Handback, f.Version, true); err != nil {
			return record, nil, err
		}
	}
	if typed, _, err = p.migrated(f.State, f.Version); err != nil {
		return record, nil, err
	}
	record = journal.Record{Kind: journal.KindEdit, Source: journal.SourceMigrate, Extra: journal.Extra{Rewrite: rewrite}}
	record.Ops, err = p.schema.Whole(typed)
	return record, typed, stateError("", err)
}

// migratedWrites returns the writes that have, in the new version, the effect that
// the given ones had in the old. Those on fields that the migration leaves alone
// stay as they are; the rest become the difference that they make to base. If base
// is partial, a difference cannot show what was taken away.
func (p *program) migratedWrites(base delta.Doc, writes []delta.Op, version int, partial bool) ([]delta.Op, error) {
	written, err := base.Apply(writes)
	if err != nil {
		return nil, err
	}
	after, afterValues, err := p.migrated(written, version)
	if err != nil {
		return nil, err
	}
	intact := slices.DeleteFunc(delta.Fields(writes), func(field string) bool {
		_, misfit := p.schema.Restore(delta.Only(writes, []string{field}))
		return misfit != nil || p.schema.Field(field) == nil || !bytes.Equal(afterValues[field], written.Get(field))
	})
	for _, op := range delta.Without(writes, intact) {
		if op.Kind == delta.Merge || partial && slices.Contains([]delta.Kind{delta.Reset, delta.Delete, delta.Remove}, op.Kind) {
			return nil, fmt.Errorf("%w: a %q of the field %q is pending, and cannot be carried over a migration that changes the field; "+
				"finish the step with the old version", ErrIncompatible, op.Kind, op.Field)
		}
	}
	before, beforeValues, err := p.migrated(base, version)
	if err != nil {
		return nil, err
	}
	draft := p.schema.Draft(before)
	draft.Become(after)
	for _, field := range p.schema.Fields {
		if field.Kind == state.KindPlain && !bytes.Equal(beforeValues[field.Name], afterValues[field.Name]) {
			draft.Force(field.Name) // a zero value where there was none is a write too
		}
	}
	changed, err := draft.Writes()
	return append(delta.Only(writes, intact), delta.Without(changed, intact)...), stateError("", err)
}
