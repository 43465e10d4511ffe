package mcpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
)

type tool struct {
	service *core.Service
	graph   *core.Graph
}

// round is one request of a tool call, which takes another for each time that it asks.
type round struct {
	delegate.Job
	request *mcp.CallToolRequest
	// state is what the client carries to the next round: the ID of the call's latest
	// run. It claims nothing, since all that it stands for is looked up and checked.
	state string
	// run is nil if the round brought no answer that could be used.
	run *queue.Run
	// dismissed means that the user has closed a question without answering it.
	dismissed bool
	// problem says why the round's answers were refused.
	problem string
}

var errBadState = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "requestState is not one that this tool gave to this caller"}

func (t tool) call(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	r := &round{Job: delegate.Job{Service: t.service, Call: web.CallOf(ctx), Graph: t.graph}, request: request}
	// For clients of older protocols, the SDK's context outlasts the request.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.Call.Ctx, cancel)()

	result, err := r.play(ctx)
	switch {
	case ctx.Err() != nil:
		r.cancelRun(ctx)
		return nil, ctx.Err()
	case err == nil || errors.Is(err, errBadState):
		return result, err
	default: // as a result, so that the model can mend its arguments
		return &mcp.CallToolResult{IsError: true, Content: text(t.service.Explain(ctx, err).Message)}, nil
	}
}

func (r *round) play(ctx context.Context) (*mcp.CallToolResult, error) {
	begin := r.resume
	if r.request.Params.RequestState == "" {
		begin = r.start
	}
	if err := begin(ctx); err != nil {
		return nil, err
	}
	if r.run != nil {
		r.state = r.run.ID
	}
	report, err := r.Watch(ctx, r.run, delegate.Report.AtRest, r.notifier(ctx))
	if err != nil {
		return nil, err
	}
	if len(report.Questions) > 0 && r.canAsk() && !r.dismissed {
		return r.elicit(report.Questions), nil
	}
	return &mcp.CallToolResult{
		Content: text(report.Text()), StructuredContent: report,
		IsError: report.Status == delegate.Failed || report.Status == delegate.Cancelled,
	}, nil
}

func text(words string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: words}} }

func (r *round) start(ctx context.Context) (err error) {
	var input wire.Object
	if arguments := r.request.Params.Arguments; len(arguments) > 0 && json.Unmarshal(arguments, &input) != nil {
		return core.Invalid("the arguments must be an object; the graph takes %s", delegate.FieldNames(r.Graph))
	}
	r.Thread = uuid.NewString()
	r.run, err = r.Start(ctx, "", input)
	return err
}

func (r *round) resume(ctx context.Context) error {
	asked, err := r.Service.FindRun(ctx, r.Call.Caller, "", r.request.Params.RequestState)
	if err != nil && core.Classify(err) == nil {
		return err
	}
	if err != nil || asked.Graph != r.Graph.ID || core.CallerOf(asked).ID != r.Call.Caller.ID {
		return errBadState
	}
	r.Thread, r.state = asked.Thread, asked.ID

	// A round that is sent again, as after a lost reply, finds the run that it made.
	id := core.DerivedID("mcp", r.state, string(wire.Raw(r.request.Params.InputResponses)))
	if r.run, err = r.Service.Queue.Submitted(ctx, id, id); err == nil && r.run == nil {
		return r.answer(ctx, id)
	}
	// Losing the connection cancelled that run, but the client evidently still wants it.
	for err == nil && r.run.Outcome.Status == wire.RunInterrupted {
		r.run, err = r.Continue(ctx, core.DerivedID("mcp", r.run.ID))
	}
	return err
}

// answer passes over responses to questions that are no longer open, as when someone
// has answered in the inspector meanwhile. The call then goes on from where the thread is.
func (r *round) answer(ctx context.Context, id string) error {
	report, err := r.Look(ctx)
	if err != nil {
		return err
	}
	answers := wire.Object{}
	for _, q := range slices.Concat(report.Questions, report.ForOthers) {
		response, _ := r.request.Params.InputResponses[q.ID].(*mcp.ElicitResult)
		if response == nil {
			continue
		}
		switch answer, err := formFor(q).read(response); {
		case err != nil:
			r.problem = err.Error()
			return nil
		case answer == nil:
			r.dismissed = true
		default:
			answers[q.ID] = answer
		}
	}
	if len(answers) == 0 {
		return nil
	}
	if r.run, err = r.Answer(ctx, id, wire.Raw(answers)); err == nil {
		return nil
	}
	switch refusal := core.Deref(core.Classify(err)); refusal.Code {
	case wire.CodeInvalidAnswer:
		r.problem = refusal.Message
	case wire.CodeUnknownInterrupt, wire.CodeDeadlinePassed:
	default:
		return err
	}
	return nil
}

// firstWithRounds is the first version of the protocol in which a call can be answered
// with no session, and in which closing a request cancels it.
const firstWithRounds = "2026-07-28"

func (r *round) canAsk() bool {
	can := core.Deref(r.request.ClientCapabilities()).Elicitation
	return r.request.ProtocolVersion() >= firstWithRounds && can != nil && (can.Form != nil || can.URL == nil)
}

func (r *round) elicit(questions []wire.Question) *mcp.CallToolResult {
	requests := mcp.InputRequestMap{}
	for _, q := range questions {
		q.Rejected = cmp.Or(r.problem, q.Rejected)
		requests[q.ID] = &mcp.ElicitParams{Mode: "form", Message: delegate.Ask(q), RequestedSchema: formFor(q).schema}
	}
	return &mcp.CallToolResult{InputRequests: requests, RequestState: r.state}
}

// notifier sends heartbeats too, since clients restart their timeouts on progress.
func (r *round) notifier(ctx context.Context) func(delegate.Progress) error {
	token, count := r.request.Params.GetProgressToken(), 0.0
	return func(p delegate.Progress) error {
		if token == nil {
			return nil
		}
		count++
		return r.request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: p.Note})
	}
}

// cancelRun stops the run of a client that has cancelled. It leaves one whose request
// ended because this server is shutting down, since another is to carry that on.
func (r *round) cancelRun(ctx context.Context) {
	if r.run == nil || r.request.ProtocolVersion() < firstWithRounds || r.Service.Queue.Draining() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	err := r.Service.PermitCancel(ctx, r.Call.Caller, r.run, wire.StrategyInterrupt)
	if err == nil {
		err = r.Service.Queue.Cancel(ctx, r.run, wire.StrategyInterrupt)
	}
	if err != nil {
		r.Service.Config.Logger.WarnContext(ctx, "could not cancel the run of a cancelled MCP call", "run", r.run.ID, "error", err)
	}
}
