package langgraph

import (
	"maps"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

// messagesIn returns the messages in a state, or in an update to one.
func messagesIn(w *core.EventWriter, graph string, values fermata.Values) (messages []chat.Message) {
	for _, field := range slices.Sorted(maps.Keys(values)) {
		if w.Shapes.HoldsMessages(graph, field, values[field]) {
			messages = append(messages, chat.Messages(values[field])...)
		}
	}
	return slices.DeleteFunc(messages, func(m chat.Message) bool { return m.Type == chat.TypeRemove })
}

func messageOrigin(w *core.EventWriter, task fermata.TaskInfo) wire.MessageOrigin {
	return wire.MessageOrigin{
		Node: task.Node, Step: task.Step, TaskNS: core.Namespace(task.Path), NS: core.Namespace(task.Path),
		RunID: w.Run.ID, ThreadID: w.Run.Thread, GraphID: w.Run.Graph, AssistantID: w.Run.Request.AssistantID,
	}
}

// messagesTupleMode sends each message once: piece by piece if it is streamed, and otherwise whole.
func messagesTupleMode(w *core.EventWriter) func(fermata.Event) {
	sent := map[string]bool{}
	send := func(task fermata.TaskInfo, m chat.Message) {
		sent[m.ID] = true
		w.Add(wire.ModeMessages, core.Above(task), []any{m, messageOrigin(w, task)})
	}
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.CustomEvent:
			if chunk, ok := e.Value.(llm.Chunk); ok {
				send(e.Task, chat.EncodeChunk(chunk))
			}
		case fermata.UpdateEvent:
			for _, m := range messagesIn(w, e.Task.Graph, updateOf(e.Writes)) {
				if !sent[m.ID] {
					send(e.Task, m)
				}
			}
		}
	}
}

// messagesMode sends a message again and again as it grows, and then complete.
func messagesMode(w *core.EventWriter) func(fermata.Event) {
	growing, complete, started := map[string]*llm.Message{}, map[string]bool{}, false
	introduce := func(task fermata.TaskInfo, id string) {
		w.Add("messages/metadata", core.Above(task), map[string]any{id: map[string]any{"metadata": messageOrigin(w, task)}})
	}
	finish := func(task fermata.TaskInfo, messages []chat.Message) {
		for _, m := range messages {
			if complete[m.ID] {
				continue
			}
			if growing[m.ID] == nil {
				introduce(task, m.ID)
			}
			complete[m.ID] = true
			delete(growing, m.ID)
			w.Add("messages/complete", core.Above(task), []chat.Message{m})
		}
	}
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.StateEvent[fermata.Values]:
			if !started {
				finish(fermata.TaskInfo{}, messagesIn(w, w.Graph.Name(), e.State))
			}
			started = true
		case fermata.UpdateEvent:
			finish(e.Task, messagesIn(w, e.Task.Graph, updateOf(e.Writes)))
		case fermata.CustomEvent:
			chunk, ok := e.Value.(llm.Chunk)
			if !ok || chunk.Discard {
				return
			}
			if growing[chunk.ID] == nil {
				growing[chunk.ID] = &llm.Message{ID: chunk.ID, Name: chunk.Name, Role: llm.RoleAssistant}
				introduce(e.Task, chunk.ID)
			}
			grow(growing[chunk.ID], chunk)
			w.Add("messages/partial", core.Above(e.Task), []chat.Message{chat.Encode(*growing[chunk.ID])})
		}
	}
}

func grow(m *llm.Message, chunk llm.Chunk) {
	m.Text += chunk.Text
	if chunk.Reasoning != "" {
		if len(m.Reasoning) == 0 {
			m.Reasoning = make([]llm.Reasoning, 1)
		}
		m.Reasoning[0].Text += chunk.Reasoning
	}
	if piece := chunk.ToolCall; piece != nil && piece.Index >= 0 && piece.Index < web.MaxPage {
		for len(m.ToolCalls) <= piece.Index {
			m.ToolCalls = append(m.ToolCalls, llm.ToolCall{})
		}
		call := &m.ToolCalls[piece.Index]
		call.ID, call.Name, call.Args = call.ID+piece.ID, call.Name+piece.Name, call.Args+piece.Args
	}
}
