package runs

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// A signal is one of these prefixes and an ID. The first two are topics that can be
// watched, and say only "look again".
const (
	runTopic     = "r" // a run has new events, or has ended
	threadTopic  = "t" // a run has got its turn on a thread, or has ended
	cancelSignal = "c" // a run is to stop
)

// heard takes a signal from this process or another.
func (q *Queue) heard(signal string) {
	if run, ok := strings.CutPrefix(signal, cancelSignal); ok {
		q.workers.stop(run, errCancelled)
		return
	}
	q.hub.wake(signal, true)
}

// hub wakes the watchers in this process.
type hub struct {
	looks batcher[*look]

	mu       sync.Mutex
	watchers map[string][]*watcher
	// logs are those of the attempts in progress here.
	logs map[string]*Log
	// early are the watchers that no follower has taken yet.
	early map[string]*watcher
}

// watcher waits for news of one topic. The hub's lock guards its last three fields.
type watcher struct {
	q     *Queue
	topic string
	woken chan struct{}
	// expiry closes an early watcher that nobody takes.
	expiry *time.Timer

	// stale means that the table may have news.
	stale bool
	// ended and its log spare a read when the run ended in this process.
	ended *Run
	log   *Log
}

func (q *Queue) watch(topic string) *watcher {
	w, h := &watcher{q: q, topic: topic, woken: make(chan struct{}, 1)}, &q.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[topic] = append(h.watchers[topic], w)
	// A run that is being executed here has not ended, and its log has all the news.
	w.stale = h.logs[topic] == nil
	return w
}

// watchEarly watches a run that is about to be made, for a follower who comes within a
// moment. That one has then missed no signal, and need not read the table to find out.
func (q *Queue) watchEarly(run string) {
	topic, h := runTopic+run, &q.hub
	w := &watcher{q: q, topic: topic, woken: make(chan struct{}, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[topic], h.early[topic] = append(h.watchers[topic], w), w
	w.expiry = time.AfterFunc(q.Tick(), func() {
		if w := h.adopt(topic); w != nil {
			w.Close()
		}
	})
}

// adopt returns the early watcher of a topic, at most once.
func (h *hub) adopt(topic string) *watcher {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.early[topic]
	if w != nil {
		delete(h.early, topic)
		w.expiry.Stop()
	}
	return w
}

// Close stops watching.
func (w *watcher) Close() {
	h := &w.q.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	rest := slices.DeleteFunc(h.watchers[w.topic], func(other *watcher) bool { return other == w })
	if h.watchers[w.topic] = rest; len(rest) == 0 {
		delete(h.watchers, w.topic)
	}
}

func (h *hub) wake(topic string, stale bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watchers[topic] {
		w.stale = w.stale || stale
		select {
		case w.woken <- struct{}{}:
		default:
		}
	}
}

func (h *hub) attach(l *Log) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.logs[runTopic+l.run] = l
}

func (h *hub) detach(l *Log) {
	topic := runTopic + l.run
	h.mu.Lock()
	attached := h.logs[topic] == l
	if attached {
		delete(h.logs, topic)
	}
	h.mu.Unlock()
	if attached {
		h.wake(topic, true)
	}
}

// ended leaves a run with its watchers, which a signal then wakes.
func (h *hub) ended(run *Run) {
	topic := runTopic + run.ID
	h.mu.Lock()
	defer h.mu.Unlock()
	log := h.logs[topic]
	if delete(h.logs, topic); log != nil && log.attempt != run.Attempt {
		log = nil
	}
	for _, w := range h.watchers[topic] {
		w.ended, w.log, w.stale = run, log, true // one that is awake may look before the signal
	}
}

// news returns what has happened since the last call.
func (w *watcher) news() (stale bool, ended *Run, log *Log) {
	h := &w.q.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if stale, ended, log = w.stale, w.ended, w.log; ended == nil {
		log = h.logs[w.topic]
	}
	w.stale = false
	return stale, ended, log
}

// wait returns true when it is time to look again, and false on a tick.
func (w *watcher) wait(ctx context.Context, tick <-chan time.Time) (bool, error) {
	select {
	case <-w.woken:
		return true, nil
	case <-w.q.life.Done():
		if len(w.woken) > 0 { // the run may have ended in the last moment
			<-w.woken
			return true, nil
		}
		return false, ErrStopped
	case <-tick:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// mark is a topic's state in the table, in brief.
type mark [2]int64

// watchOthers makes up for the signals that do not arrive. However many watch, it
// reads a few times a second at most, and wakes only those with news.
func (q *Queue) watchOthers() {
	var before map[string]mark
	for pause := time.Duration(0); sleep(q.life, pause); {
		runs, threads := q.hub.topics()
		if pause = min(50*time.Millisecond+time.Duration(len(runs)+len(threads))*time.Millisecond, time.Second); q.table.listening() {
			pause = 2 * time.Second
		}
		if len(runs)+len(threads) == 0 {
			before = nil
			continue
		}
		marks, err := q.table.marks(q.life, runs, threads)
		if err != nil {
			q.warn("look for news of runs", err)
			pause = time.Second
			continue
		}
		for topic, now := range marks {
			if was, known := before[topic]; !known || was != now {
				q.hub.wake(topic, true)
			}
		}
		before = marks
	}
}

// topics returns what is watched here and may happen elsewhere.
func (h *hub) topics() (runs, threads []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for topic := range h.watchers {
		if thread, ok := strings.CutPrefix(topic, threadTopic); ok {
			threads = append(threads, thread)
		} else if h.logs[topic] == nil {
			runs = append(runs, topic[len(runTopic):])
		}
	}
	return runs, threads
}
