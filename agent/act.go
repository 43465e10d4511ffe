package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
	"github.com/fermata/fermata/llm"
)

// ToolFunc runs a tool call.
type ToolFunc func(ctx context.Context, call llm.ToolCall) (llm.Message, error)

// Fatal marks a tool's error as one that fails the run, so that Continue calls
// the tool again. Any other error becomes the call's result, for the model to
// make what it can of. Fatal(nil) is nil.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

type keyKey struct{}

// IdempotencyKey returns the key of the running tool call, or "" outside one. A
// call that is in flight at a crash runs again with the same key; give it to the
// system that the tool acts on, to make the effect happen once.
func IdempotencyKey(ctx context.Context) string {
	key, _ := ctx.Value(keyKey{}).(string)
	return key
}

// sent is what the worker is sent. The call itself stays in the state, where it
// is stored once and an edit can reach it.
type sent struct {
	Tool string `json:"tool"`
	ID   string `json:"id"`
}

func callsOfLastReply(s *State) []sent {
	var items []sent
	for _, call := range s.Messages.Last().ToolCalls {
		items = append(items, sent{call.Name, call.ID})
	}
	return items
}

// act is the worker that runs one tool call.
func (l *loop) act(ctx context.Context, s *State, item sent) error {
	reply, open := openCalls(s.Messages)
	i := slices.IndexFunc(open, func(c llm.ToolCall) bool { return c.ID == item.ID })
	if i < 0 {
		return nil // an edit has answered the call, or removed it
	}
	call := open[i]
	fermata.Note(ctx, genai.Operation, genai.ExecuteTool)
	if l.toolNamed(call.Name) >= 0 { // it labels metrics, which a name that the model made up must not
		fermata.Note(ctx, genai.ToolName, call.Name)
	}
	fermata.Note(ctx, genai.ToolCallID, call.ID)
	genai.Content(ctx, genai.ToolArguments, func() string { return call.Args })

	var result llm.Message
	err := l.admit(reply, call)
	if err == nil {
		result, err = l.hooked(l.share(ctx, s, open), call)
	}
	if result, err = resultOf(ctx, call, result, err); err != nil {
		return err
	}
	if result.IsError {
		fermata.Note(ctx, genai.ErrorType, "tool_error")
	} else if target, ok := l.handoffs[call.Name]; ok {
		s.Active = target
	}
	genai.Content(ctx, genai.ToolResult, func() string { return result.Text })
	s.Messages.Append(result)
	return nil
}

// admit turns away a call that its reply as a whole rules out.
func (l *loop) admit(reply llm.Message, call llm.ToolCall) error {
	calls := reply.ToolCalls
	if reply.Stop == llm.StopRefusal || reply.Stop != "" && calls[len(calls)-1].ID == call.ID {
		return fmt.Errorf("not run, as the reply ended early (%s)", reply.Stop)
	}
	isHandoff := func(c llm.ToolCall) bool { return l.handoffs[c.Name] != "" }
	if isHandoff(call) && calls[slices.IndexFunc(calls, isHandoff)].ID != call.ID {
		return errors.New("not run, as only the first transfer in a reply counts")
	}
	return nil
}

func (l *loop) hooked(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
	if l.WrapTool == nil {
		return l.run(ctx, call)
	}
	var spent tally
	result, err := l.WrapTool(ctx, call, func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
		return spent.count(fermata.Do(ctx, "tool", func(ctx context.Context, _ string) (llm.Message, error) {
			result, err := l.run(ctx, call)
			return resultOf(ctx, call, result, err)
		}))
	})
	result.Usage = spent.or(result.Usage)
	return result, err
}

func (l *loop) toolNamed(name string) int {
	return slices.IndexFunc(l.Tools, func(t llm.Tool) bool { return t.Name == name })
}

func (l *loop) run(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
	i := l.toolNamed(call.Name)
	if i < 0 {
		names := make([]string, len(l.Tools))
		for i, t := range l.Tools {
			names[i] = t.Name
		}
		return llm.Message{}, fmt.Errorf("there is no tool %q; the tools are %q", call.Name, names)
	}
	if err := l.Tools[i].Check(call); err != nil {
		return llm.Message{}, err
	}
	key, err := settle(ctx, "key")
	if err != nil {
		return llm.Message{}, Fatal(err)
	}
	ctx = context.WithValue(ctx, passedKey{}, 0) // a sub-agent's call starts before its own gates
	return l.Tools[i].Run(context.WithValue(ctx, keyKey{}, key), call)
}

// resultOf makes the call's result of what a tool or hook returned, unless that ends
// the run. Text that could not be stored is mended: failing now would run the tool again.
func resultOf(ctx context.Context, call llm.ToolCall, m llm.Message, err error) (llm.Message, error) {
	if err != nil && (ctx.Err() != nil || endsRun(err)) {
		return m, err
	} else if err != nil {
		m.Text, m.IsError = err.Error(), true
	}
	result := call.Result(strings.ToValidUTF8(m.Text, "\uFFFD"))
	result.Images, result.IsError, result.Usage = m.Images, m.IsError, m.Usage
	return result, nil
}

// endsRun picks out the errors that a model should not be shown.
func endsRun(err error) bool {
	for _, target := range []error{fermata.ErrPaused, fermata.ErrMisuse, fermata.ErrAmbiguous, fermata.ErrIncompatible} {
		if errors.Is(err, target) {
			return true
		}
	}
	_, fatal := errors.AsType[fatalError](err)
	_, panicked := errors.AsType[*fermata.PanicError](err)
	return fatal || panicked
}
