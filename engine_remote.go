package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/jsondiff"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/store"
)

// This file has both ends of the call of a graph in another process. Package remote carries
// what goes between them. First comes the task that stands in for the graph.

// isRemote reports whether the graph's nodes are really in another process.
func (p *program) isRemote() bool { return p.nodes[link.StandIn] != nil }

// remoteCaller is a task that stands in for a graph in another process.
type remoteCaller struct{ *task }

var _ link.Caller = remoteCaller{}

func (c remoteCaller) Call() link.Call {
	g := c.graph
	call := link.Call{
		Key: c.idempotencyKey(), Attempt: c.action.Attempts + 1, Remembered: g.frame.Remember != "", Listening: g.listener != nil,
		Durability: string(g.options.Durability), StepLimit: g.stepLimit,
		Reached:     c.action.Calls[reachKey] != nil,
		BreakBefore: g.breakpointsInside(g.options.BreakBefore), BreakAfter: g.breakpointsInside(g.options.BreakAfter),
	}
	call.Wake, call.Recover, call.Mailbox, call.Requester = c.wakeOnly, g.recovers, g.mail.available(), g.log.Machine.Requester
	call.Senders = g.senders()
	if l := g.log.Machine.Cancellation; g.frame.Cancelled && l != nil {
		// This is the graph's undo, and belongs to the call that the step before it made.
		call.Key = journal.IdempotencyKey(g.thread.id, g.log.Machine.AddressAt(c.action, g.frame.Step-1))
		call.Cancel = &link.Settlement{Value: l.Value, By: l.By, At: l.Sent}
	}
	c.describeSettled(&call)
	return call
}

// breakpointsInside returns the breakpoints inside this graph, as it would name them at the root.
func (g *graphRun) breakpointsInside(breakpoints []string) (inside []string) {
	for _, path := range breakpoints {
		if rest, ok := strings.CutPrefix(path, g.path); ok {
			inside = append(inside, rest)
		}
	}
	return inside
}

func (c remoteCaller) Flush() error { return cmp.Or(c.graph.log.Flush(), c.graph.lease.Confirm()) }

var reachKey = journal.Key{Kind: journal.CallDo, Name: "reach"}.String()

func (c remoteCaller) Reach() error {
	g := c.graph
	if call, outcome := g.log.Call(c.action, reachKey); outcome != journal.Done {
		record := journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: g.now(), Value: json.RawMessage("true")}
		if err := g.log.Write(call, &record); err != nil {
			return err
		}
	}
	return g.flushByMode()
}

func (c remoteCaller) State() (link.Values, error) {
	values, err := c.graph.program.schema.Encode(c.draft.State)
	return values, stateError("", err)
}

func (c remoteCaller) Input() ([]delta.Op, error) {
	g := c.graph
	last, _ := g.log.Recall(c.action, g.frame.Remember)
	before, err := g.program.decode(last.State, last.Typed)
	if err != nil {
		return nil, err
	}
	draft := g.program.schema.Draft(before)
	draft.Become(g.state)
	writes, err := draft.Writes()
	return writes, stateError("", err)
}

func (c remoteCaller) Replay(writes []delta.Op) error { return stateError("", c.draft.Replay(writes)) }

func (c remoteCaller) Become(values link.Values) error {
	whole, err := c.State()
	if err != nil {
		return err
	}
	maps.Copy(whole, values)
	target, err := c.graph.program.schema.DecodeValues(whole)
	if err == nil {
		c.draft.Become(target)
	}
	return stateError("", err)
}

func storedQuestion(q link.Question) journal.Question {
	question := journal.Question{Value: q.Value, Schema: q.Schema, Within: q.Within, Rejected: q.Rejected, Name: q.Name, Audience: q.Audience, Excluded: q.Excluded}
	if len(question.Value) == 0 {
		question.Value = json.RawMessage("null")
	}
	if len(question.Schema) == 0 {
		question.Schema = json.RawMessage("{}")
	}
	if !q.Deadline.IsZero() && len(q.Default) > 0 {
		question.Deadline, question.Default = q.Deadline.UnixMicro(), q.Default
	}
	return question
}

func (c remoteCaller) Hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownCalls().held = true
}

func (c remoteCaller) Fail(err error) error { return c.callEnded(nil, journal.Failed, err) }

// ownField is the one field of the state in which [link.Memory.Own] is kept.
const ownField = "remote"

// memoryKeys are unlike those of any local call, whose names have no slash and an escaped "#".
func (c remoteCaller) memoryKeys() (own, innerPrefix string) {
	g := c.graph
	return g.frame.Remember + "#", g.firstPath + g.program.name + "//"
}

func (c remoteCaller) Recall() link.Memory {
	ownKey, prefix := c.memoryKeys()
	own, _ := c.graph.log.Recall(c.action, ownKey)
	return link.Memory{Own: own.State.Get(ownField), Inner: c.graph.log.RecallUnder(c.action, prefix)}
}

func (c remoteCaller) Remember(memory link.Memory) error {
	ownKey, prefix := c.memoryKeys()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownCalls().memory = journal.Memories{}
	for key, inner := range memory.Inner {
		c.memory[prefix+key] = inner
	}
	if memory.Own == nil || c.graph.frame.Remember == "" {
		return nil
	}
	doc, err := delta.Doc{}.Apply([]delta.Op{{Field: ownField, Kind: delta.Set, Value: memory.Own}})
	if err != nil {
		return fmt.Errorf("remember the remote graph: %w", err)
	}
	c.memory[ownKey] = journal.Memory{State: doc}
	return nil
}

func (c remoteCaller) Forward(event any) {
	listener := c.graph.listener
	if listener == nil {
		return
	}
	own := c.info()
	adopt := func(info *TaskInfo) {
		info.Thread, info.RunID = own.Thread, own.RunID
		info.Path = slices.Concat(own.Path[:len(own.Path)-1], info.Path)
	}
	switch e := event.(type) {
	case TaskStartEvent:
		adopt(&e.Task)
		listener.send(e)
	case UpdateEvent:
		adopt(&e.Task)
		listener.send(e)
	case CustomEvent:
		adopt(&e.Task)
		listener.send(e)
	case TaskEndEvent:
		adopt(&e.Task)
		listener.send(e)
	}
}

// Each of a remote graph's questions and waits has a mirror on the calling side: a call of
// the task that stands in for the graph. So this thread's clock and mailbox decide it like
// any other. A mirror's key holds the remote ID as its variant.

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

// What follows is the serving side: a thread that runs as the subgraph of one in another
// process. That caller settles all its questions and waits, in each entry and, while a run
// is at work, through the relay.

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
