package fermata

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/delta"
	"github.com/fermata/fermata/internal/journal"
	"github.com/fermata/fermata/internal/plan"
	"github.com/fermata/fermata/internal/state"
)

// Recorded is the result of a [Do] or [Go] in a task that did not finish.
type Recorded struct {
	// Node is the task's node, and Name the name given to the call.
	Node, Name string
	// Occurrence counts, from 0, the task's calls with that name.
	Occurrence int
	Value      json.RawMessage
}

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

// router says where a graph goes, given the draft that an edit has written to.
type router func(draft any) (plan.Position, error)

// after routes as if n had just finished, beside the others.
func (l *level) after(n *node, backlog plan.Backlog, others ...plan.Finished) router {
	return func(draft any) (plan.Position, error) {
		chose, err := n.choose(draft, nil)
		return l.program.wiring.Next(backlog, append(others, plan.Finished{Node: n.name, Chose: chose})), err
	}
}

func fixed(position plan.Position) router {
	return func(any) (plan.Position, error) { return position, nil }
}

// redirect ends the step as it stands, applies an edit, and begins another step.
func (l *level) redirect(record journal.Record, change edit, next router) error {
	shown, reduced, err := l.gather(nil)
	if err != nil {
		return err
	}
	draft, err := l.apply(change, shown)
	if err != nil {
		return err
	}
	if record.Position, err = next(draft.State); err != nil {
		return err
	}
	update, err := draft.End()
	if err != nil {
		return stateError("", err)
	}
	edited, merged, err := l.merge(shown, update)
	if err != nil {
		return err
	}
	if l.log.Machine.Nonce == "" && record.Nonce == "" {
		record.Nonce = journal.NewNonce()
	}
	record.Kind, record.Ops, record.Merged = journal.KindStep, update.Ops, slices.Concat(reduced, merged)
	return l.checkpoint(&record, edited)
}

// backlog is what waits beyond a step that is cut short. Its finished tasks still
// count towards their joins.
func (l *level) backlog() plan.Backlog {
	backlog := l.program.currentBacklog(l.frame.Backlog)
	for i := range l.frame.Tasks {
		if task := &l.frame.Tasks[i]; task.Outcome == journal.Done {
			backlog = l.program.wiring.Arrive(backlog, l.program.currentName(task.Name))
		}
	}
	return backlog
}

func (l *level) editNext(names []string, change edit) error {
	var tasks []plan.Task
	for _, name := range names {
		if name == End {
			continue
		}
		n, err := l.program.node(name)
		if err != nil {
			return err
		}
		if n.worker || n.name == Start {
			return misuse("%q cannot run next: it is Start, or a worker that needs an item", name)
		}
		tasks = append(tasks, plan.Task{Node: n.name})
	}
	position := plan.Position{Tasks: plan.Order(tasks)}
	if len(tasks) > 0 {
		position.Backlog = l.backlog()
	}
	return l.redirect(journal.Record{Source: journal.SourceRedirect}, change, fixed(position))
}

func (l *level) editAs(name string, change edit) error {
	n, err := l.program.node(name)
	if err != nil {
		return err
	}
	var waiting []*journal.Action
	var finished []plan.Finished
	others := false
	for i := range l.frame.Tasks {
		task := &l.frame.Tasks[i]
		switch done, same := task.Outcome == journal.Done, l.program.nodes[task.Name] == n; {
		case !done && same:
			waiting = append(waiting, task)
		case !done:
			others = true
		case !same:
			finished = append(finished, plan.Finished{Node: l.program.currentName(task.Name), Chose: l.program.currentTasks(task.Chose)})
		}
	}
	switch len(waiting) {
	case 0:
		return l.redirect(journal.Record{Source: journal.SourceRedirect}, change, l.after(n, l.backlog(), finished...))
	case 1:
		if err := l.standIn(waiting[0], n, change); err != nil || others {
			return err
		}
		return l.commit(nil, journal.SourceRedirect)
	default:
		return misuse("the step waits for %d tasks of %q, and an edit can stand in for only one", len(waiting), name)
	}
}

// standIn records an edit as the update of an unfinished task.
func (l *level) standIn(task *journal.Action, n *node, change edit) error {
	draft, err := l.apply(change, l.state)
	if err != nil {
		return err
	}
	record := journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: l.now()}
	if record.Chose, err = n.choose(draft.State, nil); err != nil {
		return err
	}
	if record.Ops, err = draft.Writes(); err != nil {
		return stateError("", err)
	}
	return l.log.Write(task, &record)
}

// abandon gives up the unfinished step, keeping what the state showed.
func (l *level) abandon() error {
	var change edit
	if hook := l.program.onAbandon; hook != nil {
		results := l.recordedResults()
		change = func(d *state.Draft) error { return hook(d.State, results) }
	}
	return l.redirect(journal.Record{Source: journal.SourceAbandon}, change, fixed(plan.Position{}))
}

func (l *level) recordedResults() (results []Recorded) {
	for i := range l.frame.Tasks {
		task := &l.frame.Tasks[i]
		for _, call := range task.Children() {
			if key := journal.ParseKey(call.Name); key.Kind == journal.CallDo && call.Outcome == journal.Done {
				results = append(results, Recorded{l.program.currentName(task.Name), key.Name, key.Occurrence, call.Value})
			}
		}
	}
	return results
}
