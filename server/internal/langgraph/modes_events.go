package langgraph

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
)

// callbacks tells a run as LangChain's astream_events does: the graph and each
// task are chains, with the replies of models and the calls of tools inside them.
// Subgraphs' events are in the same stream, and known by their metadata.
type callbacks struct {
	*core.EventWriter
	started bool
	inputs  states
	// outputs holds the update of each task that has written one and not yet ended.
	outputs map[string]wire.Object
	// streaming holds, by task, the replies that have begun and not ended. told has all that have begun.
	streaming map[string][]string
	told      map[string]bool
}

type fields = map[string]any

func eventsMode(w *core.EventWriter) func(fermata.Event) {
	c := &callbacks{EventWriter: w, inputs: states{}, outputs: map[string]wire.Object{}, streaming: map[string][]string{}, told: map[string]bool{}}
	tools := watchTools(w, c.tool)
	return func(event fermata.Event) {
		if !c.started {
			c.started = true
			c.add(c.ofGraph("on_chain_start", fields{"input": w.Run.Request.Input}))
		}
		c.inputs.note(event)
		// A task starts before its tool does, and ends after it.
		if e, ok := event.(fermata.TaskStartEvent); ok {
			c.inputs.addInput(w, wire.ModeEvents, nil, e.Task, func(input json.RawMessage) any {
				return c.ofTask(e.Task, "on_chain_start", fields{"input": input})
			})
		}
		tools(event)
		c.tell(event)
	}
}

func (c *callbacks) tell(event fermata.Event) {
	switch e := event.(type) {
	case fermata.CustomEvent:
		if chunk, ok := e.Value.(llm.Chunk); ok {
			c.chunk(e.Task, chunk)
		} else {
			c.custom(e.Task, e.Value)
		}
	case fermata.UpdateEvent:
		c.outputs[taskID(e.Task)] = update(c.EventWriter, e)
		for _, m := range messagesIn(c.EventWriter, e.Task.Graph, updateOf(e.Writes)) {
			if m.Type == "ai" {
				c.reply(e.Task, m)
			}
		}
	case fermata.TaskEndEvent:
		c.endTask(e)
	case fermata.ResultEvent[fermata.Values]:
		if e.Status != fermata.StatusFailed {
			c.AddState(wire.ModeEvents, nil, c.Graph.ID, e.State, func(state wire.Object) any {
				return c.ofGraph("on_chain_end", fields{"output": state})
			})
		}
	}
}

func (c *callbacks) add(callback wire.Callback) { c.Add(wire.ModeEvents, nil, callback) }

func (c *callbacks) ofGraph(event string, data any) wire.Callback {
	return wire.Callback{Event: event, Name: c.Graph.ID, ID: c.Run.ID, Metadata: messageOrigin(c.EventWriter, fermata.TaskInfo{}), Data: data}
}

func (c *callbacks) ofTask(task fermata.TaskInfo, event string, data any) wire.Callback {
	parents := []string{c.Run.ID}
	for _, hop := range core.Above(task) {
		parents = append(parents, hop.Task)
	}
	return wire.Callback{
		Event: event, Name: task.Node, ID: taskID(task), Parents: parents, Tags: []string{"graph:step:" + strconv.Itoa(task.Step)},
		Metadata: messageOrigin(c.EventWriter, task), Data: data,
	}
}

// within logs a callback of some work inside a task.
func (c *callbacks) within(task fermata.TaskInfo, event, name, id string, data any) {
	callback := c.ofTask(task, event, data)
	callback.Name, callback.ID, callback.Parents, callback.Tags = name, id, append(callback.Parents, callback.ID), nil
	c.add(callback)
}

func (c *callbacks) endTask(e fermata.TaskEndEvent) {
	id, data := taskID(e.Task), fields{}
	for _, reply := range slices.Clone(c.streaming[id]) { // those that the task did not keep
		c.endReply(e.Task, reply, nil)
	}
	if output, wrote := c.outputs[id]; wrote {
		data["output"] = output
	}
	delete(c.outputs, id)
	delete(c.streaming, id)
	if e.Outcome != fermata.OutcomeFailed {
		c.add(c.ofTask(e.Task, "on_chain_end", data))
	}
}

const modelName = "model"

func (c *callbacks) chunk(task fermata.TaskInfo, chunk llm.Chunk) {
	if chunk.Discard {
		c.endReply(task, chunk.ID, nil)
		return
	}
	if !c.told[chunk.ID] {
		c.told[chunk.ID], c.streaming[taskID(task)] = true, append(c.streaming[taskID(task)], chunk.ID)
		c.within(task, "on_chat_model_start", modelName, chunk.ID, fields{})
	}
	c.within(task, "on_chat_model_stream", modelName, chunk.ID, fields{"chunk": chat.EncodeChunk(chunk)})
}

// reply ends a reply that a task has written. One that was not streamed is sent in
// chunks first, since front ends read nothing else.
func (c *callbacks) reply(task fermata.TaskInfo, m chat.Message) {
	if whole, err := chat.Decode(wire.Raw(m)); err == nil && !c.told[m.ID] {
		c.chunk(task, llm.Chunk{ID: m.ID, Name: m.Name, Text: whole.Text})
		for i, call := range whole.ToolCalls {
			c.chunk(task, llm.Chunk{ID: m.ID, Name: m.Name, ToolCall: &llm.ToolCallChunk{Index: i, ID: call.ID, Name: call.Name, Args: call.Args}})
		}
	}
	c.endReply(task, m.ID, &m)
}

// endReply ends a reply that the task is streaming, with its message if it became one.
func (c *callbacks) endReply(task fermata.TaskInfo, id string, m *chat.Message) {
	open := c.streaming[taskID(task)]
	i := slices.Index(open, id)
	if i < 0 {
		return
	}
	c.streaming[taskID(task)] = slices.Delete(open, i, i+1)
	last := chat.EncodeChunk(llm.Chunk{ID: id, Discard: m == nil})
	last.Usage = core.Deref(m).Usage
	c.within(task, "on_chat_model_stream", modelName, id, fields{"chunk": last})
	c.within(task, "on_chat_model_end", modelName, id, fields{"output": m})
}

func (c *callbacks) tool(task fermata.TaskInfo, call chat.ToolCall, event wire.ToolEvent, result *chat.Message) {
	name, data := event.Event, fields{"input": call.Args}
	if result != nil {
		name, data["output"] = wire.ToolEnd, result
	} else if event.Error != nil {
		data["error"] = event.Error
	}
	c.within(task, name, call.Name, call.ID, data)
}

// custom gives a value of the form {name, payload} that name, as the channel custom does.
func (c *callbacks) custom(task fermata.TaskInfo, value any) {
	name := "custom"
	var members wire.Object
	if data, err := json.Marshal(value); err == nil && json.Unmarshal(data, &members) == nil &&
		len(members) == 2 && members["payload"] != nil && members.Text("name") != "" {
		name, value = members.Text("name"), members["payload"]
	}
	c.within(task, "on_custom_event", name, taskID(task), value)
}
