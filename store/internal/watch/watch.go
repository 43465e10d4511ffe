// Package watch implements [store.Mailbox.Watch]. Posts of this process are passed on
// at once, and one poll for all watched threads finds those of other processes.
package watch

import (
	"context"
	"sync"
	"time"
)

const (
	// interval is the pause between polls. A watch that is under half as old is left out
	// of one, so a short run costs no query.
	interval = 50 * time.Millisecond
	// restFactor stretches the pause to this many times the last poll, up to maxRest, so
	// that polls never take much of a busy store's time.
	restFactor  = 4
	maxRest     = time.Second
	pollTimeout = 5 * time.Second
)

// Hub holds the watches on a store. It has neither a goroutine nor a timer while there
// are none. The zero value does not poll.
type Hub struct {
	// Poll reports the LastMail of those of the threads that have had mail. If it fails,
	// the next poll makes up for it.
	Poll func(ctx context.Context, threads []string) (map[string]int64, error)

	mu      sync.Mutex
	watches map[string]map[*watch]bool
	cancel  func() // ends the polling; nil if there is none
	closed  bool
}

type watch struct {
	after  int64
	since  time.Time
	notify func()
}

// Watch adds a watch, until stop is called.
func (h *Hub) Watch(thread string, after int64, notify func()) (stop func()) {
	w := &watch{after: after, since: time.Now(), notify: notify}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watches == nil {
		h.watches = map[string]map[*watch]bool{}
	}
	if h.watches[thread] == nil {
		h.watches[thread] = map[*watch]bool{}
	}
	h.watches[thread][w] = true
	if h.Poll != nil && h.cancel == nil && !h.closed {
		ctx, cancel := context.WithCancel(context.Background())
		timer := time.AfterFunc(interval, func() { h.pollUntilDone(ctx) })
		h.cancel = func() {
			timer.Stop()
			cancel()
		}
	}
	return func() { h.remove(thread, w) }
}

func (h *Hub) remove(thread string, w *watch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.watches[thread], w)
	if len(h.watches[thread]) == 0 {
		delete(h.watches, thread)
	}
	if len(h.watches) == 0 {
		h.stopPolling()
	}
}

// Close ends the polling for good.
func (h *Hub) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.stopPolling()
}

func (h *Hub) stopPolling() {
	if h.cancel != nil {
		h.cancel()
		h.cancel = nil
	}
}

// Posted tells the watches on a thread that its LastMail is at least this.
func (h *Hub) Posted(thread string, lastMail int64) {
	var due []func()
	h.mu.Lock()
	for w := range h.watches[thread] {
		if w.after < lastMail {
			w.after, due = lastMail, append(due, w.notify)
		}
	}
	h.mu.Unlock()
	for _, notify := range due {
		notify()
	}
}

func (h *Hub) pollUntilDone(ctx context.Context) {
	for {
		start := time.Now()
		h.poll(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(interval, restFactor*time.Since(start)), maxRest)):
		}
	}
}

func (h *Hub) poll(ctx context.Context) {
	threads := h.longWatched()
	if len(threads) == 0 {
		return
	}
	// Cancelling a query costs its connection, so one under way is left to finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pollTimeout)
	defer cancel()
	found, _ := h.Poll(ctx, threads)
	for thread, lastMail := range found {
		h.Posted(thread, lastMail)
	}
}

func (h *Hub) longWatched() (threads []string) {
	cutoff := time.Now().Add(-interval / 2)
	h.mu.Lock()
	defer h.mu.Unlock()
	for thread, watches := range h.watches {
		for w := range watches {
			if w.since.Before(cutoff) {
				threads = append(threads, thread)
				break
			}
		}
	}
	return threads
}
