package core

import (
	"cmp"
	"context"
	"encoding/json"
	"math"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
)

// PrepareRun checks what can be checked without the thread, and merges in the assistant's settings.
func (s *Service) PrepareRun(ctx context.Context, caller Caller, r wire.RunCreate) (wire.RunCreate, *Graph, error) {
	if err := s.checkOptions(r); err != nil {
		return r, nil, err
	}
	a, err := s.FindAssistant(ctx, caller, r.AssistantID)
	if err != nil {
		return r, nil, err
	}
	graph, err := s.FindGraph(a.Current.GraphID)
	if err != nil {
		return r, nil, err
	}
	r.AssistantID, r.Strategy = a.Current.AssistantID, cmp.Or(r.Strategy, wire.StrategyEnqueue)
	if r.Command = normalCommand(r.Command); r.Command != nil {
		r.Input = nil
	}
	configurable := Merged(a.Current.Config.Child("configurable"), r.Config.Child("configurable"))
	if r.Checkpoint == nil && r.CheckpointID == "" {
		r.CheckpointID = configurable.Text("checkpoint_id")
	}
	r.Config, r.Context = Merged(a.Current.Config, r.Config), Merged(a.Current.Context, r.Context)
	if configurable != nil {
		delete(configurable, "checkpoint_id")
		r.Config["configurable"] = wire.Raw(configurable)
	}
	_, badOptions := optionsOf(r)
	_, badInput := graph.Shapes.accept(graph.Name(), r.Input)
	return r, graph, cmp.Or(badOptions, badInput)
}

// normalCommand returns nil for a command that says nothing. A null beside
// other members is a client's way to leave resume out, and alone it is an answer.
func normalCommand(command *wire.Command) *wire.Command {
	c := Deref(command)
	steers := len(c.Update) > 0 || len(c.Goto) > 0
	if steers && wire.IsNull(c.Resume) {
		c.Resume = nil
	}
	if !steers && c.Resume == nil {
		return nil
	}
	return &c
}

func (s *Service) checkOptions(r wire.RunCreate) error {
	command := Deref(normalCommand(r.Command))
	_, badTargets := TargetsOf(command)
	switch {
	case r.AssistantID == "":
		return Invalid("assistant_id is missing; %s", s.graphNames())
	case len(r.FeedbackKeys) > 0 || len(r.LangSmithTracer) > 0:
		return Unsupported("feedback_keys and langsmith_tracer are not supported; the server traces with OpenTelemetry")
	case command.Graph != "":
		return Unsupported("command.graph is not supported")
	case command.Resume != nil && len(command.Goto) > 0:
		return Unsupported("a command cannot have both resume and goto, since goto gives up the open questions")
	case r.AfterSeconds < 0 || r.AfterSeconds > longest.Seconds():
		return Invalid("after_seconds must be from 0 to %.0f", longest.Seconds())
	case r.Webhook != "" && !s.webhooks.Allow.Allows(r.Webhook):
		return wire.Errorf(wire.CodeForbidden, "the webhook %q is not on this server's allow-list, Config.Webhooks", r.Webhook)
	}
	return cmp.Or(badTargets, s.CheckModes(r.StreamMode), checkCall(r),
		OneOf("multitask_strategy", r.Strategy, wire.StrategyEnqueue, wire.StrategyReject, wire.StrategyInterrupt, wire.StrategyRollback),
		OneOf("if_not_exists", r.IfNotExists, "reject", "create"),
		OneOf("on_disconnect", r.OnDisconnect, "continue", "cancel"),
		OneOf("on_completion", r.OnCompletion, "delete", "keep"),
		OneOf("durability", r.Durability, string(fermata.Sync), string(fermata.Async), string(fermata.Exit)),
	)
}

// TargetsOf returns the nodes that a command goes to.
func TargetsOf(command wire.Command) (nodes []string, err error) {
	for _, target := range command.Goto {
		if !wire.IsNull(target.Input) {
			return nil, Unsupported("goto with an input is not supported; write the input with update")
		}
		nodes = append(nodes, target.Node)
	}
	return nodes, nil
}

// optionsOf returns the options that a request sets.
func optionsOf(r wire.RunCreate) (fermata.Options, error) {
	options := fermata.Options{
		Durability: fermata.Durability(r.Durability), BreakBefore: r.InterruptBefore, BreakAfter: r.InterruptAfter,
		Reuse: fermata.Reuse(r.Reuse),
	}
	if err := OneOf("reuse", r.Reuse, string(fermata.ReuseResults), string(fermata.ReuseAnswers)); err != nil {
		return options, err
	}
	if r.Durability == "" && r.CheckpointDuring != nil && !*r.CheckpointDuring {
		options.Durability = fermata.Exit
	}
	for name, limit := range map[string]*int{"recursion_limit": &options.StepLimit, "max_concurrency": &options.Concurrency} {
		if given := r.Config[name]; given != nil && (json.Unmarshal(given, limit) != nil || *limit < 0 || *limit > math.MaxInt32) {
			return options, Invalid("config.%s must be a whole number above 0, not %s", name, given)
		}
	}
	return options, nil
}

func checkCall(r wire.RunCreate) error {
	if r.Call == nil {
		return nil
	}
	if r.Input != nil || r.Command != nil || r.Checkpoint != nil || r.CheckpointID != "" {
		return Invalid("fermata_call goes with no input, command or checkpoint")
	}
	_, err := entryOf(r.Call)
	return err
}

func entryOf(call *wire.Call) (*link.Entry, error) {
	entry := &link.Entry{State: call.State, Delivery: call.Delivery}
	if err := json.Unmarshal(wire.Raw(call.Memory), &entry.Memory); err != nil {
		return nil, Invalid("fermata_call.memory is not that of an earlier exit: %v", err)
	}
	return entry, nil
}

// Streaming gives a run the default stream mode, so that it keeps events.
func Streaming(in wire.RunCreate) wire.RunCreate {
	if len(in.StreamMode) == 0 {
		in.StreamMode = wire.List[string]{wire.ModeValues}
	}
	return in
}
