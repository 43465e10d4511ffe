package fermata

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
)

// This file has the task that stands in for a graph in another process. Package remote
// carries the call, engine_mirror.go has its waits, and engine_called.go its other end.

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
