package queue

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// lane lists the runs of one thread that have not ended. It exists only while there are some.
type lane struct {
	ledger.Versioned `json:"-"`
	Thread           string `json:"thread"`
	// Active is the one run that is ready or running.
	Active  string  `json:"active,omitempty"`
	Waiting []place `json:"waiting,omitempty"`
}

type place struct {
	Run       string    `json:"run"`
	NotBefore time.Time `json:"not_before,omitzero"`
}

func (l *lane) Index() ledger.Index {
	index := ledger.Index{ID: l.Thread, State: running}
	if l.Active == "" {
		index.State = waiting
		for _, p := range l.Waiting {
			index.Due = earlier(index.Due, p.NotBefore)
		}
	}
	return index
}

func (l *lane) Copy() *lane {
	return &lane{Thread: l.Thread, Active: l.Active, Waiting: slices.Clone(l.Waiting)}
}

func (l *lane) runs() []string {
	var ids []string
	if l.Active != "" {
		ids = append(ids, l.Active)
	}
	for _, p := range l.Waiting {
		ids = append(ids, p.Run)
	}
	return ids
}

func (l *lane) remove(run string) {
	if l.Active == run {
		l.Active = ""
	}
	l.Waiting = slices.DeleteFunc(l.Waiting, func(p place) bool { return p.Run == run })
}

// change gathers edits to a lane and its runs, to be committed together.
type change struct {
	q     *Queue
	lane  *lane
	dirty []*Run
}

// change applies edit to a thread's lane, lets the next run go if it may, and
// tells whoever is concerned. It calls edit again if someone else got there first.
func (q *Queue) change(ctx context.Context, thread string, edit func(*change) error) error {
	c, err := q.commitChange(ctx, thread, edit)
	if err != nil {
		return err
	}
	for _, run := range c.dirty {
		q.follow(run)
	}
	return nil
}

func (q *Queue) commitChange(ctx context.Context, thread string, edit func(*change) error) (c *change, err error) {
	// The lock only spares this process from conflicting with itself.
	lock := &q.laneLocks[maphash.String(q.laneSeed, thread)%uint64(len(q.laneLocks))]
	lock.Lock()
	defer lock.Unlock()
	err = ledger.Retry(ctx, func() error {
		l, err := q.lane(ctx, thread)
		if err != nil {
			return err
		}
		c = &change{q: q, lane: l}
		if err := edit(c); err != nil {
			return err
		}
		if err := c.advance(ctx); err != nil {
			return err
		}
		return q.commit(ctx, c.writes()...)
	})
	return c, err
}

func (q *Queue) lane(ctx context.Context, thread string) (*lane, error) {
	l, err := q.lanes.Get(ctx, thread)
	if errors.Is(err, ledger.ErrNotFound) {
		return &lane{Thread: thread}, nil
	}
	return l, err
}

func (q *Queue) commit(ctx context.Context, writes ...ledger.Write) error {
	err := q.Ledger.Commit(ctx, writes...)
	if err != nil && !errors.Is(err, ledger.ErrConflict) {
		q.doubt.Store(true)
	}
	return err
}

// get returns the run as this change has it so far.
func (c *change) get(ctx context.Context, id string) (*Run, error) {
	if i := slices.IndexFunc(c.dirty, func(r *Run) bool { return r.ID == id }); i >= 0 {
		return c.dirty[i], nil
	}
	return c.q.Get(ctx, id)
}

func (c *change) set(run *Run, phase, holder string) {
	run.Phase, run.Holder, run.Updated = phase, holder, c.q.now()
	if !slices.Contains(c.dirty, run) {
		c.dirty = append(c.dirty, run)
	}
}

func (c *change) advance(ctx context.Context) error {
	for now := time.Now(); c.lane.Active == ""; {
		i := slices.IndexFunc(c.lane.Waiting, func(p place) bool { return !p.NotBefore.After(now) })
		if i < 0 {
			break
		}
		id := c.lane.Waiting[i].Run
		c.lane.remove(id)
		run, err := c.get(ctx, id)
		if errors.Is(err, ledger.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		c.lane.Active = id
		c.set(run, ready, c.q.Worker)
	}
	return nil
}

// end gives a run its outcome and takes it out of the lane.
func (c *change) end(run *Run, outcome Outcome) {
	c.lane.remove(run.ID)
	run.Outcome = outcome
	c.set(run, outcome.Status, "")
	if run.Attempt > 0 && len(run.Request.StreamMode) > 0 {
		run.EventsUntil = time.Now().Add(c.q.EventTTL)
	}
	if run.Cancel == wire.StrategyRollback && outcome.Error == nil {
		run.Phase = hidden
	}
	if run.Temporary {
		run.Output = outcome.Values
	}
	if run.Temporary || run.Hidden() {
		run.KeepUntil = c.q.keepUntil(run)
	}
}

// cancel ends a run that is not executing and has nothing to undo, and asks the
// holder of any other to end it.
func (c *change) cancel(ctx context.Context, id, action string) error {
	run, err := c.get(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) {
		c.lane.remove(id)
		return nil
	}
	if err != nil || run.Ended() {
		return err
	}
	if run.Cancel != wire.StrategyRollback {
		run.Cancel = action
	}
	switch {
	case run.Attempt == 0, run.Phase == ready && run.Cancel == wire.StrategyInterrupt:
		c.end(run, Outcome{Status: wire.RunInterrupted})
	case run.Phase == ready:
		c.set(run, ready, c.q.Worker)
	default:
		c.set(run, cancelling, run.Holder)
	}
	return nil
}

func (c *change) cancelAll(ctx context.Context, action string) error {
	for _, id := range c.lane.runs() {
		if err := c.cancel(ctx, id, action); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) writes() []ledger.Write {
	var writes []ledger.Write
	switch {
	case c.lane.Active != "" || len(c.lane.Waiting) > 0:
		writes = append(writes, c.q.lanes.Put(c.lane))
	case c.lane.Version() != 0:
		writes = append(writes, c.q.lanes.Remove(c.lane))
	}
	for _, run := range c.dirty {
		writes = append(writes, c.q.runs.Put(run))
		if run.Ended() {
			writes = append(writes, c.q.Executor.Announce(run)...)
		}
	}
	return writes
}

// follow does what a committed change to a run calls for.
func (q *Queue) follow(run *Run) {
	switch {
	case run.Ended():
		if err := q.Executor.Cleanup(q.life, run); err != nil {
			q.Logger.Warn("could not clean up after a run", "run", run.ID, "error", err)
		}
		q.hub.wake(runSignal+run.ID, run)
		q.Transport.Publish(runSignal + run.ID)
	case run.Phase == cancelling:
		q.signal(checkSignal + run.ID)
	case run.Phase == ready:
		if run.Attempt > 0 {
			q.signal(checkSignal + run.ID) // its last holder may be alive after all
		}
		if err := q.dispatch(run); err != nil {
			q.Logger.Warn("could not dispatch a run; trying again", "run", run.ID, "error", err)
			q.doubt.Store(true)
		}
		q.signal(threadSignal + run.Thread)
	}
}

func (q *Queue) dispatch(run *Run) error {
	if len(q.Graphs) == 0 {
		return q.beat(q.life, true) // a worker that only reads leaves its runs to the others
	}
	return q.Transport.Dispatch(q.life, run.Graph, run.ID)
}
