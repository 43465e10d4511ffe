package server

import (
	"context"
	"errors"
	"regexp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// explain turns an error into what a client is told. The text of one that is
// not known goes to the log instead, as it may describe the database.
func (s *Server) explain(ctx context.Context, err error) *wire.Error {
	if known := classify(err); known != nil {
		return known
	}
	s.config.Logger.ErrorContext(ctx, "request failed", "error", err)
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
	{fermata.ErrExists, wire.CodeExists},
	{fermata.ErrMisuse, wire.CodeInvalid},
	{store.ErrBusy, wire.CodeBusy},
	{store.ErrInvalid, wire.CodeInvalid},
	{store.ErrCorrupt, wire.CodeCorrupt},
	{store.ErrNewerFormat, wire.CodeIncompatible},
	{store.ErrNotFound, wire.CodeNotFound},
	{store.ErrClosed, wire.CodeUnavailable},
	{ledger.ErrNotFound, wire.CodeNotFound},
}

// classify returns nil for an error that is no fault of the request or the graph.
func classify(err error) *wire.Error {
	e := &wire.Error{Message: withoutStack(err.Error())}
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

// withoutStack keeps a panic's stack, which names the server's files, from clients.
func withoutStack(text string) string { return stackTrace.ReplaceAllString(text, "") }
