package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

// RunStatus says how a run stands.
type RunStatus string

// The statuses of a run. One that paused has succeeded: it is its thread that waits.
const (
	RunPending   RunStatus = wire.RunPending
	RunRunning   RunStatus = wire.RunRunning
	RunSucceeded RunStatus = wire.RunSuccess
	RunFailed    RunStatus = wire.RunError
	RunCancelled RunStatus = wire.RunInterrupted
)

func (s RunStatus) ended() bool { return s != RunPending && s != RunRunning }

// Run is one execution of a graph on a server.
type Run struct {
	ID        string         `json:"run_id"`
	Thread    string         `json:"thread_id"`
	Assistant string         `json:"assistant_id"`
	Status    RunStatus      `json:"status"`
	Metadata  map[string]any `json:"metadata"`
	// Error is why it failed, on a Fermata server.
	Error   *Error    `json:"error,omitempty"`
	Created time.Time `json:"created_at"`
	Updated time.Time `json:"updated_at"`
}

// Strategy says what a new run does about others on its thread.
type Strategy string

// The strategies. The zero value is StrategyEnqueue.
const (
	StrategyEnqueue  Strategy = wire.StrategyEnqueue   // wait for them
	StrategyReject   Strategy = wire.StrategyReject    // fail with [fermata.ErrBusy]
	StrategyCancel   Strategy = wire.StrategyInterrupt // cancel them, keeping what they finished
	StrategyRollback Strategy = wire.StrategyRollback  // cancel them, and undo their writes
)

// RunRequest asks for a run. With no Input or Answers, the run carries on from
// where its thread stopped.
type RunRequest struct {
	// Assistant is the ID of an assistant or of a graph. It is required.
	Assistant string
	// Thread is made if it does not exist and there is Input. Empty runs on a
	// thread that is not kept.
	Thread string

	// Input, unless nil, starts the graph from the top. A paused thread gives up its questions.
	Input fermata.Values
	// Answers resumes the thread, with answers by interrupt ID.
	Answers fermata.Answers
	// Edit is written to the state before the thread carries on.
	Edit fermata.Values
	// From runs from the checkpoint with this ID, on a new branch.
	From string
	// Reuse is what that branch takes from the old one. It needs a Fermata server.
	Reuse fermata.Reuse

	// Modes are the kinds of event to stream. The default is [ModeValues].
	Modes []Mode
	// Subgraphs streams the events of subgraphs too.
	Subgraphs bool

	Config, Context, Metadata map[string]any
	// BreakBefore and BreakAfter are as in [fermata.Options].
	BreakBefore, BreakAfter []string
	Durability              fermata.Durability
	Strategy                Strategy
	// Delay holds the run back.
	Delay time.Duration
	// Webhook is a URL that the server tells when the run ends or pauses.
	Webhook string

	// IdempotencyKey makes a Fermata server answer a repeat of this request with the
	// run that it already has. Empty means a random key, which covers only the
	// client's own retries.
	IdempotencyKey string

	call *wire.Call
}

func (r *RunRequest) encode(route ...string) (request, error) {
	if r.Assistant == "" {
		return request{}, errors.New("a run needs an Assistant, which can be the ID of a graph")
	}
	if err := cmp.Or(checkValues(r.Input), checkValues(r.Edit)); err != nil {
		return request{}, err
	}
	command, err := r.command()
	body := members{
		"assistant_id": r.Assistant, "input": r.Input, "checkpoint_id": r.From,
		"config": r.Config, "context": r.Context, "metadata": r.Metadata, "webhook": r.Webhook,
		"stream_mode": r.Modes, "stream_subgraphs": r.Subgraphs, "stream_resumable": len(route) == 0 || route[0] == "stream",
		"interrupt_before": r.BreakBefore, "interrupt_after": r.BreakAfter,
		"durability": r.Durability, "multitask_strategy": cmp.Or(r.Strategy, StrategyEnqueue), "on_disconnect": "continue",
		"fermata_call": r.call,
	}
	if command != nil {
		body["command"] = command
	}
	if r.Input != nil || r.call != nil && r.call.State != nil {
		body["if_not_exists"] = "create"
	}
	if r.From != "" {
		body["branch"] = true
	}
	if r.Reuse != "" {
		body["reuse"] = r.Reuse
	}
	if r.Delay > 0 {
		body["after_seconds"] = r.Delay.Seconds()
	}
	return post(body, runsPath(r.Thread, route...)...).once(r.IdempotencyKey), err
}

func checkValues(values fermata.Values) error {
	for field, value := range values {
		if value != nil && !json.Valid(value) {
			return &fermata.StateError{Field: field, Err: errors.New("its value is not JSON; encode it with json.Marshal, even if it is text")}
		}
	}
	return nil
}

func (r *RunRequest) command() (*wire.Command, error) {
	command := &wire.Command{Update: wire.Update(r.Edit)}
	var err error
	if len(r.Answers) > 0 {
		// The server would take a map with any other key for a single answer.
		if command.Resume, err = json.Marshal(r.Answers); err == nil && command.Answers() == nil {
			err = &Error{Status: http.StatusConflict, Code: string(wire.CodeUnknownInterrupt), Message: "an interrupt's ID is 32 hex digits"}
		}
	}
	switch {
	case command.Resume == nil && len(command.Update) == 0:
		return nil, err
	case r.Input != nil:
		return nil, errors.New("a run takes Input, or else answers and an Edit, not both")
	default:
		return command, err
	}
}

func runsPath(thread string, rest ...string) []string {
	if thread == "" {
		return append([]string{"runs"}, rest...)
	}
	return append([]string{"threads", thread, "runs"}, rest...)
}

// runOf returns the ID of the run that a reply belongs to, if it says.
func runOf(reply *http.Response) string {
	_, id := path.Split(reply.Header.Get("Content-Location"))
	return id
}

// Start starts a run in the background.
func (c *Client) Start(ctx context.Context, run RunRequest) (Run, error) {
	r, err := run.encode()
	if err != nil {
		return Run{}, err
	}
	return fetch[Run](ctx, c, r)
}

// Result is how a run left its thread.
type Result struct {
	RunID string
	// Values are the thread's state. [Decode] gives them a type.
	Values fermata.Values
	// Paused means that the graph is not finished: it has asked, or met a breakpoint.
	Paused bool
	// Interrupts are the open questions.
	Interrupts []fermata.Interrupt
}

// Wait starts a run, and waits for it to end or pause. A run that failed is an
// [*Error], and so on a Fermata server is one that was cancelled, which matches
// [ErrCancelled]. If ctx ends first the run goes on: see [Client.Cancel].
func (c *Client) Wait(ctx context.Context, run RunRequest) (Result, error) {
	r, err := run.encode("wait")
	if err != nil {
		return Result{}, err
	}
	reply, err := c.send(ctx, failingOnCancel(r)) //nolint:bodyclose // result does
	if err != nil {
		return Result{}, err
	}
	result, err := c.result(reply, runOf(reply))
	if transient(err) && result.RunID != "" && ctx.Err() == nil {
		return c.Join(ctx, run.Thread, result.RunID)
	}
	return result, err
}

// Join is [Client.Wait] for a run that has been started.
func (c *Client) Join(ctx context.Context, thread, run string) (Result, error) {
	for patience := c.patience(); ; {
		result := Result{RunID: run}
		reply, err := c.send(ctx, failingOnCancel(get(runsPath(thread, run, "join")...))) //nolint:bodyclose // result does
		if began := time.Now(); err == nil {
			if result, err = c.result(reply, run); time.Since(began) > sound {
				patience = c.patience()
			}
		}
		if !patience.allows(ctx, err) {
			return result, stopped(ctx, err)
		}
	}
}

func failingOnCancel(r request) request {
	r.query = url.Values{wire.QueryFailOnCancel: {"true"}}
	return r
}

func (c *Client) result(reply *http.Response, run string) (Result, error) {
	result := Result{RunID: run}
	if err := c.decode(reply, &result.Values); err != nil {
		return result, err
	}
	failure, interrupts := result.Values[wire.KeyError], result.Values[wire.KeyInterrupt]
	delete(result.Values, wire.KeyError)
	delete(result.Values, wire.KeyInterrupt)
	switch {
	case failure != nil:
		return result, parseError(failure)
	case interrupts != nil:
		var open questions
		err := json.Unmarshal(interrupts, &open)
		result.Paused, result.Interrupts = true, open.local()
		return result, err
	default:
		return result, nil
	}
}

// Run returns a run, or [fermata.ErrNotFound].
func (c *Client) Run(ctx context.Context, thread, run string) (Run, error) {
	return fetch[Run](ctx, c, get(runsPath(thread, run)...))
}

// Runs iterates over the runs of a thread.
func (c *Client) Runs(ctx context.Context, thread string) iter.Seq2[Run, error] {
	return pages(0, func(page wire.Paging) ([]Run, error) {
		r := get("threads", thread, "runs")
		r.query = url.Values{"limit": {strconv.Itoa(page.Limit)}, "offset": {strconv.Itoa(page.Offset)}}
		return fetch[[]Run](ctx, c, r)
	})
}

// CancelOptions adjust a call of [Client.Cancel].
type CancelOptions struct {
	// Rollback also undoes what the run wrote.
	Rollback bool
	// Wait returns only once the run has stopped.
	Wait bool
}

// Cancel stops a run, which keeps what it has finished.
func (c *Client) Cancel(ctx context.Context, thread, run string, options CancelOptions) error {
	r := post(nil, runsPath(thread, run, "cancel")...)
	r.query = url.Values{"action": {wire.StrategyInterrupt}}
	if options.Rollback {
		r.query.Set("action", wire.StrategyRollback)
	}
	if options.Wait {
		r.query.Set("wait", "true")
	}
	return c.do(ctx, r)
}
