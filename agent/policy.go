package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// Policy adjusts the approvals of a tool whose arguments decode into In.
type Policy[In any] struct {
	// When picks the calls that need approval. Nil picks all. Its error is the tool's.
	When func(ctx context.Context, in In) (bool, error)
	// Describe says what the call would do, for the person who decides. It runs
	// again before the tool does, and if it then says something else the person
	// is asked again. A rejection is final. Its error is the tool's.
	Describe func(ctx context.Context, in In) (string, error)
	// NoEdit leaves only the choice to approve or reject.
	NoEdit bool
	// Timeout, unless zero, rejects a call that has waited so long.
	Timeout time.Duration
	// Audience names the roles that may decide, as [fermata.AskOptions.Audience] does.
	Audience []string
	// ExcludeRequester keeps whoever began the turn, or has steered it, from deciding.
	ExcludeRequester bool
}

// verdict is what a policy made of a call at one time.
type verdict struct {
	// Args is a digest of the arguments, which an edit of the state can change.
	Args        string `json:"args"`
	Ask         bool   `json:"ask,omitempty"`
	Description string `json:"description,omitempty"`
}

// recordedVerdict adds whether the gate was inside another function. A check cannot enter
// that, and must not take the gate for one that is gone.
type recordedVerdict struct {
	verdict
	Wrapped bool `json:"wrapped,omitempty"`
}

// decide goes through the verdicts of the call's earlier entries and adds one. So
// it finds the answer to each question that was put, whatever the policy says now.
func (p Policy[In]) decide(ctx context.Context, tool llm.Tool, call llm.ToolCall) (decision, error) {
	args := json.RawMessage(cmp.Or(strings.TrimSpace(call.Args), "{}"))
	now, failure := p.judge(ctx, tool, call)
	now.Args = fmt.Sprintf("%.12x", sha256.Sum256(args))
	decided, answered := decision{Type: typeApprove}, verdict{}
	for latest := false; !latest && decided.Type != typeReject; {
		v, err := nextVerdict(ctx, func() (verdict, error) {
			latest = true
			return now, failure
		})
		if err != nil {
			return decision{}, cmp.Or(failure, Fatal(err))
		}
		if v.Ask && v.Args == now.Args && v != answered {
			if decided, err = p.ask(ctx, tool, action{call.Name, args, v.Description}); err != nil {
				return decision{}, err
			}
			answered = v
		}
	}
	return decided, nil
}

// nextVerdict returns the next recorded verdict, and after the last records the current one.
// A check would stop at that new call, and see nothing behind the gate, so it makes none.
func nextVerdict(ctx context.Context, current func() (verdict, error)) (verdict, error) {
	name := policyName(gatesPassed(ctx))
	if checkedPast(ctx, name) {
		return current()
	}
	recorded, err := fermata.DoWith(ctx, name, func(context.Context, string) (recordedVerdict, error) {
		v, err := current()
		return recordedVerdict{v, ctx.Value(bareGateKey{}) != true}, err
	}, fermata.DoOptions{Repeatable: true})
	return recorded.verdict, err
}

func (p Policy[In]) judge(ctx context.Context, tool llm.Tool, call llm.ToolCall) (v verdict, err error) {
	var in In
	var raw any
	if err := cmp.Or(call.Decode(&in), call.Decode(&raw)); err != nil {
		return v, err
	}
	if v.Ask = p.When == nil || miscased(raw, tool.Schema); !v.Ask {
		v.Ask, err = p.When(ctx, in)
	}
	if err == nil && v.Ask && p.Describe != nil {
		v.Description, err = p.Describe(ctx, in)
	}
	return v, err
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
	options := fermata.AskOptions[answer]{Name: approvalName(gatesPassed(ctx)), Bind: true, Schema: schema}
	options.Audience, options.ExcludeRequester = p.Audience, p.ExcludeRequester
	if p.Timeout > 0 {
		options.Deadline = fermata.Now(ctx).Add(p.Timeout)
		options.Default = answer{[]decision{{Type: typeReject, Message: "Nobody approved it in time."}}}
	}
	given, err := fermata.AskWith(ctx, question{[]action{request}, []review{{request.Name, allowed}}}, options)
	if err != nil {
		return decision{}, Fatal(err)
	}
	return given.Decisions[0], nil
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

// miscased finds a key that differs only in letter case from a property or another
// key. Go takes them for the same, so a policy could judge what the tool does not get.
func miscased(value any, of *jsonschema.Schema) bool {
	if of == nil {
		of = &jsonschema.Schema{}
	}
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return miscased(item, of.Items) })
	case map[string]any:
		fold := func(key string) string { return strings.ToLower(strings.ToUpper(key)) }
		spelling := map[string]string{}
		for name := range of.Properties {
			spelling[fold(name)] = name
		}
		for key, member := range value {
			if other, seen := spelling[fold(key)]; seen && other != key || miscased(member, of.Properties[key]) {
				return true
			}
			spelling[fold(key)] = key
		}
	}
	return false
}
