package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/llm"
)

// runTool runs a tool's function. Under [fermata.Check] it enters only a gate, or a tool
// that has begun and paused. Any other would act for the first time, and unapproved.
func runTool(ctx context.Context, tool llm.Tool, call llm.ToolCall) (llm.Message, error) {
	if isGate(tool) {
		return tool.Run(context.WithValue(ctx, bareGateKey{}, true), call)
	}
	if checker := link.CheckerOf(ctx); checker != nil {
		if err := checkUngated(checker, tool); err != nil {
			return llm.Message{}, err
		}
	}
	return tool.Run(ctx, call)
}

// checkUngated stops a check at a tool that is no gate, unless it has paused inside.
func checkUngated(checker link.Checker, tool llm.Tool) error {
	ahead := checker.Ahead()
	if slices.ContainsFunc(ahead, func(c link.RecordedCall) bool { return c.Paused && !strings.HasPrefix(c.Name, approvalName(0)) }) {
		return nil
	}
	// The tool's function may hide a gate, but only one that was hidden when it asked.
	if open := slices.IndexFunc(ahead, func(c link.RecordedCall) bool { return c.Paused }); open >= 0 && !slices.ContainsFunc(ahead, isWrappedVerdict) {
		return checker.Unreached(ahead[open].Name,
			fmt.Sprintf("a call of %q waits for approval, but its gate is gone or newly wrapped, so it may run unapproved", tool.Name),
			"Keep the gate, outermost, until its open approvals are decided. A policy whose When is false lets new calls through.")
	}
	return checker.Stop(fmt.Sprintf("tool %q has not begun, or has a gate inside its function, and is never begun in a check", tool.Name))
}

func isWrappedVerdict(c link.RecordedCall) bool {
	var v recordedVerdict
	return strings.HasSuffix(c.Name, policySuffix) && json.Unmarshal(c.Value, &v) == nil && v.Wrapped
}

// bareGateKey is true on the way into a gate that has no function of the user's around it.
type bareGateKey struct{}

// checkedPast reports that this is a check, and has passed the last record of the calls with a name.
func checkedPast(ctx context.Context, name string) bool {
	checker := link.CheckerOf(ctx)
	return checker != nil && !slices.ContainsFunc(checker.Ahead(), func(c link.RecordedCall) bool { return c.Name == name })
}

// gate is the function of a gated tool. Its method gives all gates one code address,
// by which isGate knows them, since a tool has no room for a mark.
type gate func(context.Context, llm.ToolCall) (llm.Message, error)

func (g gate) run(ctx context.Context, call llm.ToolCall) (llm.Message, error) { return g(ctx, call) }

func isGate(tool llm.Tool) bool {
	return reflect.ValueOf(tool.Run).Pointer() == reflect.ValueOf(gate(nil).run).Pointer()
}
