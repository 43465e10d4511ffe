package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
)

// callFermata makes one run, which does no harm if it repeats an earlier one: the
// server starts the graph only on a new thread, and takes only answers that are new.
func (e *entry) callFermata(ctx context.Context) error {
	memory := e.caller.Recall()
	r, err := e.fermataRequest(ctx, memory)
	if err != nil {
		return err
	}
	if e.Reached && !e.Asked { // the request would make the thread
		if _, err := e.client.Thread(ctx, e.thread); errors.Is(err, fermata.ErrNotFound) {
			return e.errLost(err)
		} else if err != nil {
			return err
		}
	}
	run, err := e.start(ctx, r)
	// An attempt that could not be recorded has the same key, and cancelled its run as it ended.
	for key := r.IdempotencyKey; err == nil && run.Status == RunCancelled; {
		r.IdempotencyKey = key + "-" + run.ID
		run, err = e.start(ctx, r)
	}
	if e.Asked && errors.Is(err, fermata.ErrNotFound) {
		return e.errLost(err)
	} else if err != nil {
		return err
	}
	failure, err := e.attend(ctx, run.ID, e.forwardFermata)
	if err != nil {
		return err
	}
	exit, err := e.readExit(ctx)
	switch paused := e.caller.Ask(questionsOf(exit)); {
	case failure != nil:
		return failure
	case err != nil:
		return err
	case exit.Done:
		return e.takeExit(ctx, exit, memory)
	case exit.Held || !paused:
		e.caller.Hold()
	}
	return nil
}

func (e *entry) fermataRequest(ctx context.Context, memory link.Memory) (r RunRequest, err error) {
	r = e.request(ctx)
	r.Modes, r.call = []Mode{wire.ModeCall}, &wire.Call{Answers: e.Answers}
	if !e.Asked {
		if r.call.State, err = e.startingState(memory); err != nil {
			return r, err
		}
		r.call.Memory = wire.Object{}
		for key, inner := range memory.Inner {
			r.call.Memory[key] = wire.Raw(inner)
		}
	}
	// After a crash the attempt and the body are the same, so the key finds the run again.
	encoded, err := r.encode()
	if err != nil {
		return r, err
	}
	body, err := json.Marshal(encoded.body)
	r.IdempotencyKey = fmt.Sprintf("%s-%d-%s", e.Key, e.Attempt, journal.Hash(string(body)))
	return r, err
}

// startingState is the draft, with the fields that only the remote graph has as it last left them.
func (e *entry) startingState(memory link.Memory) (wire.Object, error) {
	state := wire.Object{}
	if memory.Own != nil {
		if err := json.Unmarshal(memory.Own, &state); err != nil {
			return nil, err
		}
	}
	draft, err := e.caller.State()
	maps.Copy(state, draft)
	return state, err
}

func (e *entry) readExit(ctx context.Context) (wire.Exit, error) {
	r := get("fermata", "threads", e.thread, "exit")
	r.query = url.Values{"rest": {fmt.Sprint(e.Remembered)}}
	for _, field := range e.fields {
		r.query.Add("field", field.Name)
	}
	return fetch[wire.Exit](ctx, e.client, r)
}

func questionsOf(exit wire.Exit) (questions []link.Question) {
	for _, q := range exit.Questions {
		question := link.Question{ID: q.ID, Value: q.Question, Schema: q.Schema, Deadline: q.Deadline, Default: q.Default, Rejected: q.Rejected}
		for _, hop := range q.Path {
			question.Within = append(question.Within, journal.Hop(hop))
		}
		questions = append(questions, question)
	}
	return questions
}

func (e *entry) takeExit(ctx context.Context, exit wire.Exit, before link.Memory) error {
	writes := make([]delta.Op, len(exit.Writes))
	for i, w := range exit.Writes {
		writes[i] = delta.Op{Field: w.Field, Kind: delta.Kind(w.Op), Key: w.Key, Value: w.Value}
	}
	if err := e.caller.Replay(writes); err != nil {
		return err
	}
	memory := link.Memory{Inner: journal.Memories{}}
	if len(exit.Rest) > 0 || before.Own != nil {
		memory.Own = wire.Raw(exit.Rest)
	}
	for key, data := range exit.Memory {
		var inner journal.Memory
		if err := json.Unmarshal(data, &inner); err != nil {
			return fmt.Errorf("its remembered subgraph %q: %w", key, err)
		}
		// What this call left alone must not undo what one beside it changed.
		if old, had := before.Inner[key]; !had || !bytes.Equal(wire.Raw(old), wire.Raw(inner)) {
			memory.Inner[key] = inner
		}
	}
	if err := e.caller.Remember(memory); err != nil || len(exit.Goto) == 0 {
		return err
	}
	return fermata.GotoParent(ctx, exit.Goto...)
}

// forwardFermata passes over an event that it does not know, as a newer server may send one.
func (e *entry) forwardFermata(event Event) {
	var remote wire.CallEvent
	if event.Name != wire.ModeCall || json.Unmarshal(event.Data, &remote) != nil || len(remote.Path) == 0 {
		return
	}
	task := fermata.TaskInfo{Graph: remote.Graph, Step: remote.Step, Attempt: remote.Attempt, Item: remote.Item}
	for _, hop := range remote.Path {
		task.Node, task.Path = hop.Node, append(task.Path, fermata.Hop(hop))
	}
	switch remote.Kind {
	case wire.CallTaskStart:
		e.caller.Forward(fermata.TaskStartEvent{Task: task})
	case wire.CallUpdate:
		update := fermata.UpdateEvent{Task: task}
		for _, write := range remote.Writes {
			update.Writes = append(update.Writes, fermata.Write{Field: write.Field, Op: fermata.Op(write.Op), Key: write.Key, Value: write.Value})
		}
		e.caller.Forward(update)
	case wire.CallTaskEnd:
		end := fermata.TaskEndEvent{Task: task, Outcome: fermata.Outcome(remote.Outcome)}
		if remote.Error != "" {
			end.Err = &Error{Code: string(wire.CodeNodeFailed), Message: remote.Error, Node: task.Path.String()}
		}
		e.caller.Forward(end)
	case wire.CallCustom:
		e.caller.Forward(fermata.CustomEvent{Task: task, Value: remote.Value})
	case wire.CallChunk:
		var chunk llm.Chunk
		if json.Unmarshal(remote.Value, &chunk) == nil {
			e.caller.Forward(fermata.CustomEvent{Task: task, Value: chunk})
		}
	}
}
