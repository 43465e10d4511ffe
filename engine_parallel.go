package fermata

import (
	"context"
	"sync"

	"github.com/fermata/fermata/internal/engine/journal"
)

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

// exited stands for an attempt whose goroutine has not returned.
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
