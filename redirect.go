package fermata

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// router says where a graph goes, given the draft that an edit has written to.
type router func(draft any) (plan.Position, error)

// after routes as if n had just finished, and adds the tasks that others have led to.
func (l *level) after(n *node, backlog plan.Backlog, led ...plan.Task) router {
	return func(draft any) (plan.Position, error) {
		chose, err := n.choose(draft, led)
		return l.program.wiring.Next(backlog, []plan.Finished{{Node: n.name, Chose: chose}}), err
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
	var led []plan.Task
	others := false
	for i := range l.frame.Tasks {
		task := &l.frame.Tasks[i]
		switch done, same := task.Outcome == journal.Done, l.program.nodes[task.Name] == n; {
		case !done && same:
			waiting = append(waiting, task)
		case !done:
			others = true
		case !same:
			for _, to := range l.program.wiring.Edges[l.program.currentName(task.Name)] {
				led = append(led, plan.Task{Node: to})
			}
			led = append(led, l.program.currentTasks(task.Chose)...)
		}
	}
	switch len(waiting) {
	case 0:
		led = slices.DeleteFunc(led, func(task plan.Task) bool { return task.Node == n.name && task.Item == nil }) // the edit is that run of it
		return l.redirect(journal.Record{Source: journal.SourceRedirect}, change, l.after(n, l.backlog(), led...))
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

// Recorded is the result of a [Do] or [Go] in a task that did not finish.
type Recorded struct {
	// Node is the task's node, and Name the name given to the call.
	Node, Name string
	// Occurrence counts, from 0, the task's calls with that name.
	Occurrence int
	Value      json.RawMessage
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
