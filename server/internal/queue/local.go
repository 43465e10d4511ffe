package queue

import (
	"context"
	"sync"
	"time"
)

// Local is a [Transport] within one process.
type Local struct {
	workers int
	work    func(run string) error
	calls   sync.WaitGroup

	mu      sync.Mutex
	lines   map[string]*line
	stopped bool
}

// line holds the dispatches of one graph.
type line struct {
	runs   []string
	active int
}

// NewLocal returns a transport that executes up to workers runs of each graph at once.
func NewLocal(workers int) *Local {
	return &Local{workers: workers, lines: map[string]*line{}}
}

// Start implements [Transport].
func (l *Local) Start(_ context.Context, work func(string) error, _ func(string)) error {
	l.work = work
	return nil
}

// Dispatch implements [Transport].
func (l *Local) Dispatch(_ context.Context, graph, run string) error {
	l.dispatch(graph, run)
	return nil
}

func (l *Local) dispatch(graph, run string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	if l.lines[graph] == nil {
		l.lines[graph] = &line{}
	}
	line := l.lines[graph]
	line.runs = append(line.runs, run)
	if line.active < l.workers {
		line.active++
		l.calls.Go(func() { l.serve(graph, line) })
	}
}

func (l *Local) serve(graph string, line *line) {
	for {
		run, ok := l.next(line)
		if !ok {
			return
		}
		if l.work(run) != nil {
			time.AfterFunc(retryDelay, func() { l.dispatch(graph, run) })
		}
	}
}

// retryDelay is how long a run that could not be claimed waits for another try.
const retryDelay = 200 * time.Millisecond

func (l *Local) next(line *line) (run string, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped || len(line.runs) == 0 {
		line.active--
		return "", false
	}
	run, line.runs = line.runs[0], line.runs[1:]
	return run, true
}

// Drain implements [Transport].
func (l *Local) Drain() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.calls.Wait()
}

// Recover implements [Transport]. A process's dispatches die with it.
func (*Local) Recover(context.Context, string) error { return nil }

// Publish implements [Transport]. Other processes on the same file poll.
func (*Local) Publish(string) {}

// Listening implements [Transport].
func (*Local) Listening() bool { return false }

// Close implements [Transport].
func (*Local) Close() {}
