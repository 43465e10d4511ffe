package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
)

// callFermata runs the remote graph until it has finished, or waits for something that the
// caller does not have at hand.
func (e *entry) callFermata(ctx context.Context) error {
	if e.Reached && !e.Asked { // the request would make the thread
		if _, err := e.client.Thread(ctx, e.thread); errors.Is(err, fermata.ErrNotFound) {
			return e.errLost(err)
		} else if err != nil {
			return err
		}
	}
	memory := e.caller.Recall()
	exit, err := e.converse(ctx, memory)
	if e.Asked && errors.Is(err, fermata.ErrNotFound) {
		return e.errLost(err)
	} else if err != nil || !exit.Done {
		return err
	}
	return e.takeExit(ctx, exit, memory)
}

// undoFermata has the remote graph run its undo nodes. A call that never began has none to run.
func (e *entry) undoFermata(ctx context.Context) error {
	_, err := e.converse(ctx, link.Memory{})
	failure, _ := errors.AsType[*Error](err)
	if !e.Asked && failure != nil && (failure.Status == http.StatusNotFound || failure.Status == http.StatusConflict) {
		if _, lookErr := e.client.Thread(ctx, e.thread); errors.Is(lookErr, fermata.ErrNotFound) || failure.Code == string(wire.CodeConflict) {
			return nil
		}
	}
	return err
}

// converse makes runs for as long as the caller can settle what the last one waits for.
// Unless the exit is done or there is an error, the node is then paused or held.
func (e *entry) converse(ctx context.Context, memory link.Memory) (wire.Exit, error) {
	for {
		failure, err := e.runFermata(ctx, memory)
		if err != nil {
			return wire.Exit{}, err
		}
		exit, err := e.readExit(ctx)
		open := openOf(exit)
		var settled link.Settlements
		if err == nil {
			settled, err = e.caller.Mirror(ctx, open)
		}
		if err == nil && hasNews(settled, e.Settled) {
			e.Asked, e.Answers, e.Settled, e.Wake, e.Step = true, nil, settled, true, cmp.Or(e.Step, exit.Step)
			// A signal must be taken for good before the remote graph can act on it.
			if err := cmp.Or(e.caller.Drop(open), e.caller.Flush()); err != nil {
				return exit, err
			}
			continue
		}
		switch paused := e.caller.Pause(open, e.Settled); {
		case failure != nil:
			return exit, failure
		case err == nil && !exit.Done && (exit.Held || !paused):
			e.caller.Hold()
		}
		return exit, err
	}
}

// runFermata makes one run, which does no harm if it repeats an earlier one: the server
// starts the graph only on a new thread, and takes only settlements that are new.
func (e *entry) runFermata(ctx context.Context, memory link.Memory) (failure *Error, err error) {
	r, err := e.fermataRequest(ctx, memory)
	if err != nil {
		return nil, err
	}
	run, err := e.start(ctx, r)
	// An attempt that could not be recorded has the same key, and cancelled its run as it ended.
	for key := r.IdempotencyKey; err == nil && run.Status == RunCancelled; {
		r.IdempotencyKey = key + "-" + run.ID
		run, err = e.start(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	notify, stop := e.startRelay(ctx, e.Settled)
	defer stop()
	if e.Asked { // what is open already may be settled while this run is at work
		notify()
	}
	return e.attend(ctx, run.ID, func(event Event) {
		if event.Name == wire.EventWaits {
			notify()
		}
		e.forwardFermata(event)
	})
}

func (e *entry) fermataRequest(ctx context.Context, memory link.Memory) (r RunRequest, err error) {
	r = e.request(ctx)
	r.Modes, r.call = []Mode{wire.ModeCall}, &wire.Call{Delivery: e.Delivery}
	if e.Cancel != nil {
		r.Strategy = StrategyCancel // a caller that crashed may have left a run at work
	} else if !e.Asked {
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

func openOf(exit wire.Exit) link.Open {
	open := link.Open{Waits: exit.Waits}
	for _, q := range exit.Questions {
		question := link.Question{ID: q.ID, Value: q.Question, Schema: q.Schema, Deadline: q.Deadline, Default: q.Default, Rejected: q.Rejected}
		question.Name, question.Audience, question.Excluded = q.Name, q.Audience, q.Excluded
		for _, hop := range q.Path {
			question.Within = append(question.Within, journal.Hop(hop))
		}
		open.Questions = append(open.Questions, question)
	}
	return open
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
