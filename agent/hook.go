package agent

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/llm"
)

// Hook runs around an agent's calls. It can change what goes in or what comes
// back, ask a person, or not call next at all. What the model or the tool returned
// is recorded, so neither runs again when a hook that paused is entered again.
// Either function may be nil.
type Hook struct {
	// WrapModel runs around each model call. A tool that it takes out of the request
	// does not run, even if the model names it.
	WrapModel func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error)
	// WrapTool runs around each tool call, and sees it before its arguments are
	// checked. A tool's error comes from next as a result with IsError set, so an
	// error from next is a pause or is [Fatal]: return it.
	WrapTool func(ctx context.Context, call llm.ToolCall, next ToolFunc) (llm.Message, error)
}

// ToolFunc runs a tool call.
type ToolFunc func(ctx context.Context, call llm.ToolCall) (llm.Message, error)

func (l *loop) hooksModel() bool {
	return slices.ContainsFunc(l.Hooks, func(h Hook) bool { return h.WrapModel != nil })
}

func (l *loop) hooksTools() bool {
	return slices.ContainsFunc(l.Hooks, func(h Hook) bool { return h.WrapTool != nil })
}

// callModel asks a model through the hooks. known names all of the agent's tools.
func (l *loop) callModel(ctx context.Context, model llm.Model, req llm.Request, known []string) (llm.Message, error) {
	offers := offers{known: append(known, toolNames(req.Tools)...), usual: toolNames(req.Tools), open: l.MoreTools != nil}
	if !l.hooksModel() {
		// Nothing can pause or fail after this, so the node's update is record enough.
		reply, err := llm.Observed(model).Reply(ctx, req)
		return offers.mark(reply), err
	}
	var spent tally
	next := llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		reply, err := spent.count(llm.Generate(ctx, model, req))
		offers.add(req, reply)
		return reply, err
	})
	for _, hook := range slices.Backward(l.Hooks) {
		if inner := next; hook.WrapModel != nil {
			next = func(ctx context.Context, req llm.Request) (llm.Message, error) {
				req.Tools = slices.Clone(req.Tools)
				return hook.WrapModel(ctx, req, inner)
			}
		}
	}
	reply, err := next(ctx, req)
	reply.Role, reply.Name, reply.Usage = llm.RoleAssistant, l.Name, spent.or(reply.Usage)
	reply.ToolCalls = slices.Clone(reply.ToolCalls)
	seen := map[string]bool{"": true}
	for i := range reply.ToolCalls {
		call := &reply.ToolCalls[i]
		if seen[call.ID] {
			call.ID = "call_" + rand.Text()[:16]
		}
		seen[call.ID] = true
	}
	return offers.mark(reply), err
}

// callTool runs a tool call through the hooks.
func (l *loop) callTool(ctx context.Context, d draft, call llm.ToolCall) (llm.Message, error) {
	if !l.hooksTools() {
		return l.run(ctx, d, call)
	}
	var spent tally
	var started atomic.Pointer[job]
	next := ToolFunc(func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
		result, err := spent.count(l.record(ctx, d, call))
		if j := notesOf(result).Job; j != nil {
			started.Store(j)
		}
		return result, err
	})
	for _, hook := range slices.Backward(l.Hooks) {
		if inner := next; hook.WrapTool != nil {
			next = func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
				result, err := hook.WrapTool(ctx, call, inner)
				return resultOf(ctx, call, result, err)
			}
		}
	}
	result, err := next(ctx, call)
	result.Usage = spent.or(result.Usage)
	// Whatever the hooks made of the result, it must tell of the job that the call started.
	return withNotes(result, func(n *notes) { n.Job = started.Load() }), err
}

// record runs a call so that it need not run again when its task does.
func (l *loop) record(ctx context.Context, d draft, call llm.ToolCall) (llm.Message, error) {
	run := func(ctx context.Context, d draft) (llm.Message, error) {
		result, err := l.run(ctx, d, call)
		return resultOf(ctx, call, result, err)
	}
	if tool, _ := findTool(l.Tools, call.Name); tool.Sequential {
		return l.recordWrite(ctx, d, write{call, run})
	}
	return fermata.DoWith(link.Checkable(ctx), "tool", func(ctx context.Context, _ string) (llm.Message, error) { return run(ctx, d) },
		fermata.DoOptions{Input: call.Input()})
}

// offers keeps track of which tools the model had before it when it wrote each call.
type offers struct {
	// known are all the agent's tools, and usual those of the request as the hooks got it.
	known, usual []string
	// open says that the agent may have gained a tool by the time that a call runs.
	open bool

	mu     sync.Mutex
	byCall map[string]offer
}

type offer struct {
	tools []string
	// named is the tool that the model named, which a hook may go on to change.
	named string
}

func (o *offers) add(req llm.Request, reply llm.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byCall == nil {
		o.byCall = map[string]offer{}
	}
	for _, call := range reply.ToolCalls {
		o.byCall[call.ID] = offer{toolNames(req.Tools), call.Name}
	}
}

// mark notes on a reply which of its calls name a tool that was kept from the model.
// If none was kept back, an unknown name is left for a WrapTool to see.
func (o *offers) mark(reply llm.Message) llm.Message {
	o.mu.Lock()
	defer o.mu.Unlock()
	unoffered := map[string][]string{}
	for _, call := range reply.ToolCalls {
		given, ok := o.byCall[call.ID]
		if !ok {
			given.tools = o.usual
		}
		lacks := func(name string) bool { return !slices.Contains(given.tools, name) }
		if lacks(call.Name) && lacks(given.named) && (o.open || slices.ContainsFunc(o.known, lacks)) {
			unoffered[call.ID] = given.tools
		}
	}
	return withNotes(reply, func(n *notes) { n.Unoffered = unoffered })
}
