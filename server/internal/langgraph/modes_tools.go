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
}

func toolsMode(w *core.EventWriter) func(fermata.Event) {
	t, stated := toolWatcher{w, map[string]chat.ToolCall{}, map[string]bool{}}, false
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
			if call, ok := t.callOf(e.Task); ok && e.Outcome == fermata.OutcomeFailed && t.running[call.ID] {
				t.end(e.Task, call, wire.ToolEvent{Event: wire.ToolError, Error: wire.Raw(core.WithoutStack(e.Err.Error()))})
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
			t.end(*task, call, wire.ToolEvent{Event: wire.ToolError, Error: m.Content})
		} else {
			t.end(*task, call, wire.ToolEvent{Event: wire.ToolEnd, Output: m.Content})
		}
	}
}

func (t toolWatcher) start(task fermata.TaskInfo, call chat.ToolCall) {
	if !t.running[call.ID] {
		t.running[call.ID] = true
		t.report(task, call, wire.ToolEvent{Event: wire.ToolStart, Input: call.Args})
	}
}

func (t toolWatcher) end(task fermata.TaskInfo, call chat.ToolCall, event wire.ToolEvent) {
	delete(t.running, call.ID)
	t.report(task, call, event)
}

func (t toolWatcher) report(task fermata.TaskInfo, call chat.ToolCall, event wire.ToolEvent) {
	event.CallID, event.Name, event.Task = call.ID, call.Name, core.Hops(task.Path)[len(task.Path)-1]
	t.Add(wire.ModeTools, core.Above(task), event)
}
