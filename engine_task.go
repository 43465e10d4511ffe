package fermata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/lru"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/engine/verdict"
)

// This file runs one task: its retries, its error handler, where it leads, and its cache.

// task is one attempt at running a node.
type task struct {
	attempt
	graph *graphRun
	node  *node // nil if the attempt was never made
	draft state.Draft
	mark  nodeMark

	// chose is where the node goes on from inside, guarded by attempt.mu.
	chose []plan.Task
	// update is what it wrote, once it has finished.
	update state.Update
	// observed is nil unless there is a listener or an interceptor.
	observed *observedTask
}

// observedTask is copied from the task's action, which is reused when the step ends.
type observedTask struct {
	info       TaskInfo
	interrupts []Interrupt
}

// runTask runs a task and returns its last attempt. The caller holds a slot for it.
func (g *graphRun) runTask(ctx context.Context, action *journal.Action, wakeOnly bool) (t *task) {
	// The node is guarded where it is called. This is for the user's code that can hide
	// anywhere else, as in the methods of an error or a context.
	var panicked error
	defer func() {
		if panicked != nil {
			t = g.unstarted(action, journal.Failed, panicked)
		}
	}()
	defer catch(&panicked)
	n, err := g.program.node(action.Name)
	if action.Name == Start { // only a journal that was made up has such a task
		err = &UnknownNodeError{Graph: g.program.name, Node: Start}
	}
	switch {
	case err != nil || ctx.Err() != nil:
		return g.unstarted(action, failedOrCancelled(ctx), err)
	case len(action.Handling) > 0 && n.onError != nil:
		return g.runHandler(ctx, action, n, recalledError(action.Handling), wakeOnly)
	default:
		return g.runNode(ctx, action, n, wakeOnly)
	}
}

// runNode runs a node through its retries, and then its error handler.
func (g *graphRun) runNode(ctx context.Context, action *journal.Action, n *node, wakeOnly bool) *task {
	// An update that follows a pause may hold an answer, which is not for sharing.
	cacheable := n.cache != nil && !g.rehearsal.isDry() && action.Attempts == 0 && len(action.Calls) == 0
	for try := int(action.Tries) + 1; ; try++ {
		// Once a backoff is over, what failed inside the task is to be tried again.
		t := g.newTask(action, n, wakeOnly && try == 1)
		var record journal.Record
		t.run(ctx, n.run, cacheable, &record)
		again := t.planRetry(&n.retry, try, &record)
		if t.outcome == journal.Failed && !again && !t.backsOff && t.needsHandler() {
			record.Handling = errorTexts(t.err) // a crash in the handler must not bring the node back
		}
		t.recordEnd(&record)
		if !again && record.Handling == nil {
			return t
		}
		t.announceEnd()
		if !again {
			return g.runHandler(ctx, action, n, t.err, false)
		}
		if !n.retry.wait(ctx, try, t.err) {
			return g.unstarted(action, journal.Cancelled, nil)
		}
	}
}

// unstarted stands for an attempt that was not made, or left no record.
func (g *graphRun) unstarted(action *journal.Action, outcome journal.Outcome, err error) *task {
	return &task{graph: g, attempt: attempt{action: action, outcome: outcome, err: err, callState: noCalls}}
}

func (g *graphRun) newTask(action *journal.Action, n *node, wakeOnly bool) *task {
	t := &task{graph: g, node: n}
	t.task, t.action, t.callState, t.wakeOnly = t, action, noCalls, wakeOnly
	if g.caller != nil {
		t.depth = g.caller.depth + 1
	}
	if g.listener != nil || len(g.options.Interceptors) > 0 {
		t.observed = &observedTask{info: t.info()}
	}
	g.program.schema.Begin(&t.draft, g.state)
	return t
}

// run runs the function once, and fills in the record of how that ended.
func (t *task) run(ctx context.Context, function nodeFunc, cacheable bool, record *journal.Record) {
	g := t.graph
	if g.listener != nil {
		g.listener.send(TaskStartEvent{t.info()})
	}
	began := g.now()
	if len(g.options.Interceptors) == 0 { // spares the closure
		t.outcome, t.err = t.work(ctx, function, cacheable)
	} else {
		t.observe(ctx, KindTask, t.node.name, func(ctx context.Context) (journal.Outcome, error) { return t.work(ctx, function, cacheable) })
	}
	if g.rehearsal.isCheck() {
		t.checkReached()
	}
	t.describeEnd(record, began)
	if t.finished() {
		record.Ops, record.Chose, record.Exit, record.Memory = t.update.Ops, t.chose, t.exit, t.memory
	}
}

func (t *task) recordEnd(record *journal.Record) {
	t.write(record)
	if g := t.graph; g.listener != nil {
		g.log.Look(func(*journal.Waits) { t.observed.interrupts = interruptsOf(g.log.Machine.Interrupts(t.action.Open())) })
	}
}

// work runs the node and its routes, and checks its writes.
func (t *task) work(ctx context.Context, function nodeFunc, cacheable bool) (outcome journal.Outcome, err error) {
	if cacheable {
		outcome = t.throughCache(ctx, func() journal.Outcome { return t.enterNode(ctx, function) })
	} else {
		outcome = t.enterNode(ctx, function)
	}
	if progress, limited := t.graph.progressAtEdit(t.action); limited && !progress.Done {
		return journal.Held, nil // it ended only after the edit, and on the edited state
	}
	if t.standIn != nil {
		if err := t.takeStandIn(); err != nil {
			return journal.Failed, err
		}
		return journal.Cached, nil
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

func (t *task) enterNode(ctx context.Context, function nodeFunc) (outcome journal.Outcome) {
	outcome, t.err = t.enter(ctx, t.node.timeout, func() error {
		if g := t.graph; g.rehearsal.isDry() && g.program.isRemote() {
			return t.rehearseRemote()
		}
		return callNode(t, function)
	})
	return outcome
}

// endDraft is guarded because encoding calls the user's methods.
func (t *task) endDraft() (update state.Update, err error) {
	defer catch(&err)
	return t.draft.End()
}

// failure is the task's error as its step reports it. One that a subgraph passed
// up already says where it happened.
func (t *task) failure() error {
	for _, inner := range t.failures {
		if has[*NodeError](inner) && errors.Is(t.err, inner) {
			return t.err
		}
	}
	return t.graph.nodeError(t.action, t.err)
}

func (t *task) info() TaskInfo {
	if t.observed != nil {
		return t.observed.info
	}
	g := t.graph
	return TaskInfo{
		Thread: g.thread.id, RunID: g.id, Graph: g.program.name, Node: t.node.name, Step: g.frame.Step,
		Path: pathOf(g.log.Machine.Path(t.action)), Item: t.action.Item, Attempt: t.action.Attempts + 1,
		Requester: g.log.Machine.Requester, Cancellation: cancellationOf(g.log.Machine),
	}
}

// handlerVariant goes into the keys of an error handler's calls, so that they are not
// taken for its node's.
const handlerVariant = "handler"

// needsHandler is false where finishing the failed task would throw work away: its
// open questions, a subgraph that another build of the program can carry on, or an undo.
func (t *task) needsHandler() (needs bool) {
	if t.node.onError == nil || t.graph.rehearsal.isCheck() || len(t.waiting) > 0 || t.graph.frame.Unwinding ||
		errors.Is(t.err, ErrIncompatible) || has[*UnknownNodeError](t.err) {
		return false
	}
	t.graph.log.Look(func(*journal.Waits) {
		needs = !slices.ContainsFunc(t.action.Children(), func(call *journal.Action) bool {
			for range call.Open() {
				return call.Outcome == journal.Failed
			}
			return call.Outcome == journal.Failed && call.Woken != 0
		})
	})
	return needs
}

// runHandler runs a node's error handler in its place.
func (g *graphRun) runHandler(ctx context.Context, action *journal.Action, n *node, failure error, wakeOnly bool) *task {
	t := g.newTask(action, n, wakeOnly)
	t.variant = handlerVariant
	handler := func(ctx context.Context, draft any, _ json.RawMessage) error { return n.onError(ctx, draft, failure) }
	var record journal.Record
	t.run(ctx, handler, false, &record)
	if !t.finished() && !t.handlerGaveUp(failure) {
		record.Handling = errorTexts(failure) // the next entry is the handler's too
	}
	t.recordEnd(&record)
	return t
}

// handlerGaveUp reports a handler that failed with the node's own error, or with no
// recorded work to lose. The next entry is then the node's.
func (t *task) handlerGaveUp(failure error) bool {
	if t.outcome != journal.Failed || verdict.CausedBy(t.err, t.failures) {
		return false
	}
	return errors.Is(t.err, failure) || !slices.ContainsFunc(t.action.Children(), func(call *journal.Action) bool {
		return strings.HasPrefix(journal.ParseKey(call.Name).Variant, handlerVariant)
	})
}

// What follows are the ways in which a node says, from inside, what runs next.

// chooseNext changes where the running task leads. what names the caller, for errors.
func chooseNext(ctx context.Context, what string, change func(*task) error) error {
	a := attemptOf(ctx)
	if a == nil {
		return misuse("%s needs the context of a running node", what)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.returned:
		return misuse("%s came after its node had returned", what)
	case !a.isTask():
		return a.failLocked(misuse("%s would be lost when the record of its Do or Go is reused; return a result, and steer in the node", what))
	}
	if err := change(a.task); err != nil {
		return a.failLocked(err)
	}
	return nil
}

func (t *task) goTo(nodes []string) error {
	for _, name := range nodes {
		if err := t.mayGoto(name); err != nil {
			return err
		}
		if name != End {
			t.chose = append(t.chose, plan.Task{Node: t.graph.program.currentName(name)})
		}
	}
	return nil
}

func (t *task) goToParent(nodes []string) error {
	switch g := t.graph; {
	case g.caller == nil && g.frame.Shared == nil:
		return misuse("GotoParent was called in graph %q, which no graph has called", g.program.name)
	case g.caller != nil && !g.caller.isTask():
		return misuse("GotoParent cannot cross a Do or Go; call graph %q from the node itself", g.program.name)
	case g.caller != nil:
		for _, name := range nodes {
			if err := g.caller.task.mayGoto(name); err != nil {
				return err
			}
		}
	}
	calls := t.ownCalls()
	calls.exit = append(calls.exit, nodes...)
	return nil
}

func (t *task) mayGoto(name string) error {
	if name == End {
		return nil
	}
	p := t.graph.program
	if err := t.node.mayReach(p.currentName(name)); err != nil {
		return err
	}
	if p.nodes[name].worker {
		return misuse("%q is a worker, which needs an item; use its Send", name)
	}
	return nil
}

func sendItems[T any](t *task, worker string, items []T) (err error) {
	if err := t.node.mayReach(worker); err != nil {
		return err
	}
	t.chose, err = appendSends(t.chose, worker, items)
	return err
}

func appendSends[T any](tasks []plan.Task, worker string, items []T) ([]plan.Task, error) {
	tasks, values := slices.Grow(tasks, len(items)), reflect.ValueOf(items)
	for i := range items {
		item, err := codec.MarshalValue(values.Index(i))
		if err != nil {
			return nil, misuse("item %d sent to %q: %w", i, worker, err)
		}
		tasks = append(tasks, plan.Task{Node: worker, Item: item})
	}
	return tasks, nil
}

type nodeCache struct {
	key   func(draft any) string
	ttl   time.Duration
	store CacheStore
}

// cachedTask is what a node did, before its routes ran.
type cachedTask struct {
	Writes []delta.Op  `json:"writes"`
	Chose  []plan.Task `json:"chose,omitempty"`
}

// throughCache fills the task from the cache, or else runs it and fills the cache.
func (t *task) throughCache(ctx context.Context, run func() journal.Outcome) (outcome journal.Outcome) {
	cache := t.node.cache
	// The key function and the cache's store are the user's code.
	err := protect(func() error {
		key, err := t.cacheKey()
		if err != nil {
			return err
		}
		if data, ok := cache.store.Get(ctx, key); ok && t.restore(data) {
			outcome = journal.Cached
			return nil
		}
		outcome = run()
		if outcome != journal.Done || t.exit != nil || t.action.Memory != nil {
			return nil
		}
		if writes, err := t.draft.Writes(); err == nil {
			if data, err := codec.Encode(nil, cachedTask{writes, t.chose}); err == nil {
				cache.store.Set(ctx, key, data, cache.ttl)
			}
		}
		return nil
	})
	if err != nil {
		outcome, t.err = journal.Failed, err
	}
	return outcome
}

func (t *task) cacheKey() (string, error) {
	p := t.graph.program
	prefix := fmt.Sprintf("%q %d %q %q ", p.name, p.version, t.node.name, t.action.Item)
	if key := t.node.cache.key; key != nil {
		return journal.Hash(prefix + key(t.draft.State)), nil
	}
	whole, err := codec.Encode([]byte(prefix), p.values(t.graph.frame.State))
	return journal.Hash(string(whole)), err
}

// restore writes a cached task to the draft, if it still fits the graph.
func (t *task) restore(data []byte) bool {
	var cached cachedTask
	if json.Unmarshal(data, &cached) != nil {
		return false
	}
	if _, err := t.graph.program.schema.Restore(cached.Writes); err != nil {
		return false
	}
	for _, chosen := range cached.Chose {
		if t.node.mayReach(chosen.Node) != nil {
			return false
		}
	}
	t.chose = cached.Chose
	return t.draft.Replay(cached.Writes) == nil
}

type localCache struct{ entries *lru.Cache[localEntry] }

type localEntry struct {
	value   []byte
	expires time.Time
}

func (c localCache) Get(_ context.Context, key string) ([]byte, bool) {
	entry, ok := c.entries.Get(key)
	return entry.value, ok && (entry.expires.IsZero() || time.Now().Before(entry.expires))
}

func (c localCache) Set(_ context.Context, key string, value []byte, ttl time.Duration) {
	entry := localEntry{value: value}
	if ttl > 0 {
		entry.expires = time.Now().Add(ttl)
	}
	c.entries.Put(key, entry, len(value))
}
