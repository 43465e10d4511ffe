package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// Submission asks for a run.
type Submission struct {
	Spec
	Strategy Strategy
	Delay    time.Duration
	// Answers are those that the request holds, and Edits says that it changes the state too.
	Answers fermata.Answers
	Edits   bool
	// Leased is whether a verb held the thread when the request was checked.
	Leased bool
}

// Submit makes a run, and deals with the others on its thread as its strategy says.
// If the same keyed run was submitted before, it returns that one.
func (q *Queue) Submit(ctx context.Context, sub Submission) (*Run, error) {
	if q.Draining() {
		return nil, ErrStopped
	}
	if err := sub.validate(); err != nil {
		return nil, err
	}
	if sub.AsOf.IsZero() {
		sub.AsOf = q.Time()
	}
	if sub.Fingerprint == "" && (sub.Awaited || sub.Logged) { // a keyed run may have ended long ago
		q.watchEarly(sub.ID)
	}
	for {
		run, isNew, err := q.add(ctx, sub)
		switch {
		case err != nil || run.State != Held || run.Accepted:
			return run, err
		case isNew:
			// A caller who hangs up must not leave the run half made.
			return q.accept(context.WithoutCancel(ctx), sub, run.Delivery)
		case !sleep(ctx, 20*time.Millisecond): // another copy of the request is being decided
			return nil, ctx.Err()
		}
	}
}

func (s *Submission) validate() error {
	for _, text := range []string{s.ID, s.Thread, cmp.Or(s.Owner, "-"), cmp.Or(s.LimitKey, "-")} {
		if err := store.ValidateID(text); err != nil {
			return err
		}
	}
	return nil
}

// add records the run, or finds an earlier copy. One with answers for the mailbox is
// recorded first, as Held, so that no answer is ever reserved for a run that does not exist.
func (q *Queue) add(ctx context.Context, sub Submission) (run *Run, isNew bool, err error) {
	var result *Run
	var added bool
	c := &change{thread: sub.Thread, share: shareOf(sub.Graph, sub.Owner), edit: func(l *lane) error {
		if found := l.runs[sub.ID]; found != nil {
			if found.Fingerprint != sub.Fingerprint || found.Thread != sub.Thread {
				return ErrKeyReused
			}
			result = found.copy()
			return nil
		}
		if err := l.checkRoom(&sub); err != nil {
			return err
		}
		run := &Run{Spec: sub.Spec, Build: q.build, Delivery: q.deliveryOf(&sub)}
		l.keepAnswersInTime(run)
		l.add(run, Held, time.Now().Add(q.Patience()))
		if run.Delivery == "" || run.Delivery == Carried {
			l.release(run, &sub)
		}
		result, added = run.copy(), true
		return nil
	}}
	if sub.Fingerprint != "" {
		c.run, c.whole = sub.ID, true
	}
	if err := q.change(ctx, c); err != nil {
		return nil, false, err
	}
	return result, added, nil
}

func (l *lane) checkRoom(sub *Submission) error {
	ahead, limits := len(l.turns()), l.q.config.Limits
	switch {
	case sub.Strategy == Reject && ahead > 0:
		return fmt.Errorf("thread %q already has a run: %w", sub.Thread, store.ErrBusy)
	case len(sub.Answers) > 0 && l.q.hasMailbox():
		return nil // there can be no more such runs than open questions
	case len(sub.Answers) == 0 && sub.Delay == 0 && l.q.backlog.isFullFor(sub.Owner, limits.Pending):
		return fmt.Errorf("%w: %d runs are waiting to start, which is the limit; try again later", ErrFull, limits.Pending)
	case ahead >= limits.PerThread && sub.Strategy != Interrupt && sub.Strategy != Rollback:
		return fmt.Errorf("%w: thread %q has %d unfinished runs, which is the limit", ErrFull, sub.Thread, ahead)
	}
	return nil
}

// release ends a new run's time as Held.
func (l *lane) release(run *Run, sub *Submission) {
	if sub.Strategy == Interrupt || sub.Strategy == Rollback {
		for _, other := range l.turns() {
			if other != run {
				l.cancel(other, sub.Strategy)
			}
		}
	}
	run.Accepted = true
	switch {
	case run.State != Held:
	case sub.Delay > 0 && run.Cancel == "":
		l.set(run, Delayed, run.Created.Add(sub.Delay))
	default:
		l.set(run, Waiting, time.Time{})
	}
	l.touch(run)
}

// Submitted returns the run that an earlier request with this fingerprint made, or nil.
func (q *Queue) Submitted(ctx context.Context, id, fingerprint string) (*Run, error) {
	if fingerprint == "" {
		return nil, nil
	}
	for {
		run, err := q.Get(ctx, id)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return nil, nil
		case err != nil:
			return nil, err
		case run.Fingerprint != fingerprint:
			return nil, ErrKeyReused
		case run.State != Held || run.Accepted:
			return run, nil
		case !sleep(ctx, 20*time.Millisecond): // that request is still being decided
			return nil, ctx.Err()
		}
	}
}

// Get returns a run, even a hidden one, or [store.ErrNotFound].
func (q *Queue) Get(ctx context.Context, id string) (*Run, error) {
	if store.ValidateID(id) != nil {
		return nil, noRun(id)
	}
	found, err := q.table.find(ctx, Query{IDs: []string{id}})
	if len(found) == 0 {
		return nil, cmp.Or(err, noRun(id))
	}
	return found[0], nil
}

// List returns the matching runs.
func (q *Queue) List(ctx context.Context, query Query) ([]*Run, error) {
	return q.table.find(ctx, query)
}

// Import adds runs and their events as they are, but for those that it already has.
func (q *Queue) Import(ctx context.Context, runs []*Run, events map[string][]Event) error {
	changes := make([]*change, len(runs))
	for i, run := range runs {
		changes[i] = &change{thread: run.Thread, run: run.ID, edit: func(l *lane) error {
			if l.runs[run.ID] != nil {
				return nil
			}
			l.runs[run.ID] = run
			l.touch(run)
			if run.State.Ended() {
				run.Due, run.Announced = earlier(run.EventsUntil, run.KeepUntil), false
			} else {
				l.unfinished = append(l.unfinished, run)
			}
			l.writes.events = append(l.writes.events, chunksOf(run.ID, events[run.ID])...)
			return nil
		}}
	}
	return q.change(ctx, changes...)
}
