package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire/genai"
	"github.com/fermata/fermata/llm"
)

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

// act is the worker that runs one tool call.
func (l *loop) act(ctx context.Context, d draft, item sent) error {
	reply, open := openCalls(d.Messages)
	i := slices.IndexFunc(open, func(c llm.ToolCall) bool { return c.ID == item.ID })
	if i < 0 {
		return nil // an edit has answered the call, or removed it
	}
	call := open[i]
	fermata.Note(ctx, genai.Operation, genai.ExecuteTool)
	if _, err := l.tool(ctx, d.State, call.Name); err == nil { // it labels metrics, which a name that the model made up must not
		fermata.Note(ctx, genai.ToolName, call.Name)
	}
	fermata.Note(ctx, genai.ToolCallID, call.ID)
	genai.Content(ctx, genai.ToolArguments, func() string { return call.Args })

	var result llm.Message
	err := l.admit(d, reply, call)
	if err == nil {
		result, err = l.callTool(l.share(ctx, d.State, open), d, call)
	}
	if result, err = resultOf(ctx, call, result, err); err != nil {
		return err
	}
	if result.IsError {
		fermata.Note(ctx, genai.ErrorType, "tool_error")
	} else if target, ok := l.handoffs[call.Name]; ok {
		d.Active = target
	}
	genai.Content(ctx, genai.ToolResult, func() string { return result.Text })
	d.Messages.Append(result)
	return nil
}

// admit turns away a call that its reply as a whole, or work in the background, rules out.
func (l *loop) admit(d draft, reply llm.Message, call llm.ToolCall) error {
	all := reply.ToolCalls
	if reply.Stop == llm.StopRefusal || reply.Stop != "" && all[len(all)-1].ID == call.ID {
		return fmt.Errorf("not run, as the reply ended early (%s)", reply.Stop)
	}
	unoffered := notesOf(reply).Unoffered
	if offered, ok := unoffered[call.ID]; ok {
		return errNoTool(call.Name, offered)
	}
	if l.answer != "" && call.Name == l.answer && !d.nested && (len(l.running(d.State)) > 0 || slices.ContainsFunc(all, l.startsJob)) {
		return errors.New("not run, as members are still at work; reply without calling a tool to wait for their reports")
	}
	isHandoff := func(c llm.ToolCall) bool {
		_, refused := unoffered[c.ID]
		return l.handoffs[c.Name] != "" && !refused
	}
	if isHandoff(call) && all[slices.IndexFunc(all, isHandoff)].ID != call.ID {
		return errors.New("not run, as only the first transfer in a reply counts")
	}
	return nil
}

// run checks a call and runs its tool.
func (l *loop) run(ctx context.Context, d draft, call llm.ToolCall) (llm.Message, error) {
	tool, err := l.tool(ctx, d.State, call.Name)
	if err != nil {
		return llm.Message{}, err
	}
	if err := tool.Check(call); err != nil {
		return llm.Message{}, err
	}
	if err := fermata.Effect(ctx, "tool", call.Input()); err != nil {
		return llm.Message{}, Fatal(err)
	}
	key, err := link.Barrier(ctx, "key")
	if err != nil {
		return llm.Message{}, Fatal(err)
	}
	ctx = context.WithValue(ctx, passedKey{}, 0) // a sub-agent's call starts before its own gates
	return runTool(context.WithValue(ctx, keyKey{}, key), tool, call)
}

// resultOf makes the call's result of what a tool or hook returned, unless that ends
// the run. Text that could not be stored is mended: failing now would run the tool again.
func resultOf(ctx context.Context, call llm.ToolCall, m llm.Message, err error) (llm.Message, error) {
	if err != nil && (ctx.Err() != nil || endsRun(err)) {
		return m, err
	} else if err != nil {
		m.Text, m.IsError = err.Error(), true
	}
	result := call.Result(storable(m.Text))
	result.Images, result.Files, result.Extra = m.Images, slices.Clone(m.Files), m.Extra
	for i := range result.Files {
		result.Files[i].Name = storable(result.Files[i].Name)
	}
	result.IsError, result.Usage = m.IsError, m.Usage
	return result, nil
}

func storable(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// endsRun picks out the errors that a model should not be shown.
func endsRun(err error) bool {
	for _, target := range []error{fermata.ErrPaused, fermata.ErrMisuse, fermata.ErrAmbiguous, fermata.ErrIncompatible} {
		if errors.Is(err, target) {
			return true
		}
	}
	_, fatal := errors.AsType[fatalError](err)
	_, panicked := errors.AsType[*fermata.PanicError](err)
	_, renamed := errors.AsType[*fermata.UnknownNodeError](err) // the call must stay, for a deploy that declares the rename
	return fatal || panicked || renamed
}
