package langgraph

import (
	"encoding/json"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/server/internal/core"
)

// toolWatcher sees tool calls start and end. The task of a call is known by the
// item {tool, id} that it is sent, as an agent's is. In other graphs a call is
// seen to start only when its result is written.
type toolWatcher struct {
	*core.EventWriter
	// open are the calls that have no result yet, and running those that were seen to start.
	open    map[string]chat.ToolCall
	running map[string]bool
	// report is given the message that ends a call, if there is one.
	report func(task fermata.TaskInfo, call chat.ToolCall, event wire.ToolEvent, result *chat.Message)
}

func toolsMode(w *core.EventWriter) func(fermata.Event) {
	return watchTools(w, func(task fermata.TaskInfo, call chat.ToolCall, event wire.ToolEvent, _ *chat.Message) {
		event.CallID, event.Name, event.Task = call.ID, call.Name, core.Hops(task.Path)[len(task.Path)-1]
		w.Add(wire.ModeTools, core.Above(task), event)
	})
}

func watchTools(w *core.EventWriter, report func(fermata.TaskInfo, chat.ToolCall, wire.ToolEvent, *chat.Message)) func(fermata.Event) {
	t, stated := toolWatcher{w, map[string]chat.ToolCall{}, map[string]bool{}, report}, false
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.StateEvent[fermata.Values]:
			if !stated {
				t.read(nil, messagesIn(w, w.Graph.Name(), e.State))
			}
			stated = true
		case fermata.UpdateEvent:
			t.read(&e.Task, messagesIn(w, e.Task.Graph, updateOf(e.Writes)))
		case fermata.TaskStartEvent:
			if call, ok := t.callOf(e.Task); ok {
				t.start(e.Task, call)
			}
		case fermata.TaskEndEvent:
			if e.Outcome != fermata.OutcomeFailed {
				return
			}
			if call, ok := t.callOf(e.Task); ok && t.running[call.ID] {
				t.end(e.Task, call, wire.ToolEvent{Event: wire.ToolError, Error: wire.Raw(core.WithoutStack(e.Err.Error()))}, nil)
			}
		}
	}
}

// callOf gives no arguments for a call that a subgraph made in an earlier run.
func (t toolWatcher) callOf(task fermata.TaskInfo) (chat.ToolCall, bool) {
	var item struct{ Tool, ID string }
	if json.Unmarshal(task.Item, &item) != nil || item.ID == "" || item.Tool == "" {
		return chat.ToolCall{}, false
	}
	if _, known := t.open[item.ID]; !known {
		t.open[item.ID] = chat.ToolCall{ID: item.ID, Name: item.Tool}
	}
	return t.open[item.ID], true
}

// read notes the calls among messages, and reports the results if a task wrote them.
func (t toolWatcher) read(task *fermata.TaskInfo, messages []chat.Message) {
	answered := map[string]bool{}
	for _, m := range messages {
		answered[m.ToolCallID] = true
	}
	for _, m := range messages {
		for _, call := range slices.Concat(m.ToolCalls, m.InvalidToolCalls) {
			// A subgraph's writes come again as its parent's, with calls and results together.
			if !answered[call.ID] {
				t.open[call.ID] = call
			}
		}
		call, open := t.open[m.ToolCallID]
		if delete(t.open, m.ToolCallID); !open || task == nil {
			continue
		}
		t.start(*task, call)
		if m.Status == "error" {
			t.end(*task, call, wire.ToolEvent{Event: wire.ToolError, Error: m.Content}, &m)
		} else {
			t.end(*task, call, wire.ToolEvent{Event: wire.ToolEnd, Output: m.Content}, &m)
		}
	}
}

func (t toolWatcher) start(task fermata.TaskInfo, call chat.ToolCall) {
	if !t.running[call.ID] {
		t.running[call.ID] = true
		t.report(task, call, wire.ToolEvent{Event: wire.ToolStart, Input: call.Args}, nil)
	}
}

func (t toolWatcher) end(task fermata.TaskInfo, call chat.ToolCall, event wire.ToolEvent, result *chat.Message) {
	delete(t.running, call.ID)
	t.report(task, call, event, result)
}
