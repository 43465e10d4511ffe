package fermata

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
)

// standsIn reports whether the graph's nodes are really in another process.
func (p *program) standsIn() bool { return p.nodes[link.StandIn] != nil }

// remoteCaller is a task that stands in for a graph in another process.
type remoteCaller struct{ *task }

var _ link.Caller = remoteCaller{}

func (c remoteCaller) Call() link.Call {
	l := c.level
	call := link.Call{
		Key: c.key(), Attempt: c.action.Attempts + 1, Remembered: l.frame.Remember != "", Listening: l.listener != nil,
		Answers: link.Values{}, Durability: string(l.options.Durability), StepLimit: l.stepLimit,
		Reached:     c.action.Calls[reachKey] != nil,
		BreakBefore: l.within(l.options.BreakBefore), BreakAfter: l.within(l.options.BreakAfter),
	}
	for id, ask := range c.asked() {
		if call.Asked = true; ask.Outcome == journal.Done {
			call.Answers[id] = ask.Value
		}
	}
	return call
}

// within returns the breakpoints inside this graph, as it would name them at the root.
func (l *level) within(breakpoints []string) (inside []string) {
	for _, path := range breakpoints {
		if rest, ok := strings.CutPrefix(path, l.names); ok {
			inside = append(inside, rest)
		}
	}
	return inside
}

func (c remoteCaller) Flush() error { return c.level.log.Flush() }

var reachKey = journal.Key{Kind: journal.CallDo, Name: "reach"}.String()

func (c remoteCaller) Reach() error {
	l := c.level
	if call := l.log.Call(c.action, reachKey); call.Outcome != journal.Done {
		record := journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Time: l.now(), Value: json.RawMessage("true")}
		if err := l.log.Write(call, &record); err != nil {
			return err
		}
	}
	return l.settle()
}

func (c remoteCaller) State() (link.Values, error) {
	values, err := c.level.program.schema.Encode(c.draft.State)
	return values, stateError("", err)
}

func (c remoteCaller) Input() ([]delta.Op, error) {
	l := c.level
	last, _ := l.log.Recall(c.action, l.frame.Remember)
	before, err := l.program.decode(last.State, last.Typed)
	if err != nil {
		return nil, err
	}
	draft := l.program.schema.Draft(before)
	draft.Become(l.state)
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
	target, err := c.level.program.schema.DecodeValues(whole)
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
			asked[q.ID] = c.level.log.Call(c.action, key.String())
		}
		if call := asked[q.ID]; call.Outcome != journal.Done {
			_, paused = c.ask(call, storedQuestion(q)), true // the scope keeps the pause, or the failure
		}
	}
	return paused
}

func storedQuestion(q link.Question) journal.Question {
	question := journal.Question{Value: q.Value, Schema: q.Schema, Within: q.Within, Rejected: q.Rejected}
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
	c.keep().held = true
}

func (c remoteCaller) Fail(err error) error { return c.report(nil, journal.Failed, err) }

// ownField is the one field of the state in which [link.Memory.Own] is kept.
const ownField = "remote"

// memoryKeys are unlike those of any local call, whose names have no slash and an escaped "#".
func (c remoteCaller) memoryKeys() (own, innerPrefix string) {
	l := c.level
	return l.frame.Remember + "#", l.firstNames + l.program.name + "//"
}

func (c remoteCaller) Recall() link.Memory {
	ownKey, prefix := c.memoryKeys()
	own, _ := c.level.log.Recall(c.action, ownKey)
	return link.Memory{Own: own.State.Get(ownField), Inner: c.level.log.RecallUnder(c.action, prefix)}
}

func (c remoteCaller) Remember(memory link.Memory) error {
	ownKey, prefix := c.memoryKeys()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keep().memory = journal.Memories{}
	for key, inner := range memory.Inner {
		c.memory[prefix+key] = inner
	}
	if memory.Own == nil || c.level.frame.Remember == "" {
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
	listener := c.level.listener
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
