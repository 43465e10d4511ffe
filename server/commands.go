package server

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
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// channelRoutes are the thread-centric protocol, which is another way to ask for the same runs.
func (s *Server) channelRoutes() []route {
	return []route{
		jsonRoute("POST /threads/{thread_id}/commands", "Send a command to a thread", s.command),
		streamRoute("POST /threads/{thread_id}/stream/events", "Subscribe to a thread's events", s.subscribe),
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
func (s *Server) command(c *call, command wire.ThreadCommand) (wire.CommandReply, error) {
	reply, err := s.obey(c, command.Method, command.Params)
	if reply.Type, reply.ID = "success", command.ID; err == nil {
		return reply, nil
	}
	refusal := classify(err)
	if refusal == nil || errors.Is(err, store.ErrNotFound) || refusal.Code.Status() >= http.StatusTooManyRequests {
		return reply, err
	}
	return wire.CommandReply{
		Type: "error", ID: command.ID, Error: cmp.Or(protocolErrors[refusal.Code], "invalid_argument"), Message: refusal.Message, Code: refusal.Code,
	}, nil
}

func (s *Server) obey(c *call, method string, p wire.CommandParams) (reply wire.CommandReply, err error) {
	var run *queue.Run
	switch method {
	case "run.start":
		run, err = s.startRun(c, p)
	case "input.respond":
		run, err = s.respond(c, p)
	case "state.fork":
		run, err = s.forkRun(c, p)
	case "state.get":
		reply.Result, err = s.commandState(c, p)
	case "state.listCheckpoints":
		reply.Result, err = s.commandCheckpoints(c, p)
	case "input.inject", "agent.getTree", "subscription.subscribe", "subscription.unsubscribe", "subscription.reconnect":
		err = unsupported("the method %s is not supported", method)
	default:
		err = wire.Errorf(wire.CodeMethodNotAllowed,
			"there is no method %q; the methods are run.start, input.respond, state.get, state.listCheckpoints and state.fork", method)
	}
	if run == nil {
		return reply, err
	}
	reply.Result = &wire.CommandResult{RunID: run.ID, ThreadID: run.Thread}
	// The run exists, so an error now would make the client start another.
	if turn, err := s.placeRun(c.ctx, run); err != nil {
		s.config.Logger.WarnContext(c.ctx, "could not number a run", "run", run.ID, "error", err)
	} else {
		reply.Meta = &wire.CommandMeta{ThreadID: run.Thread, Before: channels.Before(turn)}
	}
	return reply, nil
}

func (s *Server) submitCommand(c *call, p wire.CommandParams, request wire.RunCreate) (*queue.Run, error) {
	request.Config, request.Context, request.Metadata, request.LangSmithTracer = p.Config, p.Context, p.Metadata, p.LangSmithTracer
	request.Strategy, request.StreamMode, request.StreamSubgraphs = cmp.Or(p.Strategy, p.OlderStrategy), channels.Modes(), true
	return s.submit(c.ctx, c.submission(request, ""))
}

// isCommanded knows a run that a command started by its stream modes.
func isCommanded(run *queue.Run) bool { return slices.Equal(run.Request.StreamMode, channels.Modes()) }

// startRun takes input on a paused thread for an answer, as the protocol says.
// Fields of the state that are no answer, such as a person's next message, are new input.
func (s *Server) startRun(c *call, p wire.CommandParams) (*queue.Run, error) {
	input, notInput := inputOfCommand(p)
	open, err := s.openQuestions(c)
	if err != nil {
		return nil, err
	}
	var notAnswer error
	if len(open) > 0 && !wire.IsNull(p.Input) && p.Config.Child("configurable").Text("checkpoint_id") == "" {
		run, err := s.submitCommand(c, p, wire.RunCreate{AssistantID: p.AssistantID, Command: &wire.Command{Resume: p.Input}})
		if notAnswer = err; len(input) == 0 || !refusedAs(err, wire.CodeInvalidAnswer, wire.CodeAmbiguousResume) {
			return run, err
		}
	}
	if notInput != nil {
		return nil, notInput
	}
	run, err := s.submitCommand(c, p, wire.RunCreate{AssistantID: p.AssistantID, Input: input, IfNotExists: "create"})
	if refusedAs(err, wire.CodeInvalidState) {
		err = cmp.Or(notAnswer, err)
	}
	return run, err
}

func refusedAs(err error, codes ...wire.Code) bool {
	return err != nil && slices.Contains(codes, deref(classify(err)).Code)
}

func inputOfCommand(p wire.CommandParams) (input wire.Object, err error) {
	if !wire.IsNull(p.Input) && json.Unmarshal(p.Input, &input) != nil {
		return nil, invalid("input must be an object of state fields, unless it answers an open question")
	}
	return input, nil
}

func (s *Server) openQuestions(c *call) ([]fermata.Interrupt, error) {
	thread, err := s.pathThread(c)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	info, err := fermata.Describe(thread)
	return info.Interrupts, err
}

func (s *Server) respond(c *call, p wire.CommandParams) (*queue.Run, error) {
	assistant, err := s.lastAssistant(c)
	if err != nil {
		return nil, err
	}
	if len(p.Responses) == 0 {
		p.Responses = []wire.Response{p.Response}
	}
	answers := wire.Object{}
	for _, response := range p.Responses {
		if _, twice := answers[response.InterruptID]; twice {
			return nil, invalid("interrupt %q has two responses", response.InterruptID)
		}
		answers[response.InterruptID] = response.Value
	}
	command := &wire.Command{Resume: wire.Raw(answers), Update: p.Update, Goto: p.Goto}
	if command.Answers() == nil {
		return nil, wire.Errorf(wire.CodeUnknownInterrupt, "each response needs the interrupt_id of an open question, which is 32 hex digits")
	}
	if len(p.Goto) > 0 && len(answers) == 1 && wire.IsNull(p.Responses[0].Value) {
		command.Resume = nil // the only way in which this method can leave the answer out
		open, err := s.openQuestions(c)
		if err != nil {
			return nil, err
		}
		if id := p.Responses[0].InterruptID; !slices.ContainsFunc(open, func(q fermata.Interrupt) bool { return q.ID == id }) {
			return nil, &fermata.AnswerError{ID: id, Err: fermata.ErrNotOpen}
		}
	}
	return s.submitCommand(c, p, wire.RunCreate{AssistantID: assistant, Command: command})
}

func (s *Server) forkRun(c *call, p wire.CommandParams) (*queue.Run, error) {
	assistant, err := s.lastAssistant(c)
	input, badInput := inputOfCommand(p)
	if err := cmp.Or(err, badInput); err != nil {
		return nil, err
	}
	if p.CheckpointID == "" {
		return nil, invalid("checkpoint_id is missing; take one from state.listCheckpoints")
	}
	return s.submitCommand(c, p, wire.RunCreate{AssistantID: assistant, Input: input, CheckpointID: p.CheckpointID})
}

// lastAssistant is for the commands that name none.
func (s *Server) lastAssistant(c *call) (string, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return "", err
	}
	assistant := cmp.Or(wire.Object(thread.Metadata).Text(labelAssistant), deref(s.graphOf(thread)).id)
	if assistant == "" {
		return "", invalid("thread %q belongs to no graph that is served here; begin with run.start", thread.ID)
	}
	return assistant, nil
}

func scopeOfCommand(p wire.CommandParams) *wire.Checkpoint {
	return &wire.Checkpoint{NS: strings.Join(p.Namespace, "|")}
}

func (s *Server) commandState(c *call, p wire.CommandParams) (*wire.CommandResult, error) {
	state, err := s.queryState(c, wire.StateQuery{Checkpoint: scopeOfCommand(p)})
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

func (s *Server) commandCheckpoints(c *call, p wire.CommandParams) (*wire.CommandResult, error) {
	states, err := s.queryHistory(c, wire.HistoryQuery{Limit: p.Limit, Before: &wire.Checkpoint{ID: p.Before}, Checkpoint: scopeOfCommand(p)})
	result := &wire.CommandResult{Checkpoints: make([]wire.CheckpointSummary, len(states))}
	for i, state := range states {
		result.Checkpoints[i] = state.Summary()
	}
	return result, err
}
