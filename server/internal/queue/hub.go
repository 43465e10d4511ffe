package queue

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A signal is one of these prefixes and an ID. It says only "look again".
const (
	runSignal    = "r" // a run has new events, or has ended
	threadSignal = "t" // a thread has a new active run
	checkSignal  = "c" // a run was cancelled or taken from its holder
)

func (q *Queue) signal(signal string) {
	q.heard(signal)
	q.Transport.Publish(signal)
}

func (q *Queue) heard(signal string) {
	if run, ok := strings.CutPrefix(signal, checkSignal); ok {
		q.check(run)
		return
	}
	q.hub.wake(signal, nil)
}

// hub wakes the watchers in this process.
type hub struct {
	mu       sync.Mutex
	watchers map[string][]*watcher
}

func (h *hub) wake(signal string, ended *Run) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watchers[signal] {
		if ended != nil {
			w.ended.Store(ended)
		}
		select {
		case w.woken <- struct{}{}:
		default:
		}
	}
}

// watcher waits for a signal, and polls in case it never comes.
type watcher struct {
	q      *Queue
	signal string
	woken  chan struct{}
	// ended spares a read when the run ended in this process.
	ended atomic.Pointer[Run]
	delay time.Duration
}

func (q *Queue) watch(signal string) *watcher {
	w := &watcher{q: q, signal: signal, woken: make(chan struct{}, 1)}
	q.hub.mu.Lock()
	defer q.hub.mu.Unlock()
	if q.hub.watchers == nil {
		q.hub.watchers = map[string][]*watcher{}
	}
	q.hub.watchers[signal] = append(q.hub.watchers[signal], w)
	return w
}

// Close stops watching.
func (w *watcher) Close() {
	h := &w.q.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[w.signal] = slices.DeleteFunc(h.watchers[w.signal], func(other *watcher) bool { return other == w })
	if len(h.watchers[w.signal]) == 0 {
		delete(h.watchers, w.signal)
	}
}

// wait returns true when it is time to look again, and false on a tick.
func (w *watcher) wait(ctx context.Context, tick <-chan time.Time) (bool, error) {
	if w.q.life.Err() != nil {
		return false, ErrStopped
	}
	w.delay = min(max(2*w.delay, 25*time.Millisecond), time.Second)
	if w.q.Transport.Listening() {
		w.delay = 2 * time.Second
	}
	poll := time.NewTimer(w.delay)
	defer poll.Stop()
	for {
		select {
		case <-w.woken:
			return true, nil
		case <-w.q.life.Done():
			return true, nil // one last look
		case <-poll.C:
			// What happens in this process is always signalled.
			if run, ok := strings.CutPrefix(w.signal, runSignal); !ok || w.q.execution(run) == nil {
				return true, nil
			}
			poll.Reset(2 * time.Second)
		case <-tick:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
