package langgraph

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/channels"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// channelRoutes are the thread-centric protocol, which is another way to ask for the same runs.
func (api *API) channelRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("POST /threads/{thread_id}/commands", "Send a command to a thread", api.command),
		web.StreamRoute("POST /threads/{thread_id}/stream/events", "Subscribe to a thread's events", api.subscribe),
	}
}

// protocolErrors names refusals as the protocol does. The rest are invalid arguments.
var protocolErrors = map[wire.Code]string{
	wire.CodeUnknownInterrupt: "no_such_interrupt",
	wire.CodeUnsupported:      "not_supported",
	wire.CodeForbidden:        "permission_denied",
	wire.CodeMethodNotAllowed: "unknown_command",
}

// command gives a refusal in a 200, as the protocol asks. A missing thread, and
// what is worth trying again, keep their HTTP status.
func (api *API) command(c *web.Call, command wire.ThreadCommand) (wire.CommandReply, error) {
	reply, err := api.obey(c, command.Method, command.Params)
	if reply.Type, reply.ID = "success", command.ID; err == nil {
		return reply, nil
	}
	refusal := core.Classify(err)
	if refusal == nil || errors.Is(err, store.ErrNotFound) || refusal.Code.Status() >= http.StatusTooManyRequests {
		return reply, err
	}
	return wire.CommandReply{
		Type: "error", ID: command.ID, Error: cmp.Or(protocolErrors[refusal.Code], "invalid_argument"), Message: refusal.Message, Code: refusal.Code,
	}, nil
}

func (api *API) obey(c *web.Call, method string, p wire.CommandParams) (reply wire.CommandReply, err error) {
	var run *queue.Run
	switch method {
	case "run.start":
		run, err = api.startRun(c, p)
	case "input.respond":
		run, err = api.respond(c, p)
	case "state.fork":
		run, err = api.forkRun(c, p)
	case "state.get":
		reply.Result, err = api.commandState(c, p)
	case "state.listCheckpoints":
		reply.Result, err = api.commandCheckpoints(c, p)
	case "input.inject", "agent.getTree", "subscription.subscribe", "subscription.unsubscribe", "subscription.reconnect":
		err = core.Unsupported("the method %s is not supported", method)
	default:
		err = wire.Errorf(wire.CodeMethodNotAllowed,
			"there is no method %q; the methods are run.start, input.respond, state.get, state.listCheckpoints and state.fork", method)
	}
	if run == nil {
		return reply, err
	}
	reply.Result = &wire.CommandResult{RunID: run.ID, ThreadID: run.Thread}
	// The run exists, so an error now would make the client start another.
	if turn, err := api.placeRun(c.Ctx, run); err != nil {
		api.Config.Logger.WarnContext(c.Ctx, "could not number a run", "run", run.ID, "error", err)
	} else {
		reply.Meta = &wire.CommandMeta{ThreadID: run.Thread, Before: channels.Before(turn)}
	}
	return reply, nil
}

func (api *API) submitCommand(c *web.Call, p wire.CommandParams, request wire.RunCreate) (*queue.Run, error) {
	request.Config, request.Context, request.Metadata, request.LangSmithTracer = p.Config, p.Context, p.Metadata, p.LangSmithTracer
	request.Strategy, request.StreamMode, request.StreamSubgraphs = cmp.Or(p.Strategy, p.OlderStrategy), channels.Modes(), true
	return api.submit(c.Ctx, c.Submission(request, ""))
}

// isCommanded knows a run that a command started by its stream modes.
func isCommanded(run *queue.Run) bool { return slices.Equal(run.Request.StreamMode, channels.Modes()) }

// startRun takes input on a paused thread for an answer, as the protocol says.
// Fields of the state that are no answer, such as a person's next message, are new input.
func (api *API) startRun(c *web.Call, p wire.CommandParams) (*queue.Run, error) {
	input, notInput := inputOfCommand(p)
	open, err := api.openQuestions(c)
	if err != nil {
		return nil, err
	}
	var notAnswer error
	if len(open) > 0 && !wire.IsNull(p.Input) && p.Config.Child("configurable").Text("checkpoint_id") == "" {
		run, err := api.submitCommand(c, p, wire.RunCreate{AssistantID: p.AssistantID, Command: &wire.Command{Resume: p.Input}})
		if notAnswer = err; len(input) == 0 || !refusedAs(err, wire.CodeInvalidAnswer, wire.CodeAmbiguousResume) {
			return run, err
		}
	}
	if notInput != nil {
		return nil, notInput
	}
	run, err := api.submitCommand(c, p, wire.RunCreate{AssistantID: p.AssistantID, Input: input, IfNotExists: "create"})
	if refusedAs(err, wire.CodeInvalidState) {
		err = cmp.Or(notAnswer, err)
	}
	return run, err
}

func refusedAs(err error, codes ...wire.Code) bool {
	return err != nil && slices.Contains(codes, core.Deref(core.Classify(err)).Code)
}

func inputOfCommand(p wire.CommandParams) (input wire.Object, err error) {
	if !wire.IsNull(p.Input) && json.Unmarshal(p.Input, &input) != nil {
		return nil, core.Invalid("input must be an object of state fields, unless it answers an open question")
	}
	return input, nil
}

func (api *API) openQuestions(c *web.Call) ([]fermata.Interrupt, error) {
	thread, err := c.Thread()
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	info, err := fermata.Describe(thread)
	return info.Interrupts, err
}

func (api *API) respond(c *web.Call, p wire.CommandParams) (*queue.Run, error) {
	assistant, err := api.lastAssistant(c)
	if err != nil {
		return nil, err
	}
	if len(p.Responses) == 0 {
		p.Responses = []wire.Response{p.Response}
	}
	answers := wire.Object{}
	for _, response := range p.Responses {
		if _, twice := answers[response.InterruptID]; twice {
			return nil, core.Invalid("interrupt %q has two responses", response.InterruptID)
		}
		answers[response.InterruptID] = response.Value
	}
	command := &wire.Command{Resume: wire.Raw(answers), Update: p.Update, Goto: p.Goto}
	if command.Answers() == nil {
		return nil, wire.Errorf(wire.CodeUnknownInterrupt, "each response needs the interrupt_id of an open question, which is 32 hex digits")
	}
	if len(p.Goto) > 0 && len(answers) == 1 && wire.IsNull(p.Responses[0].Value) {
		command.Resume = nil // the only way in which this method can leave the answer out
		open, err := api.openQuestions(c)
		if err != nil {
			return nil, err
		}
		if id := p.Responses[0].InterruptID; !slices.ContainsFunc(open, func(q fermata.Interrupt) bool { return q.ID == id }) {
			return nil, &fermata.AnswerError{ID: id, Err: fermata.ErrNotOpen}
		}
	}
	return api.submitCommand(c, p, wire.RunCreate{AssistantID: assistant, Command: command})
}

func (api *API) forkRun(c *web.Call, p wire.CommandParams) (*queue.Run, error) {
	assistant, err := api.lastAssistant(c)
	input, badInput := inputOfCommand(p)
	if err := cmp.Or(err, badInput); err != nil {
		return nil, err
	}
	if p.CheckpointID == "" {
		return nil, core.Invalid("checkpoint_id is missing; take one from state.listCheckpoints")
	}
	return api.submitCommand(c, p, wire.RunCreate{AssistantID: assistant, Input: input, CheckpointID: p.CheckpointID})
}

// lastAssistant is for the commands that name none.
func (api *API) lastAssistant(c *web.Call) (string, error) {
	thread, err := c.Thread()
	if err != nil {
		return "", err
	}
	assistant := cmp.Or(wire.Object(thread.Metadata).Text(core.LabelAssistant), core.Deref(api.GraphOf(thread)).ID)
	if assistant == "" {
		return "", core.Invalid("thread %q belongs to no graph that is served here; begin with run.start", thread.ID)
	}
	return assistant, nil
}

func scopeOfCommand(p wire.CommandParams) *wire.Checkpoint {
	return &wire.Checkpoint{NS: strings.Join(p.Namespace, "|")}
}

func (api *API) commandState(c *web.Call, p wire.CommandParams) (*wire.CommandResult, error) {
	state, err := api.queryState(c, wire.StateQuery{Checkpoint: scopeOfCommand(p)})
	result := &wire.CommandResult{Values: wire.Object{}}
	for field, value := range state.Values {
		if p.Keys == nil || slices.Contains(p.Keys, field) {
			result.Values[field] = value
		}
	}
	if at := state.Checkpoint; at != nil && at.ID != "" {
		result.Checkpoint = &wire.CheckpointRef{ID: at.ID, NS: at.NS}
	}
	return result, err
}

func (api *API) commandCheckpoints(c *web.Call, p wire.CommandParams) (*wire.CommandResult, error) {
	result := &wire.CommandResult{Checkpoints: []wire.CheckpointSummary{}}
	query := wire.HistoryQuery{Limit: p.Limit, Before: &wire.Checkpoint{ID: p.Before}, Checkpoint: scopeOfCommand(p)}
	err := api.history(c, query, false, func(state wire.State) error {
		result.Checkpoints = append(result.Checkpoints, state.Summary())
		return nil
	})
	return result, err
}
