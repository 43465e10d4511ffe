package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
)

// GraphConfig names a graph on a server. Only Assistant is required.
type GraphConfig struct {
	// Assistant is the ID of an assistant or of a graph.
	Assistant string
	// Name is the graph's name here, which threads record. Empty means Assistant.
	Name string
	// Settings, if not nil, gives those of each remote run. Its context has the
	// values of the calling node's.
	Settings func(ctx context.Context) Settings
}

// Settings go with the runs of a remote graph, as in [RunRequest].
type Settings struct {
	Config, Context, Metadata map[string]any
}

// NewGraph returns a graph that runs on the client's server, and makes no request.
// S needs only those fields of the remote state that the caller uses, with the
// same JSON names and merging in the same way.
//
// The graph stands wherever a local one can: in [fermata.Builder.Subgraph],
// [fermata.Call] or [fermata.CallWith]. Its questions and waits open on the
// caller's thread, and each answer or signal reaches it once. Cancelling that thread runs
// its undo nodes. Its events join the caller's, with
// custom values as [json.RawMessage] and tokens as llm.Chunk. A caller that is
// cancelled cancels the remote run, and one that crashed finds it again. A remote
// failure is an [*Error], and Continue carries on from it.
func NewGraph[S any](client *Client, config GraphConfig) (*fermata.Graph[S], error) {
	if client == nil || config.Assistant == "" {
		return nil, errors.New("a remote graph needs a client and an Assistant, which can be the ID of a graph")
	}
	g := &graph{client: client, config: config}
	b := fermata.NewBuilder[S](cmp.Or(config.Name, config.Assistant))
	b.Node(link.StandIn, func(ctx context.Context, _ *S) error { return g.enter(ctx) })
	b.Edge(fermata.Start, link.StandIn)
	b.Edge(link.StandIn, fermata.End)
	b.OnCancel(link.StandIn)
	compiled, err := b.Compile()
	if err == nil {
		g.fields = compiled.Topology().Fields
	}
	return compiled, err
}

// graph is a remote graph without its state type.
type graph struct {
	client *Client
	config GraphConfig
	fields []fermata.Field
}

// enter is the graph's one node.
func (g *graph) enter(ctx context.Context) error {
	caller := link.CallerOf(ctx)
	e := &entry{graph: g, caller: caller, Call: caller.Call()}
	e.thread = uuid.NewSHA1(uuid.NameSpaceOID, []byte(e.Key)).String()
	if err := e.run(ctx); err != nil {
		return caller.Fail(fmt.Errorf("remote graph %q: %w", g.config.Assistant, callError{err}))
	}
	return nil
}

// callError is what went wrong in a call. The caller's verb was accepted and its
// thread is there, so it hides the sentinels that would say otherwise.
type callError struct{ cause error }

func (e callError) Error() string      { return e.cause.Error() }
func (e callError) As(target any) bool { return errors.As(e.cause, target) }

func (e callError) Is(target error) bool {
	return target != fermata.ErrRefused && target != fermata.ErrNotFound && errors.Is(e.cause, target)
}

// entry is one entry of the node. It brings the remote thread up to date with the
// caller's, and the caller's with what follows.
type entry struct {
	*graph
	link.Call
	caller link.Caller
	thread string
}

func (e *entry) run(ctx context.Context) error {
	// The key must not be used before it is certain to stand for this call alone.
	if err := e.caller.Flush(); err != nil {
		return err
	}
	native, err := e.client.isFermata(ctx)
	switch {
	case err != nil:
		return err
	case native && e.Cancel != nil:
		return e.undoFermata(ctx)
	case e.Cancel != nil:
		return nil // LangGraph has no undo
	case native:
		return e.callFermata(ctx)
	default:
		return e.callLangGraph(ctx)
	}
}

// request returns what all the runs of the entry have in common.
func (e *entry) request(ctx context.Context) RunRequest {
	var settings Settings
	if e.config.Settings != nil {
		settings = e.config.Settings(ctx)
	}
	r := RunRequest{
		Assistant: e.config.Assistant, Thread: e.thread, Subgraphs: true,
		Config: map[string]any{}, Context: settings.Context, Metadata: map[string]any{},
		Durability: fermata.Durability(e.Durability), BreakBefore: e.BreakBefore, BreakAfter: e.BreakAfter,
	}
	if e.StepLimit > 0 {
		r.Config["recursion_limit"] = e.StepLimit
	}
	maps.Copy(r.Config, settings.Config)
	maps.Copy(r.Metadata, settings.Metadata)
	return r
}

// errLost explains a thread that is gone. A new one would do its finished work again.
func (e *entry) errLost(cause error) error {
	return fmt.Errorf("cannot carry on with thread %s, which may have expired, or belong to the caller as it was before "+
		"a copy or a rollback; Replay the calling step to start again: %w", e.thread, cause)
}

// grace is how long a cancelled caller goes on talking to the server, to stop its run.
const grace = 5 * time.Second

// outlasting returns a context that ends a little after ctx.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			cancel()
		case <-longer.Done():
		}
	})
	return longer, func() {
		stop()
		cancel()
	}
}

// start waits for the run's ID even if ctx ends, since only that can cancel the run.
func (e *entry) start(ctx context.Context, r RunRequest) (Run, error) {
	if err := ctx.Err(); err != nil {
		return Run{}, err
	}
	ctx, cancel := outlasting(ctx)
	defer cancel()
	run, err := e.client.Start(ctx, r)
	if err == nil {
		// If this fails, so does the caller's verb, and attend must still stop the run.
		_ = e.caller.Reach()
	}
	return run, err
}

// attend forwards a run's events until it ends. It returns the run's own failure
// apart from any in reaching it.
func (e *entry) attend(ctx context.Context, run string, forward func(Event)) (failure *Error, err error) {
	failure, err = e.follow(ctx, run, forward)
	if err == nil || ctx.Err() == nil {
		return failure, err
	}
	// Whoever has taken the caller's thread over is following the same run.
	if !errors.Is(context.Cause(ctx), fermata.ErrLeaseLost) {
		stopping, cancel := outlasting(ctx)
		defer cancel()
		_ = e.client.Cancel(stopping, e.thread, run, CancelOptions{Wait: true}) // or else the next entry waits for it
	}
	return nil, ctx.Err()
}

func (e *entry) follow(ctx context.Context, id string, forward func(Event)) (*Error, error) {
	var run Run
	f := follower{client: e.client, thread: e.thread, run: id, yield: func(event Event) bool {
		if event.Name == wire.EventEnd {
			_ = json.Unmarshal(event.Data, &run) // or else the status is asked for below
		} else if e.Listening || event.Name == wire.EventWaits {
			forward(event)
		}
		return true
	}}
	if !e.Listening {
		f.mode = wire.ModeUpdates // which no call asks for
	}
	err := f.follow(ctx, f.rejoin())
	switch failure, _ := errors.AsType[*Error](err); {
	case errors.Is(err, ErrEventsExpired):
		_, err = e.client.Join(ctx, e.thread, id)
		if failure, _ := errors.AsType[*Error](err); failure != nil && failure.Status == 0 {
			return failure, nil
		}
	case failure != nil && failure.Status == 0:
		return failure, nil
	}
	if err == nil && run.Status == "" {
		run, err = e.client.Run(ctx, e.thread, id)
	}
	if err != nil {
		return nil, err
	}
	return run.failure(), nil
}

// failure returns why a run that has ended did not succeed, or nil.
func (r Run) failure() *Error {
	switch r.Status {
	case RunSucceeded:
		return nil
	case RunCancelled:
		return &Error{Code: string(wire.CodeCancelled), Message: wire.Cancelled(r.ID).Message}
	default:
		return cmp.Or(r.Error, &Error{Code: string(wire.CodeNodeFailed), Message: fmt.Sprintf("run %s ended as %q", r.ID, r.Status)})
	}
}
