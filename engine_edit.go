package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/store"
)

// This file changes a thread without running a node: by input, by an edit, by giving up a
// step, or as a whole.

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

// What follows works on a thread as a whole, and needs no graph.

func deleteThread(ctx context.Context, s store.Store, thread string) error {
	return withExisting(ctx, s, thread, func(lease *journal.Lease) error { return lease.Delete(ctx) })
}

func pruneThread(ctx context.Context, s store.Store, thread string, keep int) error {
	return withExisting(ctx, s, thread, func(lease *journal.Lease) error { return lease.Prune(ctx, keep) })
}

// wholeThread is all that a store holds of a thread.
type wholeThread struct {
	records  []store.Record
	letters  []letter
	metadata store.Metadata
}

var errChangedMeanwhile = fmt.Errorf("%w: it changed while it was being read", ErrBusy)

func readWhole(ctx context.Context, s store.Store, id string) (whole wholeThread, err error) {
	thread, err := threadRef{store: s, id: id}.describe(ctx)
	if err == nil {
		whole.metadata = thread.Metadata
		whole.letters, err = readLetters(ctx, s, thread)
	}
	if err == nil {
		whole.records, err = s.Read(ctx, id, 1, thread.Head)
	}
	if err != nil {
		return whole, inThread(id, err)
	}
	// Records also go missing when the thread is pruned or deleted under a reader.
	if err = journal.CheckEnds(whole.records, thread.Head); err != nil {
		if now, getErr := s.Get(ctx, id); getErr != nil || now.Stamp != thread.Stamp {
			err = cmp.Or(getErr, errChangedMeanwhile)
		}
	}
	return whole, inThread(id, err)
}

// readLetters returns the mailbox as it goes with the thread's records up to its head.
func readLetters(ctx context.Context, s store.Store, thread store.Thread) ([]letter, error) {
	box, ok := store.As[store.Mailbox](s)
	if !ok && thread.Unread > 0 {
		return nil, ErrNoMailbox
	} else if !ok || thread.LastMail == 0 {
		return nil, nil
	}
	letters, err := journal.ReadMail(ctx, box, thread.ID, store.MailQuery{Taken: true})
	letters = slices.DeleteFunc(letters, func(l letter) bool { return l.Seq > thread.LastMail })
	unread := 0
	for i := range letters {
		letters[i].Run = "" // the run that it was reserved for is not copied
		if !letters[i].Taken {
			unread++
		}
	}
	if err == nil && unread != thread.Unread { // a later record has taken one
		err = errChangedMeanwhile
	}
	return letters, err
}

func createThread(ctx context.Context, s store.Store, thread string, whole wholeThread) error {
	return withLease(ctx, s, thread, func(lease *journal.Lease) error {
		if exists(lease.Info) {
			return ErrExists
		}
		if _, ok := store.As[store.Mailbox](s); !ok && slices.ContainsFunc(whole.letters, func(l letter) bool { return !l.Taken }) {
			return ErrNoMailbox
		}
		return lease.Plant(ctx, whole.records, whole.letters, whole.metadata)
	})
}

func exists(thread store.Thread) bool { return !thread.Created.IsZero() }

func withExisting(ctx context.Context, s store.Store, thread string, work func(*journal.Lease) error) error {
	return withLease(ctx, s, thread, func(lease *journal.Lease) error {
		if !exists(lease.Info) {
			return ErrNotFound
		}
		return work(lease)
	})
}

func withLease(ctx context.Context, s store.Store, thread string, work func(*journal.Lease) error) error {
	if s == nil {
		return errNoStore
	}
	lease, err := journal.Acquire(ctx, s, thread, 0, false)
	if err != nil {
		return inThread(thread, err)
	}
	defer lease.Release()
	return inThread(thread, work(lease))
}
