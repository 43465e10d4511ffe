package fermata

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/delta"
	"github.com/fermata/fermata/internal/journal"
	"github.com/fermata/fermata/internal/link"
)

// enterFromAfar starts the root graph as the subgraph of one in another process.
func (l *level) enterFromAfar(from *link.Entry) (entry *journal.Entry, err error) {
	entry = &journal.Entry{Graph: l.program.name, Version: l.program.version}
	for _, field := range l.program.schema.Fields {
		entry.Shared = append(entry.Shared, field.Name)
	}
	if len(from.Memory) > 0 {
		if err := json.Unmarshal(from.Memory, &entry.Memory); err != nil {
			return nil, misuse("the caller's remembered state: %w", err)
		}
	}
	if l.state, err = l.program.schema.DecodeValues(from.State); err == nil {
		entry.Seed, err = l.program.schema.Whole(l.state)
	}
	return entry, stateError("", err)
}

// remoteCaller is a task that stands in for a graph in another process.
type remoteCaller struct{ *task }

var _ link.Caller = remoteCaller{}

// memoryField is the one field of the state in which a remote graph's memory is kept.
const memoryField = "remote"

func (c remoteCaller) Key() string     { return c.key() }
func (c remoteCaller) Flush() error    { return c.level.log.Flush() }
func (c remoteCaller) Listening() bool { return c.level.listener != nil }

func (c remoteCaller) State() (link.Values, error) {
	values, err := c.level.program.schema.Encode(c.draft.State)
	return values, stateError(c.node.name, err)
}

func (c remoteCaller) Replay(writes []delta.Op) error {
	return stateError(c.node.name, c.draft.Replay(writes))
}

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
	return stateError(c.node.name, err)
}

func (c remoteCaller) question(id string) *journal.Action {
	return c.level.log.Call(c.action, journal.Key{Kind: journal.CallAsk, Name: id}.String())
}

func (c remoteCaller) Answer(id string) json.RawMessage { return c.question(id).Value }

func (c remoteCaller) Ask(q link.Question) (json.RawMessage, error) {
	call := c.question(q.ID)
	if call.Outcome == journal.Done {
		return call.Value, nil
	}
	question := journal.Question{Value: q.Value, Schema: q.Schema, Within: q.Within, Rejected: q.Rejected}
	if len(question.Schema) == 0 {
		question.Schema = json.RawMessage("{}")
	}
	if !q.Deadline.IsZero() && len(q.Default) > 0 {
		question.Deadline, question.Default = q.Deadline.UnixMicro(), q.Default
	}
	for _, part := range []json.RawMessage{question.Value, question.Schema, question.Default} {
		if part != nil && !json.Valid(part) {
			return nil, c.spoil(fmt.Errorf("the remote question %q is not JSON", q.ID))
		}
	}
	return nil, c.ask(call, question)
}

func (c remoteCaller) Hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = true
}

func (c remoteCaller) Fail(err error) error { return c.report(nil, journal.Failed, err) }

// memoryKey ends in a slash, which the key of no call does.
func (c remoteCaller) memoryKey() string { return c.level.firstNames + c.node.firstName + "/" }

func (c remoteCaller) Recall() json.RawMessage {
	memory, _ := c.level.log.Recall(c.action, c.memoryKey())
	return memory.State.Get(memoryField)
}

func (c remoteCaller) Remember(value json.RawMessage) {
	// Apply refuses only an empty value, and then there is nothing to remember.
	if doc, err := (delta.Doc{}).Apply([]delta.Op{{Field: memoryField, Kind: delta.Set, Value: value}}); err == nil {
		c.memory = journal.Memories{c.memoryKey(): {State: doc}}
	}
}

func (c remoteCaller) Forward(event any) {
	if !c.Listening() {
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
		c.level.listener.send(e)
	case UpdateEvent:
		adopt(&e.Task)
		c.level.listener.send(e)
	case CustomEvent:
		adopt(&e.Task)
		c.level.listener.send(e)
	case TaskEndEvent:
		adopt(&e.Task)
		e.Interrupts = nil // their IDs are the remote thread's
		c.level.listener.send(e)
	}
}
