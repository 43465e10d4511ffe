package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/verdict"
)

// This file runs a graph step by step: which tasks a step enters, how it is judged, and
// the checkpoint that ends it.

// graphRun runs the steps of one graph in a run: the root, or a call of a subgraph.
type graphRun struct {
	*run
	frameState
	// call is the action that the frame runs in, and caller the attempt that made it.
	// Both are nil for the root.
	call   *journal.Action
	caller *attempt

	steps, stepLimit int
	// wakeOnly has the step that the frame stands at enter only the tasks that were woken.
	wakeOnly bool
	// path is the names of the nodes above the graph, with a slash after each.
	// firstPath is the same as it was before any renames.
	path, firstPath string

	// unannounced are checkpoints that wait to be durable before they are streamed.
	unannounced []Checkpoint
}

// open decodes a frame, and records its migration if it needs one.
func (g *graphRun) open(f *journal.Frame) error {
	g.frame, g.call = f, f.Caller()
	typed, migration, err := g.program.decodeFrame(f)
	if err != nil || migration == nil {
		g.state = typed
		return err
	}
	return g.checkpoint(migration, typed)
}

// checkpoint writes a checkpoint whose state, decoded, is next.
func (g *graphRun) checkpoint(record *journal.Record, next any) error {
	record.Time = g.now()
	if err := g.log.Write(g.call, record); err != nil {
		return err
	}
	if g.frame == nil {
		g.frame = g.call.Frame
	}
	g.state, g.frame.Typed = next, journal.Typed{Schema: g.program.schema, State: next}
	if g.listener != nil {
		g.unannounced = append(g.unannounced, checkpointOf(g.log.Machine.Moment(g.frame)))
	}
	return nil
}

// runSteps runs steps until the graph finishes or has to stop.
func (g *graphRun) runSteps(ctx context.Context) (journal.Outcome, error) {
	limit := cmp.Or(g.stepLimit, DefaultStepLimit)
	for ; len(g.frame.Tasks) > 0 || g.frame.Unwinding; g.steps++ {
		switch {
		case ctx.Err() != nil:
			return journal.Cancelled, errStopped(ctx)
		case g.frame.Unwinding:
		case g.wakeOnly && g.frame.Passed && !g.frame.Begun():
			return journal.Held, nil
		case !g.frame.Passed && g.breaksAt(g.options.BreakBefore) && !g.frame.Begun():
			return g.stopAtBreakpoint()
		case g.steps >= limit:
			return journal.Failed, fmt.Errorf("%w: graph %q has taken %d steps, which are saved; "+
				"Continue takes as many again, and Options.StepLimit sets how many", ErrStepLimit, g.program.name, limit)
		}
		if outcome, err := g.observeStep(ctx); outcome != journal.Done {
			return outcome, err
		}
		g.wakeOnly = false
		if g.frame.Passed { // the step ended with a breakpoint
			return journal.Held, nil
		}
	}
	if arrivals := g.program.currentBacklog(g.frame.Backlog).Arrivals; len(arrivals) > 0 {
		join, missing := g.program.wiring.Stuck(arrivals)
		return journal.Failed, &StuckJoinError{Join: join, Missing: missing}
	}
	return journal.Done, nil
}

func (g *graphRun) breaksAt(breakpoints []string) bool {
	if len(breakpoints) == 0 || g.program.isRemote() {
		return false
	}
	for i := range g.frame.Tasks {
		if slices.Contains(breakpoints, g.path+g.program.currentName(g.frame.Tasks[i].Name)) {
			return true
		}
	}
	return slices.Contains(breakpoints, g.path+"*")
}

// stopAtBreakpoint records that the next verb is to pass it.
func (g *graphRun) stopAtBreakpoint() (journal.Outcome, error) {
	if err := g.log.Write(g.call, &journal.Record{Kind: journal.KindBreak}); err != nil {
		return journal.Failed, err
	}
	return journal.Held, nil
}

// observeStep runs a step inside the interceptors.
func (g *graphRun) observeStep(ctx context.Context) (journal.Outcome, error) {
	if len(g.options.Interceptors) == 0 {
		return g.step(ctx)
	}
	info := TaskInfo{Thread: g.thread.id, RunID: g.id, Graph: g.program.name, Step: g.frame.Step, Path: pathOf(g.log.Machine.Path(g.call))}
	return g.intercept(ctx, &Span{Kind: KindStep, Name: g.program.name, TaskInfo: info}, g.step)
}

// step runs the tasks that can run and, if that finishes them all, ends the step.
func (g *graphRun) step(ctx context.Context) (journal.Outcome, error) {
	var one [1]*task // a step of one task allocates no slice and starts no goroutine
	ran, last := one[:], (*task)(nil)
	if actions := g.frame.Tasks; len(actions) > 1 {
		ran, last = g.runAll(ctx)
	} else if len(actions) == 1 {
		last = g.runOne(ctx, &actions[0])
		ran[0] = last
	}
	if g.rehearsal.holds(g) {
		return journal.Held, nil
	}
	outcome, err := g.judge(ctx, ran)
	if outcome == journal.Done {
		if err = g.endStep(ran); err != nil {
			outcome = journal.Failed
		}
	}
	// The last task's record goes in one commit with the checkpoint. If the run ends
	// here and no one is watching, both can wait for the commit that ends it.
	endsRun := g.caller == nil && (outcome != journal.Done || len(g.frame.Tasks) == 0)
	if !endsRun || g.listener != nil {
		if err := g.flushByMode(); err != nil {
			return journal.Failed, err
		}
	}
	if g.listener != nil {
		last.announceEnd()
		if outcome == journal.Done {
			g.announce(g.state, g.frame.State)
		}
	}
	return outcome, err
}

// shouldRun reports whether the step is to enter a task. The caller holds the log's lock.
func (g *graphRun) shouldRun(task *journal.Action) bool {
	switch progress, limited := g.progressAtEdit(task); {
	case limited && !progress.Begun:
		return false
	case g.rehearsal.isCheck():
		return task.Outcome != journal.Done && (len(task.Calls) > 0 || task.Given != "")
	case task.Outcome == journal.Done || task.Outcome == journal.Paused:
		return false
	case g.frame.Unwinding && !task.MustUnwind():
		return false
	case g.wakeOnly:
		return task.Woken != 0 || g.recovers && task.Outcome != journal.Failed
	default:
		return true
	}
}

// runOne runs the step's only task, or returns nil if that is not to be entered.
func (g *graphRun) runOne(ctx context.Context, action *journal.Action) *task {
	var enter bool
	g.log.Look(func(*journal.Waits) { enter = g.shouldRun(action) })
	if !enter {
		return nil
	}
	g.slots.Take()
	defer g.slots.Give()
	return g.runTask(ctx, action, g.wakeOnly)
}

// judge returns the step's outcome, and the errors of the tasks that failed.
func (g *graphRun) judge(ctx context.Context, ran []*task) (journal.Outcome, error) {
	var step verdict.Step
	for i := range g.frame.Tasks {
		if t := ran[i]; t == nil || !t.finished() {
			step.Add(g.judgeTask(ctx, &g.frame.Tasks[i], t))
		}
	}
	return step.Verdict(func() error { return errStopped(ctx) })
}

// judgeTask says how a task stands, given its last attempt in this step or nil.
func (g *graphRun) judgeTask(ctx context.Context, action *journal.Action, t *task) (journal.Outcome, error) {
	var recorded journal.Outcome
	var woken, settled bool
	g.log.Look(func(*journal.Waits) {
		recorded, woken = action.Outcome, action.Woken != 0
		settled = recorded == journal.Done || g.frame.Unwinding && !action.MustUnwind()
	})
	switch {
	case settled:
		return journal.Done, nil
	case t == exited:
		return journal.Failed, g.nodeError(action, errGoexit)
	case recorded == journal.Paused || t != nil && t.backsOff:
		return journal.Paused, nil
	case t == nil && recorded == journal.Failed:
		return journal.Failed, g.earlierFailure(action)
	case t == nil && woken:
		return journal.Paused, nil
	case t == nil:
		return journal.Held, nil // it was not woken, and this step entered only the tasks that were
	case t.outcome == journal.Failed:
		return journal.Failed, g.noteFailure(action, t.failure())
	case t.outcome == journal.Cancelled && g.frame.Unwinding && ctx.Err() == nil:
		return journal.Failed, g.nodeError(action, cmp.Or(errors.Join(t.failures...), errUndoNotReached))
	default:
		return t.outcome, nil
	}
}

func (g *graphRun) noteFailure(action *journal.Action, err error) error {
	g.live.mu.Lock()
	defer g.live.mu.Unlock()
	g.live.failures = with(g.live.failures, action, err)
	return err
}

// earlierFailure returns the error of a task that failed before this step was woken.
func (g *graphRun) earlierFailure(action *journal.Action) error {
	g.live.mu.Lock()
	defer g.live.mu.Unlock()
	return cmp.Or(g.live.failures[action], g.nodeError(action, recalledError{action.Error}))
}

func (g *graphRun) nodeError(task *journal.Action, err error) error {
	return &NodeError{Path: pathOf(g.log.Machine.Path(task)), Item: task.Item, Err: err}
}

// endStep commits the step. A breakpoint after it is recorded at once, so that a crash
// cannot leave the checkpoint durable without it.
func (g *graphRun) endStep(ran []*task) error {
	if g.frame.Unwinding {
		return editor{g}.beginUndo()
	}
	breaks := g.breaksAt(g.options.BreakAfter)
	err := g.commit(ran, "")
	if g.caller == nil {
		g.relabel()
	}
	if err == nil && breaks && (len(g.frame.Tasks) > 0 || g.caller != nil) {
		_, err = g.stopAtBreakpoint()
	}
	return err
}

// commit ends a step whose tasks have all finished, and begins the next.
func (g *graphRun) commit(ran []*task, source journal.Source) error {
	if contested := g.frame.Contested(); len(contested) > 0 {
		return g.conflict(contested[0])
	}
	next, merged, err := g.gather(ran, g.nodeError)
	if err != nil {
		return err
	}
	var record journal.Record
	record.Kind, record.Source, record.Merged = journal.KindStep, source, merged
	if record.Position, err = g.nextPosition(ran); err != nil {
		return err
	}
	return g.checkpoint(&record, next)
}

func (g *graphRun) conflict(field string) error {
	conflict := &ConflictError{Field: field}
	for i := range g.frame.Tasks {
		if task := &g.frame.Tasks[i]; len(conflict.Nodes) < 2 && slices.Contains(delta.Assigned(task.Writes), field) {
			conflict.Nodes = append(conflict.Nodes, task.Name)
		}
	}
	return conflict
}

func (g *graphRun) nextPosition(ran []*task) (plan.Position, error) {
	var one [1]plan.Finished
	finished := slices.Grow(one[:0], len(g.frame.Tasks))
	for i := range g.frame.Tasks {
		task := &g.frame.Tasks[i]
		if len(task.Exit) > 0 {
			return plan.Position{}, nil // a handoff to the parent ends the graph
		}
		var n *node
		if ran != nil && ran[i] != nil {
			n = ran[i].node
		}
		if n == nil {
			var err error
			if n, err = g.program.node(task.Name); err != nil {
				return plan.Position{}, err
			}
		}
		finished = append(finished, plan.Finished{Node: n.name, Chose: g.program.currentTasks(task.Chose)})
	}
	return g.program.wiring.Next(g.program.currentBacklog(g.frame.Backlog), finished), nil
}

// parallelStep runs the tasks of one step side by side, and starts one again as soon as
// it is woken, for as long as any other is still at work.
type parallelStep struct {
	graph *graphRun
	ctx   context.Context
	// restarts are the goroutines of woken tasks. One is added only while a task is busy.
	restarts sync.WaitGroup

	mu     sync.Mutex
	busy   []bool
	active int
	// ran holds each task's last attempt. last is the one that ended the step, and is
	// left for the caller to announce.
	ran  []*task
	last *task
}

// exited stands for an attempt whose goroutine ended without returning, as by runtime.Goexit.
var exited = new(task)

func (g *graphRun) runAll(ctx context.Context) (ran []*task, last *task) {
	actions, l := g.frame.Tasks, &g.live
	s := &parallelStep{graph: g, ctx: ctx, busy: make([]bool, len(actions)), ran: make([]*task, len(actions))}
	// The step is listed before it looks at its tasks, so that no wake-up falls between.
	s.mu.Lock()
	l.mu.Lock()
	l.steps = with(l.steps, g.frame, s)
	l.mu.Unlock()
	ready := make([]int, 0, len(actions))
	g.log.Look(func(*journal.Waits) {
		for i := range actions {
			if g.shouldRun(&actions[i]) {
				ready, s.busy[i] = append(ready, i), true
			}
		}
	})
	s.active = len(ready)
	s.mu.Unlock()
	g.startTimers()

	g.slots.Each(len(ready), func(n int) { s.run(ready[n], g.wakeOnly) })
	s.restarts.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.steps, g.frame)
	return s.ran, s.last
}

// run runs a task, and gives back the slot that it was started with.
func (s *parallelStep) run(i int, wakeOnly bool) {
	g := s.graph
	defer g.slots.Give() // in Sync a task counts as running until it is durable
	t := exited
	defer func() {
		if endsStep := s.ended(i, t); endsStep {
			return
		}
		if err := g.flushByMode(); err == nil { // an error stays with the log, and ends the run
			t.announceEnd()
		}
		if !t.finished() {
			s.release(i)
		}
	}()
	t = g.runTask(s.ctx, &g.frame.Tasks[i], wakeOnly)
}

// ended notes a task's attempt, and reports whether it was the last at work.
func (s *parallelStep) ended(i int, t *task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran[i] = t
	s.active--
	if s.active == 0 {
		s.last = t
	}
	return s.active == 0
}

// release lets a task that has not finished be started again, once its end is announced.
func (s *parallelStep) release(i int) {
	s.mu.Lock()
	s.busy[i] = false
	s.mu.Unlock()
	s.wake(i)
}

// wake starts a task again if it has been woken. The index may be of an earlier step's.
func (s *parallelStep) wake(i int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active == 0 || s.ctx.Err() != nil || i >= len(s.busy) || s.busy[i] {
		return
	}
	if woken := s.graph.claimWake(&s.graph.frame.Tasks[i]); woken == 0 {
		return
	}
	s.busy[i] = true
	s.active++
	s.restarts.Go(func() {
		s.graph.slots.Take()
		s.run(i, true)
	})
}
