package fermata

import (
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
)

// apply runs an edit on a draft of base.
func (l *level) apply(change edit, base any) (*state.Draft, error) {
	draft := l.program.schema.Draft(base)
	if change == nil {
		return draft, nil
	}
	return draft, stateError("", protect(func() error { return change(draft) }))
}

// merge returns base after an update, and the results of the user's reducers.
func (l *level) merge(base any, update state.Update) (next any, merged []delta.Op, err error) {
	merger := l.program.schema.Merger(base)
	if err := merger.Add(update, nil); err != nil {
		return nil, nil, stateError("", err)
	}
	next, merged, err = merger.End()
	return next, merged, stateError("", err)
}

// editInPlace changes the state and leaves the step as it is.
func (l *level) editInPlace(source journal.Source, change edit) error {
	shown, _, err := l.view()
	if err != nil {
		return err
	}
	draft, err := l.apply(change, shown)
	if err != nil {
		return err
	}
	if err := l.settleConflicts(draft, change); err != nil {
		return err
	}
	if err := l.disentangle(draft); err != nil {
		return err
	}
	update, err := draft.End()
	if err != nil {
		return stateError("", err)
	}
	next, merged, err := l.merge(l.state, update)
	if err != nil {
		return err
	}
	return l.checkpoint(&journal.Record{Kind: journal.KindEdit, Source: source, Ops: update.Ops, Merged: merged}, next)
}

// disentangle has the edit write a field whole where it must. It was made on top of
// the finished tasks' writes, but applies before them.
func (l *level) disentangle(draft *state.Draft) error {
	if !slices.ContainsFunc(l.frame.Tasks, func(task journal.Action) bool { return len(task.Writes) > 0 }) {
		return nil // spares most edits a second encoding
	}
	writes, err := draft.Writes()
	for i := range l.frame.Tasks {
		for _, field := range delta.Entangled(l.frame.Tasks[i].Writes, writes) {
			draft.Force(field)
		}
	}
	return stateError("", err)
}

// settleConflicts finds the contested fields that the edit assigns. They show
// their value from before the step, and an edit that picks that very value looks
// like no write, unless it is also tried on a draft that holds another.
func (l *level) settleConflicts(draft *state.Draft, change edit) error {
	contested := l.frame.Contested()
	if len(contested) == 0 {
		return nil
	}
	writes, err := draft.Writes()
	if err != nil {
		return stateError("", err)
	}
	contested = slices.DeleteFunc(contested, func(field string) bool { return slices.Contains(delta.Assigned(writes), field) })
	if len(contested) == 0 {
		return nil
	}
	other := l.program.schema.Merger(draft.Base())
	for i := range l.frame.Tasks {
		update, err := l.program.schema.Restore(delta.Only(l.frame.Tasks[i].Writes, contested))
		if err != nil {
			return errOldShape(err)
		}
		_ = other.Add(update, nil) // plain fields cannot fail
	}
	base, _, _ := other.End()
	probe, err := l.apply(change, base)
	if err != nil {
		return err
	}
	if writes, err = probe.Writes(); err != nil {
		return stateError("", err)
	}
	for _, field := range delta.Assigned(delta.Only(writes, contested)) {
		draft.Force(field)
	}
	return nil
}
