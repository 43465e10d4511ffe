package core

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// Invalid returns the refusal of a request that is wrong in itself.
func Invalid(format string, args ...any) error {
	return wire.Errorf(wire.CodeInvalid, format, args...)
}

// Unsupported returns the refusal of a request for something that the server does not do.
func Unsupported(format string, args ...any) error {
	return wire.Errorf(wire.CodeUnsupported, format, args...)
}

// OneOf checks an option that may also be empty.
func OneOf(name, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return Invalid("%s must be one of %s, not %q", name, strings.Join(choices, ", "), value)
}

// Explain turns an error into what a client is told. The text of one that is
// not known goes to the log instead, as it may describe the database.
func (s *Service) Explain(ctx context.Context, err error) *wire.Error {
	if known := Classify(err); known != nil {
		return known
	}
	s.Config.Logger.ErrorContext(ctx, "request failed", "error", err)
	if errors.Is(err, runs.ErrUnavailable) {
		return wire.Errorf(wire.CodeUnavailable, "the store does not answer; try again")
	}
	return wire.Errorf(wire.CodeInternal, "the server could not do this; its log says why")
}

// refusals are the codes of errors that are not a node's own.
var refusals = []struct {
	err  error
	code wire.Code
}{
	{fermata.ErrNotOpen, wire.CodeUnknownInterrupt},
	{fermata.ErrInvalidAnswer, wire.CodeInvalidAnswer},
	{fermata.ErrExpired, wire.CodeDeadlinePassed},
	{fermata.ErrIncompatible, wire.CodeIncompatible},
	{fermata.ErrInvalidSignal, wire.CodeInvalid},
	{fermata.ErrNoMailbox, wire.CodeUnsupported},
	{fermata.ErrExcluded, wire.CodeForbidden},
	{fermata.ErrUnfinished, wire.CodeConflict},
	{store.ErrMailboxFull, wire.CodeQueueFull},
	{fermata.ErrExists, wire.CodeExists},
	{fermata.ErrMisuse, wire.CodeInvalid},
	{store.ErrBusy, wire.CodeBusy},
	{store.ErrInvalid, wire.CodeInvalid},
	{store.ErrCorrupt, wire.CodeCorrupt},
	{store.ErrNewerFormat, wire.CodeIncompatible},
	{store.ErrNotFound, wire.CodeNotFound},
	{store.ErrClosed, wire.CodeUnavailable},
}

// Classify returns nil for an error that is no fault of the request or the graph.
func Classify(err error) *wire.Error {
	e := &wire.Error{Message: WithoutStack(err.Error())}
	if node, ok := errors.AsType[*fermata.NodeError](err); ok {
		e.Code, e.Node = wire.CodeNodeFailed, node.Path.String()
	} else if _, ok := errors.AsType[*fermata.PanicError](err); ok {
		e.Code = wire.CodeNodeFailed
	}
	if classifyGraphError(err, e); e.Code != "" {
		return e
	}
	if own, ok := errors.AsType[*wire.Error](err); ok {
		return own
	}
	if answer, ok := errors.AsType[*fermata.AnswerError](err); ok {
		e.Interrupt = answer.ID
	}
	if misfit, ok := errors.AsType[*schema.Error](err); ok {
		for _, fault := range misfit.Faults {
			e.Faults = append(e.Faults, wire.Fault{Path: fault.Path, Message: fault.Message})
		}
	}
	for _, refusal := range refusals {
		if errors.Is(err, refusal.err) {
			e.Code = refusal.code
			return e
		}
	}
	return nil
}

// classifyGraphError finds the errors that mean the same at any depth of subgraph.
func classifyGraphError(err error, e *wire.Error) {
	if state, ok := errors.AsType[*fermata.StateError](err); ok {
		e.Code, e.Field = wire.CodeInvalidState, state.Field
	} else if conflict, ok := errors.AsType[*fermata.ConflictError](err); ok {
		e.Code, e.Field = wire.CodeWriteConflict, conflict.Field
	} else if join, ok := errors.AsType[*fermata.StuckJoinError](err); ok {
		e.Code, e.Node = wire.CodeStuckJoin, join.Join
	} else if unknown, ok := errors.AsType[*fermata.UnknownNodeError](err); ok {
		e.Code, e.Node = wire.CodeUnknownNode, unknown.Node
	} else if errors.Is(err, fermata.ErrStepLimit) {
		e.Code = wire.CodeStepLimit
	}
}

var stackTrace = regexp.MustCompile(`(?s)\n\ngoroutine \d+ \[.*`)

// WithoutStack keeps a panic's stack, which names the server's files, from clients.
func WithoutStack(text string) string { return stackTrace.ReplaceAllString(text, "") }
