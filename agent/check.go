package agent

import (
	"context"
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
	pausedInTool := func(c link.RecordedCall) bool { return c.Paused && !strings.HasPrefix(c.Name, approvalName(0)) }
	if checker := link.CheckerOf(ctx); checker != nil && !isGate(tool) && !slices.ContainsFunc(checker.Ahead(), pausedInTool) {
		return llm.Message{}, checker.Stop(fmt.Sprintf("tool %q has not begun, and is never begun in a check; "+
			"if it waits for an approval, its gate is now gone or wrapped", tool.Name))
	}
	return tool.Run(ctx, call)
}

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
