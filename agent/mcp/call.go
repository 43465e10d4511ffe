package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
)

// KeyMeta is the member of a call's _meta that holds its [agent.IdempotencyKey].
const KeyMeta = "fermata/idempotency-key"

const (
	maxRounds = 25
	// busyDelay is the wait before going back to a server that wants to be called again and asks nothing.
	busyDelay = 200 * time.Millisecond
)

// round is what one request of a call came to. It is recorded, so a call that
// is resumed goes on from its last round, in whichever process that is.
type round struct {
	// Result ends the call. Without one, the server wants answers and another request.
	Result    *llm.Message           `json:"result,omitempty"`
	Questions map[string]elicitation `json:"questions,omitempty"`
	// State goes back with the answers. It is how a stateless server knows where it was.
	State string `json:"state,omitempty"`
	// Restart says that the server cannot go on from here, so the next request starts the call anew.
	Restart bool `json:"restart,omitempty"`
	// Blocked says that the server has failed the call until the user has visited the questions' pages.
	Blocked bool `json:"blocked,omitempty"`
}

// toolCall is a call in the course of its rounds.
type toolCall struct {
	llm.ToolCall
	params *sdk.CallToolParams
	// known holds the answers so far, for a server that restarts the call and asks again.
	known []answered
	busy  bool
}

func (c *Client) call(ctx context.Context, name string, asked llm.ToolCall) (llm.Message, error) {
	var args json.RawMessage
	if err := asked.Decode(&args); err != nil {
		return llm.Message{}, err
	}
	call := &toolCall{ToolCall: asked, params: &sdk.CallToolParams{Name: name, Arguments: args}}
	if key := agent.IdempotencyKey(ctx); key != "" {
		call.params.Meta = sdk.Meta{KeyMeta: key}
	}
	// An edit can change the arguments of a paused call. The rounds so far then do not count.
	site := fmt.Sprintf("mcp %s %.4x", name, sha256.Sum256(args))
	for range maxRounds {
		r, err := recorded(ctx, site, func(ctx context.Context) (round, error) { return c.send(ctx, call) })
		if err != nil {
			return llm.Message{}, agent.Fatal(fmt.Errorf("mcp: tool %q: %w", name, err))
		}
		if r.Result != nil {
			return *r.Result, nil
		}
		answers, err := askAll(ctx, site+" question", call.Name, r.Questions)
		if errors.Is(err, fermata.ErrPaused) {
			return llm.Message{}, err
		} else if err != nil {
			return llm.Message{}, agent.Fatal(fmt.Errorf("mcp: tool %q: %w", name, err))
		}
		if !call.advance(r, answers) {
			return call.Failure("The user did not open the page that this call needs."), nil
		}
	}
	return call.Failure(fmt.Sprintf("The server gave no result in %d rounds.", maxRounds)), nil
}

// recorded is [fermata.Do] in a graph, and a plain call outside one.
func recorded(ctx context.Context, name string, send func(context.Context) (round, error)) (round, error) {
	if _, inNode := fermata.Info(ctx); !inNode {
		return send(ctx)
	}
	return fermata.Do(ctx, name, func(ctx context.Context, _ string) (round, error) { return send(ctx) })
}

// advance prepares the request that follows a round, and reports whether there is to be one.
func (call *toolCall) advance(r round, answers map[string]Answer) bool {
	call.params.RequestState, call.params.InputResponses, call.busy = r.State, sdk.InputResponseMap{}, len(answers) == 0
	for key, answer := range answers {
		switch {
		case r.Blocked && answer.Action != actionAccept:
			return false
		case r.Restart:
			call.known = append(call.known, answered{r.Questions[key], answer})
		case !r.Blocked:
			call.params.InputResponses[key] = answer.result()
		}
	}
	return true
}

// send makes the call's next request. Its error is a fault of the connection, not of the tool.
func (c *Client) send(ctx context.Context, call *toolCall) (r round, err error) {
	if call.busy {
		select {
		case <-ctx.Done():
		case <-time.After(busyDelay):
		}
	}
	err = c.request(ctx, func(ctx context.Context, s *session, x *exchange) error {
		err := s.live.run(ctx, call.known, func(ctx context.Context) error { return c.callOnce(ctx, s, x, call.params) })
		asked, hasQuestion := errors.AsType[askedError](err)
		switch refusal := x.refusal(err); {
		case err == nil:
			r = readResult(call.ToolCall, x.result())
		case hasQuestion:
			r = round{Questions: map[string]elicitation{"": asked.elicitation}, Restart: true}
		case refusal != nil:
			r = readRefusal(call.ToolCall, refusal)
		default:
			return err
		}
		return nil
	})
	for _, question := range r.Questions {
		if problem := question.check(); problem != nil {
			return failed(call.ToolCall, problem.Error()), nil
		}
	}
	return r, err
}

func (c *Client) callOnce(ctx context.Context, s *session, x *exchange, params *sdk.CallToolParams) error {
	release := func() {}
	if c.config.URL != "" && s.stateless() {
		var err error
		if release, err = s.holdList(ctx); err != nil {
			return err
		}
	}
	defer release()
	x.onCall = release
	own := *params // the SDK adds this session's version to it
	own.Meta = maps.Clone(params.Meta)
	_, err := s.CallTool(ctx, &own)
	return err
}

func readRefusal(call llm.ToolCall, refusal *jsonrpc.Error) round {
	var data struct{ Elicitations []elicitation }
	if refusal.Code == sdk.CodeURLElicitationRequired && json.Unmarshal(refusal.Data, &data) == nil && len(data.Elicitations) > 0 {
		r := round{Questions: map[string]elicitation{}, Blocked: true}
		for i, question := range data.Elicitations {
			r.Questions[fmt.Sprint(i)] = question
		}
		return r
	}
	if len(refusal.Data) == 0 || string(refusal.Data) == "null" {
		return failed(call, refusal.Message)
	}
	return failed(call, refusal.Message+"\n"+string(refusal.Data))
}

func failed(call llm.ToolCall, reason string) round {
	return round{Result: new(call.Failure(strings.ToValidUTF8(reason, "\uFFFD")))}
}
