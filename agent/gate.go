package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// Policy adjusts the approvals of a tool whose arguments decode into In.
type Policy[In any] struct {
	// When picks the calls that need approval. Nil picks all.
	When func(In) bool
	// Describe says what the call would do, for the person who decides. It runs
	// again before the tool does, and if it then says something else the person
	// is asked again. Its error is the tool's.
	Describe func(ctx context.Context, in In) (string, error)
	// NoEdit leaves only the choice to approve or reject.
	NoEdit bool
	// Timeout, unless zero, rejects a call that has waited so long.
	Timeout time.Duration
}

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
	judged, _ := jsonschema.For[In](&jsonschema.ForOptions{IgnoreInvalidTypes: true}) // nil for a recursive type
	gated.Run = func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
		if field := strayField(judged, tool.Schema); field != "" {
			return llm.Message{}, Fatal(fmt.Errorf("the policy's type %v has the field %q, which tool %q does not take; "+
				"give Policy the tool's own argument type", reflect.TypeFor[In](), field, tool.Name))
		}
		d, err := policy.decide(ctx, tool, call)
		switch {
		case err != nil:
			return llm.Message{}, err
		case d.Type == typeApprove:
			return tool.Run(ctx, call)
		case d.Type == typeEdit:
			return runEdited(ctx, tool, call, string(d.Edited.Args))
		default:
			return call.Failure(strings.TrimSpace(rejection + " " + d.Message)), nil
		}
	}
	return gated
}

// strayField finds a field that a policy reads and no call has. The policy would
// see it as zero, and could let every call through unasked.
func strayField(judged, args *jsonschema.Schema) string {
	if judged == nil || args == nil || args.Ref != "" || len(args.AllOf)+len(args.AnyOf)+len(args.OneOf) > 0 {
		return ""
	}
	if len(args.Properties) == 0 {
		return strayField(judged.Items, args.Items)
	}
	names := slices.Sorted(maps.Keys(args.Properties))
	for _, field := range slices.Sorted(maps.Keys(judged.Properties)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, field) })
		if i < 0 {
			return field
		}
		if inner := strayField(judged.Properties[field], args.Properties[names[i]]); inner != "" {
			return field + "." + inner
		}
	}
	return ""
}

const rejection = "This call was rejected, and did not run."

// Rejected reports whether m is the result of a call that a gate turned down.
func Rejected(m llm.Message) bool { return m.IsError && strings.HasPrefix(m.Text, rejection) }

// runEdited tells the model of the edit, as its own message keeps what it wrote.
func runEdited(ctx context.Context, tool llm.Tool, call llm.ToolCall, args string) (llm.Message, error) {
	call.Args = args
	notice := "A person changed the arguments to " + args + ".\n"
	result, err := tool.Run(ctx, call)
	if err != nil {
		return result, fmt.Errorf("%s%w", notice, err)
	}
	result.Text = notice + result.Text
	return result, nil
}

func (p Policy[In]) decide(ctx context.Context, tool llm.Tool, call llm.ToolCall) (decision, error) {
	var in In
	if err := call.Decode(&in); err != nil {
		return decision{}, err
	}
	if needed, err := p.needed(ctx, in); err != nil || !needed {
		return decision{Type: typeApprove}, err
	}
	request := action{Name: call.Name, Args: json.RawMessage(cmp.Or(strings.TrimSpace(call.Args), "{}"))}
	if p.Describe != nil {
		description, err := p.Describe(ctx, in)
		if err != nil {
			return decision{}, err
		}
		request.Description = description
	}
	return p.ask(ctx, tool, request)
}

// needed remembers a yes. If the policy were relaxed while a question was open,
// the call would otherwise run in spite of a rejection.
func (p Policy[In]) needed(ctx context.Context, in In) (bool, error) {
	if p.When == nil {
		return true, nil
	}
	now := p.When(in)
	before, err := fermata.DoWith(ctx, "needs approval",
		func(context.Context, string) (bool, error) { return now, nil }, fermata.DoOptions{Repeatable: true})
	return now || before, Fatal(err)
}

func (p Policy[In]) ask(ctx context.Context, tool llm.Tool, request action) (decision, error) {
	allowed := []string{typeApprove, typeEdit, typeReject}
	if p.NoEdit {
		allowed = []string{typeApprove, typeReject}
	}
	schema, err := answerSchema(tool, allowed)
	if err != nil {
		return decision{}, Fatal(err)
	}
	options := fermata.AskOptions[answer]{Name: "approval", Bind: true, Schema: schema}
	if p.Timeout > 0 {
		options.Deadline = time.Now().Add(p.Timeout)
		options.Default = answer{[]decision{{Type: typeReject, Message: "Nobody approved it in time."}}}
	}
	given, err := fermata.AskWith(ctx, question{[]action{request}, []review{{request.Name, allowed}}}, options)
	if err != nil {
		return decision{}, Fatal(err)
	}
	return given.Decisions[0], nil
}
