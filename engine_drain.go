package fermata

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// drain takes the signals that are on a topic, and calls decoded after each that decodes.
func drain(ctx context.Context, topic arm, recordNone bool, decoded func()) error {
	if topic.invalid != nil {
		return topic.invalid
	}
	c, err := beginCall(ctx, journal.CallDrain, topic.topic)
	if err != nil {
		return err
	}
	defer c.release()
	g := c.graph()
	call, outcome := c.action()
	if outcome == "" && g.rehearsal != nil && !c.cancelled(call) {
		if err := c.rehearseWait(call, 1, func(int) json.RawMessage { return nil }); err != nil {
			return err
		}
		_, outcome = c.action()
	}
	var taken []letter
	switch {
	case outcome == journal.Done:
	case c.cancelled(call):
		return ErrCancelled
	case !g.mail.available():
		return ErrNoMailbox
	case g.log.Machine.Called() && !recordNone:
		return nil // asking the caller would cost a run each time, and one of the first release could not answer
	case g.log.Machine.Called():
		if outcome != journal.Paused {
			if err := g.openDrain(call, topic.topic); err != nil {
				return c.from.fail(err)
			}
		}
		return c.haltOnPause(c.from.callEnded(call, journal.Paused, nil))
	default:
		if taken, err = g.takeAll(ctx, call, topic.topic, recordNone); err != nil {
			return c.from.fail(err)
		}
		if taken == nil {
			return nil
		}
	}
	var values []json.RawMessage
	if err := json.Unmarshal(call.Value, &values); err != nil {
		return c.from.fail(fmt.Errorf("%w: the signals of %q: %w", store.ErrCorrupt, topic.topic, err))
	}
	for i, value := range values {
		err := topic.decode(value)
		if err == nil {
			decoded()
		} else if taken != nil {
			aside := journal.Aside{Topic: topic.topic, Value: value, By: taken[i].By, Sent: taken[i].Sent, Error: errorText(err)}
			if err := g.log.Write(nil, &journal.Record{Kind: journal.KindAside, Time: g.now(), Extra: journal.Extra{Aside: &aside}}); err != nil {
				return c.from.fail(err)
			}
		}
	}
	return nil
}

// takeAll records that a call has taken the signals on a topic that no wait has won.
func (r *run) takeAll(ctx context.Context, call *journal.Action, topic string, recordNone bool) (taken []letter, err error) {
	r.mail.mu.Lock()
	defer r.mail.mu.Unlock()
	var contested bool
	r.log.Look(func(w *journal.Waits) { contested = w.Awaits(topic) })
	if contested {
		err = r.refreshMail(ctx)
	} else {
		err = r.readMail(ctx, false)
	}
	if err != nil {
		return nil, err
	}
	r.mail.unread = slices.DeleteFunc(r.mail.unread, func(l letter) bool {
		free := l.Kind == store.MailSignal && l.Topic == topic && (l.Wait == "" || !contested)
		if free {
			taken, r.mail.tookSignal = append(taken, l), true
		}
		return free
	})
	if taken == nil && !recordNone {
		return nil, nil
	}
	record := journal.Record{Kind: journal.KindSettle, Time: r.now(), Extra: journal.Extra{Taken: taken}}
	if taken == nil {
		// So a thread that is never sent a signal stays in the first format.
		record.Kind, record.Outcome, record.Value = journal.KindEnd, journal.Done, json.RawMessage("[]")
	}
	return taken, r.log.Write(call, &record)
}
