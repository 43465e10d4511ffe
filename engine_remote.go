package fermata

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/jsondiff"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/state"
)

// This file has the two ends of a call of a graph in another process: the task that
// stands in for it, and the verb that enters it there. Package remote carries the call.

// isRemote reports whether the graph's nodes are really in another process.
func (p *program) isRemote() bool { return p.nodes[link.StandIn] != nil }

// remoteCaller is a task that stands in for a graph in another process.
type remoteCaller struct{ *task }

var _ link.Caller = remoteCaller{}

func (c remoteCaller) Call() link.Call {
	g := c.graph
	call := link.Call{
		Key: c.idempotencyKey(), Attempt: c.action.Attempts + 1, Remembered: g.frame.Remember != "", Listening: g.listener != nil,
		Answers: link.Values{}, Durability: string(g.options.Durability), StepLimit: g.stepLimit,
		Reached:     c.action.Calls[reachKey] != nil,
		BreakBefore: g.breakpointsInside(g.options.BreakBefore), BreakAfter: g.breakpointsInside(g.options.BreakAfter),
	}
	for id, action := range c.asked() {
		call.Asked = true
		if ask := g.peek(action); ask.Outcome == journal.Done {
			call.Answers[id] = ask.Value
			c.noteRead(ask.Woken)
		}
	}
	return call
}

func (c remoteCaller) noteRead(answer int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownCalls().answersRead = max(c.answersRead, answer)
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

// asked returns the task's questions by their remote IDs.
func (c remoteCaller) asked() map[string]*journal.Action {
	asked := map[string]*journal.Action{}
	for key, call := range c.action.Calls {
		if key != reachKey {
			id, _ := url.PathUnescape(journal.ParseKey(key).Variant) // Ask escaped it
			asked[id] = call
		}
	}
	return asked
}

func (c remoteCaller) Ask(questions []link.Question) (paused bool) {
	asked := c.asked()
	for _, q := range questions {
		if asked[q.ID] == nil {
			// Keys sort by name and then occurrence, which here is by node and then as asked.
			key := journal.Key{Kind: journal.CallAsk, Occurrence: len(asked), Variant: url.PathEscape(q.ID)}
			if len(q.Within) > 0 {
				key.Name = q.Within[0].Node
			}
			asked[q.ID], _ = c.graph.log.Call(c.action, key.String())
		}
		// One that was answered during this entry has woken the task, which then sends the answer.
		if call := c.graph.peek(asked[q.ID]); call.Outcome != journal.Done || call.Woken > c.answersRead {
			_, paused = c.openQuestion(asked[q.ID], storedQuestion(q)), true // the attempt keeps the pause, or the failure
		}
	}
	return paused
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

// enterAsRemote begins a run of the root graph as the subgraph of one in another process.
func (o opening) enterAsRemote(from *link.Entry) error {
	switch m := o.log.Machine; {
	case m.Called():
		if err := o.carryOn(); err != nil {
			return err
		}
		return o.takeRemoteAnswers(from.Answers)
	case m.Root.Checkpoint.ID != 0:
		return misuse("a call of a remote graph needs a thread of its own")
	case from.State == nil:
		return misuse("the first entry of a call needs a state to start from")
	}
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

// takeRemoteAnswers takes the answers that are new. A caller cannot know which
// those are after a crash, so it sends all that it has.
func (o opening) takeRemoteAnswers(answers link.Values) (err error) {
	for _, call := range slices.Collect(o.frame.Open()) {
		q := call.Question
		if q == nil {
			continue
		}
		answer, given := answers[q.ID]
		switch {
		case !given:
			continue
		case q.Deadline != 0 && jsondiff.Objects(Values{"": q.Default}, Values{"": answer}) == nil:
			answer = q.Default // which need not meet the schema
		default:
			if answer, err = checkValue(q, answer); err != nil {
				return &AnswerError{ID: q.ID, Err: err}
			}
		}
		if err := o.log.Write(call, &journal.Record{Kind: journal.KindAnswer, Time: o.now(), Value: answer}); err != nil {
			return err
		}
	}
	return nil
}
