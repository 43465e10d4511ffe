package fermata

import (
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// editor makes the checkpoints that do not come from running a step: input, edits,
// and cutting a step short. No task of its graph is running.
type editor struct{ *graphRun }

// edit writes to a draft. Input, edits and forks all take this form.
type edit func(*state.Draft) error

func editOf[S any](write func(*S)) edit {
	if write == nil {
		return nil
	}
	if untyped, ok := any(write).(func(*Values)); ok {
		return func(d *state.Draft) error {
			values := Values{}
			untyped(&values)
			return d.Input(values)
		}
	}
	return func(d *state.Draft) error {
		s, ok := d.State.(*S)
		if !ok {
			return misuse("the edit is for a %T, but the state there is a %T; use ForkInside", s, d.State)
		}
		write(s)
		return nil
	}
}

func editsOf[S any](edits []func(*S)) edit {
	edits = slices.DeleteFunc(slices.Clone(edits), func(edit func(*S)) bool { return edit == nil })
	if len(edits) == 0 {
		return nil
	}
	return editOf(func(s *S) {
		for _, edit := range edits {
			edit(s)
		}
	})
}

// editorOf opens a subgraph's frame for editing, without entering the task above it.
func (r *run) editorOf(p *program, f *journal.Frame) (editor, error) {
	e := editor{&graphRun{run: r, frameState: frameState{program: p}}}
	return e, e.open(f)
}

// start begins a pass through the graph, from Start, with the input.
func (e editor) start(input edit, extra journal.Extra) error {
	return e.redirect(journal.Record{Source: journal.SourceInput, Extra: extra}, input, e.after(e.program.nodes[Start], plan.Backlog{}))
}

// editInPlace changes the state and leaves the step as it is.
func (e editor) editInPlace(source journal.Source, change edit) error {
	shown, _, err := e.view()
	if err != nil {
		return err
	}
	draft, err := e.program.draft(shown, change)
	if err != nil {
		return err
	}
	if err := e.resolveConflicts(draft, change); err != nil {
		return err
	}
	if err := e.rewriteOverlaps(draft); err != nil {
		return err
	}
	update, err := draft.End()
	if err != nil {
		return stateError("", err)
	}
	next, merged, err := e.program.merge(e.state, update)
	if err != nil {
		return err
	}
	return e.checkpoint(&journal.Record{Kind: journal.KindEdit, Source: source, Ops: update.Ops, Merged: merged}, next)
}

// rewriteOverlaps has the edit write a field whole where order matters. The edit was
// made on top of the finished tasks' writes, but applies before them.
func (e editor) rewriteOverlaps(draft *state.Draft) error {
	if !slices.ContainsFunc(e.frame.Tasks, func(task journal.Action) bool { return len(task.Writes) > 0 }) {
		return nil // spares most edits a second encoding
	}
	writes, err := draft.Writes()
	for i := range e.frame.Tasks {
		for _, field := range delta.Entangled(e.frame.Tasks[i].Writes, writes) {
			draft.Force(field)
		}
	}
	return stateError("", err)
}

// resolveConflicts finds the contested fields that the edit assigns. They show
// their value from before the step, and an edit that picks that very value looks
// like no write, unless it is also tried on a draft that holds another.
func (e editor) resolveConflicts(draft *state.Draft, change edit) error {
	contested := e.frame.Contested()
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
	other := e.program.schema.Merger(draft.Base())
	for i := range e.frame.Tasks {
		update, err := e.program.schema.Restore(delta.Only(e.frame.Tasks[i].Writes, contested))
		if err != nil {
			return errOldShape(err)
		}
		_ = other.Add(update, nil) // plain fields cannot fail
	}
	base, _, _ := other.End()
	probe, err := e.program.draft(base, change)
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

// after routes as if n had just finished, and adds the tasks that others have led to.
func (e editor) after(n *node, backlog plan.Backlog, led ...plan.Task) router {
	return func(draft any) (plan.Position, error) {
		chose, err := n.choose(draft, led)
		return e.program.wiring.Next(backlog, []plan.Finished{{Node: n.name, Chose: chose}}), err
	}
}

func fixed(position plan.Position) router {
	return func(any) (plan.Position, error) { return position, nil }
}

// redirect ends the step as it stands, applies an edit, and begins another step.
func (e editor) redirect(record journal.Record, change edit, next router) error {
	shown, reduced, err := e.gather(nil, e.nodeError)
	if err != nil {
		return err
	}
	draft, err := e.program.draft(shown, change)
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
	edited, merged, err := e.program.merge(shown, update)
	if err != nil {
		return err
	}
	if e.log.Machine.Nonce == "" && record.Nonce == "" {
		record.Nonce = journal.NewNonce()
	}
	record.Kind, record.Ops, record.Merged = journal.KindStep, update.Ops, slices.Concat(reduced, merged)
	return e.checkpoint(&record, edited)
}

// backlog is what waits beyond a step that is cut short. Its finished tasks still
// count towards their joins.
func (e editor) backlog() plan.Backlog {
	backlog := e.program.currentBacklog(e.frame.Backlog)
	for i := range e.frame.Tasks {
		if task := &e.frame.Tasks[i]; task.Outcome == journal.Done {
			backlog = e.program.wiring.Arrive(backlog, e.program.currentName(task.Name))
		}
	}
	return backlog
}

func (e editor) editNext(names []string, change edit) error {
	var tasks []plan.Task
	for _, name := range names {
		if name == End {
			continue
		}
		n, err := e.program.node(name)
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
		position.Backlog = e.backlog()
	}
	return e.redirect(journal.Record{Source: journal.SourceRedirect}, change, fixed(position))
}

func (e editor) editAs(name string, change edit) error {
	n, err := e.program.node(name)
	if err != nil {
		return err
	}
	var unfinished []*journal.Action // the step's tasks of n
	var led []plan.Task              // where its finished tasks of other nodes lead
	othersUnfinished := false
	for i := range e.frame.Tasks {
		task := &e.frame.Tasks[i]
		switch done, same := task.Outcome == journal.Done, e.program.nodes[task.Name] == n; {
		case !done && same:
			unfinished = append(unfinished, task)
		case !done:
			othersUnfinished = true
		case !same:
			for _, to := range e.program.wiring.Edges[e.program.currentName(task.Name)] {
				led = append(led, plan.Task{Node: to})
			}
			led = append(led, e.program.currentTasks(task.Chose)...)
		}
	}
	switch len(unfinished) {
	case 0:
		led = slices.DeleteFunc(led, func(task plan.Task) bool { return task.Node == n.name && task.Item == nil }) // the edit is that run of it
		return e.redirect(journal.Record{Source: journal.SourceRedirect}, change, e.after(n, e.backlog(), led...))
	case 1:
		if err := e.finishTask(unfinished[0], n, change); err != nil || othersUnfinished {
			return err
		}
		return e.commit(nil, journal.SourceRedirect)
	default:
		return misuse("the step waits for %d tasks of %q, and an edit can stand in for only one", len(unfinished), name)
	}
}

// finishTask records an edit as the update of an unfinished task.
func (e editor) finishTask(task *journal.Action, n *node, change edit) error {
	draft, err := e.program.draft(e.state, change)
	if err != nil {
		return err
	}
	record := journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: e.now()}
	if record.Chose, err = n.choose(draft.State, nil); err != nil {
		return err
	}
	if record.Ops, err = draft.Writes(); err != nil {
		return stateError("", err)
	}
	return e.log.Write(task, &record)
}
