package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
)

// This file has the calling side of a remote graph's questions and waits. Each is
// mirrored by a call of the task that stands in for the graph, so that this thread's clock
// and mailbox decide it like any other. A mirror's key holds the remote ID as its variant.

// mirrors returns the task's mirrors by their remote IDs, and how many calls it has.
func (c remoteCaller) mirrors() (mirrors map[string]*journal.Action, calls int) {
	mirrors = map[string]*journal.Action{}
	c.graph.log.Look(func(*journal.Waits) {
		calls = len(c.action.Calls)
		for name, call := range c.action.Calls {
			dropped := call.Outcome == journal.Done && call.Settled == nil && call.Value == nil
			if key := journal.ParseKey(name); key.Kind != journal.CallDo && !dropped {
				id, _ := url.PathUnescape(key.Variant) // Mirror escaped it
				mirrors[id] = call
			}
		}
	})
	return mirrors, calls
}

func (c remoteCaller) settlementOf(mirror *journal.Action) link.Settlement {
	settled := cmp.Or(mirror.Settled, new(journal.Settlement))
	return link.Settlement{Won: settled.Won, Value: mirror.Value, By: settled.By, At: settled.At, Senders: c.graph.senders()}
}

// describeSettled adds to a call what its mirrors have been given.
func (c remoteCaller) describeSettled(call *link.Call) {
	mirrors, _ := c.mirrors()
	call.Asked, call.Answers, call.Settled = len(mirrors) > 0, link.Values{}, link.Settlements{}
	for id, action := range mirrors {
		mirror := c.graph.peek(action)
		if mirror.Outcome != journal.Done {
			continue
		}
		if journal.ParseKey(mirror.Name).Kind == journal.CallAsk {
			call.Answers[id] = mirror.Value
		}
		// The pause of an earlier entry withdrew those that the remote graph no longer listed.
		if !mirror.Withdrawn {
			call.Settled[id] = c.settlementOf(&mirror)
		}
	}
}

func (c remoteCaller) Mirror(ctx context.Context, open link.Open) (settled link.Settlements, err error) {
	mirrors, calls := c.mirrors()
	listed := map[string]*journal.Action{}
	find := func(kind journal.CallKind, id string, within []journal.Hop) *journal.Action {
		if mirrors[id] == nil {
			// Keys sort by name and then occurrence, which here is by node and then as listed.
			key := journal.Key{Kind: kind, Occurrence: calls, Variant: url.PathEscape(id)}
			if len(within) > 0 {
				key.Name = within[0].Node
			}
			mirrors[id], _ = c.graph.log.Call(c.action, key.String())
			calls++
		}
		listed[id] = mirrors[id]
		return mirrors[id]
	}
	for _, q := range open.Questions {
		if err := c.writeQuestion(find(journal.CallAsk, q.ID, q.Within), storedQuestion(q)); err != nil {
			return nil, err
		}
	}
	// The oldest go first, as a signal is for the call that has waited longest.
	for _, wait := range slices.SortedStableFunc(slices.Values(open.Waits), func(x, y link.Wait) int { return cmp.Compare(x.Since, y.Since) }) {
		if !mirrorable(wait) {
			return nil, fmt.Errorf("%w: it waits for a %.40q that this release cannot keep for it", ErrIncompatible, wait.Kind)
		}
		if err := c.mirrorWait(ctx, find(wait.Kind, wait.ID, wait.Within), wait); err != nil {
			return nil, err
		}
	}
	settled = link.Settlements{}
	for id, action := range listed {
		if mirror := c.graph.peek(action); mirror.Outcome == journal.Done {
			settled[id] = c.settlementOf(&mirror)
		}
	}
	return settled, nil
}

func mirrorable(wait link.Wait) bool {
	kinds := []journal.CallKind{journal.CallSleep, journal.CallReceive, journal.CallDrain, journal.CallFirst}
	return slices.Contains(kinds, wait.Kind) && len(wait.Arms) > 0 &&
		(wait.Finished == nil || *wait.Finished >= 0 && *wait.Finished < len(wait.Arms))
}

// mirrorWait opens a mirror if it is new, which may settle it at once.
func (c remoteCaller) mirrorWait(ctx context.Context, mirror *journal.Action, wait link.Wait) error {
	g := c.graph
	r := racer{callSite: callSite{from: &c.attempt}, within: wait.Within}
	for i, remote := range wait.Arms {
		r.arms = append(r.arms, c.mirrorArm(mirror, &wait.Wait, i))
		if remote.Topic != "" && !g.mail.available() {
			return ErrNoMailbox
		}
	}
	isNew := g.peek(mirror).Outcome == ""
	switch drains := wait.Kind == journal.CallDrain; {
	case isNew && drains && g.log.Machine.Called():
		return g.openDrain(mirror, wait.Arms[0].Topic)
	case isNew && drains:
		_, err := g.takeAll(ctx, mirror, wait.Arms[0].Topic, true)
		return err
	case isNew:
		if err := r.open(ctx, mirror); err != nil {
			return err
		}
	}
	if wait.Finished == nil || r.arms[*wait.Finished].future == nil {
		return nil
	}
	return c.finishFuture(ctx, mirror, r.arms[*wait.Finished].future.call)
}

func (c remoteCaller) mirrorArm(mirror *journal.Action, wait *journal.Wait, i int) arm {
	switch remote := wait.Arms[i]; {
	case remote.Question != nil:
		q := *remote.Question
		q.Within = wait.Within
		return arm{question: func(func() []string) (*journal.Question, error) { return &q, nil }}
	case remote.Topic != "":
		return arm{topic: remote.Topic}
	case remote.Future != "":
		key := journal.Key{Kind: journal.CallDo, Name: "future", Occurrence: i, Variant: journal.ParseKey(mirror.Name).Variant}
		call, _ := c.graph.log.Call(c.action, key.String())
		return arm{future: &future{call: call}}
	default:
		return arm{timer: true, delay: time.Duration(remote.Until-wait.Began) * time.Microsecond}
	}
}

// finishFuture enters a remote future in its race, which the mailbox then decides.
func (c remoteCaller) finishFuture(ctx context.Context, mirror, future *journal.Action) error {
	g := c.graph
	race := g.peek(mirror).Wait
	if race == nil || g.peek(future).Outcome == journal.Done {
		return nil
	}
	now := g.clockNow()
	_, until := race.Timer()
	record := journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: now, Value: json.RawMessage("true")}
	record.Raced = until == 0 || now < until
	if err := g.log.Write(future, &record); err != nil {
		return err
	}
	return g.deliverNow(ctx)
}

// eachMirror calls visit for each mirror, with whether the remote graph lists it.
func (c remoteCaller) eachMirror(open link.Open, visit func(id string, mirror *journal.Action, listed bool)) {
	listed := map[string]bool{}
	for _, q := range open.Questions {
		listed[q.ID] = true
	}
	for _, wait := range open.Waits {
		listed[wait.ID] = true
	}
	mirrors, _ := c.mirrors()
	for id, mirror := range mirrors {
		visit(id, mirror, listed[id])
	}
}

func (c remoteCaller) Pause(open link.Open, sent link.Settlements) (paused bool) {
	c.eachMirror(open, func(id string, mirror *journal.Action, listed bool) {
		// One that has just been settled has woken the task, whose next entry sends it.
		if _, spent := sent[id]; listed && !spent {
			_, paused = c.callEnded(mirror, journal.Paused, nil), true // the attempt keeps the pause
		}
	})
	return paused
}

func (c remoteCaller) Drop(open link.Open) (err error) {
	g := c.graph
	c.eachMirror(open, func(_ string, mirror *journal.Action, listed bool) {
		err = cmp.Or(err, g.log.Locked(func(log journal.Locked) error {
			if listed || mirror.Outcome != journal.Paused || mirror.Withdrawn {
				return nil
			}
			return log.Write(mirror, &journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: g.now()})
		}))
	})
	return cmp.Or(err, g.log.FlushSoon())
}

func (c remoteCaller) OnSettled(notify func()) (stop func()) {
	c.graph.park(c.action, notify) // a wake-up visits every action above the one that it settles
	return func() { c.graph.unpark(c.action) }
}
