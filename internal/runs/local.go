package runs

import (
	"context"
	"slices"
	"sync"
)

// localDispatcher hands out jobs within one process, in order. Its jobs die with the
// process, and the poll of the next one replaces them.
type localDispatcher struct {
	calls sync.WaitGroup

	mu sync.Mutex
	// work is nil unless jobs are being handed out.
	work     func(job) bool
	draining bool
	lines    map[string]*line
	// jobs counts those of each run that wait or are being worked on.
	jobs map[string]int
}

// line holds the jobs of one graph.
type line struct {
	waiting         []job
	active, workers int
}

func newLocalDispatcher(queues map[string]int) *localDispatcher {
	d := &localDispatcher{lines: map[string]*line{}, jobs: map[string]int{}}
	for name, workers := range queues {
		d.lines[name] = &line{workers: workers}
	}
	return d
}

func (d *localDispatcher) start(_ context.Context, work func(job) bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.work = work
	return nil
}

func (d *localDispatcher) committed(ready []*Run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, run := range ready {
		// While it drains, a task is still taken if it follows from a call in progress.
		l := d.lines[run.Graph]
		if l == nil || d.work == nil || d.draining && (!run.IsTask() || len(d.jobs) == 0) {
			continue
		}
		l.waiting = append(l.waiting, job{Run: run.ID, Thread: run.Thread, Graph: run.Graph})
		d.jobs[run.ID]++
		if l.active < l.workers {
			l.active++
			d.calls.Go(func() { d.serve(l) })
		}
	}
}

func (d *localDispatcher) serve(l *line) {
	for j, ok := d.next(l, nil); ok; j, ok = d.next(l, &j) {
		d.work(j) // one that is refused stays Ready, for another process
	}
}

func (d *localDispatcher) next(l *line, done *job) (j job, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if done != nil {
		if d.jobs[done.Run]--; d.jobs[done.Run] == 0 {
			delete(d.jobs, done.Run)
		}
	}
	if len(l.waiting) == 0 {
		l.active--
		return job{}, false
	}
	j, l.waiting = l.waiting[0], l.waiting[1:]
	return j, true
}

func (d *localDispatcher) lost(_ context.Context, ready []*Run) ([]*Run, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(ready, func(run *Run) bool { return d.jobs[run.ID] > 0 }), nil
}

func (*localDispatcher) tidy(context.Context) error { return nil }

func (d *localDispatcher) drain() {
	d.mu.Lock()
	d.draining = true
	d.mu.Unlock()
	d.calls.Wait()
}
