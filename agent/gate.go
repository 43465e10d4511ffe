package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/wire/genai"
	"github.com/fermata/fermata/llm"
)

// Gate returns the tool with each call waiting for a person, who can [Approve]
// it, [Edit] its arguments or [Reject] it. An answer counts only for the very
// arguments that were shown. [Approvals] finds the waiting calls.
func Gate(tool llm.Tool) llm.Tool { return GateWith(tool, Policy[json.RawMessage]{}) }

// GateWith is [Gate] with a policy. In is the tool's argument type, or a part of it.
// If it has a field that the tool lacks, a call fails the run and the tool does not run.
func GateWith[In any](tool llm.Tool, policy Policy[In]) llm.Tool {
	if tool.Run == nil {
		return tool // New reports it
	}
	gated := tool
	judged, _ := schema.Fields(reflect.TypeFor[In]()) // nil for a recursive type
	gated.Run = gate(func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
		if field := strayField(judged, tool.Schema); field != "" {
			return llm.Message{}, Fatal(fmt.Errorf("the policy's type %v has the field %q, which tool %q does not take; "+
				"give Policy the tool's own argument type", reflect.TypeFor[In](), field, tool.Name))
		}
		d, err := policy.decide(ctx, tool, call)
		ctx = context.WithValue(context.WithValue(ctx, bareGateKey{}, false), passedKey{}, gatesPassed(ctx)+1)
		switch {
		case err != nil:
			return llm.Message{}, err
		case d.Type == typeApprove:
			return runTool(ctx, tool, call)
		case d.Type == typeEdit:
			return runEdited(ctx, tool, call, string(d.Edited.Args))
		default:
			return call.Failure(strings.TrimSpace(genai.Rejection + " " + d.Message)), nil
		}
	}).run
	return gated
}

type passedKey struct{}

func gatesPassed(ctx context.Context) int {
	passed, _ := ctx.Value(passedKey{}).(int)
	return passed
}

// approvalName keeps the records of a gate apart from those of a gate around it.
func approvalName(passed int) string {
	if passed > 0 {
		return fmt.Sprint("approval ", passed+1)
	}
	return "approval"
}

const policySuffix = " policy"

func policyName(passed int) string { return approvalName(passed) + policySuffix }

// Rejected reports whether m is the result of a call that a gate turned down.
func Rejected(m llm.Message) bool { return m.IsError && strings.HasPrefix(m.Text, genai.Rejection) }

// runEdited tells the model of the edit, as its own message keeps what it wrote.
func runEdited(ctx context.Context, tool llm.Tool, call llm.ToolCall, args string) (llm.Message, error) {
	call.Args = args
	notice := "A person changed the arguments to " + args + ".\n"
	if err := tool.Check(call); err != nil {
		return llm.Message{}, fmt.Errorf("%s%w", notice, err)
	}
	result, err := runTool(ctx, tool, call)
	if err != nil {
		return result, fmt.Errorf("%s%w", notice, err)
	}
	result.Text = notice + result.Text
	return result, nil
}
