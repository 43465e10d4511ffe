package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// Submission asks for a run. Every run begins as one, whatever route or timer it comes from.
type Submission struct {
	Request wire.RunCreate
	Caller  Caller
	// Thread is empty for a run that has none.
	Thread string
	// ID and fingerprint are set if the same submission may come again.
	ID, Fingerprint string
	Trace           map[string]string
	Awaited         bool
	// KeepUnfinished is for [queue.Spec].
	KeepUnfinished bool
	// Relayed means that the caller only passes on what its own users sent.
	Relayed bool
}

// Submit refuses at once whatever can be seen to be wrong, and queues the rest.
func (s *Service) Submit(ctx context.Context, sub Submission) (*queue.Run, error) {
	if run, err := s.Queue.Submitted(ctx, sub.ID, sub.Fingerprint); run != nil || err != nil {
		return run, err
	}
	if s.Queue.Draining() {
		return nil, queue.ErrStopped
	}
	spec, thread, labels, err := s.specify(ctx, sub)
	if err != nil {
		// The first copy of a repeated request may be what made this one wrong.
		if run, _ := s.Queue.Submitted(ctx, sub.ID, sub.Fingerprint); run != nil {
			return run, nil
		}
		return nil, err
	}
	admission := queue.Admission{Leased: thread.Leased}
	if s.Config.Limit != nil {
		admission.LimitKey, admission.Limit = s.Config.Limit(&queue.Run{Spec: spec})
	}
	run, err := s.Queue.Submit(ctx, spec, admission)
	if err == nil && labels != nil { // not before, or a refused run would change which assistant resumes the thread
		if err := s.Store.Annotate(context.WithoutCancel(ctx), spec.Thread, store.Metadata(labels)); err != nil {
			s.Config.Logger.WarnContext(ctx, "could not label a thread with its assistant", "thread", spec.Thread, "error", err)
		}
	}
	return run, err
}

// specify also returns the thread as it found it, and the labels that it lacks, if any.
func (s *Service) specify(ctx context.Context, sub Submission) (spec queue.Spec, thread store.Thread, labels wire.Object, err error) {
	request, graph, err := s.PrepareRun(ctx, sub.Caller, sub.Request)
	if err != nil {
		return spec, thread, nil, err
	}
	spec = queue.Spec{
		ID: sub.ID, Fingerprint: sub.Fingerprint, Thread: sub.Thread, Graph: graph.ID, Owner: sub.Caller.ID,
		Caller: wire.Raw(sub.Caller), Trace: sub.Trace, Awaited: sub.Awaited, AsOf: s.Queue.Time(),
		By: s.NameOf(sub.Caller), KeepUnfinished: sub.KeepUnfinished,
		Temporary: sub.Thread == "" && request.OnCompletion != "keep",
	}
	if spec.ID == "" {
		spec.ID = uuid.NewString()
	}
	if sub.Thread == "" {
		spec.Thread, request.IfNotExists = DerivedID("thread", spec.ID), "create" // the same for a repeated submission
	}
	thread, err = store.Thread{ID: spec.Thread}, store.ErrNotFound
	if sub.Thread != "" {
		thread, err = s.FindThread(ctx, sub.Caller, spec.Thread)
	}
	missing := errors.Is(err, store.ErrNotFound) && request.IfNotExists == "create"
	if err != nil && !missing {
		return spec, thread, nil, err
	}
	if request, err = s.fitRun(ctx, graph, spec.Thread, thread, request); err != nil {
		return spec, thread, nil, err
	}
	thread.ID = spec.Thread
	if request, err = s.PermitRun(ctx, sub.Caller, graph, thread, request); err == nil && sub.Relayed && sub.Caller.Admin {
		request, err = s.permitRelayed(ctx, sub.Caller, graph, thread, request)
	}
	if err != nil {
		return spec, thread, nil, err
	}
	if spec.Request, err = s.permitAnswersOf(sub.Caller, graph, thread, request); err != nil || spec.Temporary {
		return spec, thread, nil, err
	}

	labels = wire.Object{LabelGraph: wire.Raw(graph.ID), LabelAssistant: wire.Raw(request.AssistantID)}
	if missing {
		claim := s.claimThread
		if sub.Thread == "" && sub.ID == "" {
			claim = s.labelThread
		}
		if inserted, err := s.insertThread(ctx, sub.Caller, spec.Thread, wire.ThreadPatch{Metadata: labels}, claim); inserted || err != nil {
			return spec, thread, nil, err
		}
		if thread, err = s.FindThread(ctx, sub.Caller, spec.Thread); err != nil {
			return spec, thread, nil, err
		}
	}
	if spec.Owner = OwnerOf(thread); HasAll(wire.Object(thread.Metadata), labels) {
		labels = nil
	}
	return spec, thread, labels, nil
}

// fitRun checks a request against its thread, and pins down what it leaves
// open there: which checkpoint it goes back to, and which question it answers.
func (s *Service) fitRun(ctx context.Context, graph *Graph, id string, thread store.Thread, r wire.RunCreate) (wire.RunCreate, error) {
	if cmp.Or(thread.Graph, graph.Name()) != graph.Name() {
		return r, wire.Errorf(wire.CodeIncompatible, "thread %q belongs to the graph %q, not %q; use another thread", id, thread.Graph, graph.Name())
	}
	at := pointedAt(r.Checkpoint, r.CheckpointID)
	if r.Checkpoint, r.CheckpointID = nil, ""; thread.Head == 0 && (at.ID != "" || at.NS != "") {
		return r, wire.Errorf(wire.CodeNotFound, "thread %q has no checkpoints yet", id)
	}
	v := s.view(graph, id)
	from, err := v.departure(ctx, at)
	if err == nil && from == nil && r.Branch && at.ID != "" {
		from, err = v.head(ctx)
	}
	if err != nil {
		return r, err
	}
	command := Deref(r.Command)
	if _, err := graph.Shapes.accept(cmp.Or(Deref(from).Graph, graph.Name()), wire.Object(command.Update)); err != nil {
		return r, err
	}
	switch {
	case command.Resume != nil:
		r.Command.Resume, err = s.bindAnswers(ctx, thread, command, from, r.Strategy == wire.StrategyEnqueue)
	case from == nil:
	case from.ID == 0 && r.Input == nil && r.Command == nil:
		err = Invalid("checkpoint %s is the empty thread, so a run from there needs input", at.ID)
	case len(from.Path) > 0 && (r.Input != nil || len(command.Goto) > 0):
		err = Unsupported("a run from inside a subgraph takes command.update, but neither input nor goto")
	default:
		r.Checkpoint = v.Pointer(from.Path, from.ID)
	}
	return r, err
}
