package fermata

import (
	"errors"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// abandonHooks are what a graph gave to OnAbandon and OnAbandonTasks. Either may be nil.
type abandonHooks struct {
	results func(draft any, results []Recorded) error
	tasks   func(draft any, tasks []AbandonedTask) error
}

// abandon gives up the unfinished step, keeping what the state showed.
func (e editor) abandon() error {
	change, err := e.salvage()
	if err != nil {
		return err
	}
	return e.redirect(journal.Record{Source: journal.SourceAbandon}, change, fixed(plan.Position{}))
}

// salvage returns the edit that keeps what it can of the step's unfinished tasks: the
// writes of the shared subgraphs that have a hook, and then those of the graph's own hooks.
func (e editor) salvage() (edit, error) {
	hooks := e.program.onAbandon
	var handback []delta.Op
	var results []Recorded
	var tasks []AbandonedTask
	for i := range e.frame.Tasks {
		task := &e.frame.Tasks[i]
		for _, call := range task.Children() {
			if key := journal.ParseKey(call.Name); key.Kind == journal.CallDo && call.Outcome == journal.Done {
				results = append(results, Recorded{e.program.currentName(task.Name), key.Name, key.Occurrence, call.Value})
			}
			writes, err := e.handBack(call.Frame)
			if err != nil {
				return nil, err
			}
			handback = append(handback, writes...)
		}
		if hooks.tasks != nil && task.Outcome != journal.Done {
			abandoned, err := e.abandonTask(task)
			if err != nil {
				return nil, err
			}
			tasks = append(tasks, abandoned)
		}
	}
	return func(d *state.Draft) error {
		err := d.Replay(handback)
		if err == nil && hooks.results != nil {
			err = hooks.results(d.State, results)
		}
		if err == nil && hooks.tasks != nil {
			err = hooks.tasks(d.State, tasks)
		}
		return err
	}, nil
}

// handBack returns what a subgraph hands back when its caller is abandoned. That is
// nothing unless it is shared and declared, and it or one at work inside it has a hook.
func (e editor) handBack(f *journal.Frame) ([]delta.Op, error) {
	if f == nil || f.Shared == nil {
		return nil, nil
	}
	salvaged, err := e.abandonSubgraph(f)
	if !salvaged {
		return nil, err
	}
	return f.Handback, err
}

// abandonSubgraph gives up a subgraph's step through its hooks, and reports whether it
// has any. One that this build cannot open must not keep its caller from being abandoned.
func (e editor) abandonSubgraph(f *journal.Frame) (salvaged bool, err error) {
	if !e.salvages(f) {
		return false, nil
	}
	inner, err := e.editorOf(e.thread.program.find(f), f)
	if errors.Is(err, ErrIncompatible) {
		return false, nil
	}
	if err == nil && f.Unfinished() {
		err = inner.abandon()
	}
	return true, err
}

func (e editor) salvages(f *journal.Frame) bool {
	p := e.thread.program.find(f)
	if p == nil || p.accepts(f.Graph, f.Version) != nil {
		return false
	}
	return p.onAbandon.results != nil || p.onAbandon.tasks != nil || slices.ContainsFunc(f.Tasks, func(task journal.Action) bool {
		return slices.ContainsFunc(task.Frames(), func(inner *journal.Frame) bool { return inner.Shared != nil && e.salvages(inner) })
	})
}

// abandonTask describes an unfinished task, once the graphs that it had called with
// their own state have been given up.
func (e editor) abandonTask(task *journal.Action) (AbandonedTask, error) {
	abandoned := AbandonedTask{Node: e.program.currentName(task.Name), Item: task.Item}
	abandoned.Results = recordedUnder(task, abandoned.Node)
	var remembered []*journal.Action
	for _, f := range task.Frames() {
		p := e.thread.program.find(f)
		if p == nil || f.Shared != nil {
			continue
		}
		salvaged, err := e.abandonSubgraph(f)
		if err != nil {
			return abandoned, err
		}
		doc, err := f.View()
		if err != nil {
			return abandoned, err
		}
		abandoned.Subgraphs = append(abandoned.Subgraphs, p.values(doc))
		if salvaged && f.Remember != "" {
			remembered = append(remembered, f.Caller())
		}
	}
	if remembered == nil {
		return abandoned, nil
	}
	// Only a finished call of a finished task is remembered, so these end, with no writes.
	for _, action := range append(remembered, task) {
		if action.Outcome == journal.Done {
			continue
		}
		if err := e.log.Write(action, &journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: e.now()}); err != nil {
			return abandoned, err
		}
	}
	return abandoned, nil
}

// recordedUnder returns what an action's calls have returned, and theirs in turn.
func recordedUnder(action *journal.Action, node string) (results []Recorded) {
	for _, call := range action.Children() {
		switch key := journal.ParseKey(call.Name); {
		case key.Kind == journal.CallGraph:
		case call.Outcome == journal.Done:
			results = append(results, Recorded{node, key.Name, key.Occurrence, call.Value})
		default:
			results = append(results, recordedUnder(call, node)...)
		}
	}
	return results
}
