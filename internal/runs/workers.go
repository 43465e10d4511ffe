package runs

import (
	"context"
	"slices"
	"sync"
	"time"
)

// workers are the attempts in this process. They keep a run that is suspected of
// killing its process apart from the others.
type workers struct {
	// slots bounds the attempts at each graph, and solitary the suspects, to one.
	slots    map[string]chan struct{}
	solitary chan struct{}
	// draining ends when no more runs are to start here.
	draining context.Context
	drain    context.CancelFunc

	mu       sync.Mutex
	attempts map[string][]*Attempt
	// seated counts the attempts that are not waiting to be isolated.
	seated int
	// door is nil unless a suspect keeps others from starting, and is closed when it stops.
	door chan struct{}
	// emptied is closed when nobody is seated.
	emptied chan struct{}
}

func (w *workers) open(queues map[string]int) {
	w.slots, w.solitary, w.attempts = map[string]chan struct{}{}, make(chan struct{}, 1), map[string][]*Attempt{}
	for name, running := range queues {
		w.slots[name] = make(chan struct{}, running)
	}
	w.draining, w.drain = context.WithCancel(context.Background())
}

// seat is an attempt's place among the workers.
type seat struct {
	w       *workers
	job     job
	attempt *Attempt
	// alone means that nothing else was running when it was isolated.
	alone bool
	// reopen lets others start again.
	reopen func()
	// window is how long it may keep them from starting.
	window time.Duration
}

// enter waits for a place. It fails if the process drains first, but for a task,
// which may be the last word about a run that has just ended.
func (w *workers) enter(j job, a *Attempt) (*seat, bool) {
	s := &seat{w: w, job: j, attempt: a, reopen: func() {}}
	stop := w.draining.Done()
	if j.Graph == "" {
		stop = nil
	}
	slots := w.slots[j.Graph]
	if slots == nil {
		return nil, false
	}
	select {
	case slots <- struct{}{}:
	case <-stop:
		return nil, false
	}
	for {
		door, seated := w.sit(s)
		if seated {
			return s, true
		}
		select {
		case <-door:
		case <-stop:
			<-slots
			return nil, false
		}
	}
}

func (w *workers) sit(s *seat) (door <-chan struct{}, seated bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.job.Graph != "" && (w.door != nil || w.draining.Err() != nil) {
		return w.door, false
	}
	w.seated++
	w.attempts[s.job.Run] = append(w.attempts[s.job.Run], s.attempt)
	return nil, true
}

func (w *workers) count(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seated += change; w.seated == 0 && w.emptied != nil {
		close(w.emptied)
		w.emptied = nil
	}
}

func (s *seat) leave() {
	w := s.w
	s.reopen()
	w.count(-1)
	<-w.slots[s.job.Graph]
	w.mu.Lock()
	defer w.mu.Unlock()
	rest := slices.DeleteFunc(w.attempts[s.job.Run], func(a *Attempt) bool { return a == s.attempt })
	if w.attempts[s.job.Run] = rest; len(rest) == 0 {
		delete(w.attempts, s.job.Run)
	}
}

// isolate keeps other runs from starting, and waits up to window for those in progress
// to end. It fails if the process drains first.
func (s *seat) isolate(window time.Duration) bool {
	w := s.w
	w.count(-1)
	defer w.count(1)
	select {
	case w.solitary <- struct{}{}:
	case <-w.draining.Done():
		return false
	}
	door, emptied := make(chan struct{}), make(chan struct{})
	w.mu.Lock()
	w.door, w.emptied = door, emptied
	w.mu.Unlock()
	w.count(0)
	s.window, s.reopen = window, sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.door, w.emptied = nil, nil
		close(door)
		<-w.solitary
	})
	select {
	case <-emptied:
		s.alone = true
	case <-time.After(window):
	case <-w.draining.Done():
	}
	return w.draining.Err() == nil
}

// stop cancels this process's attempts at a run.
func (w *workers) stop(run string, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range w.attempts[run] {
		a.cancel(cause)
	}
}

// stopAll cancels every attempt, and returns how many runs that was.
func (w *workers) stopAll() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, attempts := range w.attempts {
		for _, a := range attempts {
			a.cancel(ErrStopped)
		}
	}
	return len(w.attempts)
}

func (w *workers) has(run string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.attempts[run]) > 0
}
