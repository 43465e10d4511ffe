package channels

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/server/internal/queue"
)

// Teller retells one run. Call Start, then Entry with the log in order, then End.
type Teller struct {
	run  *queue.Run
	turn int64
	send func(Event)
	next int64

	// subgraphs are those that have started and not ended, outermost first.
	subgraphs [][]string
	drafts    []*draft
	// stated means that the root graph's values have been told.
	stated bool
	// callOf holds the ID of the tool call that a task is running, by "node:id".
	callOf map[string]string
}

// NewTeller returns a teller of a run that has the given turn on its thread.
func NewTeller(run *queue.Run, turn int64, send func(Event)) *Teller {
	return &Teller{run: run, turn: turn, send: send, next: Before(turn) + 1, callOf: map[string]string{}}
}

func (t *Teller) emit(method string, ns []string, node string, data any) {
	t.tell(Event{Method: method, Params: Params{Namespace: ns, Node: node, Data: data}})
}

func (t *Teller) tell(event Event) {
	event.Type, event.ID, event.Seq = "event", eventID(t.run.ID, t.next), t.next
	t.next++
	t.send(event)
}

// Start tells that the run has begun, and which questions it answers.
func (t *Teller) Start() {
	t.emit(lifecycle, nil, "", data{"event": "running", "graph_name": t.run.Graph})
	if command := t.run.Request.Command; command != nil && command.Resume != nil {
		t.emit(input+".answered", nil, "", data{"interrupt_ids": slices.Sorted(maps.Keys(command.Answers()))})
	}
}

// Entry tells one entry of the log.
func (t *Teller) Entry(entry runs.Event) {
	t.next = max(t.next, firstSeq(t.turn, entry.ID))
	parts := strings.Split(entry.Name, "|")
	mode, ns := parts[0], parts[1:]
	t.enter(ns)
	switch mode {
	case wire.EventMetadata: // a new attempt, which streams its messages afresh
		t.endDrafts(func(*draft) bool { return true }, "the run was taken over")
	case wire.ModeValues:
		t.values(ns, entry.Data)
	case wire.ModeUpdates:
		t.updates(ns, decode[wire.Object](entry.Data))
	case wire.ModeMessages:
		pair := decode[[2]json.RawMessage](entry.Data)
		t.message(ns, decode[chat.Message](pair[0]), decode[wire.MessageOrigin](pair[1]))
	case wire.ModeTasks:
		t.task(ns, entry.Data)
	case wire.ModeTools:
		t.tool(ns, decode[wire.ToolEvent](entry.Data))
	case wire.ModeCheckpoints:
		if state := decode[wire.State](entry.Data); state.Checkpoint != nil {
			t.emit(checkpoints, ns, "", state.Summary())
		}
	case wire.ModeCustom:
		t.custom(ns, entry.Data)
	}
}

// End tells how the run ended. It asks for the run's last values only if the log had none.
func (t *Teller) End(outcome queue.Outcome, lastValues func() (wire.Object, error)) error {
	t.next = max(t.next, endingSeq(t.turn))
	end, problem := data{"event": "completed", "graph_name": t.run.Graph}, ""
	switch {
	case outcome.Error != nil:
		end["event"], end["error"], end["code"], problem = "failed", outcome.Error.Message, outcome.Error.Code, outcome.Error.Message
	case outcome.Status == wire.RunInterrupted:
		end["event"], problem = "interrupted", "the run was cancelled"
	case outcome.Paused:
		end["event"] = "interrupted"
	}
	t.endDrafts(func(*draft) bool { return true }, problem)
	t.leave(func([]string) bool { return true }, data{"event": end["event"]})
	if problem == "" && !t.stated {
		values, err := lastValues()
		if err != nil {
			return err
		}
		t.values(nil, wire.Raw(values))
	}
	if problem == "" {
		t.ask(outcome.Interrupts)
	}
	t.emit(lifecycle, nil, "", end)
	return nil
}

// ask tells every question at the root, since an answer needs only its ID.
func (t *Teller) ask(questions []wire.Interrupt) {
	for _, question := range questions {
		// Python reads value, and JavaScript payload.
		t.emit(input+".requested", nil, "", data{
			"interrupt_id": question.ID, "payload": question.Value, "value": question.Value, "response_schema": question.Schema,
		})
	}
}

func (t *Teller) values(ns []string, state json.RawMessage) {
	if bytes.Contains(state, []byte(wire.KeyInterrupt)) {
		fields := decode[wire.Object](state)
		delete(fields, wire.KeyInterrupt)
		state = wire.Raw(fields)
	}
	t.endDrafts(func(d *draft) bool { return slices.Equal(d.ns, ns) }, "")
	t.stated = t.stated || len(ns) == 0
	t.emit(values, ns, "", state)
}

func (t *Teller) updates(ns []string, byNode wire.Object) {
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		if node == wire.KeyInterrupt {
			continue
		}
		for _, m := range messagesIn(byNode.Child(node)) {
			t.finishAs(m)
		}
		t.emit(updates, ns, node, data{"node": node, "values": byNode[node]})
	}
}

// messagesIn returns the messages in a state, or in an update to one.
func messagesIn(fields wire.Object) (found []chat.Message) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if bytes.HasPrefix(fields[name], []byte(`[{"type":`)) {
			found = append(found, decode[[]chat.Message](fields[name])...)
		}
	}
	return found
}

// custom gives a value of the form {name, payload} the channel "custom:name".
func (t *Teller) custom(ns []string, value json.RawMessage) {
	event := Event{Method: custom, Params: Params{Namespace: ns, Data: data{"payload": value}}}
	if members := decode[wire.Object](value); len(members) == 2 && members["payload"] != nil && members.Text("name") != "" {
		event.name, event.Params.Data = members.Text("name"), value
	}
	t.tell(event)
}

func (t *Teller) task(ns []string, raw json.RawMessage) {
	ended := decode[wire.TaskEnded](raw)
	if ended.Outcome == "" {
		t.emit(tasks, ns, ended.Name, raw)
		return
	}
	end, problem := data{"event": "completed"}, ""
	switch {
	case len(ended.Interrupts) > 0 || ended.Outcome == "held" || ended.Outcome == "cancelled":
		end["event"] = "interrupted"
	case ended.Error != nil:
		end["event"], end["error"] = "failed", *ended.Error
	}
	if ended.Error != nil && len(ended.Interrupts) == 0 {
		problem = *ended.Error
	}
	hop := ended.Name + ":" + ended.ID
	t.endDrafts(func(d *draft) bool { return strings.HasSuffix(d.task, hop) }, problem)
	t.leave(func(inner []string) bool { return slices.Contains(inner, hop) }, end)
	delete(t.callOf, hop)
	t.emit(tasks, ns, ended.Name, raw)
}

func (t *Teller) tool(ns []string, e wire.ToolEvent) {
	event := data{"tool_call_id": e.CallID, "tool_name": e.Name}
	switch e.Event {
	case wire.ToolStart:
		event["event"], event["input"], t.callOf[e.Task] = "tool-started", e.Input, e.CallID
	case wire.ToolEnd:
		event["event"], event["output"] = "tool-finished", e.Output
	default:
		event["event"], event["message"] = "tool-error", decode[string](e.Error)
	}
	t.emit(tools, ns, nodeOf(e.Task), event)
}

// enter tells the start of each subgraph on the way to a namespace.
func (t *Teller) enter(ns []string) {
	for depth, hop := range ns {
		inner := ns[:depth+1]
		if slices.ContainsFunc(t.subgraphs, func(known []string) bool { return slices.Equal(known, inner) }) {
			continue
		}
		t.subgraphs = append(t.subgraphs, inner)
		start := data{"event": "started", "graph_name": nodeOf(hop)}
		if call := t.callOf[hop]; call != "" {
			start["cause"] = data{"type": "toolCall", "tool_call_id": call}
		}
		t.emit(lifecycle, inner, "", start)
	}
}

// leave tells the end of the chosen subgraphs, innermost first.
func (t *Teller) leave(chosen func(ns []string) bool, end data) {
	for _, ns := range slices.Backward(t.subgraphs) {
		if chosen(ns) {
			t.emit(lifecycle, ns, "", end)
		}
	}
	t.subgraphs = slices.DeleteFunc(t.subgraphs, chosen)
}
