package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/jsondiff"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/store"
)

// This file has the serving side of a remote graph: a thread that runs as the subgraph of
// one in another process. That caller settles all its questions and waits, in each entry
// and, while a run is at work, through the relay.

// enterAsRemote begins a run of the root graph as the subgraph of one in another process.
func (o opening) enterAsRemote(from *link.Entry) error {
	switch m := o.log.Machine; {
	case m.Called():
		return o.carryOnAsRemote(from)
	case m.Root.Checkpoint.ID != 0:
		return misuse("a call of a remote graph needs a thread of its own")
	case from.Cancel != nil:
		return errNothingToDo
	case from.State == nil:
		return misuse("the first entry of a call needs a state to start from")
	}
	o.header.By, o.header.Senders = cmp.Or(from.Requester, o.header.By), from.Senders
	if err := o.beginRun(); err != nil {
		return err
	}
	entry, err := o.inheritFromRemote(from)
	if err != nil {
		return err
	}
	return o.start(nil, journal.Extra{Nonce: journal.NewNonce(), Enter: entry})
}

func (o opening) inheritFromRemote(from *link.Entry) (entry *journal.Entry, err error) {
	p := o.program
	if !slices.ContainsFunc(p.schema.Fields, func(f state.Field) bool { return from.State[f.Name] != nil }) {
		return nil, misuse("graph %q shares no field with its caller; give the fields the same JSON names", p.name)
	}
	entry = &journal.Entry{Graph: p.name, Version: p.version, Memory: from.Memory}
	for _, field := range p.schema.Fields {
		entry.Shared = append(entry.Shared, field.Name)
	}
	if o.state, err = p.schema.DecodeValues(from.State); err == nil {
		entry.Seed, err = p.schema.Whole(o.state)
	}
	return entry, stateError("", err)
}

func (o opening) carryOnAsRemote(from *link.Entry) error {
	if err := o.carryOn(); err != nil {
		return err
	}
	o.wakeOnly, o.recovers = from.Wake, from.Recover || o.lease.Info.Status == journal.StatusRunning
	if from.Step > 0 {
		o.steps = max(o.frame.Step-from.Step, 0)
	}
	settled := link.Settlements{}
	for id, answer := range from.Answers {
		settled[id] = link.Settlement{Value: answer}
	}
	maps.Copy(settled, from.Settled)
	if _, err := o.recordSettled(settled); err != nil {
		return err
	}
	m := o.log.Machine
	if from.Cancel == nil || m.Cancellation != nil || !m.Root.Unfinished() {
		return nil
	}
	o.wakeOnly = false
	cancellation := letter{Kind: store.MailCancel, Sent: from.Cancel.At, Content: journal.Content{Value: from.Cancel.Value, By: from.Cancel.By}}
	record := journal.Record{Kind: journal.KindCancel, Time: o.now()}
	record.Taken, record.Unwind = []letter{cancellation}, o.framesToUndo(&m.Root)
	return o.log.Write(nil, &record)
}

// recordSettled records the settlements that are new. A caller cannot know which
// those are after a crash, so it sends all that may be.
func (r *run) recordSettled(settled link.Settlements) (woken []wokenAction, err error) {
	err = r.log.Locked(func(log journal.Locked) error {
		for _, call := range slices.Collect(r.log.Machine.Root.Open()) {
			wait := call.Awaited()
			s, given := settled[wait.ID]
			if !given {
				continue
			}
			value, err := checkSettlement(call, wait, s)
			if err != nil {
				return &AnswerError{ID: wait.ID, Err: err}
			}
			record := r.settleRecord(journal.OpenArm{Action: call, Wait: wait, Arm: s.Won})
			record.Value, record.By, record.Senders, record.Time = value, s.By, s.Senders, cmp.Or(s.At, record.Time)
			woken = appendWoken(woken, call)
			if err := log.Write(call, &record); err != nil {
				return err
			}
		}
		return nil
	})
	return woken, err
}

// checkSettlement returns the value to record, if the wait can end so.
func checkSettlement(call *journal.Action, wait *journal.Wait, s link.Settlement) (json.RawMessage, error) {
	if s.Won < 0 || s.Won >= len(wait.Arms) {
		return nil, misuse("the wait has no case %d", s.Won)
	}
	switch won := wait.Arms[s.Won]; {
	case won.Question != nil:
		if q := won.Question; q.Deadline != 0 && jsondiff.Objects(Values{"": q.Default}, Values{"": s.Value}) == nil {
			return q.Default, nil // which need not meet the schema
		}
		return checkValue(won.Question, s.Value)
	case won.Topic == "":
		return nil, nil
	case journal.ParseKey(call.Name).Kind == journal.CallDrain && json.Unmarshal(s.Value, new([]json.RawMessage)) != nil:
		return nil, misuse("the signals of a drain must be an array")
	default:
		return codec.Marshal(s.Value)
	}
}

// relay is what a called thread has in place of a mailbox.
type relay struct {
	// offered means that the caller has a mailbox, from which it can give signals.
	offered bool
	// box, unless nil, is where its settlements arrive in mid-run.
	box store.Mailbox
	// told is the last record after which it was told to look.
	told int64
}

func (r *run) openRelay() {
	m := &r.mail
	m.relay.offered = r.control.Entry != nil && r.control.Entry.Mailbox
	m.relay.box, _ = store.As[store.Mailbox](r.thread.store)
	if r.lease.Info.Unread == 0 {
		m.seen = r.lease.Info.LastMail
	} else {
		r.live.dirty = true
	}
}

// recordRelayed records what the caller has sent since the run began. The caller holds mail.mu.
func (r *run) recordRelayed(ctx context.Context) (woken []wokenAction, err error) {
	m := &r.mail
	if m.relay.box == nil {
		return nil, nil
	}
	letters, err := journal.ReadMail(ctx, m.relay.box, r.thread.id, store.MailQuery{After: m.seen})
	if err != nil {
		return nil, err
	}
	for _, l := range letters {
		m.seen = l.Seq
		var settled link.Settlements
		if l.Topic != link.RelayTopic || json.Unmarshal(l.Value, &settled) != nil {
			continue
		}
		more, err := r.recordSettled(settled)
		if err != nil && !has[*AnswerError](err) { // the next entry reports one that does not fit
			return nil, err
		}
		woken = append(woken, more...)
		r.log.DiscardMail(l)
	}
	return woken, nil
}

// tellCaller has the caller look at the waits, once they are durable.
func (r *run) tellCaller() error {
	var changed bool
	r.log.Look(func(*journal.Waits) {
		head := r.log.Machine.Head()
		changed, r.mail.relay.told = head > r.mail.relay.told, head
	})
	if !changed || r.listener == nil {
		return nil
	}
	if err := r.log.Flush(); err != nil {
		return err
	}
	r.listener.send(CustomEvent{Value: link.WaitsChanged{}})
	return nil
}

// openDrain has the caller do a drain, which must pause until it has.
func (r *run) openDrain(call *journal.Action, topic string) error {
	wait := &journal.Wait{ID: r.log.Machine.ID(call), Arms: []journal.Arm{{Topic: topic}}}
	if err := r.log.Write(call, &journal.Record{Kind: journal.KindWait, Time: r.now(), Extra: journal.Extra{Wait: wait}}); err != nil {
		return err
	}
	return r.waitOpened(0)
}
