package a2aapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
)

func (a agent) SendMessage(ctx context.Context, request *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	t, run, err := a.receive(ctx, request)
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	config := core.Deref(request.Config)
	report, err := a.look(ctx, t)
	if err == nil && !config.ReturnImmediately && !report.AtRest() {
		report, err = a.watch(ctx, t, run, delegate.Report.AtRest, func(delegate.Progress) error { return nil })
	}
	return t.show(report, config.HistoryLength), a.explain(ctx, err)
}

func (a agent) SendStreamingMessage(ctx context.Context, request *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	a.streaming = true
	return a.events(ctx, func(send func(a2a.Event) error) error {
		t, run, err := a.receive(ctx, request)
		if err != nil {
			return err
		}
		first := delegate.Report{Status: delegate.Working, Updated: time.Now()}
		if t.Final != nil { // the message was a repeat
			first = *t.Final
		}
		if err := send(t.show(first, core.Deref(request.Config).HistoryLength)); err != nil || first.Ended() {
			return err
		}
		return a.stream(ctx, t, run, send)
	})
}

func (a agent) SubscribeToTask(ctx context.Context, request *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return a.events(ctx, func(send func(a2a.Event) error) error {
		t, err := a.find(ctx, request.ID)
		if err != nil {
			return err
		}
		report, err := a.look(ctx, t)
		switch {
		case err != nil:
			return err
		case report.Ended():
			return errEnded(t)
		}
		if err := send(t.show(report, nil)); err != nil || report.NeedsCaller() {
			return err
		}
		return a.stream(ctx, t, nil, send)
	})
}

func errEnded(t *task) error {
	return a2a.NewError(a2a.ErrUnsupportedOperation, fmt.Sprintf("task %s has ended; a message with its contextId and no taskId begins the next", t.ID))
}

var errClientGone = errors.New("the client has stopped reading")

// events turns a function that sends events into the sequence that the SDK wants.
func (a agent) events(ctx context.Context, produce func(send func(a2a.Event) error) error) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		err := produce(func(event a2a.Event) error {
			if !yield(event, nil) {
				return errClientGone
			}
			return nil
		})
		if err != nil && !errors.Is(err, errClientGone) {
			yield(nil, a.explain(ctx, err))
		}
	}
}

// stream sends a task's updates until it ends or has a question for the caller.
func (a agent) stream(ctx context.Context, t *task, run *queue.Run, send func(a2a.Event) error) error {
	update := func(status a2a.TaskStatus) error {
		return send(&a2a.TaskStatusUpdateEvent{TaskID: a2a.TaskID(t.ID), ContextID: t.Context, Status: status})
	}
	var (
		drafting bool
		told     string // what the task was last said to wait for
		failure  error
	)
	report, err := a.watch(ctx, t, run, func(report delegate.Report) bool {
		if report.Status == delegate.Waiting && !report.NeedsCaller() && report.Text() != told {
			told, failure = report.Text(), update(t.status(report))
		}
		return report.NeedsCaller() || failure != nil
	}, func(p delegate.Progress) error {
		switch {
		case p.Note != "":
			return send(a2a.NewStatusUpdateEvent(t, a2a.TaskStateWorking, a2a.NewMessageForTask(a2a.MessageRoleAgent, t, a2a.NewTextPart(p.Note))))
		case p.Text != "" || p.Fresh:
			event := t.artifactUpdate(artifact(artifactReply, a2a.NewTextPart(p.Text)))
			event.Append, drafting = drafting && !p.Fresh, true
			return send(event)
		default:
			return nil
		}
	})
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	for _, whole := range artifacts(report) {
		event := t.artifactUpdate(whole)
		event.LastChunk = true
		if err := send(event); err != nil {
			return err
		}
	}
	return update(t.status(report))
}

func (t *task) artifactUpdate(artifact *a2a.Artifact) *a2a.TaskArtifactUpdateEvent {
	return &a2a.TaskArtifactUpdateEvent{TaskID: a2a.TaskID(t.ID), ContextID: t.Context, Artifact: artifact}
}

func (a agent) watch(ctx context.Context, t *task, run *queue.Run, enough func(delegate.Report) bool, progress func(delegate.Progress) error) (delegate.Report, error) {
	report, err := a.job(t).Watch(ctx, run, enough, progress)
	if err != nil {
		return report, err
	}
	return a.record(ctx, t, report)
}

// threadOf gives each caller and graph a thread of their own for a context, since
// clients choose these IDs, and use one with several agents.
func (a agent) threadOf(contextID string) string {
	return core.DerivedID("a2a context", a.call.Caller.ID, strconv.FormatBool(a.call.Caller.Admin), a.graph.ID, contextID)
}

// maxContextID bounds an ID that a client chooses.
const maxContextID = 255

// receive makes the run that a message asks for. A message that comes again makes none.
func (a agent) receive(ctx context.Context, request *a2a.SendMessageRequest) (*task, *queue.Run, error) {
	m := core.Deref(request.Message)
	switch {
	case m.ID == "" || len(m.Parts) == 0 || slices.Contains(m.Parts, nil):
		return nil, nil, core.Invalid("a message needs a messageId and parts")
	case m.Role != a2a.MessageRoleUser:
		return nil, nil, core.Invalid("a message's role must be %s", a2a.MessageRoleUser)
	case len(m.ContextID) > maxContextID:
		return nil, nil, core.Invalid("contextId is over %d bytes", maxContextID)
	case core.Deref(request.Config).PushConfig != nil:
		return nil, nil, a2a.NewError(a2a.ErrPushNotificationNotSupported, "this agent sends no push notifications; subscribe to the task")
	}
	id := core.DerivedID("a2a message", a.threadOf(m.ContextID), string(wire.Raw(m)))
	if m.TaskID == "" {
		return a.begin(ctx, id, m)
	}
	return a.answer(ctx, id, m)
}

// begin makes the run before the task, so that a refusal leaves nothing behind.
func (a agent) begin(ctx context.Context, id string, m a2a.Message) (*task, *queue.Run, error) {
	if t, err := a.find(ctx, a2a.TaskID(id)); !errors.Is(err, a2a.ErrTaskNotFound) {
		return t, nil, err
	}
	input, err := inputOf(a.graph, m.Parts)
	if err != nil {
		return nil, nil, err
	}
	t := &task{ID: id, Context: cmp.Or(m.ContextID, core.DerivedID(id)), Graph: a.graph.ID, Owner: a.call.Caller.ID, Created: time.Now()}
	t.Thread = a.threadOf(t.Context)
	if err := a.checkFree(ctx, t); err != nil {
		return nil, nil, err
	}
	run, err := a.job(t).Start(ctx, id, input)
	if err != nil {
		return nil, nil, err
	}
	t.remember(m)
	if err = a.tasks.Save(context.WithoutCancel(ctx), t); errors.Is(err, ledger.ErrConflict) {
		err = nil // a copy of the message has just stored the same
	}
	return t, run, err
}

// checkFree refuses a new task while the context's last has not ended. New input
// would give up its questions, and an answer that lacks its taskId is not meant to.
func (a agent) checkFree(ctx context.Context, next *task) error {
	earlier, err := a.tasks.List(ctx, ledger.Query{Parent: next.Thread, Newest: true, Limit: 1})
	if err != nil || len(earlier) == 0 || earlier[0].ID == next.ID {
		return err
	}
	report, err := a.look(ctx, earlier[0])
	if err == nil && !report.Ended() {
		return wire.Errorf(wire.CodeBusy, "task %s of this context has not ended; answer it with its taskId, wait for it, or cancel it", earlier[0].ID)
	}
	return err
}

func (a agent) answer(ctx context.Context, id string, m a2a.Message) (*task, *queue.Run, error) {
	t, err := a.find(ctx, m.TaskID)
	if err != nil {
		return nil, nil, err
	}
	if cmp.Or(m.ContextID, t.Context) != t.Context {
		return nil, nil, core.Invalid("task %s is in the context %q, not %q", t.ID, t.Context, m.ContextID)
	}
	if run, err := a.Queue.Submitted(ctx, id, id); run != nil || err != nil {
		return t, run, err
	}
	report, err := a.look(ctx, t)
	if err != nil {
		return nil, nil, err
	} else if report.Ended() {
		return nil, nil, errEnded(t)
	}
	resume, err := answerOf(report, m.Parts)
	if err != nil {
		return nil, nil, err
	}
	run, err := a.job(t).Answer(ctx, id, resume)
	if err != nil {
		return nil, nil, err
	}
	return t, run, a.change(context.WithoutCancel(ctx), t, func() bool { return t.remember(m) })
}

// remember adds a message to the history, and reports whether it was new.
func (t *task) remember(m a2a.Message) bool {
	if slices.ContainsFunc(t.History, func(known *a2a.Message) bool { return known.ID == m.ID }) {
		return false
	}
	m.TaskID, m.ContextID, m.Parts = a2a.TaskID(t.ID), t.Context, slices.Clone(m.Parts)
	for i, part := range m.Parts {
		if part.Raw() != nil { // the thread has the file
			m.Parts[i] = a2a.NewTextPart(fmt.Sprintf("[a file of %d bytes: %s]", len(part.Raw()), cmp.Or(part.Filename, part.MediaType)))
		}
	}
	t.History = append(t.History[max(0, len(t.History)+1-maxHistory):], &m)
	return true
}
