package server

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// submission asks for a run. Every run begins as one, whatever route or timer it comes from.
type submission struct {
	request wire.RunCreate
	caller  Caller
	// thread is empty for a run that has none.
	thread string
	// id and fingerprint are set if the same submission may come again.
	id, fingerprint string
	trace           map[string]string
	awaited         bool
	deadline        time.Time
}

// submission takes what it can from the request. Part tells apart the runs of one request.
func (c *call) submission(request wire.RunCreate, part string) submission {
	sub := submission{request: request, caller: c.caller, thread: c.r.PathValue("thread_id"), trace: traceOf(c.r)}
	if key := c.idempotencyKey(); key != "" {
		sub.id = derivedID("run", c.caller.ID, strconv.FormatBool(c.caller.Admin), sub.thread, key, part)
		sub.fingerprint = c.fingerprint()
	}
	return sub
}

// submit refuses at once whatever can be seen to be wrong, and queues the rest.
func (s *Server) submit(ctx context.Context, sub submission) (*queue.Run, error) {
	if run, err := s.queue.Submitted(ctx, sub.id, sub.fingerprint); run != nil || err != nil {
		return run, err
	}
	if s.queue.Draining() {
		return nil, queue.ErrStopped
	}
	spec, labels, err := s.specify(ctx, sub)
	if err != nil {
		// The first copy of a repeated request may be what made this one wrong.
		if run, _ := s.queue.Submitted(ctx, sub.id, sub.fingerprint); run != nil {
			return run, nil
		}
		return nil, err
	}
	run, err := s.queue.Submit(ctx, spec)
	if err == nil && labels != nil { // not before, or a refused run would change which assistant resumes the thread
		if err := s.store.Annotate(context.WithoutCancel(ctx), spec.Thread, store.Metadata(labels)); err != nil {
			s.config.Logger.WarnContext(ctx, "could not label a thread with its assistant", "thread", spec.Thread, "error", err)
		}
	}
	return run, err
}

// specify also returns the labels that the thread lacks, if any.
func (s *Server) specify(ctx context.Context, sub submission) (spec queue.Spec, labels wire.Object, err error) {
	request, graph, err := s.prepareRun(ctx, sub.caller, sub.request)
	if err != nil {
		return spec, nil, err
	}
	spec = queue.Spec{
		ID: sub.id, Fingerprint: sub.fingerprint, Thread: sub.thread, Graph: graph.id, Owner: sub.caller.ID,
		Caller: wire.Raw(sub.caller), Trace: sub.trace, Awaited: sub.awaited, Deadline: sub.deadline, AsOf: time.Now(),
		Temporary: sub.thread == "" && request.OnCompletion != "keep",
	}
	if spec.ID == "" {
		spec.ID = uuid.NewString()
	}
	if sub.thread == "" {
		spec.Thread, request.IfNotExists = derivedID("thread", spec.ID), "create" // the same for a repeated submission
	}
	thread, err := store.Thread{ID: spec.Thread}, store.ErrNotFound
	if sub.thread != "" {
		thread, err = s.findThread(ctx, sub.caller, spec.Thread)
	}
	missing := errors.Is(err, store.ErrNotFound) && request.IfNotExists == "create"
	if err != nil && !missing {
		return spec, nil, err
	}
	if spec.Request, err = s.fitRun(ctx, graph, spec.Thread, thread, request); err != nil || spec.Temporary {
		return spec, nil, err
	}

	labels = wire.Object{labelGraph: wire.Raw(graph.id), labelAssistant: wire.Raw(request.AssistantID)}
	if missing {
		if _, err := s.insertThread(ctx, sub.caller, spec.Thread, wire.ThreadPatch{Metadata: labels}); err != nil {
			return spec, nil, err
		}
		if thread, err = s.findThread(ctx, sub.caller, spec.Thread); err != nil {
			return spec, nil, err
		}
	}
	if spec.Owner = ownerOf(thread); hasAll(wire.Object(thread.Metadata), labels) {
		labels = nil
	}
	spec.AsOf, err = s.answeredAsOf(ctx, thread, spec.AsOf)
	return spec, labels, err
}

// fitRun checks a request against its thread, and pins down what it leaves
// open there: which checkpoint it goes back to, and which question it answers.
func (s *Server) fitRun(ctx context.Context, graph *servedGraph, id string, thread store.Thread, r wire.RunCreate) (wire.RunCreate, error) {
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
	command := deref(r.Command)
	if _, err := graph.shapes.accept(cmp.Or(deref(from).Graph, graph.Name()), wire.Object(command.Update)); err != nil {
		return r, err
	}
	switch {
	case command.Resume != nil:
		r.Command.Resume, err = s.bindAnswers(ctx, thread, command, from, r.Strategy == wire.StrategyEnqueue)
	case from == nil:
	case from.ID == 0 && r.Input == nil && r.Command == nil:
		err = invalid("checkpoint %s is the empty thread, so a run from there needs input", at.ID)
	case len(from.Path) > 0 && (r.Input != nil || len(command.Goto) > 0):
		err = unsupported("a run from inside a subgraph takes command.update, but neither input nor goto")
	default:
		r.Checkpoint = v.pointer(from.Path, from.ID)
	}
	return r, err
}
