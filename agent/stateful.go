package agent

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// Stateful is satisfied by [State], and by any struct that embeds it.
type Stateful interface{ embedsState() }

func (State) embedsState() {}

func (s *State) base() *State { return s }

// Options are the parts of an agent that depend on its state type.
type Options[S any] struct {
	// System returns instructions for one model call, which follow [Config.System].
	System func(ctx context.Context, s *S) (string, error)
	// Offer picks the tools for one model call. Nil picks all. A call of a tool
	// that was not offered does not run.
	Offer func(s *S, tool llm.Tool) bool

	// Answer, if set, is the tool with which the model gives its final answer: a turn
	// ends only once a call of it succeeds, and its result is then the last reply.
	// Make it with [NewTool], to check the answer and keep it in the state. Its error
	// goes to the model, which tries again.
	//
	// A model that replies without calling a tool is reminded twice. The third time,
	// the run fails with an [*llm.OutputError].
	Answer llm.Tool
}

// NewWith is [New] for a state type of your own, which embeds [State]. Tools
// made with [NewTool] can read and write it.
func NewWith[S Stateful](config Config, options Options[S]) (*fermata.Graph[S], error) {
	l := newLoop(config)
	if options.Answer.Name != "" || options.Answer.Run != nil {
		l.Tools, l.answer = append(l.Tools, options.Answer), options.Answer.Name
	}
	l.prepare = func(ctx context.Context, d draft, req *llm.Request) error {
		s := d.whole.(*S)
		if options.Offer != nil {
			req.Tools = slices.DeleteFunc(req.Tools, func(t llm.Tool) bool { return !options.Offer(s, t) })
		}
		if options.System == nil {
			return nil
		}
		more, err := options.System(ctx, s)
		req.System = paragraphs(req.System, more)
		return err
	}
	return single[S](l)
}

// NewTool is [llm.NewTool] for a function that reads and writes the agent's state.
// Its writes are stored in one record with its result, an error result too. If it
// pauses or fails the run they are dropped, and it starts again from its top.
//
// The tool is [llm.Tool.Sequential], so each call sees what the calls before it
// wrote. For one that only reads, use llm.NewTool and [StateOf].
func NewTool[S Stateful, In, Out any](name, description string, fn func(ctx context.Context, s *S, in In) (Out, error)) llm.Tool {
	tool := llm.NewTool(name, description, func(ctx context.Context, in In) (out Out, _ error) {
		s, ok := StateOf[S](ctx)
		if !ok {
			return out, fmt.Errorf("%w: tool %q needs an agent whose state is a %v; make it with agent.NewWith",
				fermata.ErrMisuse, name, reflect.TypeFor[S]())
		}
		return fn(ctx, s, in)
	})
	tool.Sequential = true
	return tool
}

// StateOf returns the agent's state to one of its tools, hooks or policies, for
// reading. It reports false outside an agent whose state is, or embeds, S.
func StateOf[S Stateful](ctx context.Context) (*S, bool) {
	d, inAgent := ctx.Value(draftKey{}).(draft)
	if s, ok := d.whole.(*S); ok {
		return s, true
	}
	s, ok := any(d.State).(*S)
	return s, ok && inAgent
}

// draft is a running task's copy of the state: whole points to all of it, and
// State to the part that every agent has.
type draft struct {
	*State
	whole any
	// nested says that a tool or a hook of another agent has called this one, so the
	// thread's signals are not for it.
	nested bool
}

type draftKey struct{}

func stateOf[S Stateful](s *S) *State { return any(s).(interface{ base() *State }).base() }

// enter makes a task's state known to all that it calls.
func enter[S Stateful](ctx context.Context, s *S) (context.Context, draft) {
	d := draft{State: stateOf(s), whole: s, nested: ctx.Value(draftKey{}) != nil}
	return context.WithValue(ctx, draftKey{}, d), d
}

// paragraphs joins those of the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
