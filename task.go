package fermata

import (
	"context"
	"errors"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// task is one attempt at running a node.
type task struct {
	scope
	level *level
	node  *node
	draft state.Draft

	// chose is where the node goes on from inside, guarded by scope.mu.
	chose []plan.Task

	update state.Update
	// watched is worked out only if there is a listener or an interceptor.
	watched *watched
}

// watched is kept apart from the task's action, which moves on when the step ends.
type watched struct {
	info       TaskInfo
	interrupts []Interrupt
}

// runTask runs a task through its retries and its error handler, and returns the
// last attempt. The caller holds a slot for it.
func (l *level) runTask(ctx context.Context, action *journal.Action) *task {
	n, err := l.program.node(action.Name)
	if action.Name == Start { // only a journal that was made up has such a task
		err = &UnknownNodeError{Graph: l.program.name, Node: Start}
	}
	if err != nil || ctx.Err() != nil {
		return l.unstarted(ctx, action, err)
	}
	if len(action.Handling) > 0 && n.onError != nil {
		return l.handle(ctx, action, n, recalledError(action.Handling))
	}
	// An update that follows a pause may hold an answer, which is not for sharing.
	cacheable := n.cache != nil && action.Attempts == 0 && len(action.Calls) == 0
	for try := 1; ; try++ {
		t := l.newTask(action, n)
		record := t.attempt(ctx, n.run, cacheable)
		again := t.outcome == journal.Failed && n.retry.allows(try, t.err)
		if t.outcome == journal.Failed && !again && t.needsHandler() {
			record.Handling = errorTexts(t.err) // a crash in the handler must not bring the node back
		}
		if t.conclude(&record); !again && record.Handling == nil {
			return t
		}
		t.announceEnd()
		if !again {
			return l.handle(ctx, action, n, t.err)
		}
		if !n.retry.wait(ctx, try) {
			return l.unstarted(ctx, action, nil)
		}
	}
}

// unstarted stands for an attempt that an error or a cancellation prevented.
func (l *level) unstarted(ctx context.Context, action *journal.Action, err error) *task {
	return &task{level: l, scope: scope{action: action, outcome: failedOrCancelled(ctx), err: err, books: blankBooks}}
}

func (l *level) newTask(action *journal.Action, n *node) *task {
	t := &task{level: l, node: n}
	t.task, t.action, t.books = t, action, blankBooks
	if l.caller != nil {
		t.depth = l.caller.depth + 1
	}
	if l.listener != nil || len(l.options.Interceptors) > 0 {
		t.watched = &watched{info: t.info()}
	}
	l.program.schema.Begin(&t.draft, l.state)
	return t
}

// attempt runs the function once, and returns the record of how that ended.
func (t *task) attempt(ctx context.Context, run nodeFunc, cacheable bool) journal.Record {
	l := t.level
	if l.listener != nil {
		l.listener.send(TaskStartEvent{t.info()})
	}
	began := l.now()
	if len(l.options.Interceptors) == 0 {
		t.outcome, t.err = t.work(ctx, run, cacheable)
	} else {
		t.observe(ctx, KindTask, t.node.name, func(ctx context.Context) (journal.Outcome, error) { return t.work(ctx, run, cacheable) })
	}
	record := t.ending(began)
	if t.finished() {
		record.Ops, record.Chose, record.Exit, record.Memory = t.update.Ops, t.chose, t.exit, t.memory
	}
	return record
}

func (t *task) conclude(record *journal.Record) {
	t.write(record)
	if l := t.level; l.listener != nil {
		t.watched.interrupts = interruptsOf(l.log.Machine.Interrupts(t.action.Open()))
	}
}

// work runs the node and its routes, and checks its writes.
func (t *task) work(ctx context.Context, run nodeFunc, cacheable bool) (outcome journal.Outcome, err error) {
	if cacheable {
		outcome = t.throughCache(ctx, func() journal.Outcome { return t.enterNode(ctx, run) })
	} else {
		outcome = t.enterNode(ctx, run)
	}
	if outcome != journal.Done && outcome != journal.Cached {
		return outcome, t.err
	}
	// Routes go first, so that nothing can change the draft once it has been read.
	if t.chose, err = t.node.choose(t.draft.State, t.chose); err != nil {
		return journal.Failed, err
	}
	if t.update, err = t.endDraft(); err != nil {
		return journal.Failed, stateError(t.node.name, err)
	}
	return outcome, nil
}

func (t *task) enterNode(ctx context.Context, run nodeFunc) (outcome journal.Outcome) {
	outcome, t.err = t.enter(ctx, t.node.timeout, func() error { return callNode(t, run) })
	return outcome
}

// nodeFrame is the name of callNode, which marks a node's own goroutine.
const nodeFrame = "github.com/fermata/fermata.callNode"

func callNode(t *task, run nodeFunc) error { return run(&t.scope, t.draft.State, t.action.Item) }

// endDraft is guarded because encoding calls the user's methods.
func (t *task) endDraft() (update state.Update, err error) {
	defer catch(&err)
	return t.draft.End()
}

// choose runs the node's routes and fan-outs.
func (n *node) choose(draft any, chosen []plan.Task) (_ []plan.Task, err error) {
	defer catch(&err)
	for _, route := range n.routes {
		if chosen, err = route(draft, chosen); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

// failure is the task's error as its step reports it. One that a subgraph passed
// up already says where it happened.
func (t *task) failure() error {
	for _, inner := range t.failures {
		if has[*NodeError](inner) && errors.Is(t.err, inner) {
			return t.err
		}
	}
	return t.level.nodeError(t.action, t.err)
}

func (t *task) info() TaskInfo {
	if t.watched != nil {
		return t.watched.info
	}
	l := t.level
	return TaskInfo{
		Thread: l.thread, RunID: l.id, Graph: l.program.name, Node: t.node.name, Step: l.frame.Step,
		Path: pathOf(l.log.Machine.Path(t.action)), Item: t.action.Item, Attempt: t.action.Attempts + 1,
	}
}

// announceEnd streams how the attempt ended, unless none was made.
func (t *task) announceEnd() {
	if t == nil || t.node == nil || t.level.listener == nil {
		return
	}
	info := t.info()
	if t.finished() {
		t.level.listener.send(UpdateEvent{info, writesOf(t.update.Ops)})
	}
	t.level.listener.send(TaskEndEvent{info, Outcome(t.outcome), t.err, t.watched.interrupts})
}
