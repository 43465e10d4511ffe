package fermata

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// This file turns a frame's stored state into its graph's own type, and merges writes into it.

// frameState is a frame's state in its graph's own type. It decodes and merges, and
// writes no record, so readers use it as well as runs.
type frameState struct {
	program *program
	// frame is nil until a subgraph has made its first checkpoint.
	frame *journal.Frame
	// state is frame.State, decoded. It is never changed in place.
	state any
}

// decodeFrame decodes a frame's state. If that is of an older version, it also returns
// the checkpoint that migrates the frame, which the caller must apply.
func (p *program) decodeFrame(f *journal.Frame) (typed any, migration *journal.Record, err error) {
	if err := p.accepts(f.Graph, f.Version); err != nil {
		return nil, nil, err
	}
	if f.Version != p.version {
		record, typed, err := p.migration(f)
		return typed, &record, err
	}
	if typed, err = p.decode(f.State, f.Typed); err == nil {
		f.Typed = journal.Typed{Schema: p.schema, State: typed}
	}
	return typed, nil, err
}

// shownState returns a frame's state as State shows it, and leaves the frame as it is.
func shownState[S any](p *program, f *journal.Frame) (shown S, err error) {
	typed, doc, err := shownTyped(p, f)
	if err != nil {
		return shown, err
	}
	return present[S](p, typed, doc), nil
}

// shownTyped is shownState in the graph's own type, and as JSON.
func shownTyped(p *program, f *journal.Frame) (typed any, doc delta.Doc, err error) {
	s := frameState{program: p, frame: f}
	var migration *journal.Record
	if f.Graph == "" {
		s.state = p.schema.Zero()
	} else if s.state, migration, err = p.decodeFrame(f); err != nil {
		return nil, doc, err
	}
	if migration != nil {
		if s.frame, err = f.Migrated(migration); err != nil {
			return nil, doc, err
		}
	}
	return s.view()
}

// view returns the state with the finished tasks' writes, both typed and as JSON.
func (s *frameState) view() (typed any, doc delta.Doc, err error) {
	// A write that will not merge is left out, so that an edit can still mend things.
	typed, merged, err := s.gather(nil, func(*journal.Action, error) error { return nil })
	if typed == nil {
		return nil, doc, err
	}
	if doc, err = s.frame.View(); err != nil {
		return nil, doc, err
	}
	doc, err = doc.Apply(merged)
	return typed, doc, err
}

// gather returns the state after the finished tasks' writes, and the results of the
// user's reducers. Tasks that are not in ran are decoded from their records. When a
// write will not merge it returns what blame makes of that, with the state of the rest.
func (s *frameState) gather(ran []*task, blame func(*journal.Action, error) error) (next any, merged []delta.Op, err error) {
	if s.frame == nil || len(s.frame.Tasks) == 0 {
		return s.state, nil, nil
	}
	merger, contested := s.program.schema.Merger(s.state), s.frame.Contested()
	var failure error
	for i := range s.frame.Tasks {
		action := &s.frame.Tasks[i]
		if len(action.Writes) == 0 {
			continue
		}
		var update state.Update
		if ran != nil && ran[i] != nil {
			update = ran[i].update
		} else if update, err = s.program.schema.Restore(action.Writes); err != nil {
			return nil, nil, errOldShape(err)
		}
		if err := merger.Add(update, contested); err != nil && failure == nil {
			failure = blame(action, stateError(action.Name, err))
		}
	}
	next, merged, err = merger.End()
	return next, merged, cmp.Or(failure, stateError("", err))
}

// draft returns a draft of base that an edit has written to.
func (p *program) draft(base any, change edit) (*state.Draft, error) {
	draft := p.schema.Draft(base)
	if change == nil {
		return draft, nil
	}
	return draft, stateError("", protect(func() error { return change(draft) }))
}

// merge returns base after an update, and the results of the user's reducers.
func (p *program) merge(base any, update state.Update) (next any, merged []delta.Op, err error) {
	merger := p.schema.Merger(base)
	if err := merger.Add(update, nil); err != nil {
		return nil, nil, stateError("", err)
	}
	next, merged, err = merger.End()
	return next, merged, stateError("", err)
}

// values returns a document with exactly the state's fields.
func (p *program) values(doc delta.Doc) Values {
	zeros, _ := p.zeros() // a field whose zero value has no JSON is just left out
	values := make(Values, len(p.schema.Fields))
	for _, field := range p.schema.Fields {
		if data := doc.Get(field.Name); data != nil {
			values[field.Name] = data
		} else if zero, ok := zeros[field.Name]; ok {
			values[field.Name] = zero
		}
	}
	return values
}

// decode returns the typed form of a stored state.
func (p *program) decode(doc delta.Doc, typed journal.Typed) (any, error) {
	if typed.Schema == p.schema {
		return typed.State, nil
	}
	decoded, err := p.schema.DecodeDoc(doc)
	if err != nil {
		return nil, errOldShape(err)
	}
	return decoded, nil
}

func errOldShape(err error) error {
	return fmt.Errorf("%w: %w; if its type has changed, declare a migration with Builder.Migrate", ErrIncompatible, stateError("", err))
}

// stateError gives an error about a field its public type.
func stateError(node string, err error) error {
	if field, ok := errors.AsType[*state.Error](err); ok {
		return &StateError{Node: node, Field: field.Field, Err: field.Err}
	}
	return err
}

func isValues[S any]() bool {
	_, ok := any((*S)(nil)).(*Values)
	return ok
}

// present returns a state as its caller asked for it, in a copy that it may change.
func present[S any](p *program, typed any, doc delta.Doc) S {
	if isValues[S]() {
		return any(p.values(doc)).(S)
	}
	return *p.schema.Copy(typed).(*S)
}

// What follows carries stored threads over to a graph that has changed: nodes that were
// renamed, and state that needs migrating.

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
