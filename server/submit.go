package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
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
	spec, err := s.specify(ctx, sub)
	if err != nil {
		// The first copy of a repeated request may be what made this one wrong.
		if run, _ := s.queue.Submitted(ctx, sub.id, sub.fingerprint); run != nil {
			return run, nil
		}
		return nil, err
	}
	return s.queue.Submit(ctx, spec)
}

func (s *Server) specify(ctx context.Context, sub submission) (queue.Spec, error) {
	request, graph, err := s.prepareRun(ctx, sub.caller, sub.request)
	if err != nil {
		return queue.Spec{}, err
	}
	spec := queue.Spec{
		ID: sub.id, Fingerprint: sub.fingerprint, Thread: sub.thread, Graph: graph.id, Owner: sub.caller.ID,
		Caller: wire.Raw(sub.caller), Trace: sub.trace, Awaited: sub.awaited, Deadline: sub.deadline, AsOf: time.Now(),
		Temporary: sub.thread == "" && request.OnCompletion != "keep",
	}
	if spec.ID == "" {
		spec.ID = uuid.NewString()
	}
	if sub.thread == "" {
		spec.Thread, request.IfNotExists = uuid.NewString(), "create"
	}
	thread, err := store.Thread{ID: spec.Thread}, store.ErrNotFound
	if sub.thread != "" {
		thread, err = s.findThread(ctx, sub.caller, spec.Thread)
	}
	missing := errors.Is(err, store.ErrNotFound) && request.IfNotExists == "create"
	if err != nil && !missing {
		return spec, err
	}
	if spec.Request, err = s.fitRun(ctx, graph, spec.Thread, thread, request); err != nil || spec.Temporary {
		return spec, err
	}

	labels := wire.Object{labelGraph: wire.Raw(graph.id), labelAssistant: wire.Raw(request.AssistantID)}
	if missing {
		if _, err := s.insertThread(ctx, sub.caller, spec.Thread, wire.ThreadPatch{Metadata: labels}); err != nil {
			return spec, err
		}
		if thread, err = s.findThread(ctx, sub.caller, spec.Thread); err != nil {
			return spec, err
		}
	}
	if spec.Owner = ownerOf(thread); !hasAll(wire.Object(thread.Metadata), labels) {
		err = s.store.Annotate(ctx, spec.Thread, store.Metadata(labels))
	}
	return spec, err
}

// prepareRun checks what can be checked without the thread, and merges in the assistant's settings.
func (s *Server) prepareRun(ctx context.Context, caller Caller, r wire.RunCreate) (wire.RunCreate, *servedGraph, error) {
	if err := s.checkOptions(r); err != nil {
		return r, nil, err
	}
	a, err := s.findAssistant(ctx, caller, r.AssistantID)
	if err != nil {
		return r, nil, err
	}
	graph, err := s.findGraph(a.Current.GraphID)
	if err != nil {
		return r, nil, err
	}
	r.AssistantID, r.Strategy = a.Current.AssistantID, cmp.Or(r.Strategy, wire.StrategyEnqueue)
	if r.Command = normalCommand(r.Command); r.Command != nil {
		r.Input = nil
	}
	configurable := merged(a.Current.Config.Child("configurable"), r.Config.Child("configurable"))
	if r.Checkpoint == nil && r.CheckpointID == "" {
		r.CheckpointID = configurable.Text("checkpoint_id")
	}
	r.Config, r.Context = merged(a.Current.Config, r.Config), merged(a.Current.Context, r.Context)
	if configurable != nil {
		delete(configurable, "checkpoint_id")
		r.Config["configurable"] = wire.Raw(configurable)
	}
	_, badOptions := optionsOf(r)
	_, badInput := graph.shapes.accept(graph.Name(), r.Input)
	return r, graph, cmp.Or(badOptions, badInput)
}

// normalCommand returns nil for a command that says nothing. A null beside
// other members is a client's way to leave resume out, and alone it is an answer.
func normalCommand(command *wire.Command) *wire.Command {
	c := deref(command)
	steers := len(c.Update) > 0 || len(c.Goto) > 0
	if steers && wire.IsNull(c.Resume) {
		c.Resume = nil
	}
	if !steers && c.Resume == nil {
		return nil
	}
	return &c
}

func (s *Server) checkOptions(r wire.RunCreate) error {
	command := deref(normalCommand(r.Command))
	_, badTargets := targetsOf(command)
	switch {
	case r.AssistantID == "":
		return invalid("assistant_id is missing; %s", s.graphNames())
	case len(r.FeedbackKeys) > 0 || len(r.LangSmithTracer) > 0:
		return unsupported("feedback_keys and langsmith_tracer are not supported; the server traces with OpenTelemetry")
	case command.Graph != "":
		return unsupported("command.graph is not supported")
	case command.Resume != nil && len(command.Goto) > 0:
		return unsupported("a command cannot have both resume and goto, since goto gives up the open questions")
	case r.AfterSeconds < 0 || r.AfterSeconds > longest.Seconds():
		return invalid("after_seconds must be from 0 to %.0f", longest.Seconds())
	case r.Webhook != "" && !s.webhooks.Allow.Allows(r.Webhook):
		return wire.Errorf(wire.CodeForbidden, "the webhook %q is not on this server's allow-list, Config.Webhooks", r.Webhook)
	}
	return cmp.Or(badTargets, checkModes(r.StreamMode), checkCall(r),
		oneOf("multitask_strategy", r.Strategy, wire.StrategyEnqueue, wire.StrategyReject, wire.StrategyInterrupt, wire.StrategyRollback),
		oneOf("if_not_exists", r.IfNotExists, "reject", "create"),
		oneOf("on_disconnect", r.OnDisconnect, "continue", "cancel"),
		oneOf("on_completion", r.OnCompletion, "delete", "keep"),
		oneOf("durability", r.Durability, string(fermata.Sync), string(fermata.Async), string(fermata.Exit)),
	)
}

func targetsOf(command wire.Command) (nodes []string, err error) {
	for _, target := range command.Goto {
		if !wire.IsNull(target.Input) {
			return nil, unsupported("goto with an input is not supported; write the input with update")
		}
		nodes = append(nodes, target.Node)
	}
	return nodes, nil
}

// optionsOf returns the options that a request sets.
func optionsOf(r wire.RunCreate) (fermata.Options, error) {
	options := fermata.Options{
		Durability: fermata.Durability(r.Durability), BreakBefore: r.InterruptBefore, BreakAfter: r.InterruptAfter,
	}
	if r.Durability == "" && r.CheckpointDuring != nil && !*r.CheckpointDuring {
		options.Durability = fermata.Exit
	}
	for name, limit := range map[string]*int{"recursion_limit": &options.StepLimit, "max_concurrency": &options.Concurrency} {
		if given := r.Config[name]; given != nil && (json.Unmarshal(given, limit) != nil || *limit < 0 || *limit > math.MaxInt32) {
			return options, invalid("config.%s must be a whole number above 0, not %s", name, given)
		}
	}
	return options, nil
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
		r.Command.Resume, err = s.bindAnswers(ctx, thread, command, from)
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
