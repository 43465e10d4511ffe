package server

import (
	"cmp"
	"context"
	"encoding/json"
	"math"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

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
