// Package fermatatest helps test graphs: run one node, script the answers, move the
// clock, and fail or crash at a chosen point.
package fermatatest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// Harness is a thread in memory whose runs can be watched and broken. Use its
// verbs as you would those of any [fermata.Thread], one at a time.
type Harness[S any] struct {
	*fermata.Thread[S]
	store *crashingStore
	clock Clock

	mu      sync.Mutex
	entries map[string]int
	faults  []*fault
}

// New returns a harness for a graph, which keeps its own options but for the clock.
func New[S any](graph *fermata.Graph[S]) *Harness[S] {
	h := &Harness[S]{store: &crashingStore{Store: memory.New()}, entries: map[string]int{}}
	h.Thread = graph.Thread(h.store, "test").With(fermata.Options{Clock: &h.clock, Interceptors: []fermata.Interceptor{h.intercept}})
	return h
}

// RunNode writes the input and runs one node of the root graph, which cannot be a
// worker. The snapshot's Next says where the node would have led.
func (h *Harness[S]) RunNode(ctx context.Context, node string, input func(*S)) (fermata.Snapshot[S], error) {
	if snapshot, err := h.EditWith(ctx, input, fermata.EditOptions{Next: []string{node}}); err != nil {
		return snapshot, err
	}
	return h.With(fermata.Options{BreakAfter: []string{node}}).Continue(ctx)
}

// Answer gives each answer, in turn, to the first question that is open, and
// returns how the last Resume ended. It is an error to have answers left over.
func (h *Harness[S]) Answer(ctx context.Context, answers ...any) (fermata.Snapshot[S], error) {
	snapshot, err := h.State(ctx)
	for i := 0; err == nil && i < len(answers); i++ {
		if len(snapshot.Interrupts) == 0 {
			return snapshot, fmt.Errorf("answer %d of %d has no question: the thread is %s", i+1, len(answers), snapshot.Status)
		}
		snapshot, err = h.Resume(ctx, fermata.Answers{snapshot.Interrupts[0].ID: answers[i]})
	}
	return snapshot, err
}

// Advance moves the thread's clock on, and wakes the thread.
func (h *Harness[S]) Advance(ctx context.Context, d time.Duration) (fermata.Snapshot[S], error) {
	h.clock.Advance(d)
	return h.Wake(ctx)
}

// Entries returns how many times a node or a call has been entered. A node is
// named by its path, as in "team/pay", and a call of Do or Go by that and its own
// name, as in "team/pay.charge". A record that is reused is no entry.
func (h *Harness[S]) Entries(name string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.entries[name]
}

// Point is a moment in a run.
type Point struct {
	// Name is a node or a call, as for [Harness.Entries].
	Name string
	// After picks the moment when it has finished but is not yet recorded. Otherwise
	// it is the moment before it is entered.
	After bool
	// Skip is how many such moments to let pass first.
	Skip int
}

// ErrCrashed is the error of a verb that [Harness.CrashAt] cut short.
var ErrCrashed = errors.New("the process crashed, as the test asked")

type fault struct {
	Point
	err error
}

// FailAt makes the work at a point fail with err, once.
func (h *Harness[S]) FailAt(point Point, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults = append(h.faults, &fault{point, err})
}

// CrashAt makes it as if the process died at a point, once: nothing more starts,
// what is not yet durable is lost, and the verb fails with [ErrCrashed]. The next
// verb finds the thread as a new process would.
func (h *Harness[S]) CrashAt(point Point) { h.FailAt(point, ErrCrashed) }

func (h *Harness[S]) intercept(ctx context.Context, span *fermata.Span, next func(context.Context) error) error {
	name := span.Path.String()
	switch span.Kind {
	case fermata.KindRun:
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		h.store.boot(cancel)
		return next(ctx)
	case fermata.KindDo:
		name += "." + span.Name
	case fermata.KindTask:
	default:
		return next(ctx)
	}
	if err := h.reach(name, false); err != nil {
		return err
	}
	if err := next(ctx); err != nil || span.Outcome != fermata.OutcomeDone {
		return err
	}
	return h.reach(name, true)
}

// reach returns the fault that is due at a point, or else counts the entry.
func (h *Harness[S]) reach(name string, after bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.faults {
		if f.Name != name || f.After != after {
			continue
		}
		if f.Skip--; f.Skip == -1 {
			if errors.Is(f.err, ErrCrashed) {
				h.store.crash()
			}
			return f.err
		}
	}
	if !after {
		h.entries[name]++
	}
	return nil
}
