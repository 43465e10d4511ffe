package fermata

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/journal"
)

// handlerVariant keeps an error handler's calls from being taken for its node's.
const handlerVariant = "handler"

// needsHandler is false where finishing the failed task would throw work away: its
// open questions, or a subgraph that another build of the program can carry on.
func (t *task) needsHandler() bool {
	if t.node.onError == nil || len(t.waiting) > 0 || errors.Is(t.err, ErrIncompatible) || has[*UnknownNodeError](t.err) {
		return false
	}
	return !slices.ContainsFunc(t.action.Children(), func(call *journal.Action) bool {
		for range call.Open() {
			return call.Outcome == journal.Failed
		}
		return false
	})
}

// handle runs a node's error handler in its place.
func (l *level) handle(ctx context.Context, action *journal.Action, n *node, failure error) *task {
	t := l.newTask(action, n)
	t.variant = handlerVariant
	record := t.attempt(ctx, func(ctx context.Context, draft any, _ json.RawMessage) error { return n.onError(ctx, draft, failure) }, false)
	if !t.finished() && !t.handsBack(failure) {
		record.Handling = errorTexts(failure) // the next entry is the handler's too
	}
	t.conclude(&record)
	return t
}

// handsBack reports a handler that failed with the node's own error, or with nothing to lose.
func (t *task) handsBack(failure error) bool {
	if t.outcome != journal.Failed || t.causedByCall(t.err) {
		return false
	}
	return errors.Is(t.err, failure) || !slices.ContainsFunc(t.action.Children(), func(call *journal.Action) bool {
		return strings.HasPrefix(journal.ParseKey(call.Name).Variant, handlerVariant)
	})
}
