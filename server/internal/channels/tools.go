package channels

import (
	"slices"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
)

// toolCall is a call that a reply made, and that has no result yet.
type toolCall struct {
	chat.ToolCall
	started bool
}

// expect keeps track of which calls a conversation leaves open.
func (t *Teller) expect(m chat.Message) {
	delete(t.calls, m.ToolCallID)
	for _, call := range slices.Concat(m.ToolCalls, m.InvalidToolCalls) {
		if t.calls[call.ID] == nil {
			t.calls[call.ID] = &toolCall{ToolCall: call}
		}
	}
}

// startTool knows the task of a call by the call's ID in its input, as an agent's has it.
// In other graphs a call is seen to start only when it ends.
func (t *Teller) startTool(ns []string, task wire.TaskStarted) {
	if call := t.calls[decode[wire.Object](task.Input).Text("id")]; call != nil {
		t.callOf[task.ID] = call.ID
		t.announce(ns, task.Name, call)
	}
}

func (t *Teller) announce(ns []string, node string, call *toolCall) {
	if !call.started {
		call.started = true
		t.emit(tools, ns, node, data{"event": "tool-started", "tool_call_id": call.ID, "tool_name": call.Name, "input": call.Args})
	}
}

func (t *Teller) finishTool(ns []string, node string, result chat.Message) {
	call := t.calls[result.ToolCallID]
	if call == nil {
		return
	}
	delete(t.calls, call.ID)
	t.announce(ns, node, call)
	if result.Status == "error" {
		t.emit(tools, ns, node, data{"event": "tool-error", "tool_call_id": call.ID, "message": decode[string](result.Content)})
		return
	}
	t.emit(tools, ns, node, data{"event": "tool-finished", "tool_call_id": call.ID, "output": result.Content})
}

// failTool leaves the call open, as its task may be tried again.
func (t *Teller) failTool(ns []string, task wire.TaskEnded) {
	if call := t.calls[t.callOf[task.ID]]; call != nil {
		call.started = false
		t.emit(tools, ns, task.Name, data{"event": "tool-error", "tool_call_id": call.ID, "message": *task.Error})
	}
}
