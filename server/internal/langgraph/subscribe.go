package langgraph

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/channels"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// subscriber is one connection that follows a thread from run to run.
type subscriber struct {
	*API
	c      *web.Call
	thread string
	wants  wire.Subscription
	out    *web.SSE
}

// subscribe also waits on a thread that does not exist yet, as clients may subscribe before run.start.
func (api *API) subscribe(c *web.Call, wants wire.Subscription) error {
	sub := &subscriber{API: api, c: c, thread: c.Request.PathValue("thread_id"), wants: wants}
	if err := cmp.Or(sub.checkOwner(), channels.Check(wants)); err != nil {
		return err
	}
	since, err := sub.beginning()
	if err != nil {
		return err
	}
	runs := api.Queue.FollowThread(sub.thread, since)
	defer runs.Close()
	sub.out, err = c.StartSSE()
	defer sub.out.Ticker.Stop()
	for err == nil {
		var run *queue.Run
		switch run, err = runs.Next(c.Ctx, sub.out.Ticker.C); {
		case err != nil:
		case run == nil:
			err = sub.out.Flush()
		case c.Caller.Owns(run.Owner):
			err = sub.follow(run)
		}
	}
	return err
}

func (sub *subscriber) checkOwner() error {
	if err := store.ValidateID(sub.thread); err != nil {
		return err
	}
	if _, err := sub.Store.Get(sub.c.Ctx, sub.thread); errors.Is(err, store.ErrNotFound) {
		return nil
	}
	_, err := sub.c.Thread()
	return err
}

// beginning returns the time such that the runs which had ended by then are left out.
//
// With no since, it is the latest run alone that is replayed: clients subscribe
// after they start a run, and take the first end that they see for its end.
func (sub *subscriber) beginning() (time.Time, error) {
	turns, err := sub.turnsOf(sub.c.Ctx, sub.thread)
	if err != nil {
		return time.Time{}, err
	}
	from := channels.TurnOf(core.Deref(sub.wants.Since))
	if from > turns.Last+1 {
		sub.wants.Since = nil // it is from a thread that had this ID before
	}
	if sub.wants.Since != nil {
		for _, id := range turns.Recent[max(min(from, turns.Last)-turns.first(), 0):] {
			if run, err := sub.Queue.Get(sub.c.Ctx, id); !errors.Is(err, ledger.ErrNotFound) {
				return justBefore(core.Deref(run).Updated), err
			}
		}
	}
	run, err := sub.latestRun()
	switch {
	case run == nil:
		return time.Time{}, err
	case run.Ended() && (!run.EventsUntil.After(time.Now()) || sub.isOldNews(run, turns)):
		return run.Updated, nil
	}
	return justBefore(run.Updated), nil
}

func justBefore(t time.Time) time.Time { return t.Add(-time.Nanosecond) }

// latestRun returns the active run, or else the one that ended last, or nil.
func (sub *subscriber) latestRun() (*queue.Run, error) {
	runs, err := sub.Queue.List(sub.c.Ctx, "", ledger.Query{Parent: sub.thread, Newest: true, Limit: sub.Config.Limits.RunsPerThread + 1})
	if runs = slices.DeleteFunc(runs, (*queue.Run).Waiting); len(runs) == 0 {
		return nil, err
	}
	if i := slices.IndexFunc(runs, func(run *queue.Run) bool { return !run.Ended() }); i >= 0 {
		return runs[i], nil
	}
	return slices.MaxFunc(runs, func(a, b *queue.Run) int { return a.Updated.Compare(b.Updated) }), nil
}

// isOldNews is for Python's client, which watches a thread's status from before
// it starts its run. It must not be told of a finished run that somebody else started.
func (sub *subscriber) isOldNews(run *queue.Run, turns *turns) bool {
	if !channels.OnlyStatus(sub.wants) || run.Outcome.Paused {
		return false
	}
	turn := turns.of(run.ID)
	return !isCommanded(run) || turn != 0 && turn <= turns.Watched
}

func (sub *subscriber) follow(run *queue.Run) error {
	ctx := sub.c.Ctx
	turn, err := sub.takeTurn(ctx, run)
	if err != nil || turn == 0 || turn < channels.TurnOf(core.Deref(sub.wants.Since)) {
		return err
	}
	teller := channels.NewTeller(run, turn, func(event channels.Event) { sub.add(run, event) })
	teller.Start()
	ended, err := sub.retell(teller, run.ID)
	if err == nil && channels.OnlyStatus(sub.wants) {
		err = sub.changeTurns(ctx, sub.thread, func(t *turns) bool {
			first := t.Watched < turn && t.of(run.ID) == turn // the thread may have been deleted
			t.Watched = turn
			return first
		})
	}
	if err != nil {
		return err
	}
	if err := teller.End(ended.Outcome, func() (wire.Object, error) { return sub.Result(ctx, ended) }); err != nil {
		return err
	}
	return sub.flush()
}

// retell sends a run's log until the run ends, and returns it then.
func (sub *subscriber) retell(teller *channels.Teller, run string) (*queue.Run, error) {
	follower := sub.Follow(run, queue.FromStart)
	defer follower.Close()
	for {
		if err := sub.flush(); err != nil {
			return nil, err
		}
		entries, ended, err := follower.Next(sub.c.Ctx, sub.out.Ticker.C)
		if errors.Is(err, queue.ErrEventsExpired) { // the run's end still brings its last values
			return sub.Queue.Wait(sub.c.Ctx, run)
		}
		if ended == nil && err == nil && len(entries) == 0 {
			err = sub.out.Flush() // a heartbeat
		}
		if ended != nil || err != nil {
			return ended, err
		}
		for _, entry := range entries {
			teller.Entry(entry)
		}
	}
}

func (sub *subscriber) add(run *queue.Run, event channels.Event) {
	if !event.Matches(sub.wants) {
		return
	}
	// The log keeps no times. Clients ask only whether an event is older than the state that they hold.
	if event.Params.Timestamp = time.Now().UnixMilli(); run.Ended() {
		event.Params.Timestamp = run.Updated.UnixMilli()
	}
	sub.out.Add(event.Method, wire.Raw(event), strconv.FormatInt(event.Seq, 10))
}

// flush sends no heartbeat in place of nothing, since clients time those.
func (sub *subscriber) flush() error {
	if len(sub.out.Buffer) == 0 {
		return nil
	}
	return sub.out.Flush()
}
